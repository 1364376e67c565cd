// Q2_K: 32 bytes hold four layers of codes. Each sub-block has four bits of scale and four of minimum.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let codes = bits_of(BUFFER_vector(at.codes + sub_block / 8u * 32u + sub_block % 2u * 16u), sub_block / 2u % 4u * 2u, 3u);
    let scales = BUFFER_word(at.scales + sub_block);
    let factors = unpack2x16float(BUFFER_word(at.factors));
    return SubBlock(codes, factors.x * f32(scales & 15u), -factors.y * f32((scales >> 4u) & 15u));
}

const BUFFER_codes = Codes(0u, 2u, false, true);
const BUFFER_pair_gap = 2u;
