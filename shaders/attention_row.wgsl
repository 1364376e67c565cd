// Flash decoding: attention for one query. Each key is read once, so it goes straight to registers.
//
// A team of `ACROSS` threads takes four keys at a time, as the lanes of its vectors, and each member
// holds a few of their quads. Each team keeps its own online softmax, and they are joined at the end.

#include "parts/bindings"

#include "parts/attention"

const ACROSS = {{ across }}u;
const THREADS = 256u;
const TEAMS = THREADS / ACROSS;
const OWN_QUADS = (QUADS + ACROSS - 1u) / ACROSS;
const OWN_VALUE_QUADS = (VALUE_QUADS + ACROSS - 1u) / ACROSS;

var<workgroup> shares: array<vec4f, THREADS>;
var<workgroup> peaks: array<f32, TEAMS>;
var<workgroup> totals: array<f32, TEAMS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group, 1u, TEAMS * 4u);
    // The remainder changes nothing, but lets the compiler prove the indices in bounds.
    let thread = local % THREADS;
    let across = thread % ACROSS;
    let team = thread / ACROSS;
    var query: array<vec4f, OWN_QUADS>;
    @unroll for (var n = 0u; n < OWN_QUADS; n++) {
        let quad = across + n * ACROSS;
        query[n] = select(vec4f(), quad_of_queries(job, job.first_row, min(quad, QUADS - 1u)), quad < QUADS);
    }

    var largest = LOWEST;
    var total = 0.0;
    var sums: array<vec4f, OWN_VALUE_QUADS>;
    for (var first_key = job.first_key; first_key < job.keys_end; first_key += TEAMS * 4u) {
        let own = first_key + team + vec4u(0u, 1u, 2u, 3u) * TEAMS;
        var products = vec4f();
        @unroll for (var n = 0u; n < OWN_QUADS; n++) {
            var own_keys = mat4x4f();
            @unroll for (var key = 0u; key < 4u; key++) {
                own_keys[key] = quad_of_keys(job, own[key], min(across + n * ACROSS, QUADS - 1u));
            }
            products += query[n] * own_keys;
        }
        var own_values: array<mat4x4f, OWN_VALUE_QUADS>;
        @unroll for (var n = 0u; n < OWN_VALUE_QUADS; n++) {
            @unroll for (var key = 0u; key < 4u; key++) {
                own_values[n][key] = quad_of_values(job, own[key], min(across + n * ACROSS, VALUE_QUADS - 1u));
            }
        }
#if subgroup
        for (var apart = 1u; apart < ACROSS; apart *= 2u) {
            products += subgroupShuffleXor(products, apart);
        }
#else
        shares[thread] = products;
        workgroupBarrier();
        products = vec4f();
        @unroll for (var member = 0u; member < ACROSS; member++) {
            products += shares[team * ACROSS + member];
        }
        workgroupBarrier();
#endif

        let scored = scores(job, vec4u(job.first_row), own, products);
        let peak = max(largest, max(max(scored.x, scored.y), max(scored.z, scored.w)));
        let rescale = exp(largest - peak);
        let weights = exp_vec4f(scored - peak);
        largest = peak;
        total = total * rescale + dot(weights, vec4f(1.0));
        @unroll for (var n = 0u; n < OWN_VALUE_QUADS; n++) {
            sums[n] = sums[n] * rescale + own_values[n] * weights;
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
    @unroll for (var n = 0u; n < OWN_VALUE_QUADS; n++) {
        shares[thread] = sums[n] * rescale;
        workgroupBarrier();
        if team == 0u {
            var all_sums = vec4f();
            var all_totals = 0.0;
            @rollable for (var other = 0u; other < TEAMS; other++) {
                all_sums += shares[other * ACROSS + across];
                all_totals += totals[other];
            }
            emit(job, job.first_row, across + n * ACROSS, all_sums, peak, all_totals);
        }
        workgroupBarrier();
    }
}
