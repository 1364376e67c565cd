// Q6_K: 64 bytes hold two layers of low bits, and 32 hold four of high ones. Each sub-block has a signed byte of scale.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let low = bits_of(BUFFER_vector(at.codes + sub_block / 8u * 64u + sub_block % 4u * 16u), sub_block / 4u % 2u * 4u, 15u);
    let high = bits_of(BUFFER_vector(at.high + sub_block / 8u * 32u + sub_block % 2u * 16u), sub_block / 2u % 4u * 2u, 3u);
    let scale = f32(unpack_i8(BUFFER_word(at.scales + sub_block)).x);
    return SubBlock(low | (high << vec4u(4u)), first_half(BUFFER_word(at.scale)) * scale, 0.0);
}

const BUFFER_codes = Codes(32u, 32u, false, false);
const BUFFER_pair_gap = 4u;
