// Q2_K: 32 bytes hold four layers of codes. Each run has four bits of scale and four of minimum.
fn {{ name }}_decode(at: {{ name }}_Fields, run: u32) -> Run {
    let codes = bits_of({{ name }}_vector(at.codes + run / 8u * 32u + run % 2u * 16u), run / 2u % 4u * 2u, 3u);
    let scales = {{ name }}_word(at.scales + run);
    let factors = unpack2x16float({{ name }}_word(at.factors));
    return Run(codes, factors.x * f32(scales & 15u), -factors.y * f32((scales >> 4u) & 15u));
}

fn {{ name }}_levels(codes: u32) -> vec4f { return levels_from(codes, 0.0); }
