// Q5_K: as Q4_K, with eight layers of fifth bits.
fn {{ name }}_decode(at: {{ name }}_Fields, run: u32) -> Run {
    let low = bits_of({{ name }}_vector(at.codes + run / 4u * 32u + run % 2u * 16u), run / 2u % 2u * 4u, 15u);
    let high = bits_of({{ name }}_vector(at.high + run % 2u * 16u), run / 2u, 1u);
    let factors = scale_and_offset({{ name }}_vector(at.scales), run / 2u);
    return Run(low | (high << vec4u(4u)), factors.x, factors.y);
}

fn {{ name }}_levels(codes: u32) -> vec4f { return levels_from(codes, 0.0); }
