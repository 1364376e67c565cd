// Q3_K: the codes of Q2_K, and eight layers of third bits. Each run has six bits of scale, in two parts.
fn BUFFER_decode(at: BUFFER_Fields, run: u32) -> Run {
    let low = bits_of(BUFFER_vector(at.codes + run / 8u * 32u + run % 2u * 16u), run / 2u % 4u * 2u, 3u);
    let high = bits_of(BUFFER_vector(at.high + run % 2u * 16u), run / 2u, 1u);
    let scale_low = (BUFFER_word(at.scales + run % 8u) >> (run / 8u * 4u)) & 15u;
    let scale_high = (BUFFER_word(at.scales + 8u + run % 4u) >> (run / 4u * 2u)) & 3u;
    let scale = f32(scale_low | (scale_high << 4u)) - 32.0;
    return Run(low | (high << vec4u(2u)), first_half(BUFFER_word(at.scale)) * scale, 0.0);
}

fn BUFFER_levels(codes: u32) -> vec4f { return levels_from(codes, 4.0); }
