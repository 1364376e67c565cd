// A sparse matrix times a dense one. A team of threads shares the entries of one row, for one column of the
// result or for four. No row is long: see `SparseMatrix`.

#include "parts/bindings"

#include "parts/epilogue"

#import "parts/team" as team
// The loads that a thread asks for at once.
const IN_FLIGHT = {{ in_flight }}u;
alias Values = {{ vector("f32", epilogue.lanes) }};

fn join(a: Values, b: Values) -> Values {
    return a + b;
}

{{ team.threads("Values") }}
{{ team.combine("join_team", "Values", "join", "subgroupShuffleXor") }}
// An entry is a row of the dense operand, and the bits of its factor. These bindings may hold only some of each.
fn term(at: u32, end: u32, column_start: u32) -> Values {
    let entry = load_entries(p.entries_offset + 2u * (min(at, end - 1u) - p.first_entry));
    let row = entry.x - p.first_row;
    let values = load_dense(column_start + min(row, p.rows - 1u) * p.row_stride);
    return select(Values(0), values * bitcast<f32>(entry.y), (at < end) & (row < p.rows));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let index = (group * (THREADS / p.team) + team_of(thread)) * {{ epilogue.lanes }}u;
    var own = Values(0);
    if index < p.len {
        let bounds = locate_bounds(index / p.width);
        let end = min(load_bounds(bounds + 1u), p.end_entry);
        let column_start = locate_columns(index % p.width);
        for (var at = max(load_bounds(bounds), p.first_entry) + member_of(thread); at < end; at += IN_FLIGHT * p.team) {
            @unroll for (var n = 0u; n < IN_FLIGHT; n++) {
                own += term(at + n * p.team, end, column_start);
            }
        }
    }
    let total = join_team(thread, own);
    if index < p.len && member_of(thread) == 0u {
        epilogue(index, total);
    }
}
