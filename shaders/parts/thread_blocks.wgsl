// How the threads of a register-tiled matmul share a tile of the result, in 4 by 4 blocks.

// One thread's blocks of sums.
const BLOCKS_DOWN = {{ blocks_down }}u;
const BLOCKS_ACROSS = {{ blocks_across }}u;
const THREADS_DOWN = a_blocks / BLOCKS_DOWN;
const THREADS_ACROSS = b_blocks / BLOCKS_ACROSS;
const THREADS = THREADS_DOWN * THREADS_ACROSS;

// 32 neighbouring threads cover 4 by 8 blocks, so that most of their reads are broadcasts.
fn across_of(thread: u32) -> u32 {
    return thread / 32u % (THREADS_ACROSS / 8u) * 8u + thread % 8u;
}

fn down_of(thread: u32) -> u32 {
    return thread / (THREADS_ACROSS * 4u) * 4u + thread % 32u / 8u;
}
