// Eight-bit floats with three bits of mantissa, and an f32 scale.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    return SubBlock(BUFFER_vector(at.codes + sub_block * 16u), bitcast<f32>(BUFFER_word(at.scale)), 0.0);
}

fn BUFFER_levels(codes: u32) -> vec4f { return unpack_e4m3(codes); }
const BUFFER_pair_gap = 1u;
