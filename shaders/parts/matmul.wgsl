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
        product / p.batches * p.split_step + batch * p.batch_step,
    );
}

#include "parts/loaders"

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
