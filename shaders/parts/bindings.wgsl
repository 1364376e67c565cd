#if enables_subgroups
enable subgroups;
#endif
#if uses_f16
enable f16;

#endif
#macro vector(type, lanes)
{{ type if lanes == 1 else "vec" ~ lanes ~ "<" ~ type ~ ">" -}}
#endmacro
struct Params {
#for name in uniforms
    {{ name }}: u32,
#endfor
}
@group(0) @binding(0) var<uniform> p: Params;

// Workgroups are counted along one line, which is folded to fit the device's grid. The last row
// of the grid may run past `p.end_group`.
fn group_index(id: vec3u) -> u32 {
    return p.first_group + id.y * p.grid_width + id.x;
}
#for b in bindings
#filter replace("BUFFER", b.name)

    #set slot = "@group(0) @binding(" ~ loop.index ~ ")"
    #set value = vector(b.type, b.lanes)
    #set stored = vector(b.stored, b.lanes)
    #if b.writes and b.per_word > 1 and b.lanes == 4
{{ slot }} var<storage, read_write> BUFFER: array<u32>;
fn store_BUFFER(at: u32, value: vec4i) {
    let bytes = (vec4u(value) & vec4u(255u)) << vec4u(0u, 8u, 16u, 24u);
    BUFFER[at / 4u] = bytes.x | bytes.y | bytes.z | bytes.w;
}
    #elif b.writes and b.per_word > 1
{{ slot }} var<storage, read_write> BUFFER: array<atomic<u32>>;
// Other threads have the word's other bytes.
fn store_BUFFER(at: u32, value: i32) {
    atomicAnd(&BUFFER[at / 4u], ~(255u << (at % 4u * 8u)));
    atomicOr(&BUFFER[at / 4u], (u32(value) & 255u) << (at % 4u * 8u));
}
    #elif b.writes
{{ slot }} var<storage, read_write> BUFFER: array<{{ stored }}>;
fn store_BUFFER(at: u32, value: {{ value }}) {
        #if b.narrow and b.lanes == 4
    let fitted = vec4(fit_{{ b.dtype }}(value.x), fit_{{ b.dtype }}(value.y), fit_{{ b.dtype }}(value.z), fit_{{ b.dtype }}(value.w));
        #elif b.narrow and b.lanes == 2
    let fitted = vec2(fit_{{ b.dtype }}(value.x), fit_{{ b.dtype }}(value.y));
        #elif b.narrow
    let fitted = fit_{{ b.dtype }}(value);
        #endif
    BUFFER[at / {{ b.lanes }}u] = {{ stored }}({{ "fitted" if b.narrow else "value" }});
}
    #elif b.counts
// Each element is its own position, so nothing is read.
fn load_BUFFER(at: u32) -> {{ value }} {
    return {{ "i32(at)" if b.lanes == 1 else "vec4(i32(at & ~3u)) | vec4(0, 1, 2, 3)" }};
}
    #elif b.format
{{ slot }} var<storage, read> BUFFER: array<vec4u>;
        #include "parts/blocks"
    #elif b.lanes > 4
{{ slot }} var<storage, read> BUFFER: array<vec4u>;
// The bits of {{ b.lanes }} {{ b.dtype }}.
fn load_BUFFER(at: u32) -> vec4u {
    return BUFFER[at / {{ b.lanes }}u];
}
    #elif b.per_word == 2 and b.lanes == 4
{{ slot }} var<storage, read> BUFFER: array<vec2u>;
fn load_BUFFER(at: u32) -> vec4f {
    return four_{{ b.dtype }}(BUFFER[at / 4u]);
}
    #elif b.per_word > 1
{{ slot }} var<storage, read> BUFFER: array<u32>;
fn load_BUFFER(at: u32) -> {{ value }} {
        #if b.lanes == 4
    return unpack_{{ b.dtype }}(BUFFER[at / 4u]);
        #else
    return unpack_{{ b.dtype }}(BUFFER[at / {{ b.per_word }}u] >> (at % {{ b.per_word }}u * {{ 32 // b.per_word }}u)).x;
        #endif
}
    #else
{{ slot }} var<storage, read> BUFFER: array<{{ stored }}>;
fn load_BUFFER(at: u32) -> {{ value }} {
    return {{ value }}(BUFFER[at / {{ b.lanes }}u]);
}
    #endif
#endfilter
#endfor
#if reports

    #for b in bindings
        #if loop.last
@group(0) @binding({{ loop.index + 1 }}) var<storage, read_write> status: atomic<u32>;
        #endif
    #endfor
// Fails the run. Earlier nodes have higher codes, so the first cause is the one reported.
fn report() {
    atomicMax(&status, p.error_code);
}
#endif
#for l in locators
#filter replace("VIEW", l.name)

// From an index in row-major order to a position. Strides wrap, so they may be negative.
fn locate_VIEW(index: u32) -> u32 {
    var at = p.VIEW_offset;
    var rest = index;
    #for axis in range(l.rank - 1)
    at += rest % p.VIEW_size{{ axis }} * p.VIEW_stride{{ axis }};
    rest /= p.VIEW_size{{ axis }};
    #endfor
    return at + rest * p.VIEW_stride{{ l.rank - 1 }};
}
#endfilter
#endfor
