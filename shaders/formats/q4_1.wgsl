// Q4_1: as Q4_0, but counted from a minimum.
fn {{ name }}_decode(at: {{ name }}_Fields, run: u32) -> Run {
    let factors = unpack2x16float({{ name }}_word(at.factors));
    return Run(bits_of({{ name }}_vector(at.codes), run * 4u, 15u), factors.x, factors.y);
}

fn {{ name }}_levels(codes: u32) -> vec4f { return levels_from(codes, 0.0); }
