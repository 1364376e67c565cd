{#- A packed weight is read in sub-blocks of 16 elements. Its blocks lie in bundles, field by field, so that
    no load straddles a vector. A file of `shaders/formats` says what the fields mean, and in `pair_gap`
    how far apart two sub-blocks are that share their loads. -#}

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
#if b.format.has_codebook

// The buffer starts with a word for each point of the codebook.
fn BUFFER_point(number: u32) -> u32 {
    return BUFFER[number / 4u][number % 4u];
}
#endif

#include "formats/" ~ b.format.name

// The elements that are decoded from one set of fields.
const BUFFER_span = max({{ b.format.len }}u, 16u);

// Those of the `n`th span.
fn BUFFER_fields(n: u32) -> BUFFER_Fields {
    let block = n * (BUFFER_span / {{ b.format.len }}u);
    let bundle = block / {{ b.format.bundle }}u * {{ b.format.bundle_bytes }}u;
    return BUFFER_Fields(
#for field in b.format.fields
        bundle + {{ field.start }}u + block % {{ b.format.bundle }}u * {{ field.bytes }}u,
#endfor
    );
}

fn BUFFER_sub_block(at: u32) -> SubBlock {
    return BUFFER_decode(BUFFER_fields(at / BUFFER_span), at % BUFFER_span / 16u);
}
#if b.format.has_integer_codes

fn BUFFER_levels(codes: u32) -> vec4f {
    return levels_from(codes, f32(BUFFER_codes.zero));
}
#endif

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
