// Q4_1: as Q4_0, but counted from a minimum.
fn BUFFER_decode(at: BUFFER_Fields, run: u32) -> Run {
    let factors = unpack2x16float(BUFFER_word(at.factors));
    return Run(bits_of(BUFFER_vector(at.codes), run * 4u, 15u), factors.x, factors.y);
}

fn BUFFER_levels(codes: u32) -> vec4f { return levels_from(codes, 0.0); }
