// Q4_K: 32 bytes hold two layers of codes. Each layer has a scale and a minimum.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let codes = bits_of(BUFFER_vector(at.codes + sub_block / 4u * 32u + sub_block % 2u * 16u), sub_block / 2u % 2u * 4u, 15u);
    let factors = scale_and_offset(BUFFER_vector(at.scales), sub_block / 2u);
    return SubBlock(codes, factors.x, factors.y);
}

const BUFFER_codes = Codes(0u, 8u, true, true);
const BUFFER_pair_gap = 2u;
