{#- A packed weight is read in runs of 16 elements. Its blocks lie in bundles, field by field, so that
    no load straddles a vector. A file of `shaders/formats` says what the fields mean. -#}
#set name = b.name

// The byte at which each field of a block starts.
struct {{ name }}_Fields {
#for field in b.format.fields
    {{ field.name }}: u32,
#endfor
}

fn {{ name }}_vector(byte: u32) -> vec4u {
    return {{ name }}[byte / 16u];
}

// The rest of a word, from a byte on.
fn {{ name }}_word(byte: u32) -> u32 {
    return {{ name }}[byte / 16u][byte / 4u % 4u] >> (byte % 4u * 8u);
}

#include "formats/" ~ b.format.name

fn {{ name }}_run(at: u32) -> Run {
    let block = at / 16u * 16u / {{ b.format.len }}u;
    let bundle = block / {{ b.format.bundle }}u * {{ b.format.bundle_bytes }}u;
    let fields = {{ name }}_Fields(
#for field in b.format.fields
        bundle + {{ field.start }}u + block % {{ b.format.bundle }}u * {{ field.bytes }}u,
#endfor
    );
    return {{ name }}_decode(fields, at % {{ b.format.len }}u / 16u);
}

// The four elements that one word of a run's codes stands for.
fn {{ name }}_widened(run: Run, codes: u32) -> vec4f {
    return {{ name }}_levels(codes) * run.scale + run.offset;
}

#if b.lanes == 16
fn load_{{ name }}(at: u32) -> Run {
    return {{ name }}_run(at);
}
#else
fn load_{{ name }}(at: u32) -> {{ value }} {
    let run = {{ name }}_run(at);
    let pair = select(run.codes.xy, run.codes.zw, at % 16u >= 8u);
    let codes = select(pair.x, pair.y, at % 8u >= 4u);
    return {{ name }}_widened(run, codes{{ ")" if b.lanes == 4 else " >> (at % 4u * 8u)).x" }};
}
#endif
