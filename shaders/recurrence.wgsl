// Steps of a recurrent layer, such as an LSTM. A workgroup owns some units of a few rows of the batch. A team of threads
// multiplies the hidden state by one unit's weights, with a lane for each gate, and its first members then run the cell.
//
// A step needs every unit's last. So either a workgroup has them all and takes many turns, or the dispatch takes one and
// is repeated. Each workgroup counts its steps on a clock of its own. A first dispatch, of no turns, sets all that up.

#include "parts/bindings"

const GATES = {{ gates }}u;
const STATES = {{ states }}u;
const ROWS = {{ rows }}u;
const UNITS = {{ units }}u;
const TEAM = {{ team }}u;
const THREADS = UNITS * TEAM;
const LANES = {{ lanes }}u;
alias Chunk = {{ vector("f32", lanes) }};

var<workgroup> shares: array<vec4f, ROWS * THREADS>;

fn cell(inputs: vec4f, recalled: vec4f, now: array<f32, STATES>) -> array<f32, STATES> {
#for gate in range(gates)
    let in{{ gate }} = inputs[{{ gate }}];
    let in{{ gates + gate }} = recalled[{{ gate }}];
#endfor
#for state in range(states)
    let in{{ 2 * gates + state }} = now[{{ state }}];
#endfor
#for step in work
    let v{{ loop.index0 }} = {{ step }};
#endfor
    return array(
#for step in next
        v{{ step }},
#endfor
    );
}

// Where a state lies before a step. Only the hidden one, which is the last, has a new place for each.
fn state_at(sequence: u32, state: u32, step: u32) -> u32 {
    return (sequence * (STATES + p.steps) + state + select(0u, step, state == STATES - 1u)) * p.size;
}

fn hidden_at(at: u32) -> Chunk {
    return {{ "vec4f(output[at], output[at + 1u], output[at + 2u], output[at + 3u])" if lanes == 4 else "output[at]" }};
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    // The remainder changes nothing, but tells the compiler the range.
    let thread = local % THREADS;
    let member = thread % TEAM;
    let tiles = (vec2u(p.size, p.batch) + vec2u(UNITS, ROWS) - 1u) / vec2u(UNITS, ROWS);
    let first_row = group / tiles.x % tiles.y * ROWS;
    let layer = group / tiles.x / tiles.y;
    let place = group % tiles.x * UNITS + thread / TEAM;
    let runs_cell = member < ROWS && first_row + member < p.batch && place < p.size;
    let unit = min(place, p.size - 1u);
    let sequence = layer * p.batch + first_row + member;

    var first_step = clocks[group];
    if p.turns == 0u {
        first_step = 0u;
        if runs_cell {
            @unroll for (var state = 0u; state < STATES; state++) {
                let first = load_states(locate_states(sequence * STATES + state) + unit * p.states_step);
                store_output(state_at(sequence, state, 0u) + unit, first);
            }
        }
    }
    @unroll var weights_start: array<u32, GATES>;
    @unroll for (var gate = 0u; gate < GATES; gate++) {
        weights_start[gate] = locate_weight((layer * GATES + gate) * p.size + unit);
    }

    for (var turn = 0u; turn < p.turns; turn++) {
        let step = min(first_step + turn, p.steps - 1u);
        // These travel while the matmul runs.
        var inputs = vec4f();
        var now = array<f32, STATES>();
        if runs_cell {
            let start = locate_x(sequence * p.steps + step);
            @unroll for (var gate = 0u; gate < GATES; gate++) {
                inputs[gate] = load_x(start + (gate * p.size + unit) * p.x_step);
            }
            @unroll for (var state = 0u; state < STATES; state++) {
                now[state] = output[state_at(sequence, state, step) + unit];
            }
        }

        @unroll var sums: array<vec4f, ROWS>;
        for (var k = member * LANES; k < p.size; k += TEAM * LANES) {
            @unroll var weights: array<Chunk, GATES>;
            @unroll for (var gate = 0u; gate < GATES; gate++) {
                weights[gate] = load_weight(weights_start[gate] + k * p.weight_step);
            }
            @unroll for (var row = 0u; row < ROWS; row++) {
                let hidden = hidden_at(state_at(layer * p.batch + min(first_row + row, p.batch - 1u), STATES - 1u, step) + k);
                @unroll for (var gate = 0u; gate < GATES; gate++) {
                    sums[row][gate] += {{ "dot(hidden, weights[gate])" if lanes == 4 else "hidden * weights[gate]" }};
                }
            }
        }
        @unroll for (var row = 0u; row < ROWS; row++) {
            shares[row * THREADS + thread] = sums[row];
        }
        workgroupBarrier();

        if runs_cell && first_step + turn < p.steps {
            var recalled = vec4f();
            @rollable for (var other = 0u; other < TEAM; other++) {
                recalled += shares[member % ROWS * THREADS + thread - member + other];
            }
            let next = cell(inputs, recalled, now);
            @unroll for (var state = 0u; state < STATES; state++) {
                store_output(state_at(sequence, state, step + 1u) + unit, next[state]);
            }
        }
        storageBarrier();
        workgroupBarrier();
    }
    if thread == 0u {
        store_clocks(group, first_step + p.turns);
    }
}
