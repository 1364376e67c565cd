// Joins attention over the splits of its keys. For each query, each split has left a record: its
// quads of sums, then its largest score and its total weight. A thread takes one quad of one query.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/ragged"

const THREADS = 64u;
// The records that a thread waits for at once.
const AT_ONCE = 8u;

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
    for (var first = 0u; first < p.splits; first += AT_ONCE) {
        @unroll for (var n = 0u; n < AT_ONCE; n++) {
            let record = (query * p.splits + min(first + n, p.splits - 1u)) * (p.quads + 1u);
            let own = load_records((record + p.quads) * 4u);
            let own_sums = load_records((record + quad) * 4u);
            let peak = max(largest, own.x);
            let weights = exp(vec2f(largest, own.x) - peak);
            sums = select(sums, sums * weights.x + own_sums * weights.y, first + n < p.splits);
            total = select(total, total * weights.x + own.y * weights.y, first + n < p.splits);
            largest = peak;
        }
    }
    epilogue_some(query * p.value_dim + quad * 4u, 1u, p.value_dim - quad * 4u, averaged(sums, total));
}
