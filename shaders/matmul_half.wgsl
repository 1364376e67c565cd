// A register-tiled matmul on packed f16 arithmetic (HFMA2). A workgroup owns a tile of the result, and each thread a few
// 4 by 4 blocks of it. Even and odd steps of k go side by side into a pair of f16 sums, which after each tile of k is
// added to a sum of f32. So no f16 sum has more than 32 terms. A workgroup whose sums leave f16's range starts again,
// in f32.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

const TERM = 2u;
#include "parts/register_tile"

// Four pairs, as words, which drivers load together.
alias Line = vec4u;

fn pair_of(line: Line, n: u32) -> vec2<f16> {
    return bitcast<vec2<f16>>(line[n]);
}
#for operand in [a, b]
#filter replace("OPERAND", operand.name)

var<workgroup> OPERAND_tile: array<array<Line, OPERAND_threads>, OPERAND_rows>;
// A line is fetched as one slot or two.
const OPERAND_slots = 8u / OPERAND_width;

fn OPERAND_source(thread: u32, n: u32) -> vec2u {
    return OPERAND_start(thread, n / OPERAND_slots) + vec2u(0u, n % OPERAND_slots * {{ 4 if operand.along_k else 1 }}u);
}

fn OPERAND_store(at: vec2u, first: OPERAND_Vector, second: OPERAND_Vector, scale: f32) {
    #if operand.lanes == 8
    let low = bitcast<vec4<f16>>(first.xy) * f16(scale);
    let high = bitcast<vec4<f16>>(first.zw) * f16(scale);
    #elif operand.along_k
    let low = vec4<f16>(first * scale);
    let high = vec4<f16>(second * scale);
    #else
    let low = vec4<f16>(vec4(first.x, second.x, first.y, second.y) * scale);
    let high = vec4<f16>(vec4(first.z, second.z, first.w, second.w) * scale);
    #endif
    OPERAND_tile[at.x][at.y] = Line(bitcast<vec2u>(low), bitcast<vec2u>(high));
}
#endfilter
#endfor

// Both operands are scaled by this for f16 arithmetic, since small products are more common than large ones.
const SCALE = 8.0;
// Scaled products that are smaller than this, on the whole, have lost their third digit among the subnormal numbers.
const FAINTEST = 2e-5;
var<workgroup> is_spoiled: u32;

// One pair of terms for each of a block's four rows or columns, as the even and the odd terms.
#for operand in [a, b]
#filter replace("OPERAND", operand.name)
fn OPERAND_terms(quad: u32, thread: u32, own_block: u32, term: u32) -> mat2x4f {
    let column = OPERAND_column(quad, thread);
    #if operand.along_k
    var line: Line;
    @unroll for (var n = 0u; n < 4u; n++) {
        line[n] = OPERAND_tile[OPERAND_row(quad, n, own_block)][column][term];
    }
    #else
    let line = OPERAND_tile[OPERAND_row(quad, term, own_block)][column];
    #endif
    let low = vec4f(bitcast<vec4<f16>>(line.xy));
    let high = vec4f(bitcast<vec4<f16>>(line.zw));
    return mat2x4f(vec4(low.xz, high.xz), vec4(low.yw, high.yw));
}

#endfilter
#endfor
#import "parts/matmul_prefetch" as prefetch
#set threads = a.tile * b.tile // (16 * blocks_down * blocks_across)
#macro fill_tiles()
    #for operand in [a, b]
        #set slots = 1 if operand.lanes == 8 else 2
        #for n in range(operand.tile * tile_k // 8 // threads)
            #filter replace("OPERAND", operand.name)
            OPERAND_store(OPERAND_target(thread, {{ n }}u), OPERAND{{ n * slots }}, OPERAND{{ n * slots + slots - 1 }}, scale);
            #endfilter
        #endfor
    #endfor
            workgroupBarrier();
#endmacro
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
#include "parts/job_start"
    let across = across_of(thread);
    let down = down_of(thread);
    @unroll var sums: array<array<vec4f, BLOCKS_ACROSS>, BLOCKS_DOWN * 4u>;
    var scale = 0.0;
    if thread == 0u {
        is_spoiled = 0u;
    }

    for (var attempt = 0u; attempt < 2u; attempt++) {
        let is_in_f32 = attempt == 1u;
        scale = select(SCALE, 1.0, is_in_f32);
        @unroll for (var n = 0u; n < BLOCKS_DOWN * 4u * BLOCKS_ACROSS; n++) {
            sums[n / BLOCKS_ACROSS][n % BLOCKS_ACROSS] = vec4f();
        }
{{ prefetch.begin(threads) }}
{{ fill_tiles() }}
        for (var step = 0u; step < steps; step++) {
{{ prefetch.next(threads) }}
            if is_in_f32 {
                for (var term = 0u; term < QUADS * 4u; term++) {
                    let quad = term / 4u;
                    @unroll for (var j = 0u; j < BLOCKS_ACROSS; j++) {
                        let b = b_terms(quad, across, j, term % 4u);
                        @unroll for (var i = 0u; i < BLOCKS_DOWN; i++) {
                            let a = transpose(a_terms(quad, down, i, term % 4u));
                            @unroll for (var row = 0u; row < 4u; row++) {
                                sums[i * 4u + row][j] += b * a[row];
                            }
                        }
                    }
                }
            } else {
                @unroll var pairs: array<array<vec2<f16>, BLOCKS_ACROSS * 4u>, BLOCKS_DOWN * 4u>;
                @unroll for (var quad = 0u; quad < QUADS; quad++) {
                    @unroll var a: array<Line, BLOCKS_DOWN * 4u>;
                    @unroll for (var n = 0u; n < BLOCKS_DOWN * 4u; n++) {
                        a[n] = a_tile[a_row(quad, n % 4u, n / 4u)][a_column(quad, down)];
                    }
                    @unroll for (var n = 0u; n < BLOCKS_ACROSS * 4u; n++) {
                        let b = b_tile[b_row(quad, n % 4u, n / 4u)][b_column(quad, across)];
                        @unroll for (var term = 0u; term < 4u; term++) {
#set k, column = ["term", "n"] if b.along_k else ["n % 4u", "n / 4u * 4u + term"]
                            @unroll for (var row = 0u; row < BLOCKS_DOWN * 4u; row++) {
                                let own = {{ "pair_of(a[row], " ~ k ~ ")" if a.along_k else "pair_of(a[row / 4u * 4u + " ~ k ~ "], row % 4u)" }};
                                pairs[row][{{ column }}] = fma(own, pair_of(b, term), pairs[row][{{ column }}]);
                            }
                        }
                    }
                }
                @unroll for (var row = 0u; row < BLOCKS_DOWN * 4u; row++) {
                    @unroll for (var column = 0u; column < BLOCKS_ACROSS * 4u; column++) {
                        sums[row][column / 4u][column % 4u] += f32(pairs[row][column].x + pairs[row][column].y);
                    }
                }
            }
            workgroupBarrier();
{{ fill_tiles() }}
        }

        // Each row is judged alone, so that a large one does not hide a faint one.
        let faint = FAINTEST * f32(4u * BLOCKS_ACROSS) * sqrt(f32(steps * TILE_K));
        @unroll for (var row = 0u; row < BLOCKS_DOWN * 4u; row++) {
            var size = 0.0;
            @unroll for (var j = 0u; j < BLOCKS_ACROSS; j++) {
                size += dot(abs(sums[row][j]), vec4f(1.0));
            }
            if !is_finite(size) || (size > 0.0 && size < faint) {
                is_spoiled = 1u;
            }
        }
        if workgroupUniformLoad(&is_spoiled) == 0u {
            break;
        }
    }

    @unroll for (var n = 0u; n < BLOCKS_DOWN * 4u * BLOCKS_ACROSS; n++) {
        sums[n / BLOCKS_ACROSS][n % BLOCKS_ACROSS] *= 1.0 / (scale * scale);
    }
#include "parts/register_epilogue"
}
