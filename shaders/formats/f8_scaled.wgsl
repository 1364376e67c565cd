// Eight-bit floats with three bits of mantissa, and an f32 scale.
fn {{ name }}_decode(at: {{ name }}_Fields, run: u32) -> Run {
    return Run({{ name }}_vector(at.codes + run * 16u), bitcast<f32>({{ name }}_word(at.scale)), 0.0);
}

fn {{ name }}_levels(codes: u32) -> vec4f { return unpack_e4m3(codes); }
