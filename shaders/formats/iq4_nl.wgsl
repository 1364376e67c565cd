// IQ4_NL: the codes of Q4_0, for uneven levels.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    return SubBlock(uneven_levels(bits_of(BUFFER_vector(at.codes), sub_block * 4u, 15u)), first_half(BUFFER_word(at.scale)), 0.0);
}

const BUFFER_codes = Codes(128u, 128u, true, false);
const BUFFER_pair_gap = 1u;
