// A quad is four numbers of one query, key or value.
const QUADS = {{ quads }}u;
// Those of one slice of a value.
const VALUE_QUADS = {{ value_quads }}u;
const SLICES = {{ slices }}u;
const LOWEST = -0x1.fffffep127f;

// One workgroup's share: some queries of one head, and one split of the keys that they see.
struct Job {
    batch: u32,
    split: u32,
    // Where its slice of the values starts.
    first_quad: u32,
    first_row: u32,
    first_key: u32,
    // The last key that query 0 sees.
    horizon: i32,
    window: u32,
    queries_start: u32,
    queries_end: u32,
    keys_start: u32,
    keys_end: u32,
    values_start: u32,
    values_end: u32,
}

// How far a row's query is after the first. The rows may also be several heads of one query.
const ROW_STEP = {{ 0 if rows_are_heads else 1 }}u;

// A split is a whole number of `tile_keys`.
fn job_of(number: u32, tile_rows: u32, tile_keys: u32) -> Job {
    var job = Job();
    let group = number / SLICES;
    job.first_quad = number % SLICES * VALUE_QUADS;
    job.split = group % p.splits;
    job.batch = group / p.splits / p.tiles;
    // Later queries see more keys, so they start first.
    job.first_row = (p.tiles - 1u - group / p.splits % p.tiles) * tile_rows;
    var end = p.keys_rows;
#if causal
    job.horizon = i32(p.causal);
    job.window = p.window;
    #if position
    job.horizon += clamp(index_from_{{ position }}(load_first_position(locate_first_position(job.batch))), -0x20000000, 0x20000000);
    #endif
    #if lengths
    job.window = u32(clamp(index_from_{{ lengths }}(load_lengths(locate_lengths(job.batch))), 0, i32(p.window)));
    #endif
    end = min(end, u32(max(job.horizon + i32((min(job.first_row + tile_rows, p.queries_rows) - 1u) * ROW_STEP) + 1, 0)));
    job.first_key = min(end, u32(max(job.horizon + i32(job.first_row * ROW_STEP) + 1 - i32(job.window), 0)));
#endif
    let share = (end - job.first_key + p.splits * tile_keys - 1u) / (p.splits * tile_keys) * tile_keys;
    job.first_key += job.split * share;
    job.queries_start = locate_queries(job.batch);
    job.queries_end = p.queries_rows;
    job.keys_start = locate_keys(job.batch);
    job.keys_end = min(end, job.first_key + share);
    job.values_start = locate_values(job.batch);
    job.values_end = job.keys_end;
    return job;
}
#for operand in [queries, keys, values]
#filter replace("OPERAND", operand.name)

// A quad of a row, or the bits of two.
alias OPERAND_Vector = {{ "vec4u" if operand.lanes == 8 else "vec4f" }};
// The quads in a vector, and the vectors in a row.
const OPERAND_per_load = {{ 2 if operand.lanes == 8 else 1 }}u;
const OPERAND_in_row = {{ "VALUE_QUADS" if loop.last else "QUADS" }} / OPERAND_per_load;

// Past the job's last row it is that row's, and past the last number zeros.
fn nearest_of_OPERAND(job: Job, row: u32, own_quad: u32) -> OPERAND_Vector {
    let at = job.OPERAND_start + min(row, max(job.OPERAND_end, 1u) - 1u) * p.OPERAND_row_step;
    let quad = own_quad{{ " + job.first_quad" if loop.last else "" }};
    #if operand.is_packed
    // See pack_rows.wgsl.
    let scales = load_OPERAND(at + ({{ "SLICES * VALUE_QUADS" if loop.last else "QUADS" }} + quad / 16u) * p.OPERAND_column_step);
    let scale = bitcast<f32>((scales >> (quad / 8u % 2u * 16u)) << 16u);
    return levels_from(load_OPERAND(at + quad * p.OPERAND_column_step) ^ 0x80808080u, 128.0) * scale;
    #elif operand.lanes > 1
    return load_OPERAND(at + quad * 4u);
    #else
    let columns = quad * 4u + vec4u(0u, 1u, 2u, 3u);
    let kept = at + min(columns, vec4u(p.OPERAND_columns - 1u)) * p.OPERAND_column_step;
    let found = vec4f(load_OPERAND(kept.x), load_OPERAND(kept.y), load_OPERAND(kept.z), load_OPERAND(kept.w));
    return select(vec4f(), found, columns < vec4u(p.OPERAND_columns));
    #endif
}
    #if operand.lanes < 8

// The same, with zeros past the last row.
fn quad_of_OPERAND(job: Job, row: u32, quad: u32) -> vec4f {
    return select(vec4f(), nearest_of_OPERAND(job, row, quad), row < job.OPERAND_end);
}
    #endif
#endfilter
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

// The scores of four queries, each with its key, whether they see it or not.
fn all_scores(job: Job, rows: vec4u, columns: vec4u, products: vec4f) -> vec4f {
#for mask in masks
#filter replace("MASK", mask.name)
    var MASK_at = vec4(locate_MASK(job.batch));
    #if mask.by_query
    MASK_at += min(rows, vec4u(p.queries_rows - 1u)) * p.MASK_row_step;
    #endif
    #if mask.lanes == 4
    let MASK_own = load_MASK(MASK_at.x + min(columns.x, p.keys_rows - 4u));
    #else
        #if mask.by_key
    MASK_at += min(columns, vec4u(p.keys_rows - 1u)) * p.MASK_column_step;
        #endif
    let MASK_own = array(load_MASK(MASK_at.x), load_MASK(MASK_at.y), load_MASK(MASK_at.z), load_MASK(MASK_at.w));
    #endif
#endfilter
#endfor
    return vec4f(
#for lane in range(4)
        score(
            products[{{ lane }}],
    #for mask in masks
            {{ mask.name }}_own[{{ lane }}],
    #endfor
        ),
#endfor
    );
}

// A hidden key's score becomes minus infinity.
fn seen_scores(job: Job, rows: vec4u, columns: vec4u, scored: vec4f) -> vec4f {
    var seen = columns < vec4u(job.keys_end);
#if causal
    // The age of a later key wraps around.
    seen &= u32(job.horizon) + rows * ROW_STEP - columns < vec4u(job.window);
#endif
    return select(vec4f(minus_infinity()), scored, seen);
}

fn scores(job: Job, rows: vec4u, columns: vec4u, products: vec4f) -> vec4f {
    return seen_scores(job, rows, columns, all_scores(job, rows, columns, products));
}

#if epilogue
    #include "parts/attended"

#endif
// `sums` are weighted by exponentials that `largest` was taken off, and that add up to `total`.
fn emit(job: Job, row: u32, quad: u32, sums: vec4f, largest: f32, total: f32) {
    if row >= p.queries_rows || quad >= VALUE_QUADS {
        return;
    }
    let query = job.batch * p.queries_rows + row;
#if epilogue
    finish(query, job.first_quad + quad, sums, largest, total);
#else
    // See attention_merge.wgsl.
    let record = (query * p.splits + job.split) * (SLICES * VALUE_QUADS + 1u);
    store_output((record + job.first_quad + quad) * 4u, sums);
    if job.first_quad + quad == 0u {
        store_output((record + SLICES * VALUE_QUADS) * 4u, vec4f(largest, total, 0.0, 0.0));
    }
#endif
}
