// Q4_1: as Q4_0, but counted from a minimum.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let factors = unpack2x16float(BUFFER_word(at.factors));
    return SubBlock(bits_of(BUFFER_vector(at.codes), sub_block * 4u, 15u), factors.x, factors.y);
}

const BUFFER_codes = Codes(0u, 8u, true, true);
const BUFFER_pair_gap = 1u;
