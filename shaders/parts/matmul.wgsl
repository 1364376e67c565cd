// The two operands are read alike: by `outer`, which is the row of the left or the column of the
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
#if is_one_line
    // A division is slow beside the little that such a workgroup does.
    return Job(locate_left(0u), 0u, locate_right(0u), group * p.tile_columns, 0u, p.k, 0u);
#else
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
#endif
}

#include "parts/loaders"

#include "parts/ragged"

// Finishes four neighbouring columns of one row, as far as they exist.
fn emit(job: Job, row_in_tile: u32, column_in_tile: u32, sums: vec4<{{ type }}>) {
    let row = job.left_outer + row_in_tile;
    let column = job.right_outer + column_in_tile;
    if row >= p.left_size || column >= p.right_size {
        return;
    }
    finish_some(job.output_base + row * p.row_step + column * p.column_step, p.column_step, p.right_size - column, sums);
}
