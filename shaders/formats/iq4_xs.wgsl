// IQ4_XS: eight blocks of IQ4_NL, each with six bits of scale in two parts.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let codes = bits_of(BUFFER_vector(at.codes + sub_block / 2u * 16u), sub_block % 2u * 4u, 15u);
    let low = (BUFFER_word(at.scales) >> (sub_block / 2u * 4u)) & 15u;
    let high = (BUFFER_word(at.high) >> (sub_block / 2u * 2u)) & 3u;
    return SubBlock(uneven_levels(codes), first_half(BUFFER_word(at.scale)) * (f32(low | (high << 4u)) - 32.0), 0.0);
}

const BUFFER_codes = Codes(128u, 128u, true, false);
const BUFFER_pair_gap = 1u;
