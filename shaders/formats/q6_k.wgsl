// Q6_K: 64 bytes hold two layers of low bits, and 32 hold four of high ones. Each run has a signed byte of scale.
fn BUFFER_decode(at: BUFFER_Fields, run: u32) -> Run {
    let low = bits_of(BUFFER_vector(at.codes + run / 8u * 64u + run % 4u * 16u), run / 4u % 2u * 4u, 15u);
    let high = bits_of(BUFFER_vector(at.high + run / 8u * 32u + run % 2u * 16u), run / 2u % 4u * 2u, 3u);
    let scale = f32(unpack_i8(BUFFER_word(at.scales + run)).x);
    return Run(low | (high << vec4u(4u)), first_half(BUFFER_word(at.scale)) * scale, 0.0);
}

fn BUFFER_levels(codes: u32) -> vec4f { return levels_from(codes, 32.0); }
