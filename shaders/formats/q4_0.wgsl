// Q4_0: the low halves of the bytes, then the high ones.
fn BUFFER_decode(at: BUFFER_Fields, run: u32) -> Run {
    return Run(bits_of(BUFFER_vector(at.codes), run * 4u, 15u), first_half(BUFFER_word(at.scale)), 0.0);
}

fn BUFFER_levels(codes: u32) -> vec4f { return levels_from(codes, 8.0); }
