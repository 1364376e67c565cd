// Eight-bit floats with two bits of mantissa, which are the high bytes of f16.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    return SubBlock(BUFFER_vector(at.codes), 1.0, 0.0);
}

fn BUFFER_levels(codes: u32) -> vec4f { return interleaved_halves((codes << 8u) & 0xff00ff00u, codes & 0xff00ff00u); }
const BUFFER_pair_gap = 1u;
