// How a register-tiled matmul's operands lie in workgroup memory. A tile is of vectors of four *terms*, which are single
// elements or pairs along k. It is by quad of terms along k, then by line of a 4 by 4 block, then by block. A line runs
// along k or along outer, as it is fetched.

const TILE_K = {{ tile_k }}u;
const QUADS = TILE_K / TERM / 4u;

#include "parts/thread_blocks"
#for operand in [a, b]
#filter replace("OPERAND", operand.name)

const OPERAND_outers = {{ operand.tile }}u;
const OPERAND_blocks = OPERAND_outers / 4u;

    #if operand.along_k
// Neighbouring threads fetch neighbouring quads, and the xor keeps their stores in different banks.
fn OPERAND_swizzled(quad: u32, at: u32) -> u32 {
    return at ^ (quad * (8u / QUADS));
}

// The outer and k at which a vector starts.
fn OPERAND_start(vector: u32) -> vec2u {
    let line = vector / QUADS;
    return vec2u(line % OPERAND_blocks * 4u + line / OPERAND_blocks, vector % QUADS * 4u * TERM);
}

fn OPERAND_target(vector: u32) -> u32 {
    return vector % QUADS * OPERAND_outers + OPERAND_swizzled(vector % QUADS, vector / QUADS);
}
    #else
fn OPERAND_swizzled(quad: u32, at: u32) -> u32 {
    return at;
}

// The outer and k at which a vector starts.
fn OPERAND_start(vector: u32) -> vec2u {
    return vec2u(vector % OPERAND_blocks * 4u, vector / OPERAND_blocks * TERM);
}

fn OPERAND_target(vector: u32) -> u32 {
    return vector;
}
    #endif
#endfilter
#endfor
