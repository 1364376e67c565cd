// Joins attention over the splits of its keys. For each query, each split has left a record: its
// quads of sums, then its largest score and its total weight. `SHARERS` threads take one quad of one query, and
// each a few of its records, since a thread waits for each load in turn.

#include "parts/bindings"

#include "parts/attended"

const SHARERS = {{ sharers }}u;
// The quads that a workgroup gives.
const OUTPUTS = {{ outputs }}u;
const THREADS = SHARERS * OUTPUTS;

// `sums` are weighted by exponentials that `largest` was taken off, and that add up to `total`.
struct Record {
    sums: vec4f,
    largest: f32,
    total: f32,
}

fn joined(a: Record, b: Record) -> Record {
    let peak = max(a.largest, b.largest);
    let weights = exp(vec2f(a.largest, b.largest) - peak);
    return Record(a.sums * weights.x + b.sums * weights.y, peak, a.total * weights.x + b.total * weights.y);
}
#if sharers > 1

var<workgroup> shares: array<array<Record, OUTPUTS>, SHARERS>;
#endif

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let sharer = thread / OUTPUTS;
    let query = (group * OUTPUTS + thread % OUTPUTS) / p.quads;
    let quad = (group * OUTPUTS + thread % OUTPUTS) % p.quads;
    var whole = Record(vec4f(), -0x1.fffffep127f, 0.0);
    for (var split = sharer; split < p.splits; split += SHARERS) {
        let at = (min(query, p.queries - 1u) * p.splits + split) * (p.quads + 1u);
        let own = load_records((at + p.quads) * 4u);
        whole = joined(whole, Record(load_records((at + quad) * 4u), own.x, own.y));
    }
#if sharers > 1
    shares[sharer][thread % OUTPUTS] = whole;
    workgroupBarrier();
    // All that follows the largest score is independent, where a chain of joins would wait for each exponential.
    if sharer == 0u {
        var peak = whole.largest;
        @unroll for (var other = 1u; other < SHARERS; other++) {
            peak = max(peak, shares[other][thread].largest);
        }
        whole = Record(vec4f(), peak, 0.0);
        @unroll for (var other = 0u; other < SHARERS; other++) {
            let own = shares[other][thread];
            whole.sums += own.sums * exp(own.largest - peak);
            whole.total += own.total * exp(own.largest - peak);
        }
    }
#endif
    if sharer == 0u && query < p.queries {
        finish(query, quad, whole.sums, whole.largest, whole.total);
    }
}
