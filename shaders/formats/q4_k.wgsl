// Q4_K: 32 bytes hold two layers of codes. Each layer has a scale and a minimum.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let codes = bits_of(BUFFER_vector(at.codes + sub_block / 4u * 32u + sub_block % 2u * 16u), sub_block / 2u % 2u * 4u, 15u);
    let factors = scale_and_offset(BUFFER_vector(at.scales), sub_block / 2u);
    return SubBlock(codes, factors.x, factors.y);
}

fn BUFFER_levels(codes: u32) -> vec4f { return levels_from(codes, 0.0); }
