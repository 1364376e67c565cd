// An elementwise expression over strided inputs. Each thread takes four elements.

#include "parts/bindings"

#include "parts/epilogue"

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let first = group * THREADS * 4u + thread * {{ finish.lanes }}u;
#for turn in range(4 // finish.lanes)
    if first + {{ turn }}u * THREADS < p.len {
        finish(first + {{ turn }}u * THREADS);
    }
#endfor
}
