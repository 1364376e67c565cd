// Q2_K: 32 bytes hold four layers of codes. Each run has four bits of scale and four of minimum.
fn BUFFER_decode(at: BUFFER_Fields, run: u32) -> Run {
    let codes = bits_of(BUFFER_vector(at.codes + run / 8u * 32u + run % 2u * 16u), run / 2u % 4u * 2u, 3u);
    let scales = BUFFER_word(at.scales + run);
    let factors = unpack2x16float(BUFFER_word(at.factors));
    return Run(codes, factors.x * f32(scales & 15u), -factors.y * f32((scales >> 4u) & 15u));
}

fn BUFFER_levels(codes: u32) -> vec4f { return levels_from(codes, 0.0); }
