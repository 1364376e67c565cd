{#- What the kernels on tensor cores share. This comes first in a shader, for its directives. -#}
enable wgpu_cooperative_matrix;
// naga takes the result of any call, and the id of a subgroup, to differ between its threads.
diagnostic(off, derivative_uniformity);

#include "parts/bindings"

#set matrix = "coop_mat" ~ size ~ "x" ~ size
alias MatrixA = {{ matrix }}<f16, A>;
alias MatrixB = {{ matrix }}<f16, B>;
alias Sums = {{ matrix }}<f32, C>;
const SIZE = {{ size }}u;
const THREADS = {{ threads }}u;
const SUBGROUPS = {{ subgroups }}u;
// The numbers in one element of a workgroup array.
const PACK = {{ pack }}u;
#macro tile(name, type, lines, line, padding=16)
#filter replace("MATRIX", name)
// A matrix in workgroup memory. Some bytes after each line keep the lines in different banks.
const MATRIX_stride = ({{ line }} + {{ padding // (2 if type == "f16" else 4) }}u) / PACK;
var<workgroup> MATRIX_tile: array<{{ vector(type, pack) }}, {{ lines }} * MATRIX_stride>;

fn MATRIX_at(line: u32, along: u32) -> u32 {
    return line * MATRIX_stride + along / PACK;
}

fn put_MATRIX(at: u32, values: vec4<{{ type }}>) {
    #if pack == 1
    @unroll for (var lane = 0u; lane < 4u; lane++) {
        MATRIX_tile[at + lane] = values[lane];
    }
    #else
    MATRIX_tile[at] = values;
    #endif
}
    #if type == "f32"

fn get_MATRIX(at: u32) -> vec4f {
        #if pack == 1
    return vec4f(MATRIX_tile[at], MATRIX_tile[at + 1u], MATRIX_tile[at + 2u], MATRIX_tile[at + 3u]);
        #else
    return MATRIX_tile[at];
        #endif
}
    #endif
#endfilter
#endmacro
