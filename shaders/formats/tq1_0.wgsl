// TQ1_0: 32 bytes hold five layers of ternary digits, and so do 16 more. The last four bytes hold four.
fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
    let bytes = BUFFER_vector(at.codes + select(32u, sub_block % 2u * 16u, sub_block < 10u));
    let layer = select(sub_block - 10u, sub_block / 2u, sub_block < 10u);
    let power = select((0x1b090301u >> (layer % 4u * 8u)) & 255u, 81u, layer == 4u);
    let is_last = sub_block == 15u;
    let digits = ternary_digits(select(bytes, vec4u(BUFFER_word(at.last)), is_last), select(vec4u(power), vec4u(1u, 3u, 9u, 27u), is_last));
    return SubBlock(digits, first_half(BUFFER_word(at.scale)), 0.0);
}

const BUFFER_codes = Codes(1u, 1u, true, false);
const BUFFER_pair_gap = 2u;
