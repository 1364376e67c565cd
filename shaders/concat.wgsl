// Copies several parts to their places in one output. Each part has its own range of workgroups, and each thread one
// element or vector of it.

#include "parts/bindings"

const THREADS = 256u;
const LANES = {{ lanes }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
#for part in parts
#filter replace("PART", part)
    if group < p.PART_end_group {
        let index = ((group - p.PART_first_group) * THREADS + thread) * LANES;
        if index < p.PART_len {
            store_output(locate_PART_place(index), load_PART(locate_PART(index)));
        }
        return;
    }
#endfilter
#endfor
}
