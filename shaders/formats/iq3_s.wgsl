// IQ3_S: a byte and a ninth bit for each point, a bit for each sign, and four bits of scale for each 32 elements.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let low = (vec4u(BUFFER_word(at.codes + sub_block * 4u)) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u);
    let high = (vec4u(BUFFER_word(at.high + sub_block / 2u)) >> (sub_block % 2u * 4u + vec4u(0u, 1u, 2u, 3u))) & vec4u(1u);
    let points = low | (high << vec4u(8u));
    let sizes = vec4u(BUFFER_point(points.x), BUFFER_point(points.y), BUFFER_point(points.z), BUFFER_point(points.w));
    let scale = first_half(BUFFER_word(at.scale)) * odd_scale(BUFFER_word(at.scales) >> (sub_block / 2u * 4u), 15u);
    return SubBlock(with_signs(sizes, BUFFER_word(at.signs + sub_block * 2u)), scale, 0.0);
}

const BUFFER_codes = Codes(128u, 128u, true, false);
const BUFFER_pair_gap = 1u;
