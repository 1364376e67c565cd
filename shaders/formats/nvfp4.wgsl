// NVFP4: eight bytes hold two layers of four-bit floats. Each sub-block has an eight-bit float of scale, with no sign.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let codes = nibbles_of(BUFFER_word(at.codes + sub_block * 8u), BUFFER_word(at.codes + sub_block * 8u + 4u)).xzyw;
    let scale = BUFFER_word(at.scales + sub_block) & 255u;
    return SubBlock(four_bit_floats(codes), select(first_half((scale & 127u) << 7u) * 128.0, 0.0, scale == 127u), 0.0);
}

const BUFFER_codes = Codes(128u, 128u, false, false);
const BUFFER_pair_gap = 1u;
