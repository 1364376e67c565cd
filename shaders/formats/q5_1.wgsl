// Q5_1: as Q4_1, with a word of fifth bits.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let high = spread_bits(BUFFER_word(at.high + sub_block * 2u)) << vec4u(4u);
    let factors = unpack2x16float(BUFFER_word(at.factors));
    return SubBlock(bits_of(BUFFER_vector(at.codes), sub_block * 4u, 15u) | high, factors.x, factors.y);
}

const BUFFER_codes = Codes(0u, 16u, true, true);
const BUFFER_pair_gap = 1u;
