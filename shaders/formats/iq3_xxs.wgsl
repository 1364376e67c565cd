// IQ3_XXS: a byte for each point. Each 32 elements have a word of 28 signs and four bits of scale.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let points = (vec4u(BUFFER_word(at.codes + sub_block * 4u)) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u);
    let sizes = vec4u(BUFFER_point(points.x), BUFFER_point(points.y), BUFFER_point(points.z), BUFFER_point(points.w));
    let word = BUFFER_word(at.signs + sub_block / 2u * 4u);
    let signs = word >> (sub_block % 2u * 14u);
    let scale = first_half(BUFFER_word(at.scale)) * odd_scale(word >> 28u, 15u) * 0.25;
    return SubBlock(with_signs(sizes, even_signs(signs, signs >> 7u)), scale, 0.0);
}

const BUFFER_codes = Codes(128u, 128u, true, false);
const BUFFER_pair_gap = 1u;
