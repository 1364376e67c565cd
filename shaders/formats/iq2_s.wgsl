// IQ2_S: a byte and two more bits for each point, a bit for each sign, and four bits of scale for each sub-block.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let low = BUFFER_word(at.codes + sub_block * 2u);
    let high = BUFFER_word(at.high + sub_block / 2u) >> (sub_block % 2u * 4u);
    let points = (vec2u(low, low >> 8u) & vec2u(255u)) | (vec2u(high << 8u, high << 6u) & vec2u(0x300u));
    let sizes = iq2_sizes(BUFFER_point(points.x), BUFFER_point(points.y));
    let scale = first_half(BUFFER_word(at.scale)) * odd_scale(BUFFER_word(at.scales + sub_block / 2u) >> (sub_block % 2u * 4u), 15u) * 0.125;
    return SubBlock(with_signs(sizes, BUFFER_word(at.signs + sub_block * 2u)), scale, 0.0);
}

const BUFFER_codes = Codes(128u, 128u, false, false);
const BUFFER_pair_gap = 1u;
