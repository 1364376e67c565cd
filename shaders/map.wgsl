// An elementwise expression over strided inputs. Each thread takes four elements. In place, it also reads what they were.

#include "parts/bindings"

#include "parts/epilogue"

const THREADS = 256u;
const LANES = {{ epilogue.lanes }}u;
const TURNS = 4u / LANES;

#if in_patches
// An input lies down the columns of the result. So 32 threads take a patch of it, which is whole runs of memory
// both ways. Gives the index of a slot, or one past the end.
fn index_of(slot: u32) -> u32 {
    const DOWN = select(4u, 8u, LANES == 4u);
    const ACROSS = 32u / DOWN;
    let patches = (vec2u(p.rows, p.columns) + vec2u(DOWN, ACROSS) - 1u) / vec2u(DOWN, ACROSS);
    let strip = slot / 32u / patches.x;
    let row = slot / 32u % patches.x * DOWN + slot % DOWN;
    let column = strip % patches.y * ACROSS + slot % 32u / DOWN;
    let index = ((strip / patches.y * p.rows + row) * p.columns + column) * LANES;
    return select(p.len, index, row < p.rows && column < p.columns);
}
#else
fn index_of(slot: u32) -> u32 {
    return slot * LANES;
}
#endif

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    @rollable for (var turn = 0u; turn < TURNS; turn++) {
        let index = index_of((group * TURNS + turn) * THREADS + thread);
        if index < p.len {
            epilogue(index{{ ", output[index / LANES]" if epilogue.result else "" }});
        }
    }
}
