// Stages the rows of a matrix, for `matvec_staged.wgsl`. A thread takes a sub-block of 16 elements, and leaves a vector
// in each plane: first its factors, and then the elements.

#include "parts/bindings"

#include "parts/sixteen"

#include "parts/staged"

#include "parts/staging"

const THREADS = 64u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let number = group * THREADS + thread;
    if group >= p.end_group || number >= p.blocks {
        return;
    }
    let k = number % p.blocks_in_row * 16u;
    let own = staged(sixteen(locate_row(number / p.blocks_in_row) + k * p.k_stride), k);
    store_output(number * 4u, bitcast<vec4u>(vec4f(own.scale, own.sum, own.squares, 0.0)));
    @unroll for (var n = 0u; n < STAGED_VECTORS; n++) {
        store_output(((n + 1u) * p.blocks + number) * 4u, own.vectors[n]);
    }
}
