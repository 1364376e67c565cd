{#- The end of a register-tiled matmul's `main`, which gives its `sums` to the epilogue. -#}
#if rolls_epilogue
    // A copy of the epilogue for each row would double the time to compile. So the rows move up in their registers, in a
    // loop whose length the compiler cannot see.
    for (var row = 0u; row < p.tile_rows / a_threads; row++) {
        @unroll for (var j = 0u; j < BLOCKS_ACROSS; j++) {
            emit(job, (down + row / 4u * a_threads) * 4u + row % 4u, (across + j * b_threads) * 4u, sums[0][j]);
            @unroll for (var below = 1u; below < BLOCKS_DOWN * 4u; below++) {
                sums[below - 1u][j] = sums[below][j];
            }
        }
    }
#else
    @unroll for (var row = 0u; row < BLOCKS_DOWN * 4u; row++) {
        @unroll for (var j = 0u; j < BLOCKS_ACROSS; j++) {
            emit(job, down * 4u + (row / 4u * a_threads * 4u + row % 4u), across * 4u + j * b_threads * 4u, sums[row][j]);
        }
    }
#endif
