// Writes a block into the output, at a position that is data and so is never trusted.

#include "parts/bindings"

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    // A negative position becomes a very large one.
    let start = u32(index_from_{{ index_type }}(load_position(p.position_offset)));
    let index = group * THREADS + thread;
    if start > p.last_position {
        report();
    } else if index < p.len {
        store_output(locate_output(index) + start * p.axis_stride, load_block(locate_block(index)));
    }
}
