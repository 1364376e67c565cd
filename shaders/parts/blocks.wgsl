{#- A packed weight is read in sub-blocks of 16 elements. Its blocks lie in bundles, field by field, so that
    no load straddles a vector. A file of `shaders/formats` says what the fields mean. -#}

// The byte at which each field of a block starts.
struct BUFFER_Fields {
#for field in b.format.fields
    {{ field.name }}: u32,
#endfor
}

fn BUFFER_vector(byte: u32) -> vec4u {
    return BUFFER[byte / 16u];
}

// The rest of a word, from a byte on.
fn BUFFER_word(byte: u32) -> u32 {
    return BUFFER[byte / 16u][byte / 4u % 4u] >> (byte % 4u * 8u);
}

#include "formats/" ~ b.format.name

fn BUFFER_sub_block(at: u32) -> SubBlock {
    let block = at / 16u * 16u / {{ b.format.len }}u;
    let bundle = block / {{ b.format.bundle }}u * {{ b.format.bundle_bytes }}u;
    let fields = BUFFER_Fields(
#for field in b.format.fields
        bundle + {{ field.start }}u + block % {{ b.format.bundle }}u * {{ field.bytes }}u,
#endfor
    );
    return BUFFER_decode(fields, at % {{ b.format.len }}u / 16u);
}

// The four elements that one word of a sub-block's codes stands for.
fn BUFFER_widened(sub_block: SubBlock, codes: u32) -> vec4f {
    return BUFFER_levels(codes) * sub_block.scale + sub_block.offset;
}

#if b.lanes == 16
fn load_BUFFER(at: u32) -> SubBlock {
    return BUFFER_sub_block(at);
}
#else
fn load_BUFFER(at: u32) -> {{ value }} {
    let sub_block = BUFFER_sub_block(at);
    let pair = select(sub_block.codes.xy, sub_block.codes.zw, at % 16u >= 8u);
    let codes = select(pair.x, pair.y, at % 8u >= 4u);
    return BUFFER_widened(sub_block, codes{{ ")" if b.lanes == 4 else " >> (at % 4u * 8u)).x" }};
}
#endif
