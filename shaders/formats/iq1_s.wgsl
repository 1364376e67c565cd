// IQ1_S: a byte for each point. Each 32 elements have 16 bits: three more for each point, three of scale, and the shift.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let low = BUFFER_word(at.codes + sub_block * 2u);
    let rest = BUFFER_word(at.high + sub_block / 2u * 2u);
    let high = rest >> (sub_block % 2u * 6u);
    let points = (vec2u(low, low >> 8u) & vec2u(255u)) | (vec2u(high << 8u, high << 5u) & vec2u(0x700u));
    let levels = iq1_levels(BUFFER_point(points.x), BUFFER_point(points.y), vec2u((rest >> 15u) & 1u));
    return SubBlock(levels, first_half(BUFFER_word(at.scale)) * odd_scale(rest >> 12u, 7u) * 0.125, 0.0);
}

const BUFFER_codes = Codes(9u, 9u, true, false);
const BUFFER_pair_gap = 1u;
