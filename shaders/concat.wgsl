// Copies several parts to their places in one output. Each part has its own range of workgroups.

#include "parts/bindings"

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
#for n in range(parts)
    if group < p.part{{ n }}_end_group {
        let index = ((group - p.part{{ n }}_first_group) * THREADS + thread) * {{ lanes }}u;
        if index < p.part{{ n }}_len {
            store_output(locate_place{{ n }}(index), load_part{{ n }}(locate_part{{ n }}(index)));
        }
        return;
    }
#endfor
}
