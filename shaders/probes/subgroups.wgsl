// Checks that a subgroup is consecutive threads, as the reductions and attention take it to be.

#include "parts/bindings"

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    let own = load_input(thread);
    var line = 0u;
    for (var apart = 1u; apart < {{ subgroup }}u; apart *= 2u) {
        store_output(line * THREADS + thread, subgroupShuffleXor(own, apart));
        line++;
    }
}
