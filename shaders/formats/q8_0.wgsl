// Q8_0: signed bytes.
fn {{ name }}_decode(at: {{ name }}_Fields, run: u32) -> Run {
    return Run({{ name }}_vector(at.codes + run * 16u) ^ vec4u(0x80808080u), first_half({{ name }}_word(at.scale)), 0.0);
}

fn {{ name }}_levels(codes: u32) -> vec4f { return levels_from(codes, 128.0); }
