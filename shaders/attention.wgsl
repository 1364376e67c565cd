// Attention that never stores the scores. A workgroup takes a tile of queries through the keys, a
// tile at a time, and rescales its sums whenever a query meets a larger score.
//
// Each thread has four queries, as the lanes of its vectors. `ACROSS` threads share those four:
// each scores a few of the keys, and then sums a few columns of the values.

#include "parts/bindings"

#include "parts/epilogue"

#set threads = across * down
#set tile_keys = across * keys_each
#set columns_each = (value_quads + across - 1) // across
#set lanes = ["x", "y", "z", "w"]
const ACROSS = {{ across }}u;
const DOWN = {{ down }}u;
const THREADS = ACROSS * DOWN;
const KEYS = {{ tile_keys }}u;
// A quad is four numbers of one query, key or value.
const QUADS = {{ quads }}u;
const VALUE_QUADS = {{ value_quads }}u;

// By depth, then by four queries.
var<workgroup> query_tile: array<vec4f, 4u * QUADS * DOWN>;
// The keys by quad, and then the values by key. Here and below, a spare column spreads the banks.
var<workgroup> tile: array<vec4f, max(QUADS * (KEYS + 1u), KEYS * VALUE_QUADS)>;
// By key, then by four queries.
var<workgroup> weights: array<vec4f, KEYS * (DOWN + 1u)>;
// What each thread tells those that share its queries.
var<workgroup> shares: array<vec4f, THREADS>;
#for side in [queries, keys, values]
    #set name = side.name

// A quad of a row. Past the last row or the last number, it is zeros.
fn quad_of_{{ name }}(start: u32, row: u32, quad: u32) -> vec4f {
    let at = start + min(row, p.{{ name }}_rows - 1u) * p.{{ name }}_row_step;
    #if side.lanes == 4
    return select(vec4f(), load_{{ name }}(at + quad * 4u), row < p.{{ name }}_rows);
    #else
    let columns = quad * 4u + vec4u(0u, 1u, 2u, 3u);
    let kept = at + min(columns, vec4u(p.{{ name }}_columns - 1u)) * p.{{ name }}_column_step;
    let found = vec4f(load_{{ name }}(kept.x), load_{{ name }}(kept.y), load_{{ name }}(kept.z), load_{{ name }}(kept.w));
    return select(vec4f(), found, vec4(row < p.{{ name }}_rows) & (columns < vec4u(p.{{ name }}_columns)));
    #endif
}
#endfor

fn score(
    result: f32,
#for mask in masks
    in{{ loop.index0 }}: {{ mask.type }},
#endfor
) -> f32 {
#for step in score
    let v{{ loop.index0 }} = {{ step }};
    #if loop.last
    return v{{ loop.index0 }};
    #endif
#endfor
}

// The scores of four queries with one key. A hidden key's is minus infinity.
fn scores(batch: u32, rows: vec4u, key: u32, products: vec4f) -> vec4f {
#for mask in masks
    let {{ mask.name }}_at = locate_{{ mask.name }}(batch) + min(key, p.keys_rows - 1u) * p.{{ mask.name }}_column_step
        + {{ "min(rows, vec4u(p.queries_rows - 1u)) * p." ~ mask.name ~ "_row_step" if mask.by_query else "vec4u()" }};
#endfor
    let scored = vec4f(
#for lane in lanes
        score(
            products.{{ lane }},
    #for mask in masks
            load_{{ mask.name }}({{ mask.name }}_at.{{ lane if mask.by_query else "x" }}),
    #endfor
        ),
#endfor
    );
    var seen = vec4(key < p.keys_rows);
#if causal
    seen &= vec4(i32(key) - i32(p.causal)) <= vec4i(rows);
#endif
    return select(vec4f(f32_from_bits(0xff800000u, 0u)), scored, seen);
}

fn emit(batch: u32, row: u32, quad: u32, sums: vec4f) {
    let index = (batch * p.queries_rows + row) * p.values_columns + quad * 4u;
    if row < p.queries_rows && quad < VALUE_QUADS {
#if finish.lanes == 4
        finish(index, sums);
#else
        var rest = sums;
        for (var lane = 0u; lane < min(4u, p.values_columns - quad * 4u); lane++) {
            finish(index + lane, rest.x);
            rest = rest.yzwx;
        }
#endif
    }
}

{#- Each thread's turns at `count` slots. #}
#macro each_slot(count)
    #for turn in range((count + threads - 1) // threads)
        {{ "if thread < " ~ count % threads ~ "u " if (turn + 1) * threads > count else "" }}{
            let slot = thread + {{ turn }}u * THREADS;
{{ caller() -}}
{{ "        }" }}
    #endfor
#endmacro
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let batch = group / p.tiles;
    // Later queries see more keys, so they start first.
    let first_row = (p.tiles - 1u - group % p.tiles) * DOWN * 4u;
    // The remainder changes nothing, but lets the compiler prove the tile indices in bounds.
    let thread = local % THREADS;
    let across = thread % ACROSS;
    let down = thread / ACROSS;
    let rows = first_row + down * 4u + vec4u(0u, 1u, 2u, 3u);
    let query_start = locate_queries(batch);
    let key_start = locate_keys(batch);
    let value_start = locate_values(batch);

    {
#call each_slot(quads * down)
            let row = first_row + slot % DOWN * 4u;
            let block = transpose(mat4x4f(
    #for n in range(4)
                quad_of_queries(query_start, row + {{ n }}u, slot / DOWN),
    #endfor
            ));
    #for n in range(4)
            query_tile[(slot / DOWN * 4u + {{ n }}u) * DOWN + slot % DOWN] = block[{{ n }}];
    #endfor
#endcall
    }

    var largest = vec4f(-0x1.fffffep127f);
    var total = vec4f();
#for column in range(columns_each)
    #for lane in lanes
    var sums{{ column }}{{ lane }} = vec4f();
    #endfor
#endfor
#if causal
    let end = min(p.keys_rows, u32(max(i32(first_row + DOWN * 4u) + i32(p.causal), 0)));
#else
    let end = p.keys_rows;
#endif
    for (var first_key = 0u; first_key < end; first_key += KEYS) {
#call each_slot(tile_keys * quads)
            tile[slot % QUADS * (KEYS + 1u) + slot / QUADS] = quad_of_keys(key_start, first_key + slot / QUADS, slot % QUADS);
#endcall
        workgroupBarrier();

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
        scores{{ j }} = scores(batch, rows, first_key + across + {{ j }}u * ACROSS, scores{{ j }});
        peak = max(peak, scores{{ j }});
#endfor
        shares[thread] = peak;
        workgroupBarrier();

#call each_slot(tile_keys * value_quads)
            tile[slot] = quad_of_values(value_start, first_key + slot / VALUE_QUADS, slot % VALUE_QUADS);
#endcall
#for n in range(across)
        peak = max(peak, shares[down * ACROSS + {{ n }}u]);
#endfor
        let rescale = exp(largest - peak);
        largest = peak;
        total *= rescale;
#for j in range(keys_each)
        let weight{{ j }} = exp(scores{{ j }} - peak);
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
    // A query that saw no key gives zeros.
    let scale = select(1.0 / total, vec4f(), total == vec4f());
#for column in range(columns_each)
    let block{{ column }} = transpose(mat4x4f(sums{{ column }}x * scale, sums{{ column }}y * scale, sums{{ column }}z * scale, sums{{ column }}w * scale));
    #for n in range(4)
    emit(batch, rows[{{ n }}], across + {{ column }}u * ACROSS, block{{ column }}[{{ n }}]);
    #endfor
#endfor
}
