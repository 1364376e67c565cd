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
var<workgroup> OPERAND_tile: array<Vector, 2u * QUADS * OPERAND_outers>;

fn OPERAND_source(slot: u32) -> vec2u {
    return OPERAND_start(slot);
}

// One block, with a vector for each step of k.
fn OPERAND_block(at: u32) -> Block {
    let a = OPERAND_tile[at];
    let b = OPERAND_tile[at + OPERAND_blocks];
    let c = OPERAND_tile[at + 2u * OPERAND_blocks];
    let d = OPERAND_tile[at + 3u * OPERAND_blocks];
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
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group);
    // The remainder changes nothing, but lets the compiler prove the tile indices in bounds.
    let thread = local % THREADS;
    let across = across_of(thread);
    let down = down_of(thread);
    @unroll var sums: array<array<Vector, BLOCKS_ACROSS>, BLOCKS_DOWN * 4u>;

{{ prefetch.begin(threads) }}
    for (var step = 0u; step < steps; step++) {
        let a_stage = step % 2u * (QUADS * a_outers);
        let b_stage = step % 2u * (QUADS * b_outers);
#call(operand, slot, number) prefetch.each_slot(threads)
        {{ operand }}_tile[{{ operand }}_stage + {{ operand }}_target({{ number }})] = {{ slot }};
#endcall
        workgroupBarrier();

{{ prefetch.next(threads) }}
        @rollable for (var quad = 0u; quad < QUADS; quad++) {
            let a_at = a_stage + quad * a_outers + a_swizzled(quad, down);
            let b_at = b_stage + quad * b_outers + b_swizzled(quad, across);
            // As the elements of an `@unroll var`, the blocks ran 7% slower on the largest tile.
#for i in range(blocks_down)
            let a{{ i }} = a_block(a_at + {{ i }}u * THREADS_DOWN);
#endfor
#for j in range(blocks_across)
            let b{{ j }} = b_block(b_at + {{ j }}u * THREADS_ACROSS);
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

    @rollable var finished: array<array<Vector, BLOCKS_ACROSS>, BLOCKS_DOWN * 4u>;
    @unroll for (var n = 0u; n < BLOCKS_DOWN * 4u * BLOCKS_ACROSS; n++) {
        finished[n / BLOCKS_ACROSS][n % BLOCKS_ACROSS] = sums[n / BLOCKS_ACROSS][n % BLOCKS_ACROSS];
    }
    @rollable for (var row = 0u; row < BLOCKS_DOWN * 4u; row++) {
        @rollable for (var j = 0u; j < BLOCKS_ACROSS; j++) {
            emit(job, down * 4u + (row / 4u * THREADS_DOWN * 4u + row % 4u), across * 4u + j * THREADS_ACROSS * 4u, finished[row][j]);
        }
    }
}
