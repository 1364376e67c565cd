// IQ2_XS: nine bits for each point and seven for its signs, and four bits of scale for each sub-block.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let word = BUFFER_word(at.codes + sub_block * 4u);
    let sizes = iq2_sizes(BUFFER_point(word & 511u), BUFFER_point((word >> 16u) & 511u));
    let scale = first_half(BUFFER_word(at.scale)) * odd_scale(BUFFER_word(at.scales + sub_block / 2u) >> (sub_block % 2u * 4u), 15u) * 0.125;
    return SubBlock(with_signs(sizes, even_signs(word >> 9u, word >> 25u)), scale, 0.0);
}

const BUFFER_codes = Codes(128u, 128u, false, false);
const BUFFER_pair_gap = 1u;
