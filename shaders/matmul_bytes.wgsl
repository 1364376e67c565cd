// A register-tiled matmul of 8-bit integers, on their dot products (DP4A), with exact sums. A workgroup owns a tile of
// the result, and walks along k through double-buffered tiles. Each thread owns a few 4 by 4 blocks of sums.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

// So a vector is 16 bytes along k.
const TERM = 4u;
#include "parts/register_tile"
#for operand in [a, b]
#filter replace("OPERAND", operand.name)

// Two stages, so that one barrier a step is enough.
var<workgroup> OPERAND_tile: array<array<array<vec4u, OPERAND_threads>, OPERAND_rows>, 2>;

fn OPERAND_source(thread: u32, n: u32) -> vec2u {
    return OPERAND_start(thread, n);
}

fn OPERAND_store(stage: u32, at: vec2u, found: vec4u) {
    OPERAND_tile[stage][at.x][at.y] = found;
}

// Of the `line`th of a thread's rows or columns.
fn OPERAND_stored(stage: u32, quad: u32, thread: u32, line: u32) -> vec4u {
    return OPERAND_tile[stage][OPERAND_row(quad, line % 4u, line / 4u)][OPERAND_column(quad, thread)];
}
#endfilter
#endfor

#import "parts/matmul_prefetch" as prefetch
#set threads = a.tile * b.tile // (16 * blocks_down * blocks_across)
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
#include "parts/job_start"
    let across = across_of(thread);
    let down = down_of(thread);
    @unroll var sums: array<array<vec4i, BLOCKS_ACROSS>, BLOCKS_DOWN * 4u>;

{{ prefetch.begin(threads) }}
    for (var step = 0u; step < steps; step++) {
{{ prefetch.double_buffered_step(threads) }}
        @unroll for (var quad = 0u; quad < QUADS; quad++) {
            @unroll var rows: array<vec4u, BLOCKS_DOWN * 4u>;
            @unroll for (var row = 0u; row < BLOCKS_DOWN * 4u; row++) {
                rows[row] = a_stored(stage, quad, down, row);
            }
            @unroll for (var column = 0u; column < BLOCKS_ACROSS * 4u; column++) {
                let own = b_stored(stage, quad, across, column);
                @unroll for (var row = 0u; row < BLOCKS_DOWN * 4u; row++) {
                    sums[row][column / 4u][column % 4u] = add_dot16(sums[row][column / 4u][column % 4u], rows[row], own);
                }
            }
        }
    }

#include "parts/register_epilogue"
}
