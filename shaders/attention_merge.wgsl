// Joins attention over the splits of its keys. For each query, each split has left a record: its
// quads of sums, then its largest score and its total weight. A thread takes one quad of one query.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/ragged"

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let query = (group * THREADS + thread) / p.quads;
    let quad = (group * THREADS + thread) % p.quads;
    if group >= p.end_group || query >= p.queries {
        return;
    }
    var largest = -0x1.fffffep127f;
    var total = 0.0;
    var sums = vec4f();
    for (var split = 0u; split < p.splits; split++) {
        let record = (query * p.splits + split) * (p.quads + 1u);
        let own = load_records((record + p.quads) * 4u);
        let peak = max(largest, own.x);
        let weights = exp(vec2f(largest, own.x) - peak);
        sums = sums * weights.x + load_records((record + quad) * 4u) * weights.y;
        total = total * weights.x + own.y * weights.y;
        largest = peak;
    }
    epilogue_some(query * p.value_dim + quad * 4u, 1u, p.value_dim - quad * 4u, averaged(sums, total));
}
