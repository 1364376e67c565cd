// Q5_0: as Q4_0, with a word of fifth bits.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let high = spread_bits(BUFFER_word(at.high + sub_block * 2u)) << vec4u(4u);
    return SubBlock(bits_of(BUFFER_vector(at.codes), sub_block * 4u, 15u) | high, first_half(BUFFER_word(at.scale)), 0.0);
}

const BUFFER_codes = Codes(16u, 16u, true, false);
const BUFFER_pair_gap = 1u;
