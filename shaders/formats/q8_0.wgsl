// Q8_0: signed bytes.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    return SubBlock(BUFFER_vector(at.codes + sub_block * 16u) ^ vec4u(0x80808080u), first_half(BUFFER_word(at.scale)), 0.0);
}

const BUFFER_codes = Codes(128u, 128u, true, false);
const BUFFER_pair_gap = 1u;
