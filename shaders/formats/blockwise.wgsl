// ONNX's blocks: see `src/tensor/format/blockwise.rs`.
#set own = b.format.blockwise
const BUFFER_middle = 1u << ({{ own.bits }}u - 1u);

fn BUFFER_decode(at: BUFFER_Fields, sub_block: u32) -> SubBlock {
#if own.bits == 8
    let codes = BUFFER_vector(at.codes + sub_block * 16u);
#elif own.bits == 4
    let words = BUFFER_vector(at.codes + sub_block / 2u * 16u);
    let pair = select(words.xy, words.zw, {{ "sub_block % 2u == 1u" if b.format.len > 16 else "at.codes % 16u == 8u" }});
    let codes = nibbles_of(pair.x, pair.y);
#else
    let codes = (vec4u(BUFFER_word(at.codes + sub_block * 4u)) >> vec4u(0u, 2u, 4u, 6u)) & vec4u(0x03030303u);
#endif
    let scale = {{ "first_half" if own.scale_bytes == 2 else "bitcast<f32>" }}(BUFFER_word(at.scale));
#if own.zero_bytes
    let zero = {{ "f32(BUFFER_word(at.zero) & 255u)" if own.zero_bytes == 1 else "bitcast<f32>(BUFFER_word(at.zero))" }};
    return SubBlock(codes, scale, (f32(BUFFER_middle) - zero) * scale);
#else
    return SubBlock(codes, scale, 0.0);
#endif
}

const BUFFER_pair_gap = 1u;
#if own.table
const BUFFER_table = array<u32, 16>(
    #for bits in own.table
    {{ bits }}u,
    #endfor
);

fn BUFFER_levels(codes: u32) -> vec4f {
    let each = (vec4u(codes) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(15u);
    return bitcast<vec4f>(vec4u(BUFFER_table[each.x], BUFFER_table[each.y], BUFFER_table[each.z], BUFFER_table[each.w]));
}
#else
const BUFFER_codes = Codes(BUFFER_middle, BUFFER_middle, {{ b.format.len }}u > 16u, {{ own.zero_bytes }}u > 0u);
#endif
