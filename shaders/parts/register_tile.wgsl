// What the register-tiled matmuls share. Their threads cover a tile of the result in 4 by 4 blocks.
//
// In workgroup memory, an operand is vectors of four *terms*, each of `TERM` elements along k. They lie by quad of terms
// along k, then by line of a block, then by block. A line runs along k or along outer, as it is fetched.

const TILE_K = {{ tile_k }}u;
const QUADS = TILE_K / TERM / 4u;
// One thread's blocks of sums.
const BLOCKS_DOWN = {{ blocks_down }}u;
const BLOCKS_ACROSS = {{ blocks_across }}u;
const THREADS = a_threads * b_threads;

// 32 neighbouring threads cover 4 by 8 blocks, so that most of their reads are broadcasts.
fn across_of(thread: u32) -> u32 {
    return thread / 32u % (b_threads / 8u) * 8u + thread % 8u;
}

fn down_of(thread: u32) -> u32 {
    return thread / (b_threads * 4u) * 4u + thread % 32u / 8u;
}
#for operand in [a, b]
#filter replace("OPERAND", operand.name)

const OPERAND_blocks = {{ operand.tile }}u / 4u;
const OPERAND_own_blocks = {{ "BLOCKS_DOWN" if loop.first else "BLOCKS_ACROSS" }};
// A tile is a table with a column for each thread along this side. So a read's row is a constant, and a bounds check
// of its column serves many reads.
const OPERAND_threads = OPERAND_blocks / OPERAND_own_blocks;
const OPERAND_rows = QUADS * 4u * OPERAND_own_blocks;

fn OPERAND_row(quad: u32, line: u32, own_block: u32) -> u32 {
    return (quad * 4u + line) * OPERAND_own_blocks + own_block;
}

    #if operand.along_k
// Neighbouring threads fetch neighbouring quads, and the xor keeps their stores in different banks.
fn OPERAND_column(quad: u32, thread: u32) -> u32 {
    return thread ^ (quad * (8u / QUADS));
}

// The outer and k at which a thread's `n`th vector starts.
fn OPERAND_start(thread: u32, n: u32) -> vec2u {
    let line = thread / QUADS + n * (THREADS / QUADS);
    return vec2u(line % OPERAND_blocks * 4u + line / OPERAND_blocks, thread % QUADS * 4u * TERM);
}

// Its row and column in the tile.
fn OPERAND_target(thread: u32, n: u32) -> vec2u {
    let line = thread / QUADS + n * (THREADS / QUADS);
    let quad = thread % QUADS;
    return vec2u(OPERAND_row(quad, 0u, line / OPERAND_threads), OPERAND_column(quad, line % OPERAND_threads));
}
    #else
fn OPERAND_column(quad: u32, thread: u32) -> u32 {
    return thread;
}

// The outer and k at which a thread's `n`th vector starts.
fn OPERAND_start(thread: u32, n: u32) -> vec2u {
    return vec2u(thread % OPERAND_blocks * 4u, (thread + n * THREADS) / OPERAND_blocks * TERM);
}

// Its row and column in the tile.
fn OPERAND_target(thread: u32, n: u32) -> vec2u {
    return vec2u((thread + n * THREADS) / OPERAND_threads, thread % OPERAND_threads);
}
    #endif
#endfilter
#endfor
