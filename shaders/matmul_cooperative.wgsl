// A product of f16 matrices on tensor cores, with f32 sums. A workgroup walks along k through
// tiles in workgroup memory, and each subgroup keeps a block of cooperative matrices of sums.
#include "parts/cooperative"

#include "parts/epilogue"

#include "parts/matmul"

#set down = left.tile // (subgroups // subgroups_across) // size
#set across = right.tile // subgroups_across // size
#set widths = [left.lanes if left.lanes > 4 else 4, right.lanes if right.lanes > 4 else 4]
const TILE_K = {{ tile_k }}u;
#for side in [left, right]
    #set name = side.name
    #set width = widths[loop.index0]
    #set in_line = (tile_k if side.along_k else side.tile) // width

// Lines along {{ "k" if side.along_k else "outer" }}, as they are fetched.
{{ tile(name, "f16", side.tile, tile_k) if side.along_k else tile(name, "f16", tile_k, side.tile) }}
fn {{ name }}_element(outer: u32, k: u32) -> u32 {
    return {{ name }}_at({{ "outer, k" if side.along_k else "k, outer" }});
}

// The outer and k of the {{ width }} numbers that a slot fetches.
fn {{ name }}_source(slot: u32) -> vec2u {
    var line = slot / {{ in_line }}u;
    #if in_line * width == 32
    // Two short lines are stored at once, and those that are four apart share no bank.
    line = (line & ~7u) | ((line & 1u) << 2u) | ((line >> 1u) & 3u);
    #endif
    return vec2u(line, slot % {{ in_line }}u * {{ width }}u){{ "" if side.along_k else ".yx" }};
}

    #if width == 16
fn {{ name }}_store(at: u32, run: Run) {
        #for word in range(4)
    put_{{ name }}(at + {{ word * 4 }}u / PACK, vec4<f16>({{ name }}_widened(run, run.codes[{{ word }}])));
        #endfor
}
    #elif width == 8 and side.dtype == "bf16"
fn {{ name }}_store(at: u32, bits: vec4u) {
    put_{{ name }}(at, vec4<f16>(four_bf16(bits.xy)));
    put_{{ name }}(at + 4u / PACK, vec4<f16>(four_bf16(bits.zw)));
}
    #elif width == 8
fn {{ name }}_store(at: u32, bits: vec4u) {
    put_{{ name }}(at, bitcast<vec4<f16>>(bits.xy));
    put_{{ name }}(at + 4u / PACK, bitcast<vec4<f16>>(bits.zw));
}
    #else
fn {{ name }}_store(at: u32, values: vec4f) {
    put_{{ name }}(at, vec4<f16>(values));
}
    #endif
#endfor

// A cooperative matrix hides which thread holds which sum, so the sums pass through here on their
// way to the epilogue: a strip of matrices from each subgroup at a time.
const STRIP = {{ strip }}u * SIZE;
{{ tile("strips", "f32", subgroups * size, strip * size) }}
// The first row and column of a subgroup's block.
fn corner_of(subgroup: u32) -> vec2u {
    return vec2u(subgroup / {{ subgroups_across }}u * {{ down }}u, subgroup % {{ subgroups_across }}u * {{ across }}u) * SIZE;
}

fn emit_strips(job: Job, thread: u32, row: u32, column: u32) {
    workgroupBarrier();
    for (var slot = thread; slot < SUBGROUPS * SIZE * STRIP / 4u; slot += THREADS) {
        let line = slot / (STRIP / 4u);
        let along = slot % (STRIP / 4u) * 4u;
        let corner = corner_of(line / SIZE);
        emit(job, corner.x + row + line % SIZE, corner.y + column + along, get_strips(strips_at(line, along)));
    }
    workgroupBarrier();
}

#import "parts/walk" as walk
#set slots = [left.tile * tile_k // widths[0] // threads, right.tile * tile_k // widths[1] // threads]
#macro multiply(prefix, first, end)
    #for i in range(end) if i >= first
        #for j in range(across)
            sums{{ i }}_{{ j }} = coopMultiplyAdd({{ prefix }}a{{ i }}, {{ prefix }}b{{ j }}, sums{{ i }}_{{ j }});
        #endfor
    #endfor
#endmacro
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

    // A step's last matrices are multiplied in the next step, while its tiles are written and first read. The
    // tensor cores would otherwise be idle then.
#for j in range(across)
    var last_b{{ j }} = Right();
#endfor
#for i in range(down)
    var last_a{{ i }} = Left();
#endfor

{{ walk.begin(slots) }}
    for (var step = 0u; step < steps; step++) {
#call(side, slot, number) walk.each_slot(slots)
        {{ side }}_store({{ side }}_element({{ slot }}_from.x, {{ slot }}_from.y), {{ slot }});
#endcall
        {{ if_working }}{
{{ multiply("last_", 0, down // 4) }}        }
        workgroupBarrier();

{{ walk.prefetch(slots) }}
#for part in range(tile_k // size)
    #set is_last = loop.last
        {{ if_working }}{
    #for j in range(across)
            let b{{ j }}_at = right_element(corner.y + {{ j }}u * SIZE, {{ part }}u * SIZE);
            {{ "last_" if is_last else "let " }}b{{ j }} = {{ "coopLoad" if right.along_k else "coopLoadT" }}<Right>(&right_tile[b{{ j }}_at], right_stride);
    #endfor
    #for i in range(down)
            let a{{ i }}_at = left_element(corner.x + {{ i }}u * SIZE, {{ part }}u * SIZE);
            {{ "last_" if is_last else "let " }}a{{ i }} = {{ "coopLoadT" if left.along_k else "coopLoad" }}<Left>(&left_tile[a{{ i }}_at], left_stride);
    #endfor
{{ multiply("last_", down // 4, down) if loop.first else "" }}{{ "" if is_last else multiply("", 0, down) }}        }
#endfor
        workgroupBarrier();
    }
    {{ if_working }}{
{{ multiply("last_", 0, down) }}    }

    // naga cannot take an index that is computed inside the arguments of a cooperative store.
#for n in range(strip)
    let strip_at{{ n }} = strips_at(subgroup * SIZE, {{ n }}u * SIZE);
#endfor
#for i in range(down)
    #for first in range(across // strip)
    {{ if_working }}{
        #for n in range(strip)
        coopStoreT(sums{{ i }}_{{ first * strip + n }}, &strips_tile[strip_at{{ n }}], strips_stride);
        #endfor
    }
    emit_strips(job, thread, {{ i }}u * SIZE, {{ first }}u * STRIP);
    #endfor
#endfor
}
