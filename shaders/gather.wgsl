// Picks along one axis of a table, by indices that are data and so are never trusted.

#include "parts/bindings"

#include "parts/epilogue"

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let index = (group * THREADS + thread) * {{ epilogue.lanes }}u;
    if group >= p.end_group || index >= p.len {
        return;
    }
    let given = index_from_{{ index_type }}(load_indices(locate_indices(index)));
    let row = u32(given) + select(0u, p.extent, given < 0);
    if row >= p.extent {
        report();
    }
    // This binding may hold only some of the table's rows.
    var picked = {{ vector(epilogue.result, epilogue.lanes) }}(0);
    if row - p.first_row < p.rows {
        picked = load_table(locate_table(index) + (row - p.first_row) * p.row_stride);
    }
    epilogue(index, picked);
}
