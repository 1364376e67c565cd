// Q5_1: as Q4_1, with a word of fifth bits.
fn BUFFER_decode(at: BUFFER_Fields, run: u32) -> Run {
    let high = spread_bits(BUFFER_word(at.high + run * 2u)) << vec4u(4u);
    let factors = unpack2x16float(BUFFER_word(at.factors));
    return Run(bits_of(BUFFER_vector(at.codes), run * 4u, 15u) | high, factors.x, factors.y);
}

fn BUFFER_levels(codes: u32) -> vec4f { return levels_from(codes, 0.0); }
