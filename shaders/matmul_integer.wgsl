// A register-tiled matmul on integer dot products (DP4A), of rows that are rounded to 8 bits and a packed weight. A
// workgroup owns a tile of the result, and each thread a few 4 by 4 blocks of it. The products of 32 steps of k are
// summed as integers, and then scaled and added to sums of f32.

#include "parts/bindings"

#include "parts/epilogue"

// See `quantize_rows.wgsl`. In place of an offset, it has the sum that a weight's offset multiplies.
fn load_a(at: u32) -> SubBlock {
    let factors = bitcast<vec4f>(load_rounded(at / 32u * 12u + 8u));
    let sum = select(select(factors.y, factors.z, at % 32u >= 16u), factors.w, b_codes.shares_factors);
    return SubBlock(load_rounded(at / 32u * 12u + at / 16u % 2u * 4u), factors.x, sum);
}

#include "parts/matmul"

// So a vector is a sub-block.
const TERM = 4u;
#include "parts/register_tile"
#for operand in [a, b]
#filter replace("OPERAND", operand.name)

var<workgroup> OPERAND_levels_tile: array<array<vec4u, OPERAND_threads>, OPERAND_rows>;
var<workgroup> OPERAND_factors_tile: array<array<vec2f, OPERAND_threads>, OPERAND_rows>;

fn OPERAND_source(thread: u32, n: u32) -> vec2u {
    return OPERAND_start(thread, n);
}

fn OPERAND_store(at: vec2u, found: SubBlock) {
    OPERAND_levels_tile[at.x][at.y] = {{ "found.codes" if loop.first else "signed_levels(found.codes, b_codes.zero)" }};
    OPERAND_factors_tile[at.x][at.y] = vec2f(found.scale, found.offset);
}

// Of the `line`th of a thread's rows or columns.
fn OPERAND_stored(sub_block: u32, thread: u32, line: u32) -> SubBlock {
    let row = OPERAND_row(sub_block, line % 4u, line / 4u);
    let column = OPERAND_column(sub_block, thread);
    let factors = OPERAND_factors_tile[row][column];
    return SubBlock(OPERAND_levels_tile[row][column], factors.x, factors.y);
}
#endfilter
#endfor

// `sum`, plus the dot product of 32 elements.
fn add_dot32(sum: f32, a0: SubBlock, a1: SubBlock, b0: SubBlock, b1: SubBlock) -> f32 {
    if b_codes.shares_factors {
        let whole = add_dot16(add_dot16(0, a0.codes, b0.codes), a1.codes, b1.codes);
        let scaled = fma(f32(whole) * b0.scale, a0.scale, sum);
        return select(scaled, fma(a0.offset, b0.offset, scaled), b_codes.has_offset);
    }
    let first = f32(add_dot16(0, a0.codes, b0.codes)) * b0.scale;
    let scaled = fma(fma(f32(add_dot16(0, a1.codes, b1.codes)), b1.scale, first), a0.scale, sum);
    return select(scaled, fma(a0.offset, b0.offset, fma(a1.offset, b1.offset, scaled)), b_codes.has_offset);
}

#import "parts/matmul_prefetch" as prefetch
#set threads = a.tile * b.tile // (16 * blocks_down * blocks_across)
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
#include "parts/job_start"
    let across = across_of(thread);
    let down = down_of(thread);
    @unroll var sums: array<array<vec4f, BLOCKS_ACROSS>, BLOCKS_DOWN * 4u>;

{{ prefetch.begin(threads) }}
    for (var step = 0u; step < steps; step++) {
#call(operand, slot, number) prefetch.each_slot(threads)
        {{ operand }}_store({{ operand }}_target(thread, {{ number }}), {{ slot }});
#endcall
        workgroupBarrier();

{{ prefetch.next(threads) }}
        @unroll for (var pair = 0u; pair < QUADS / 2u; pair++) {
            @unroll var rows: array<array<SubBlock, 2>, BLOCKS_DOWN * 4u>;
            @unroll for (var row = 0u; row < BLOCKS_DOWN * 4u; row++) {
                @unroll for (var half = 0u; half < 2u; half++) {
                    rows[row][half] = a_stored(2u * pair + half, down, row);
                }
            }
            @unroll for (var column = 0u; column < BLOCKS_ACROSS * 4u; column++) {
                let first = b_stored(2u * pair, across, column);
                let second = b_stored(2u * pair + 1u, across, column);
                @unroll for (var row = 0u; row < BLOCKS_DOWN * 4u; row++) {
                    let sum = sums[row][column / 4u][column % 4u];
                    sums[row][column / 4u][column % 4u] = add_dot32(sum, rows[row][0], rows[row][1], first, second);
                }
            }
        }
        workgroupBarrier();
    }

#include "parts/register_epilogue"
}
