// Q3_K: the codes of Q2_K, and eight layers of third bits. Each sub-block has six bits of scale, in two parts.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let low = bits_of(BUFFER_vector(at.codes + sub_block / 8u * 32u + sub_block % 2u * 16u), sub_block / 2u % 4u * 2u, 3u);
    let high = bits_of(BUFFER_vector(at.high + sub_block % 2u * 16u), sub_block / 2u, 1u);
    let scale_low = (BUFFER_word(at.scales + sub_block % 8u) >> (sub_block / 8u * 4u)) & 15u;
    let scale_high = (BUFFER_word(at.scales + 8u + sub_block % 4u) >> (sub_block / 4u * 2u)) & 3u;
    let scale = f32(scale_low | (scale_high << 4u)) - 32.0;
    return SubBlock(low | (high << vec4u(2u)), first_half(BUFFER_word(at.scale)) * scale, 0.0);
}

const BUFFER_codes = Codes(4u, 4u, false, false);
const BUFFER_pair_gap = 2u;
