// Q4_1: as Q4_0, but counted from a minimum.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let factors = unpack2x16float(BUFFER_word(at.factors));
    return SubBlock(bits_of(BUFFER_vector(at.codes), sub_block * 4u, 15u), factors.x, factors.y);
}

fn BUFFER_levels(codes: u32) -> vec4f { return levels_from(codes, 0.0); }
