// Flash attention: the scores are never stored. A workgroup takes a tile of queries through the keys, a tile at a
// time, with an online softmax that rescales the sums whenever a query meets a larger score.
//
// Each thread has four queries, as the lanes of its vectors. `ACROSS` threads share those four:
// each scores a few of the keys, and then sums a few columns of the values.

#include "parts/bindings"

#include "parts/attention"

#set threads = across * down
#set tile_keys = across * keys_each
#set columns_each = (value_quads + across - 1) // across
#set lanes = ["x", "y", "z", "w"]
const ACROSS = {{ across }}u;
const DOWN = {{ down }}u;
const THREADS = ACROSS * DOWN;
const KEYS = {{ tile_keys }}u;

// By depth, then by four queries.
var<workgroup> query_tile: array<vec4f, 4u * QUADS * DOWN>;
// The keys by quad, and then the values by key. Here and below, a spare column spreads the banks.
var<workgroup> tile: array<vec4f, max(QUADS * (KEYS + 1u), KEYS * VALUE_QUADS)>;
// By key, then by four queries.
var<workgroup> weights: array<vec4f, KEYS * (DOWN + 1u)>;
// What each thread tells those that share its queries.
var<workgroup> shares: array<vec4f, THREADS>;

{#- Each thread's turns at `count` slots. #}
#macro each_slot(count)
    #for turn in range((count + threads - 1) // threads)
        {{ "if thread < " ~ count % threads ~ "u " if (turn + 1) * threads > count else "" }}{
            let slot = thread + {{ turn }}u * THREADS;
{{ caller(turn) -}}
{{ "        }" }}
    #endfor
#endmacro
{#- Where they are few, a thread's quads of a tile travel to its registers while the last tile is used. #}
#set goes_ahead = tile_keys * (quads + value_quads) <= 16 * threads
#macro fetch(side, line, first)
    #for turn in range((tile_keys * line + threads - 1) // threads)
        #set slot = "(thread + " ~ turn ~ "u * THREADS)"
        {{ side }}{{ turn }} = nearest_of_{{ side }}(job, {{ first }} + {{ slot }} / {{ line }}u, {{ slot }} % {{ line }}u);
    #endfor
#endmacro
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group, DOWN * 4u, KEYS);
    // The remainder changes nothing, but lets the compiler prove the tile indices in bounds.
    let thread = local % THREADS;
    let across = thread % ACROSS;
    let down = thread / ACROSS;
    let rows = job.first_row + down * 4u + vec4u(0u, 1u, 2u, 3u);

    {
#call(turn) each_slot(quads * down)
            let row = job.first_row + slot % DOWN * 4u;
            let block = transpose(mat4x4f(
    #for n in range(4)
                quad_of_queries(job, row + {{ n }}u, slot / DOWN),
    #endfor
            ));
    #for n in range(4)
            query_tile[(slot / DOWN * 4u + {{ n }}u) * DOWN + slot % DOWN] = block[{{ n }}];
    #endfor
#endcall
    }

    var largest = vec4f(LOWEST);
    var total = vec4f();
#for column in range(columns_each)
    #for lane in lanes
    var sums{{ column }}{{ lane }} = vec4f();
    #endfor
#endfor
#if goes_ahead
    #for side in ["keys", "values"]
        #for turn in range((tile_keys * [quads, value_quads][loop.index0] + threads - 1) // threads)
    var {{ side }}{{ turn }} = vec4f();
        #endfor
    #endfor
    if job.first_key < job.keys_end {
{{ fetch("keys", quads, "job.first_key") }}    }
#endif
    for (var first_key = job.first_key; first_key < job.keys_end; first_key += KEYS) {
#call(turn) each_slot(tile_keys * quads)
            tile[slot % QUADS * (KEYS + 1u) + slot / QUADS] = {{ "keys" ~ turn if goes_ahead else "nearest_of_keys(job, first_key + slot / QUADS, slot % QUADS)" }};
#endcall
        workgroupBarrier();
{{ fetch("values", value_quads, "first_key") if goes_ahead else "" }}
#for j in range(keys_each)
        var scores{{ j }} = vec4f();
#endfor
        for (var first = 0u; first < QUADS; first += {{ quads_a_trip }}u) {
#for step in range(quads_a_trip)
            {
                let quad = first + {{ step }}u;
    #for lane in lanes
                let query_{{ lane }} = query_tile[(quad * 4u + {{ loop.index0 }}u) * DOWN + down];
    #endfor
    #for j in range(keys_each)
                let key{{ j }} = tile[quad * (KEYS + 1u) + across + {{ j }}u * ACROSS];
        #for lane in lanes
                scores{{ j }} += query_{{ lane }} * key{{ j }}.{{ lane }};
        #endfor
    #endfor
            }
#endfor
        }
        var peak = largest;
#for j in range(keys_each)
        scores{{ j }} = scores(job, rows, vec4u(first_key + across + {{ j }}u * ACROSS), scores{{ j }});
        peak = max(peak, scores{{ j }});
#endfor
        shares[thread] = peak;
        workgroupBarrier();

#call(turn) each_slot(tile_keys * value_quads)
            let key = first_key + slot / VALUE_QUADS;
            tile[slot] = select(vec4f(), {{ "values" ~ turn if goes_ahead else "nearest_of_values(job, key, slot % VALUE_QUADS)" }}, key < job.keys_end);
#endcall
{{ fetch("keys", quads, "first_key + KEYS") if goes_ahead else "" -}}
#for n in range(across)
        peak = max(peak, shares[down * ACROSS + {{ n }}u]);
#endfor
        let rescale = exp(largest - peak);
        largest = peak;
        total *= rescale;
#for j in range(keys_each)
        let weight{{ j }} = exp_vec4f(scores{{ j }} - peak);
        total += weight{{ j }};
        weights[(across + {{ j }}u * ACROSS) * (DOWN + 1u) + down] = weight{{ j }};
#endfor
#for column in range(columns_each)
    #for lane in lanes
        sums{{ column }}{{ lane }} *= rescale;
    #endfor
#endfor
        workgroupBarrier();

        for (var first = 0u; first < KEYS; first += ACROSS) {
#for step in range(across)
            {
                let key = first + {{ step }}u;
                let weight = weights[key * (DOWN + 1u) + down];
    #for column in range(columns_each)
                let value{{ column }} = tile[key * VALUE_QUADS + min(across + {{ column }}u * ACROSS, VALUE_QUADS - 1u)];
        #for lane in lanes
                sums{{ column }}{{ lane }} += weight * value{{ column }}.{{ lane }};
        #endfor
    #endfor
            }
#endfor
        }
        workgroupBarrier();
    }

    shares[thread] = total;
    workgroupBarrier();
    total = vec4f();
#for n in range(across)
    total += shares[down * ACROSS + {{ n }}u];
#endfor
#for column in range(columns_each)
    let block{{ column }} = transpose(mat4x4f(sums{{ column }}x, sums{{ column }}y, sums{{ column }}z, sums{{ column }}w));
    #for n in range(4)
    emit(job, rows[{{ n }}], across + {{ column }}u * ACROSS, block{{ column }}[{{ n }}], largest[{{ n }}], total[{{ n }}]);
    #endfor
#endfor
}
