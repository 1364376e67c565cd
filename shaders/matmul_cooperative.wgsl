// A product of f16 matrices on tensor cores, with f32 sums. A workgroup walks along k through
// tiles in workgroup memory, and each subgroup keeps a block of cooperative matrices of sums.
enable wgpu_cooperative_matrix;
// naga takes the result of any call, and the id of a subgroup, to differ between its threads.
diagnostic(off, derivative_uniformity);

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

#set matrix = "coop_mat" ~ size ~ "x" ~ size
#set down = left.tile // subgroups_down // size
#set across = right.tile // subgroups_across // size
#set strip = 2
#set widths = [left.lanes if left.lanes > 4 else 4, right.lanes if right.lanes > 4 else 4]
#set subgroups = subgroups_down * subgroups_across
alias Left = {{ matrix }}<f16, A>;
alias Right = {{ matrix }}<f16, B>;
alias Sums = {{ matrix }}<f32, C>;
const SIZE = {{ size }}u;
const THREADS = {{ threads }}u;
const SUBGROUPS = {{ subgroups }}u;
const TILE_K = {{ tile_k }}u;
// The numbers in one element of a workgroup array.
const PACK = {{ pack }}u;
#for side in [left, right]
    #set name = side.name
    #set line = tile_k if side.along_k else side.tile
    #set width = widths[loop.index0]
    #set lines = side.tile if side.along_k else tile_k

// Lines along {{ "k" if side.along_k else "outer" }}, as they are fetched. The padding keeps them in different banks.
const {{ name }}_stride = {{ line + 8 }}u / PACK;
var<workgroup> {{ name }}_tile: array<{{ "f16" if pack == 1 else "vec4<f16>" }}, {{ lines }}u * {{ name }}_stride>;

// The outer and k of the {{ width }} numbers that a slot fetches.
fn {{ name }}_source(slot: u32) -> vec2u {
    return vec2u(slot / {{ line // width }}u, slot % {{ line // width }}u * {{ width }}u){{ "" if side.along_k else ".yx" }};
}

    #if width == 16
fn {{ name }}_store(at: u32, run: Run) {
        #for word in range(4)
    {{ name }}_store_four(at + {{ word * 4 }}u / PACK, vec4<f16>({{ name }}_widened(run, run.codes[{{ word }}])));
        #endfor
}
    #elif width == 8 and side.dtype == "bf16"
fn {{ name }}_store(at: u32, bits: vec4u) {
    {{ name }}_store_four(at, vec4<f16>(four_bf16(bits.xy)));
    {{ name }}_store_four(at + 4u / PACK, vec4<f16>(four_bf16(bits.zw)));
}
    #elif width == 8
fn {{ name }}_store(at: u32, bits: vec4u) {
    {{ name }}_store_four(at, bitcast<vec4<f16>>(bits.xy));
    {{ name }}_store_four(at + 4u / PACK, bitcast<vec4<f16>>(bits.zw));
}
    #else
fn {{ name }}_store(at: u32, values: vec4f) {
    {{ name }}_store_four(at, vec4<f16>(values));
}
    #endif

fn {{ name }}_store_four(at: u32, values: vec4<f16>) {
    #if pack == 1
        #for lane in range(4)
    {{ name }}_tile[at + {{ lane }}u] = values[{{ lane }}];
        #endfor
    #else
    {{ name }}_tile[at] = values;
    #endif
}

fn {{ name }}_at(outer: u32, k: u32) -> u32 {
    return {{ "outer" if side.along_k else "k" }} * {{ name }}_stride + {{ "k" if side.along_k else "outer" }} / PACK;
}
#endfor

// A cooperative matrix hides which thread holds which sum, so the sums pass through here on their
// way to the epilogue: a strip of matrices from each subgroup at a time.
const STRIP = {{ strip }}u * SIZE;
const STRIP_STRIDE = (STRIP + 4u) / PACK;
var<workgroup> strips: array<{{ "f32" if pack == 1 else "vec4f" }}, SUBGROUPS * SIZE * STRIP_STRIDE>;

// The first row and column of a subgroup's block.
fn corner_of(subgroup: u32) -> vec2u {
    return vec2u(subgroup / {{ subgroups_across }}u * {{ down }}u, subgroup % {{ subgroups_across }}u * {{ across }}u) * SIZE;
}

fn emit_strips(job: Job, thread: u32, row: u32, column: u32) {
    workgroupBarrier();
    for (var slot = thread; slot < SUBGROUPS * SIZE * STRIP / 4u; slot += THREADS) {
        let line = slot / (STRIP / 4u);
        let along = slot % (STRIP / 4u) * 4u;
        let at = line * STRIP_STRIDE + along / PACK;
#if pack == 1
        let sums = vec4f(strips[at], strips[at + 1u], strips[at + 2u], strips[at + 3u]);
#else
        let sums = strips[at];
#endif
        let corner = corner_of(line / SIZE);
        emit(job, corner.x + row + line % SIZE, corner.y + column + along, sums);
    }
    workgroupBarrier();
}

#import "parts/walk" as walk
#set slots = [left.tile * tile_k // widths[0] // threads, right.tile * tile_k // widths[1] // threads]
{#- Where the driver picks smaller subgroups there are more of them, and the spare ones only fetch. #}
#set if_working = "if subgroup < SUBGROUPS " if subgroup_varies else ""
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) local: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group);
    // The remainder changes nothing, but tells the compiler the range.
    let thread = local % THREADS;
    let corner = corner_of(subgroup);
#for i in range(down)
    #for j in range(across)
    var sums{{ i }}_{{ j }} = Sums();
    #endfor
#endfor

{{ walk.begin(slots) }}
    for (var step = 0u; step < steps; step++) {
#call(side, slot, number) walk.each_slot(slots)
        {{ side }}_store({{ side }}_at({{ slot }}_from.x, {{ slot }}_from.y), {{ slot }});
#endcall
        workgroupBarrier();

{{ walk.prefetch(slots) }}
#for part in range(tile_k // size)
        {{ if_working }}{
    #for j in range(across)
            let b{{ j }}_at = right_at(corner.y + {{ j }}u * SIZE, {{ part }}u * SIZE);
            let b{{ j }} = {{ "coopLoad" if right.along_k else "coopLoadT" }}<Right>(&right_tile[b{{ j }}_at], right_stride);
    #endfor
    #for i in range(down)
            let a{{ i }}_at = left_at(corner.x + {{ i }}u * SIZE, {{ part }}u * SIZE);
            let a{{ i }} = {{ "coopLoadT" if left.along_k else "coopLoad" }}<Left>(&left_tile[a{{ i }}_at], left_stride);
        #for j in range(across)
            sums{{ i }}_{{ j }} = coopMultiplyAdd(a{{ i }}, b{{ j }}, sums{{ i }}_{{ j }});
        #endfor
    #endfor
        }
#endfor
        workgroupBarrier();
    }

    // naga cannot take an index that is computed inside the arguments of a cooperative store.
#for n in range(strip)
    let strip_at{{ n }} = subgroup * SIZE * STRIP_STRIDE + {{ n }}u * SIZE / PACK;
#endfor
#for i in range(down)
    #for first in range(across // strip)
    {{ if_working }}{
        #for n in range(strip)
        coopStoreT(sums{{ i }}_{{ first * strip + n }}, &strips[strip_at{{ n }}], STRIP_STRIDE);
        #endfor
    }
    emit_strips(job, thread, {{ i }}u * SIZE, {{ first }}u * STRIP);
    #endfor
#endfor
}
