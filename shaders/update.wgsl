// Writes a block into the output, at a position that is data. All of its rows share one position, or each has its own.

#include "parts/bindings"

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let index = group * THREADS + thread;
    let block_row = index / p.position_stride % p.block_rows;
    // It is data, so it is never trusted. A negative one becomes very large.
    let position = u32(index_from_{{ index_type }}(load_position(p.position_offset + block_row * p.position_step)));
    if position > p.last_position {
        report();
    } else if index < p.len {
        // The output may be one piece of a larger tensor. A row before its first becomes very large.
        let row = position + block_row % p.rows_of_position - p.first_row;
        if row < p.rows {
            store_output(locate_output(index) + (row - block_row) * p.position_stride, load_block(locate_block(index)));
        }
    }
}
