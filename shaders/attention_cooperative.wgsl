// Attention on tensor cores. A workgroup takes a tile of queries through the keys, a tile at a time.
//
// A cooperative matrix hides which thread holds which sum. So the scores go to workgroup memory, where each
// query has a thread or a few, and come back as weights. Rescaling the sums takes the same way round, so it is
// put off until a weight would grow large.
#include "parts/cooperative"

#include "parts/attention"

#set rows = subgroups * down * size
#set sharers = threads // rows
#set own_quads = tile_keys // 4 // sharers
#set key_blocks = tile_keys // size
#set depth_blocks = quads * 4 // size
#set width_blocks = value_quads * 4 // size
const ROWS = {{ rows }}u;
const KEYS = {{ tile_keys }}u;
// The threads of one query, and the quads of a line of scores that each has.
const SHARERS = {{ sharers }}u;
const OWN_QUADS = {{ own_quads }}u;
// The logarithm of the largest weight.
const HEADROOM = 6.0;

{{ tile("keys", "f16", tile_keys, quads * 4) }}
{{ tile("values", "f16", tile_keys, value_quads * 4) }}
{{ tile("weights", "f16", rows, tile_keys) }}
{{ tile("sums", "f32", rows, tile_keys) }}
// One more than the first key of the last tile that needed the sums rescaled. The spare words keep a tile that
// the driver puts after this on the 16 bytes that a cooperative load needs.
var<workgroup> rescaled_at: array<atomic<u32>, 4>;
#for join in ["max", "add_f32"]

fn {{ join }}_of_sharers(own: f32) -> f32 {
    var all_of_them = own;
    #for apart in [1, 2] if apart < sharers
    all_of_them = {{ join }}(all_of_them, subgroupShuffleXor(all_of_them, {{ apart }}u));
    #endfor
    return all_of_them;
}
#endfor

{#- Each thread carries some slots of the keys or the values to their tile: a quad, or the bits of two. It does not
    touch one on the way, which would make it wait for the load. #}
#macro each_slot(side)
    #set span = 2 if side.lanes == 8 else 1
    #set line = (quads if side.name == "keys" else value_quads) // span
    #for n in range((tile_keys * line + threads - 1) // threads)
        #set number = "(thread + " ~ n ~ "u * THREADS)"
        #set key = number ~ " / " ~ line ~ "u"
{{ caller(side.name ~ n, key, number ~ " % " ~ line ~ "u * " ~ span ~ "u", "if " ~ key ~ " < KEYS " if (n + 1) * threads > tile_keys * line else "") -}}
    #endfor
#endmacro
#macro fetch(side, first)
    #call(slot, key, quad, guard) each_slot(side)
        {{ slot }} = nearest_of_{{ side.name }}(job, {{ first }} + {{ key }}, {{ quad }});
    #endcall
#endmacro
#macro store(side, first)
    #call(slot, key, quad, guard) each_slot(side)
        {{ guard }}{ store_{{ side.name }}({{ side.name }}_at({{ key }}, {{ quad }} * 4u), {{ slot }}, {{ first }} + {{ key }} < job.keys_end); }
    #endcall
#endmacro
#for side in [keys, values]

fn store_{{ side.name }}(at: u32, found: {{ "vec4u" if side.lanes == 8 else "vec4f" }}, exists: bool) {
    {{ "// A key that does not exist is hidden anyway." if loop.first else "// A weight of zero would not hide an infinity." }}
    let kept = {{ "found" if loop.first else "select(vec4u(), found, exists)" if side.lanes == 8 else "select(vec4f(), found, exists)" }};
    #if side.lanes == 8
    put_{{ side.name }}(at, bitcast<vec4<f16>>(kept.xy));
    put_{{ side.name }}(at + 4u / PACK, bitcast<vec4<f16>>(kept.zw));
    #else
    put_{{ side.name }}(at, vec4<f16>(kept));
    #endif
}
#endfor

{#- Passes the sums through their tile, as many columns at a time as it has, and hands each quad to its thread. #}
#macro each_quad_of_sums(goes_back)
    #for chunk in range((width_blocks + key_blocks - 1) // key_blocks)
        #for is_back in [0, 1] if goes_back or not is_back
    {{ if_working }}{
            #for i in range(down)
                #for j in range(key_blocks) if chunk * key_blocks + j < width_blocks
                    #set sums = "sums" ~ i ~ "_" ~ (chunk * key_blocks + j)
                    #set place = "&sums_tile[sums_at" ~ i ~ "_" ~ j ~ "], sums_stride"
        {{ sums ~ " = coopLoadT<Sums>(" if is_back else "coopStoreT(" ~ sums ~ ", " }}{{ place }});
                #endfor
            #endfor
    }
            #if not is_back
    workgroupBarrier();
    for (var quad = first_quad; quad < first_quad + OWN_QUADS; quad++) {
{{ caller("sums_at(row, quad * 4u)", chunk * tile_keys // 4 ~ "u + quad") -}}
{{ "    }" }}
            #endif
    workgroupBarrier();
        #endfor
    #endfor
#endmacro
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) local: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group, ROWS, KEYS);
    // The remainder changes nothing, but tells the compiler the range.
    let thread = local % THREADS;
    let row = thread / SHARERS;
    let first_quad = thread % SHARERS * OWN_QUADS;
    // naga cannot take an index that is computed inside the arguments of a cooperative load or store.
#for i in range(down)
    #for j in range(key_blocks)
    let sums_at{{ i }}_{{ j }} = sums_at((subgroup * {{ down }}u + {{ i }}u) * SIZE, {{ j }}u * SIZE);
    let weights_at{{ i }}_{{ j }} = weights_at((subgroup * {{ down }}u + {{ i }}u) * SIZE, {{ j }}u * SIZE);
    #endfor
    #for j in range(depth_blocks)
    var queries{{ i }}_{{ j }}: Left;
    #endfor
    #for j in range(width_blocks)
    var sums{{ i }}_{{ j }} = Sums();
    #endfor
#endfor
#for side in [keys, values]
    #call(slot, key, quad, guard) each_slot(side)
    var {{ slot }} = {{ "vec4u" if side.lanes == 8 else "vec4f" }}();
    #endcall
#endfor
    if job.first_key < job.keys_end {
{{ fetch(keys, "job.first_key") }}{{ store(keys, "job.first_key") }}{{ fetch(keys, "job.first_key + KEYS") }}{{ fetch(values, "job.first_key") -}}
{{ "    }" }}
    if thread == 0u {
        atomicStore(&rescaled_at[0], 0u);
    }

    // The queries stay in registers. They get there through the tile of weights.
#for chunk in range((depth_blocks + key_blocks - 1) // key_blocks)
    #for n in range(own_quads)
    {
        let slot = thread + {{ n }}u * THREADS;
        let quad = min({{ chunk }}u * KEYS / 4u + slot % (KEYS / 4u), QUADS - 1u);
        let found = quad_of_queries(job, job.first_row + slot / (KEYS / 4u), quad);
        put_weights(weights_at(slot / (KEYS / 4u), slot % (KEYS / 4u) * 4u), vec4<f16>(found));
    }
    #endfor
    workgroupBarrier();
    {{ if_working }}{
    #for i in range(down)
        #for j in range(key_blocks) if chunk * key_blocks + j < depth_blocks
        queries{{ i }}_{{ chunk * key_blocks + j }} = coopLoadT<Left>(&weights_tile[weights_at{{ i }}_{{ j }}], weights_stride);
        #endfor
    #endfor
    }
    workgroupBarrier();
#endfor

    var largest = LOWEST;
    var total = 0.0;
    for (var first_key = job.first_key; first_key < job.keys_end; first_key += KEYS) {
#for j in range(key_blocks)
        {{ if_working }}{
    #for i in range(down)
            var products{{ i }} = Sums();
    #endfor
    #for k in range(depth_blocks)
            let at{{ k }} = keys_at({{ j }}u * SIZE, {{ k }}u * SIZE);
            let block{{ k }} = coopLoad<Right>(&keys_tile[at{{ k }}], keys_stride);
        #for i in range(down)
            products{{ i }} = coopMultiplyAdd(queries{{ i }}_{{ k }}, block{{ k }}, products{{ i }});
        #endfor
    #endfor
    #for i in range(down)
            coopStoreT(products{{ i }}, &sums_tile[sums_at{{ i }}_{{ j }}], sums_stride);
    #endfor
        }
#endfor
        workgroupBarrier();

        // This tile's values and the next one's keys go to their places, and those after them to registers.
{{ store(values, "first_key") }}{{ store(keys, "first_key + KEYS") }}{{ fetch(values, "first_key + KEYS") }}{{ fetch(keys, "first_key + 2u * KEYS") }}
        var peaks = vec4f(LOWEST);
#for n in range(own_quads)
        let columns{{ n }} = first_key + (first_quad + {{ n }}u) * 4u + vec4u(0u, 1u, 2u, 3u);
        let scores{{ n }} = scores(job, vec4u(job.first_row + row), columns{{ n }}, get_sums(sums_at(row, (first_quad + {{ n }}u) * 4u)));
        peaks = max(peaks, scores{{ n }});
#endfor
        let peak = max_of_sharers(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
        var rescale = 1.0;
        if peak - HEADROOM > largest {
            rescale = exp(largest - peak);
            largest = peak;
            if total > 0.0 {
                atomicMax(&rescaled_at[0], first_key + 1u);
            }
        }
        var totals = vec4f();
#for n in range(own_quads)
        let weights{{ n }} = exp(scores{{ n }} - largest);
        totals += weights{{ n }};
        put_weights(weights_at(row, (first_quad + {{ n }}u) * 4u), vec4<f16>(weights{{ n }}));
#endfor
        total = total * rescale + dot(totals, vec4f(1.0));
        workgroupBarrier();

        if atomicLoad(&rescaled_at[0]) == first_key + 1u {
#call(at, quad) each_quad_of_sums(1)
        put_sums({{ at }}, get_sums({{ at }}) * rescale);
#endcall
        }
#for k in range(key_blocks)
        {{ if_working }}{
    #for i in range(down)
            let block_of_weights{{ i }} = coopLoadT<Left>(&weights_tile[weights_at{{ i }}_{{ k }}], weights_stride);
    #endfor
    #for j in range(width_blocks)
            let at{{ j }} = values_at({{ k }}u * SIZE, {{ j }}u * SIZE);
            let block{{ j }} = coopLoadT<Right>(&values_tile[at{{ j }}], values_stride);
        #for i in range(down)
            sums{{ i }}_{{ j }} = coopMultiplyAdd(block_of_weights{{ i }}, block{{ j }}, sums{{ i }}_{{ j }});
        #endfor
    #endfor
        }
#endfor
    }

    total = add_f32_of_sharers(total);
#call(at, quad) each_quad_of_sums(0)
        emit(job, job.first_row + row, {{ quad }}, get_sums({{ at }}), largest, total);
#endcall
}
