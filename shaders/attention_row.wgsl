// Flash decoding: attention for a few queries, such as those of one token that share their keys and values (GQA).
// Each key is read once, so it goes straight to registers.
//
// A team of `ACROSS` threads takes four keys at a time, as the lanes of its vectors, and each member
// holds a few of their quads. Each team keeps its own online softmax, and they are joined at the end.

#include "parts/bindings"

#include "parts/attention"

const ROWS = {{ rows }}u;
const ACROSS = {{ across }}u;
const THREADS = {{ threads }}u;
const TEAMS = THREADS / ACROSS;
#for operand in [keys, values]
#filter replace("OPERAND", operand.name)

// The quads that one member holds.
const own_OPERAND_quads = (OPERAND_in_row + ACROSS - 1u) / ACROSS * OPERAND_per_load;

// Which quad a member's `n`th is.
fn OPERAND_quad(across: u32, n: u32) -> u32 {
    return (across + n / OPERAND_per_load * ACROSS) * OPERAND_per_load + n % OPERAND_per_load;
}

// A member's `n`th quad of four rows.
fn four_OPERAND(job: Job, rows: vec4u, across: u32, n: u32) -> mat4x4f {
    let first = min(across + n / OPERAND_per_load * ACROSS, OPERAND_in_row - 1u) * OPERAND_per_load;
    var quads = mat4x4f();
    @unroll for (var lane = 0u; lane < 4u; lane++) {
    #if operand.name == "keys"
        // A key that does not exist is hidden anyway.
        let found = nearest_of_OPERAND(job, rows[lane], first);
    #else
        // A weight of zero would not hide an infinity.
        let found = select(OPERAND_Vector(0), nearest_of_OPERAND(job, rows[lane], first), rows[lane] < job.keys_end);
    #endif
        quads[lane] = {{ "four_f16(select(found.xy, found.zw, n % 2u == 1u))" if operand.lanes == 8 else "found" }};
    }
    return quads;
}
#endfilter
#endfor

var<workgroup> shares: array<vec4f, ROWS * THREADS>;
// For each team, with a lane for each query.
var<workgroup> peaks: array<vec4f, TEAMS>;
var<workgroup> totals: array<vec4f, TEAMS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group, ROWS, TEAMS * 4u);
    // The remainder changes nothing, but tells the compiler the range.
    let thread = local % THREADS;
    let across = thread % ACROSS;
    let team = thread / ACROSS;
    @unroll var query: array<array<vec4f, own_keys_quads>, ROWS>;
    @unroll for (var row = 0u; row < ROWS; row++) {
        @unroll for (var n = 0u; n < own_keys_quads; n++) {
            let quad = keys_quad(across, n);
            query[row][n] = select(vec4f(), quad_of_queries(job, job.first_row + row, min(quad, QUADS - 1u)), quad < QUADS);
        }
    }

    var largest = vec4f(LOWEST);
    var total = vec4f();
    @unroll var sums: array<array<vec4f, own_values_quads>, ROWS>;
    for (var first_key = job.first_key; first_key < job.keys_end; first_key += TEAMS * 4u) {
        let own = first_key + team + vec4u(0u, 1u, 2u, 3u) * TEAMS;
        @unroll var products: array<vec4f, ROWS>;
        @unroll for (var n = 0u; n < own_keys_quads; n++) {
            let own_keys = four_keys(job, own, across, n);
            @unroll for (var row = 0u; row < ROWS; row++) {
                products[row] += query[row][n] * own_keys;
            }
        }
        @unroll var own_values: array<mat4x4f, own_values_quads>;
        @unroll for (var n = 0u; n < own_values_quads; n++) {
            own_values[n] = four_values(job, own, across, n);
        }
#if subgroup
        @unroll for (var bit = 0u; bit < 3u + ACROSS / 16u; bit++) {
            @unroll for (var row = 0u; row < ROWS; row++) {
                products[row] += subgroupShuffleXor(products[row], 1u << bit);
            }
        }
#else
        @unroll for (var row = 0u; row < ROWS; row++) {
            shares[row * THREADS + thread] = products[row];
        }
        workgroupBarrier();
        @unroll for (var row = 0u; row < ROWS; row++) {
            products[row] = vec4f();
            @rollable for (var member = 0u; member < ACROSS; member++) {
                products[row] += shares[row * THREADS + team * ACROSS + member];
            }
        }
        workgroupBarrier();
#endif

        @unroll for (var row = 0u; row < ROWS; row++) {
            let scored = scores(job, vec4u(job.first_row + row), own, products[row]);
            let peak = max(largest[row], max(max(scored.x, scored.y), max(scored.z, scored.w)));
            let rescale = exp(largest[row] - peak);
            let weights = exp_vec4f(scored - peak);
            largest[row] = peak;
            total[row] = total[row] * rescale + dot(weights, vec4f(1.0));
            @unroll for (var n = 0u; n < own_values_quads; n++) {
                sums[row][n] = sums[row][n] * rescale + own_values[n] * weights;
            }
        }
    }

    if across == 0u {
        peaks[team] = largest;
    }
    workgroupBarrier();
    var peak = largest;
    @rollable for (var other = 0u; other < TEAMS; other++) {
        peak = max(peak, peaks[other]);
    }
    let rescale = exp(largest - peak);
    if across == 0u {
        totals[team] = total * rescale;
    }
    @unroll for (var n = 0u; n < own_values_quads; n++) {
        @unroll for (var row = 0u; row < ROWS; row++) {
            shares[row * THREADS + thread] = sums[row][n] * rescale[row];
        }
        workgroupBarrier();
        // The first teams add up one query each.
        if team < ROWS {
            var all_sums = vec4f();
            var all_totals = vec4f();
            @rollable for (var other = 0u; other < TEAMS; other++) {
                all_sums += shares[team * THREADS + other * ACROSS + across];
                all_totals += totals[other];
            }
            emit(job, job.first_row + team, values_quad(across, n), all_sums, lane_of(peak, team), lane_of(all_totals, team));
        }
        workgroupBarrier();
    }
}
