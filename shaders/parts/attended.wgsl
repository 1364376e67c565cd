#include "parts/epilogue"

#include "parts/ragged"

// The end of attention's softmax, for a quad of one query's result. A query that saw no key gives zeros.
fn finish(query: u32, quad: u32, sums: vec4f, largest: f32, total: f32) {
    let start = query * {{ "(p.value_dim + 4u)" if gives_log_total else "p.value_dim" }};
    epilogue_some(start + quad * 4u, 1u, p.value_dim - quad * 4u, sums * select(1.0 / total, 0.0, total == 0.0));
#if gives_log_total
    if quad == 0u {
        // See `LogTotal` in ir/attention.rs.
        let log_total = select(log(total), f32({{ no_keys }}), total == 0.0);
        let parts = select(vec2f(largest + log_total, 0.0), vec2f(largest, log_total), abs(largest) > f32({{ huge_peak }}));
        epilogue_some(start + p.value_dim, 1u, 4u, parts.xyxy);
    }
#endif
}
