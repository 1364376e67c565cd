// A segmented sum. A team of threads owns one or four elements of a row of the result. It searches the sorted positions for
// the first value of that row, and its members then take that row's values in turn.

#include "parts/bindings"

#include "parts/epilogue"

#import "parts/team" as team
const LANES = {{ epilogue.lanes }}u;
alias Sums = {{ vector("f32", epilogue.lanes) }};
{{ team.threads("Sums") }}
fn add_sums(a: Sums, b: Sums) -> Sums { return a + b; }
{{ team.combine("team_sum", "Sums", "add_sums", "subgroupShuffleXor") }}
fn number_at(rank: u32) -> u32 {
    return u32(load_order(locate_order(rank)));
}

fn position_of(number: u32) -> i32 {
    return load_positions(locate_positions(number));
}

fn count_below(bound: i32) -> u32 {
    var low = 0u;
    var high = p.count;
    while low < high {
        let middle = low + (high - low) / 2u;
        if position_of(number_at(middle)) < bound {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let index = (group * (THREADS / p.team) + team_of(thread)) * LANES;
    var own = Sums(0);
    if index < p.len {
        let row = i32(p.first_row + index / p.inner % p.rows);
        let start = p.values_start + index / p.inner / p.rows * p.outer_step + index % p.inner * p.inner_step;
        for (var rank = count_below(row) + member_of(thread); rank < p.count; rank += p.team) {
            let number = number_at(rank);
            if position_of(number) != row {
                break;
            }
            if number - p.first_value < p.value_count {
                own += load_values(start + (number - p.first_value) * p.value_step);
            }
        }
    }
    let total = team_sum(thread, own);
    if index < p.len && member_of(thread) == 0u {
        epilogue(index, total);
    }
}
