{#- What the kernels on tensor cores share. This comes first in a shader, for its directives. -#}
enable wgpu_cooperative_matrix;
// naga takes the result of any call, and the id of a subgroup, to differ between its threads.
diagnostic(off, derivative_uniformity);

{#- The tiles are f16, whatever the buffers hold. #}
#set uses_f16 = 1
#include "parts/bindings"

#set matrix = "coop_mat" ~ size ~ "x" ~ size
alias Left = {{ matrix }}<f16, A>;
alias Right = {{ matrix }}<f16, B>;
alias Sums = {{ matrix }}<f32, C>;
const SIZE = {{ size }}u;
const THREADS = {{ threads }}u;
const SUBGROUPS = {{ subgroups }}u;
// The numbers in one element of a workgroup array.
const PACK = {{ pack }}u;
{#- Where the driver picks smaller subgroups there are more of them, and the spare ones only move data. #}
#set if_working = "if subgroup < SUBGROUPS " if subgroup_varies else ""
{#- A matrix in workgroup memory. Sixteen bytes after each line keep the lines in different banks. #}
#macro tile(name, type, lines, line)
const {{ name }}_stride = {{ line + (8 if type == "f16" else 4) }}u / PACK;
var<workgroup> {{ name }}_tile: array<{{ vector(type, pack) }}, {{ lines }}u * {{ name }}_stride>;

fn {{ name }}_at(line: u32, along: u32) -> u32 {
    return line * {{ name }}_stride + along / PACK;
}

fn put_{{ name }}(at: u32, values: vec4<{{ type }}>) {
    #if pack == 1
        #for lane in range(4)
    {{ name }}_tile[at + {{ lane }}u] = values[{{ lane }}];
        #endfor
    #else
    {{ name }}_tile[at] = values;
    #endif
}
    #if type == "f32"

fn get_{{ name }}(at: u32) -> vec4f {
        #if pack == 1
    return vec4f({{ name }}_tile[at], {{ name }}_tile[at + 1u], {{ name }}_tile[at + 2u], {{ name }}_tile[at + 3u]);
        #else
    return {{ name }}_tile[at];
        #endif
}
    #endif
#endmacro
