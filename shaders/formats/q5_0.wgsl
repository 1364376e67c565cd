// Q5_0: as Q4_0, with a word of fifth bits.
fn {{ name }}_decode(at: {{ name }}_Fields, run: u32) -> Run {
    let high = spread_bits({{ name }}_word(at.high + run * 2u)) << vec4u(4u);
    return Run(bits_of({{ name }}_vector(at.codes), run * 4u, 15u) | high, first_half({{ name }}_word(at.scale)), 0.0);
}

fn {{ name }}_levels(codes: u32) -> vec4f { return levels_from(codes, 16.0); }
