// Eight-bit floats with three bits of mantissa.
fn {{ name }}_decode(at: {{ name }}_Fields, run: u32) -> Run {
    return Run({{ name }}_vector(at.codes), 1.0, 0.0);
}

fn {{ name }}_levels(codes: u32) -> vec4f { return unpack_e4m3(codes); }
