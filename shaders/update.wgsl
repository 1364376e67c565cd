// Writes a block into the output, at a position that is data.

#include "parts/bindings"

#include "parts/position"

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let index = group * THREADS + thread;
    if position_fits() && index < p.len {
        // The output may be one piece of a larger tensor. A row before its first becomes very large.
        let row = given_position() + index / p.position_stride % p.block_rows - p.first_row;
        if row < p.rows {
            store_output(locate_output(index) + shift() - p.first_row * p.position_stride, load_block(locate_block(index)));
        }
    }
}
