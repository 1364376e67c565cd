// IQ4_NL: the codes of Q4_0, for levels from -127 to 113 that are closer near zero.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let levels = vec4u(0x3f2d1801u, 0x766a5d4fu, 0xa6998d81u, 0xf1d9c5b5u);
    return SubBlock(looked_up(bits_of(BUFFER_vector(at.codes), sub_block * 4u, 15u), levels), first_half(BUFFER_word(at.scale)), 0.0);
}

const BUFFER_codes = Codes(128u, 128u, true, false);
const BUFFER_pair_gap = 1u;
