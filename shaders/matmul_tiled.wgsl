// A register-tiled matmul, on plain arithmetic. A workgroup owns a tile of the result, and walks along k through
// double-buffered tiles in workgroup memory. Each thread owns a few 4 by 4 blocks of sums.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

alias Vector = vec4<{{ type }}>;
alias Block = array<Vector, 4>;
const TILE_K = {{ tile_k }}u;
// A quad is four steps of k.
const QUADS = TILE_K / 4u;
// One thread's blocks.
const BLOCKS_DOWN = {{ blocks_down }}u;
const BLOCKS_ACROSS = {{ blocks_across }}u;
const THREADS_DOWN = a_blocks / BLOCKS_DOWN;
const THREADS_ACROSS = b_blocks / BLOCKS_ACROSS;
const THREADS = THREADS_DOWN * THREADS_ACROSS;
#for operand in [a, b]
#filter replace("OPERAND", operand.name)

const OPERAND_outers = {{ operand.tile }}u;
const OPERAND_blocks = OPERAND_outers / 4u;

// Two stages, so that one barrier a step is enough. Each is by quad, then by line of a block, then
// by block. A line runs along k or along outer, as it is fetched.
var<workgroup> OPERAND_tile: array<Vector, 2u * QUADS * OPERAND_outers>;

    #if operand.along_k
// Neighbouring threads fetch neighbouring quads, and the xor keeps their stores in different banks.
fn OPERAND_swizzled(quad: u32, at: u32) -> u32 {
    return at ^ (quad * (8u / QUADS));
}

// The outer and k of the vector that a slot fetches.
fn OPERAND_source(slot: u32) -> vec2u {
    let line = slot / QUADS;
    return vec2u(line % OPERAND_blocks * 4u + line / OPERAND_blocks, slot % QUADS * 4u);
}

fn OPERAND_target(slot: u32) -> u32 {
    return slot % QUADS * OPERAND_outers + OPERAND_swizzled(slot % QUADS, slot / QUADS);
}
    #else
fn OPERAND_swizzled(quad: u32, at: u32) -> u32 {
    return at;
}

// The outer and k of the vector that a slot fetches.
fn OPERAND_source(slot: u32) -> vec2u {
    return vec2u(slot % OPERAND_blocks * 4u, slot / OPERAND_blocks);
}

fn OPERAND_target(slot: u32) -> u32 {
    return slot;
}
    #endif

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
    // 32 neighbouring threads cover 4 by 8 blocks, so that most of their reads are broadcasts.
    let across = thread / 32u % (THREADS_ACROSS / 8u) * 8u + thread % 8u;
    let down = thread / (THREADS_ACROSS * 4u) * 4u + thread % 32u / 8u;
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
    #for j in range(blocks_across)
                sums[{{ row }}][{{ j }}] += a{{ row // 4 }}[k][{{ row % 4 }}] * b{{ j }}[k];
    #endfor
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
