// A matmul of f16 on tensor cores, with f32 sums. A workgroup owns a tile of the result, and walks along k through
// tiles in workgroup memory. Each subgroup owns a grid of cooperative matrices of sums. Along a row, the subgroups take
// those in turn, so that the epilogue stores long runs.
#include "parts/cooperative"

#include "parts/epilogue"

#include "parts/matmul"

const TILE_K = {{ tile_k }}u;
const SUBGROUPS_ACROSS = {{ subgroups_across }}u;
const SUBGROUPS_DOWN = SUBGROUPS / SUBGROUPS_ACROSS;
// The matrices of one subgroup.
const DOWN = a_outers / SUBGROUPS_DOWN / SIZE;
const ACROSS = b_outers / SUBGROUPS_ACROSS / SIZE;
#for operand in [a, b]
#filter replace("OPERAND", operand.name)

// The tile's lines run along k or along outer, as they are fetched.
const OPERAND_outers = {{ operand.tile }}u;
const OPERAND_line = select(OPERAND_outers, TILE_K, OPERAND_along_k == 1u);
{{ tile(operand.name, "f16", "OPERAND_outers * TILE_K / OPERAND_line", "OPERAND_line") }}
fn OPERAND_element(outer: u32, k: u32) -> u32 {
    return OPERAND_at({{ "outer, k" if operand.along_k else "k, outer" }});
}

// The outer and k of the vector that a thread fetches into its `n`th slot.
fn OPERAND_source(thread: u32, n: u32) -> vec2u {
    const IN_LINE = OPERAND_line / OPERAND_width;
    var line = thread / IN_LINE + n * (THREADS / IN_LINE);
    #if (tile_k if operand.along_k else operand.tile) == 32
    // Two short lines are stored at once, and those that are four apart share no bank.
    line = (line & ~7u) | ((line & 1u) << 2u) | ((line >> 1u) & 3u);
    #endif
    return vec2u(line, thread % IN_LINE * OPERAND_width){{ "" if operand.along_k else ".yx" }};
}

alias OPERAND_Halves = array<vec4<f16>, OPERAND_width / 4u>;

fn OPERAND_halves(found: OPERAND_Vector) -> OPERAND_Halves {
    #if operand.lanes == 16
    var halves: OPERAND_Halves;
        #if operand.has_integer_codes
    // From the middle code the offset is small, so rounding it costs little.
    let offset = f16(fma(f32(OPERAND_codes.middle - OPERAND_codes.zero), found.scale, found.offset));
    @unroll for (var word = 0u; word < 4u; word++) {
        // Under these bits a code is an f16 of 1024 more.
        let codes = vec2u(found.codes[word], found.codes[word] >> 8u) & vec2u(0x00ff00ffu);
        let levels = bitcast<vec4<f16>>(codes | vec2u(0x64006400u)).xzyw - f16(1024u + OPERAND_codes.middle);
        halves[word] = fma(levels, vec4(f16(found.scale)), vec4(offset));
    }
        #else
    @unroll for (var word = 0u; word < 4u; word++) {
        halves[word] = vec4<f16>(OPERAND_widened(found, found.codes[word]));
    }
        #endif
    return halves;
    #elif operand.lanes == 8 and operand.dtype == "bf16"
    return OPERAND_Halves(vec4<f16>(four_bf16(found.xy)), vec4<f16>(four_bf16(found.zw)));
    #elif operand.lanes == 8
    return OPERAND_Halves(bitcast<vec4<f16>>(found.xy), bitcast<vec4<f16>>(found.zw));
    #else
    return OPERAND_Halves(vec4<f16>(found));
    #endif
}

fn OPERAND_store(source: vec2u, halves: OPERAND_Halves) {
    @unroll for (var quad = 0u; quad < OPERAND_width / 4u; quad++) {
        put_OPERAND(OPERAND_element(source.x, source.y) + quad * 4u / PACK, halves[quad]);
    }
}
#endfilter
#endfor

// A cooperative matrix hides which thread holds which sum, so the sums pass through here on their
// way to the epilogue: a strip of matrices from each subgroup at a time.
const IN_STRIP = {{ strip }}u;
const STRIP = IN_STRIP * SUBGROUPS_ACROSS * SIZE;
{{ tile("strips", "f32", "SUBGROUPS_DOWN * SIZE", "STRIP", 32) }}
// Where a subgroup's `i`th row of matrices starts in the tile, and its `j`th column.
fn row_of(subgroup: u32, i: u32) -> u32 {
    return (subgroup / SUBGROUPS_ACROSS * DOWN + i) * SIZE;
}

fn column_of(subgroup: u32, j: u32) -> u32 {
    return (subgroup % SUBGROUPS_ACROSS + j * SUBGROUPS_ACROSS) * SIZE;
}

fn emit_strips(job: Job, thread: u32, row: u32, column: u32) {
    workgroupBarrier();
    let along = thread % (STRIP / 4u) * 4u;
    for (var line = thread / (STRIP / 4u); line < SUBGROUPS_DOWN * SIZE; line += THREADS / (STRIP / 4u)) {
        emit(job, line / SIZE * DOWN * SIZE + row + line % SIZE, column + along, get_strips(strips_at(line, along)));
    }
    workgroupBarrier();
}

// Where the driver picks smaller subgroups there are more of them, and the spare ones only move data. Even where it is
// always true, this branch keeps NVIDIA's compiler from unrolling the loop eight times, which spills registers.
fn is_working(subgroup: u32) -> bool {
    return {{ "subgroup < SUBGROUPS" if subgroup_varies else "true" }};
}

#import "parts/matmul_prefetch" as prefetch
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) local: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
#include "parts/job_start"
    @unroll var sums: array<array<Sums, ACROSS>, DOWN>;
    // A step has some parts, each one matrix deep, and there are registers for two of them. Its last part is multiplied
    // in the next step, while that one's first is read. The tensor cores would otherwise be idle then.
    const PARTS = TILE_K / SIZE;
    @unroll var a: array<array<MatrixA, DOWN>, 2>;
    @unroll var b: array<array<MatrixB, ACROSS>, 2>;

{{ prefetch.begin(threads) }}
#call(operand, slot, number) prefetch.each_slot(threads)
    {{ operand }}_store({{ slot }}_from, {{ operand }}_halves({{ slot }}));
#endcall
    workgroupBarrier();
    // A step begins with its loads. The driver puts them first in any case, and their addresses would hold up the stores.
    for (var step = 0u; step < steps; step++) {
{{ prefetch.next(threads) }}
        @unroll for (var part = 0u; part < PARTS; part++) {
            if is_working(subgroup) {
                // naga cannot take an index that is computed inside the arguments of a cooperative load or store.
                @unroll for (var j = 0u; j < ACROSS; j++) {
                    let at = b_element(column_of(subgroup, j), part * SIZE);
                    b[part % 2u][j] = {{ "coopLoad" if b.along_k else "coopLoadT" }}<MatrixB>(&b_tile[at], b_stride);
                }
                @unroll for (var i = 0u; i < DOWN; i++) {
                    let at = a_element(row_of(subgroup, i), part * SIZE);
                    a[part % 2u][i] = {{ "coopLoadT" if a.along_k else "coopLoad" }}<MatrixA>(&a_tile[at], a_stride);
                }
                @unroll for (var i = 0u; i < DOWN; i++) {
                    @unroll for (var j = 0u; j < ACROSS; j++) {
                        sums[i][j] = coopMultiplyAdd(a[(part + 1u) % 2u][i], b[(part + 1u) % 2u][j], sums[i][j]);
                    }
                }
            }
        }
#call(operand, slot, number) prefetch.each_slot(threads)
        let {{ slot }}_halves = {{ operand }}_halves({{ slot }});
#endcall
        workgroupBarrier();

#call(operand, slot, number) prefetch.each_slot(threads)
        {{ operand }}_store({{ slot }}_from, {{ slot }}_halves);
#endcall
        workgroupBarrier();
    }
    if is_working(subgroup) {
        @unroll for (var i = 0u; i < DOWN; i++) {
            @unroll for (var j = 0u; j < ACROSS; j++) {
                sums[i][j] = coopMultiplyAdd(a[1][i], b[1][j], sums[i][j]);
            }
        }
    }

    @unroll for (var i = 0u; i < DOWN; i++) {
        @unroll for (var strip = 0u; strip < ACROSS / IN_STRIP; strip++) {
            if is_working(subgroup) {
                @unroll for (var n = 0u; n < IN_STRIP; n++) {
                    let at = strips_at(subgroup / SUBGROUPS_ACROSS * SIZE, column_of(subgroup, n));
                    coopStoreT(sums[i][strip * IN_STRIP + n], &strips_tile[at], strips_stride);
                }
            }
            emit_strips(job, thread, i * SIZE, strip * STRIP);
        }
    }
}
