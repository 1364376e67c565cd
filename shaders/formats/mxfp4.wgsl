// MXFP4: the codes of Q4_0, for floats of four bits. The scale is an exponent.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let exponent = BUFFER_word(at.scale) & 255u;
    let half_scale = bitcast<f32>(select((exponent - 1u) << 23u, 0x200000u << exponent, exponent < 2u));
    return SubBlock(four_bit_floats(bits_of(BUFFER_vector(at.codes), sub_block * 4u, 15u)), half_scale, 0.0);
}

const BUFFER_codes = Codes(128u, 128u, true, false);
const BUFFER_pair_gap = 1u;
