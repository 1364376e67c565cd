// TQ2_0: the codes of Q2_K, with one scale.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let codes = bits_of(BUFFER_vector(at.codes + sub_block / 8u * 32u + sub_block % 2u * 16u), sub_block / 2u % 4u * 2u, 3u);
    return SubBlock(codes, first_half(BUFFER_word(at.scale)), 0.0);
}

const BUFFER_codes = Codes(1u, 1u, true, false);
const BUFFER_pair_gap = 2u;
