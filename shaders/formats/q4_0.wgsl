// Q4_0: the low halves of the bytes, then the high ones.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    return SubBlock(bits_of(BUFFER_vector(at.codes), sub_block * 4u, 15u), first_half(BUFFER_word(at.scale)), 0.0);
}

const BUFFER_codes = Codes(8u, 8u, true, false);
const BUFFER_pair_gap = 1u;
