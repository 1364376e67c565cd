// IQ2_XXS: each 32 elements have a byte for each point, and then a word of 28 signs and four bits of scale.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let points = BUFFER_word(at.codes + sub_block / 2u * 8u + sub_block % 2u * 2u);
    let sizes = iq2_sizes(BUFFER_point(points & 255u), BUFFER_point((points >> 8u) & 255u));
    let word = BUFFER_word(at.codes + sub_block / 2u * 8u + 4u);
    let signs = word >> (sub_block % 2u * 14u);
    let scale = first_half(BUFFER_word(at.scale)) * odd_scale(word >> 28u, 15u) * 0.125;
    return SubBlock(with_signs(sizes, even_signs(signs, signs >> 7u)), scale, 0.0);
}

const BUFFER_codes = Codes(128u, 128u, true, false);
const BUFFER_pair_gap = 1u;
