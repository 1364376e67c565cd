// IQ1_M: each point has a byte, three more bits and its shift. Each 64 elements have 16 bits: three of scale for each
// sub-block, and a quarter of the block's f16.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let low = BUFFER_word(at.codes + sub_block * 2u);
    let high = BUFFER_word(at.high + sub_block);
    let points = (vec2u(low, low >> 8u) & vec2u(255u)) | (vec2u(high << 8u, high << 4u) & vec2u(0x700u));
    let levels = iq1_levels(BUFFER_point(points.x), BUFFER_point(points.y), vec2u(high >> 3u, high >> 7u) & vec2u(1u));
    let words = vec2u(BUFFER_word(at.scales), BUFFER_word(at.scales + 4u));
    let bytes = ((words >> vec2u(12u)) & vec2u(15u)) | ((words >> vec2u(24u)) & vec2u(240u));
    let own = BUFFER_word(at.scales + sub_block / 4u * 2u) >> (sub_block % 4u * 3u);
    return SubBlock(levels, first_half(bytes.x | (bytes.y << 8u)) * odd_scale(own, 7u) * 0.125, 0.0);
}

const BUFFER_codes = Codes(9u, 9u, false, false);
const BUFFER_pair_gap = 1u;
