// Adds up a matmul's few splits of k. It is so short that its time is its latency, so a thread asks for
// four splits at once.

#include "parts/bindings"

#include "parts/epilogue"

const THREADS = {{ threads }}u;
alias Values = {{ vector(epilogue.result, epilogue.lanes) }};

fn term(split: u32, index: u32) -> Values {
    return select(Values(0), load_partials(min(split, p.splits - 1u) * p.len + index), split < p.splits);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let index = (group * THREADS + thread) * {{ epilogue.lanes }}u;
    if group >= p.end_group || index >= p.len {
        return;
    }
    var total = Values(0);
    for (var split = 0u; split < p.splits; split += 4u) {
        total += (term(split, index) + term(split + 1u, index)) + (term(split + 2u, index) + term(split + 3u, index));
    }
    epilogue(index, total);
}
