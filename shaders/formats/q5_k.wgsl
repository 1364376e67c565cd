// Q5_K: as Q4_K, with eight layers of fifth bits.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let low = bits_of(BUFFER_vector(at.codes + sub_block / 4u * 32u + sub_block % 2u * 16u), sub_block / 2u % 2u * 4u, 15u);
    let high = bits_of(BUFFER_vector(at.high + sub_block % 2u * 16u), sub_block / 2u, 1u);
    let factors = scale_and_offset(BUFFER_vector(at.scales), sub_block / 2u);
    return SubBlock(low | (high << vec4u(4u)), factors.x, factors.y);
}

const BUFFER_codes = Codes(0u, 16u, true, true);
const BUFFER_pair_gap = 2u;
