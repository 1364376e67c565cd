// A matrix product on plain arithmetic. A workgroup walks along k through tiles in workgroup
// memory, and each thread keeps a few 4 by 4 blocks of sums in its registers.
//
// The inner loops are unrolled here, because bounding a short loop costs up to twenty times.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

#set threads_down = left.tile // 4 // blocks_down
#set threads_across = right.tile // 4 // blocks_across
#set threads = threads_down * threads_across
#set quads = tile_k // 4
alias Vector = vec4<{{ type }}>;
const THREADS = {{ threads }}u;
const TILE_K = {{ tile_k }}u;
// A quad is four steps of k.
const QUADS = {{ quads }}u;
#for side in [left, right]
    #set name = side.name
    #set blocks = side.tile // 4

// Two stages, so that one barrier a step is enough. Each is by quad, then by line of a block, then
// by block. A line runs along {{ "k" if side.along_k else "outer" }}, as it is fetched.
var<workgroup> {{ name }}_tile: array<Vector, {{ 2 * quads * side.tile }}>;

    #if side.along_k
// Neighbouring threads fetch neighbouring quads, and the xor keeps their stores in different banks.
fn {{ name }}_swizzled(quad: u32, at: u32) -> u32 {
    return at ^ (quad * (8u / QUADS));
}

// The outer and k of the vector that a slot fetches.
fn {{ name }}_source(slot: u32) -> vec2u {
    let line = slot / QUADS;
    return vec2u(line % {{ blocks }}u * 4u + line / {{ blocks }}u, slot % QUADS * 4u);
}

fn {{ name }}_target(slot: u32) -> u32 {
    return slot % QUADS * {{ side.tile }}u + {{ name }}_swizzled(slot % QUADS, slot / QUADS);
}
    #else
fn {{ name }}_swizzled(quad: u32, at: u32) -> u32 {
    return at;
}

// The outer and k of the vector that a slot fetches.
fn {{ name }}_source(slot: u32) -> vec2u {
    return vec2u(slot % {{ blocks }}u * 4u, slot / {{ blocks }}u);
}

fn {{ name }}_target(slot: u32) -> u32 {
    return slot;
}
    #endif

// One block, with a vector for each step of k.
fn {{ name }}_block(at: u32) -> array<Vector, 4> {
    #for line in range(4)
    let line{{ line }} = {{ name }}_tile[at + {{ line * blocks }}u];
    #endfor
    #if side.along_k
    return array(
        #for k in ["x", "y", "z", "w"]
        Vector(line0.{{ k }}, line1.{{ k }}, line2.{{ k }}, line3.{{ k }}),
        #endfor
    );
    #else
    return array(line0, line1, line2, line3);
    #endif
}
#endfor

#import "parts/walk" as walk
#set slots = [quads * left.tile // threads, quads * right.tile // threads]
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
    let across = thread / 32u % {{ threads_across // 8 }}u * 8u + thread % 8u;
    let down = thread / {{ threads_across * 4 }}u * 4u + thread % 32u / 8u;

#for row in range(blocks_down * 4)
    #for j in range(blocks_across)
    var sums{{ row }}_{{ j }} = Vector();
    #endfor
#endfor

{{ walk.begin(slots) }}
    for (var step = 0u; step < steps; step++) {
        let left_stage = step % 2u * {{ quads * left.tile }}u;
        let right_stage = step % 2u * {{ quads * right.tile }}u;
#call(side, slot, number) walk.each_slot(slots)
        {{ side }}_tile[{{ side }}_stage + {{ side }}_target({{ number }})] = {{ slot }};
#endcall
        workgroupBarrier();

{{ walk.prefetch(slots) }}
#for quad in range(quads)
        {
            let quad = {{ quad }}u;
            let left_at = left_stage + quad * {{ left.tile }}u + left_swizzled(quad, down);
            let right_at = right_stage + quad * {{ right.tile }}u + right_swizzled(quad, across);
    #for i in range(blocks_down)
            let a{{ i }} = left_block(left_at + {{ i * threads_down }}u);
    #endfor
    #for j in range(blocks_across)
            let b{{ j }} = right_block(right_at + {{ j * threads_across }}u);
    #endfor
    #for k in range(4)
        #for row in range(blocks_down * 4)
            #for j in range(blocks_across)
            sums{{ row }}_{{ j }} += a{{ row // 4 }}[{{ k }}][{{ row % 4 }}] * b{{ j }}[{{ k }}];
            #endfor
        #endfor
    #endfor
        }
#endfor
    }

#for row in range(blocks_down * 4)
    #for j in range(blocks_across)
    emit(job, down * 4u + {{ row // 4 * threads_down * 4 + row % 4 }}u, across * 4u + {{ j * threads_across * 4 }}u, sums{{ row }}_{{ j }});
    #endfor
#endfor
}
