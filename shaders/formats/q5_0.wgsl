// Q5_0: as Q4_0, with a word of fifth bits.
fn BUFFER_decode(at: BUFFER_Fields, run: u32) -> Run {
    let high = spread_bits(BUFFER_word(at.high + run * 2u)) << vec4u(4u);
    return Run(bits_of(BUFFER_vector(at.codes), run * 4u, 15u) | high, first_half(BUFFER_word(at.scale)), 0.0);
}

fn BUFFER_levels(codes: u32) -> vec4f { return levels_from(codes, 16.0); }
