// The two operands are read alike: by `outer`, which is the row of `a` or the column of `b`,
// and by `k`.

// One workgroup's share: a tile of one matmul of the batch, over a range of k.
struct Job {
    a_base: u32,
    a_outer: u32,
    b_base: u32,
    b_outer: u32,
    k_begin: u32,
    k_end: u32,
    output_base: u32,
#if picks
    // The end of the rows that share its matrix, and whether that matrix is in another binding.
    a_end: u32,
    is_elsewhere: bool,
#endif
}

fn tile_job(group: u32) -> Job {
#if is_one_line
    // A division is slow beside the little that such a workgroup does.
    return Job(locate_a(0u), 0u, locate_b(0u), group * p.tile_columns, 0u, p.k, 0u);
#else
    let slice = group / p.tiles;
    let tile = group % p.tiles;
    let batch = slice % p.batches;
    let k_begin = slice / p.batches * p.k_per_split;
    let place = vec2u(tile / p.tiles_in_line, tile % p.tiles_in_line);
    let corner = select(place, place.yx, p.goes_down == 1u);
    return Job(
        locate_a(batch),
        corner.x * p.tile_rows,
        locate_b(batch),
        corner.y * p.tile_columns,
        k_begin,
        min(k_begin + p.k_per_split, p.k),
        slice / p.batches * p.split_step + batch * p.batch_step,
    #if picks
        p.a_size,
        false,
    #endif
    );
#endif
}

#if picks
    #include "parts/picked_job"
#else
fn has_job(group: u32) -> bool {
    return group < p.end_group;
}

fn job_of(group: u32) -> Job {
    return tile_job(group);
}
#endif

#include "parts/loaders"

#include "parts/ragged"

// Gives the epilogue four neighbouring columns of one row, as far as they exist.
fn emit(job: Job, row_in_tile: u32, column_in_tile: u32, sums: vec4<{{ type }}>) {
    let column = job.b_outer + column_in_tile;
    if job.a_outer + row_in_tile >= {{ "job.a_end" if picks else "p.a_size" }} || column >= p.b_size {
        return;
    }
    let row = {{ "pair_at(job, row_in_tile)" if a.is_grouped else "job.a_outer + row_in_tile" }};
    let kept = {{ "select(sums, vec4f(), job.is_elsewhere)" if picks else "sums" if type == epilogue.result else "vec4i(sums)" }};
    epilogue_some(job.output_base + row * p.row_step + column * p.column_step, p.column_step, p.b_size - column, kept);
}
