// MXFP4: the codes of Q4_0, for twice 0, 0.5, 1, 1.5, 2, 3, 4, 6 and their negatives. The scale is an exponent.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let levels = vec4u(0x83828180u, 0x8c888684u, 0x7d7e7f80u, 0x74787a7cu);
    let exponent = BUFFER_word(at.scale) & 255u;
    let half_scale = bitcast<f32>(select((exponent - 1u) << 23u, 0x200000u << exponent, exponent < 2u));
    return SubBlock(looked_up(bits_of(BUFFER_vector(at.codes), sub_block * 4u, 15u), levels), half_scale, 0.0);
}

const BUFFER_codes = Codes(128u, 128u, true, false);
const BUFFER_pair_gap = 1u;
