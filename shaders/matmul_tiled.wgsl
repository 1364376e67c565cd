// A register-tiled matmul, on plain arithmetic. A workgroup owns a tile of the result, and walks along k through
// double-buffered tiles in workgroup memory. Each thread owns a few 4 by 4 blocks of sums.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

const TERM = 1u;
#include "parts/register_tile"

alias Vector = vec4<{{ type }}>;
alias Block = array<Vector, 4>;
#for operand in [a, b]
#filter replace("OPERAND", operand.name)

// Two stages, so that one barrier a step is enough.
    #if is_checked
var<workgroup> OPERAND_tile: array<array<array<Vector, OPERAND_threads>, OPERAND_rows>, 2>;
        #set cell = "OPERAND_tile[stage][row][column]"
    #else
// With no bounds checks to save, a flat array is up to 40% faster: NVIDIA's compiler then starts the next loads sooner.
var<workgroup> OPERAND_tile: array<Vector, OPERAND_threads * OPERAND_rows * 2>;
        #set cell = "OPERAND_tile[stage * (OPERAND_threads * OPERAND_rows) + column + row * OPERAND_threads]"
    #endif

fn OPERAND_source(thread: u32, n: u32) -> vec2u {
    return OPERAND_start(thread, n);
}

fn OPERAND_store(stage: u32, at: vec2u, found: Vector) {
    let row = at.x;
    let column = at.y;
    {{ cell }} = found;
}

fn OPERAND_stored(stage: u32, row: u32, column: u32) -> Vector {
    return {{ cell }};
}

// One of a thread's blocks, with a vector for each step of k.
fn OPERAND_block(stage: u32, quad: u32, thread: u32, own_block: u32) -> Block {
    let column = OPERAND_column(quad, thread);
    let a = OPERAND_stored(stage, OPERAND_row(quad, 0u, own_block), column);
    let b = OPERAND_stored(stage, OPERAND_row(quad, 1u, own_block), column);
    let c = OPERAND_stored(stage, OPERAND_row(quad, 2u, own_block), column);
    let d = OPERAND_stored(stage, OPERAND_row(quad, 3u, own_block), column);
    #if operand.along_k
    return Block(vec4(a.x, b.x, c.x, d.x), vec4(a.y, b.y, c.y, d.y), vec4(a.z, b.z, c.z, d.z), vec4(a.w, b.w, c.w, d.w));
    #else
    return Block(a, b, c, d);
    #endif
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
    @unroll var sums: array<array<Vector, BLOCKS_ACROSS>, BLOCKS_DOWN * 4u>;

{{ prefetch.begin(threads) }}
    for (var step = 0u; step < steps; step++) {
{{ prefetch.double_buffered_step(threads) }}
        @rollable for (var quad = 0u; quad < QUADS; quad++) {
            // As the elements of an `@unroll var`, the blocks ran 7% slower on the largest tile.
#for i in range(blocks_down)
            let a{{ i }} = a_block(stage, quad, down, {{ i }}u);
#endfor
#for j in range(blocks_across)
            let b{{ j }} = b_block(stage, quad, across, {{ j }}u);
#endfor
            @unroll for (var k = 0u; k < 4u; k++) {
#for row in range(blocks_down * 4)
    #if blocks_down * blocks_across < 8
        #for j in range(blocks_across)
                sums[{{ row }}][{{ j }}] += a{{ row // 4 }}[k][{{ row % 4 }}] * b{{ j }}[k];
        #endfor
    #else
        {#- To and fro, so that each product shares a factor with the last. That gains 2% on the largest tile. #}
        #for n in range(4 * blocks_across)
            #set column = n if row % 2 == 0 else 4 * blocks_across - 1 - n
                sums[{{ row }}][{{ column // 4 }}][{{ column % 4 }}] += a{{ row // 4 }}[k][{{ row % 4 }}] * b{{ column // 4 }}[k][{{ column % 4 }}];
        #endfor
    #endif
#endfor
            }
        }
    }

#include "parts/register_epilogue"
}
