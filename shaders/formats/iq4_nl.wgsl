// IQ4_NL: the codes of Q4_0, for levels from -127 to 113 that are closer near zero.
fn {{ name }}_decode(at: {{ name }}_Fields, run: u32) -> Run {
    let levels = vec4u(0x3f2d1801u, 0x766a5d4fu, 0xa6998d81u, 0xf1d9c5b5u);
    return Run(looked_up(bits_of({{ name }}_vector(at.codes), run * 4u, 15u), levels), first_half({{ name }}_word(at.scale)), 0.0);
}

fn {{ name }}_levels(codes: u32) -> vec4f { return levels_from(codes, 128.0); }
