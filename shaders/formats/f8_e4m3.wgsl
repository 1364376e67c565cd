// Eight-bit floats with three bits of mantissa.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    return SubBlock(BUFFER_vector(at.codes), 1.0, 0.0);
}

fn BUFFER_levels(codes: u32) -> vec4f { return unpack_e4m3(codes); }
const BUFFER_pair_gap = 1u;
