// Attention for one query, as a decoder has. Each key is read once, so it goes straight to registers.
//
// A team of `ACROSS` threads takes four keys at a time, as the lanes of its vectors, and each member
// holds a few of their quads. Each team keeps a softmax of its own, and they are joined at the end.

#include "parts/bindings"

#include "parts/attention"

#set quads_each = (quads + across - 1) // across
#set columns_each = (value_quads + across - 1) // across
const ACROSS = {{ across }}u;
const THREADS = 256u;
const TEAMS = THREADS / ACROSS;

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
#for n in range(quads_each)
    let quad{{ n }} = min(across + {{ n }}u * ACROSS, QUADS - 1u);
    let query{{ n }} = select(vec4f(), quad_of_queries(job, job.first_row, quad{{ n }}), across + {{ n }}u * ACROSS < QUADS);
#endfor

    var largest = LOWEST;
    var total = 0.0;
#for n in range(columns_each)
    var sums{{ n }} = vec4f();
#endfor
    for (var first_key = job.first_key; first_key < job.keys_end; first_key += TEAMS * 4u) {
        let own = first_key + team + vec4u(0u, 1u, 2u, 3u) * TEAMS;
        var products = vec4f();
#for n in range(quads_each)
        products += query{{ n }} * mat4x4f(
    #for key in range(4)
            quad_of_keys(job, own[{{ key }}], quad{{ n }}),
    #endfor
        );
#endfor
#for n in range(columns_each)
        let values{{ n }} = mat4x4f(
    #for key in range(4)
            quad_of_values(job, own[{{ key }}], min(across + {{ n }}u * ACROSS, VALUE_QUADS - 1u)),
    #endfor
        );
#endfor
#if subgroup
        for (var apart = 1u; apart < ACROSS; apart *= 2u) {
            products += subgroupShuffleXor(products, apart);
        }
#else
        shares[thread] = products;
        workgroupBarrier();
        products = vec4f();
    #for member in range(across)
        products += shares[team * ACROSS + {{ member }}u];
    #endfor
        workgroupBarrier();
#endif

        let scored = scores(job, vec4u(job.first_row), own, products);
        let peak = max(largest, max(max(scored.x, scored.y), max(scored.z, scored.w)));
        let rescale = exp(largest - peak);
        let weights = exp_vec4f(scored - peak);
        largest = peak;
        total = total * rescale + dot(weights, vec4f(1.0));
#for n in range(columns_each)
        sums{{ n }} = sums{{ n }} * rescale + values{{ n }} * weights;
#endfor
    }

    if across == 0u {
        peaks[team] = largest;
    }
    workgroupBarrier();
    var peak = largest;
#for other in range(256 // across)
    peak = max(peak, peaks[{{ other }}]);
#endfor
    let rescale = exp(largest - peak);
    if across == 0u {
        totals[team] = total * rescale;
    }
#for n in range(columns_each)
    shares[thread] = sums{{ n }} * rescale;
    workgroupBarrier();
    if team == 0u {
        var all_sums = vec4f();
        var all_totals = 0.0;
    #for other in range(256 // across)
        all_sums += shares[{{ other }}u * ACROSS + across];
        all_totals += totals[{{ other }}];
    #endfor
        emit(job, job.first_row, across + {{ n }}u * ACROSS, all_sums, peak, all_totals);
    }
    workgroupBarrier();
#endfor
}
