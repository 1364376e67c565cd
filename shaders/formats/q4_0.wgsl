// Q4_0: the low halves of the bytes, then the high ones.
fn {{ name }}_decode(at: {{ name }}_Fields, run: u32) -> Run {
    return Run(bits_of({{ name }}_vector(at.codes), run * 4u, 15u), first_half({{ name }}_word(at.scale)), 0.0);
}

fn {{ name }}_levels(codes: u32) -> vec4f { return levels_from(codes, 8.0); }
