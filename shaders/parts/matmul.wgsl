// The two sides are read alike: by `outer`, which is the row of the left or the column of the
// right, and by `k`.

// One workgroup's share: a tile of one product of the batch, over a range of k.
struct Job {
    left_base: u32,
    left_outer: u32,
    right_base: u32,
    right_outer: u32,
    k_begin: u32,
    k_end: u32,
    output_base: u32,
}

fn job_of(group: u32) -> Job {
    let product = group / p.tiles;
    let tile = group % p.tiles;
    let batch = product % p.batches;
    let k_begin = product / p.batches * p.k_per_split;
    return Job(
        locate_left(batch),
        tile / p.tiles_across * p.tile_rows,
        locate_right(batch),
        tile % p.tiles_across * p.tile_columns,
        k_begin,
        min(k_begin + p.k_per_split, p.k),
        product * p.left_size * p.right_size,
    );
}

// A place past an edge is moved to the edge, because a branch would make each load wait for the
// last. What is then read past `outer` only reaches sums that are never stored. What is read past
// the end of k must be trimmed to zero before it is multiplied.
#for side in [left, right]
    #set name = side.name
    #set along = "k" if side.along_k else "outer"
    #set lanes = "vec4u(0u, 1u, 2u, 3u)"

    #if side.lanes == 1
// The positions of four elements along {{ along }}.
fn place_{{ name }}(job: Job, outer: u32, k: u32) -> vec4u {
    let outers = min(job.{{ name }}_outer + outer + {{ "vec4u()" if side.along_k else lanes }}, vec4u(p.{{ name }}_size - 1u));
    let ks = min(k + {{ lanes if side.along_k else "vec4u()" }}, vec4u(job.k_end - 1u));
    return job.{{ name }}_base + outers * p.{{ name }}_outer_stride + ks * p.{{ name }}_k_stride;
}

fn fetch_{{ name }}(place: vec4u) -> vec4<{{ type }}> {
    return vec4(load_{{ name }}(place.x), load_{{ name }}(place.y), load_{{ name }}(place.z), load_{{ name }}(place.w));
}
    #else
// The number of a vector of {{ side.lanes }} elements along {{ along }}.
fn place_{{ name }}(job: Job, outer: u32, k: u32) -> u32 {
    let kept_outer = min(job.{{ name }}_outer + outer, p.{{ name }}_size - {{ 1 if side.along_k else side.lanes }}u);
    let kept_k = min(k, job.k_end - {{ side.lanes if side.along_k else 1 }}u);
    return (job.{{ name }}_base + kept_outer * p.{{ name }}_outer_stride + kept_k * p.{{ name }}_k_stride) / {{ side.lanes }}u;
}

fn fetch_{{ name }}(place: u32) -> {{ "vec4u" if side.lanes == 8 else "vec4<" ~ type ~ ">" }} {
    return load_{{ name }}(place * {{ side.lanes }}u);
}
    #endif

// What to add to a place to move it along k.
fn advance_{{ name }}(k: u32) -> u32 {
    return k * p.{{ name }}_k_stride / {{ side.lanes }}u;
}
    #if side.lanes < 8

fn trimmed_{{ name }}(job: Job, outer: u32, k: u32) -> vec4<{{ type }}> {
    let ks = k + {{ lanes if side.along_k and side.lanes == 1 else "vec4u()" }};
    return select(vec4<{{ type }}>(), fetch_{{ name }}(place_{{ name }}(job, outer, k)), ks < vec4u(job.k_end));
}
    #else

fn trimmed_{{ name }}(job: Job, outer: u32, k: u32) -> vec4u {
    return select(vec4u(), fetch_{{ name }}(place_{{ name }}(job, outer, k)), k < job.k_end);
}
    #endif
#endfor

// Finishes four neighbouring columns of one row, as far as they exist.
fn emit(job: Job, row_in_tile: u32, column_in_tile: u32, sums: vec4<{{ type }}>) {
    let row = job.left_outer + row_in_tile;
    let column = job.right_outer + column_in_tile;
    if row >= p.left_size || column >= p.right_size {
        return;
    }
    let index = job.output_base + row * p.row_step + column * p.column_step;
#if finish.lanes == 4
    finish(index, sums);
#else
    var rest = sums;
    for (var lane = 0u; lane < min(4u, p.right_size - column); lane++) {
        finish(index + lane * p.column_step, rest.x);
        rest = rest.yzwx;
    }
#endif
}
