{#- The job of a matmul whose rows pick their matrices. -#}
fn with_matrix(given: Job, matrix: u32, least_k: u32) -> Job {
    var job = given;
    job.is_elsewhere = matrix == p.matrices;
    job.b_base = locate_b(select(matrix, 0u, job.is_elsewhere));
    // Its sums are dropped, so it takes as little of k as it can.
    job.k_end = select(job.k_end, min(job.k_end, job.k_begin + least_k), job.is_elsewhere);
    return job;
}

#if a.is_grouped
// A word of the workgroup's tile: see `group_rows.wgsl`.
fn tile_word(group: u32, word: u32) -> u32 {
    return load_groups(group % p.tiles / p.tiles_in_line * 3u + word);
}

fn has_job(group: u32) -> bool {
    return (group < p.end_group) & (tile_word(group, 2u) > 0u);
}

fn job_of(group: u32) -> Job {
    var job = with_matrix(tile_job(group), tile_word(group, 0u), 256u);
    job.a_outer = tile_word(group, 1u);
    job.a_end = tile_word(group, 2u);
    return job;
}

// Which pair a row of the tile is. Past the group's last, it is that one.
fn pair_at(job: Job, row_in_tile: u32) -> u32 {
    return load_groups(p.most_tiles * 3u + min(job.a_outer + row_in_tile, job.a_end - 1u));
}
#else
    #include "parts/picks"

fn has_job(group: u32) -> bool {
    return group < p.end_group;
}

fn job_of(group: u32) -> Job {
    return with_matrix(tile_job(group), matrix_of(group / p.tiles % p.batches), 0u);
}
#endif
