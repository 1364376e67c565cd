// Q5_1: as Q4_1, with a word of fifth bits.
fn {{ name }}_decode(at: {{ name }}_Fields, run: u32) -> Run {
    let high = spread_bits({{ name }}_word(at.high + run * 2u)) << vec4u(4u);
    let factors = unpack2x16float({{ name }}_word(at.factors));
    return Run(bits_of({{ name }}_vector(at.codes), run * 4u, 15u) | high, factors.x, factors.y);
}

fn {{ name }}_levels(codes: u32) -> vec4f { return levels_from(codes, 0.0); }
