// Fourier transforms that fit in a workgroup, by Stockham's method: in each stage a thread transforms a few
// points in its registers, and between stages the threads trade them. An inverse is the same with its input
// and its output conjugated.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/butterflies"

const LENGTH = {{ length }}u;
// A workgroup has slots for some transforms, and each of those has some threads as its members.
const SLOTS = {{ slots }}u;
const MEMBERS = {{ members }}u;

struct Seat {
    slot: u32,
    member: u32,
}

// Neighbouring threads should take neighbours in memory, whether those are along a transform or across several.
fn seat_along(thread: u32) -> Seat { return Seat(thread / MEMBERS, thread % MEMBERS); }
fn seat_across(thread: u32) -> Seat { return Seat(thread % SLOTS, thread / SLOTS); }
#if twiddled

// The real parts pass through, and then the imaginary ones, so 16 KiB hold 4,096 points.
var<workgroup> traded: array<f32, {{ (slots * length + 31) // 32 * 32 }}>;

// Shuffles each 32 words, so that points which are a power of two apart lie in different banks.
fn place(slot: u32, point: u32) -> u32 {
    let at = slot * LENGTH + point;
    return at ^ (((at >> 4u) ^ ((at >> 7u) & 28u)) & 31u);
}
#endif

// Points past those that are given are zero.
fn fetch(start: u32, point: u32) -> vec2f {
    var sign = bitcast<f32>(p.sign);
    var own = point;
#if is_mirrored
    own = min(point, LENGTH - point);
    sign = select(-sign, sign, own == point);
#endif
    let at = start + min(own, p.given - 1u) * p.point_stride;
#if source == "real"
    let value = vec2f(load_input(at), 0.0);
#elif source == "pairs"
    let value = load_input(at);
#else
    let value = vec2f(load_input(at), load_input(at + p.part_stride));
#endif
    return select(vec2f(), vec2f(value.x, value.y * sign), own < p.given);
}

// `start` is the index in the result of the transform's first bin. `column` is for a part of a longer transform.
fn emit(start: u32, column: u32, bin: u32, sum: vec2f) {
    if bin - p.first_bin >= p.bins {
        return;
    }
    let turned = {{ "times(sum, root_of_unity(bin * column, p.period))" if is_part else "sum" }};
    let value = turned * vec2f(1.0, bitcast<f32>(p.sign)) * bitcast<f32>(p.scale);
    finish((start + (bin - p.first_bin) * p.inner) * {{ finish.lanes }}u, value{{ ".x" if finish.lanes == 1 else "" }});
}

@compute @workgroup_size(SLOTS * MEMBERS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
#for stage in stages
    #set s = loop.index0

    // Transforms of {{ stage.span }} points become transforms of {{ stage.span * stage.radix }}.
    let seat{{ s }} = seat_{{ "across" if stage.across else "along" }}(thread);
    #for turn in range(stage.turns)
    let butterfly{{ s }}_{{ turn }} = min(seat{{ s }}.member + {{ turn }}u * MEMBERS, {{ stage.butterflies - 1 }}u);
    let is_own{{ s }}_{{ turn }} = seat{{ s }}.member + {{ turn }}u * MEMBERS < {{ stage.butterflies }}u;
    var points{{ s }}_{{ turn }}: array<vec2f, {{ stage.radix }}>;
    #endfor
    #if loop.first
    let start = locate_transforms(min(group * SLOTS + seat0.slot, p.transforms - 1u));
        #for turn in range(stage.turns)
            #for t in range(stage.radix)
    points0_{{ turn }}[{{ t }}] = fetch(start, butterfly0_{{ turn }} + {{ t * stage.butterflies }}u);
            #endfor
    points0_{{ turn }} = dft{{ stage.radix }}(points0_{{ turn }});
        #endfor
    #else
        #set last = stages[s - 1]
        #for part in ["x", "y"]
            #if s > 1 or part == "y"
    workgroupBarrier();
            #endif
            #for turn in range(last.turns)
                #set own = (s - 1) ~ "_" ~ turn
    if {{ "is_own" ~ own if (turn + 1) * members > last.butterflies else "true" }} {
        let first = butterfly{{ own }} / {{ last.span }}u * {{ stage.span }}u + butterfly{{ own }} % {{ last.span }}u;
                #for t in range(last.radix)
        traded[place(seat{{ s - 1 }}.slot, first + {{ t * last.span }}u)] = points{{ own }}[{{ t }}].{{ part }};
                #endfor
    }
            #endfor
    workgroupBarrier();
            #for turn in range(stage.turns)
                #set own = s ~ "_" ~ turn
                #for t in range(stage.radix)
    points{{ own }}[{{ t }}].{{ part }} = traded[place(seat{{ s }}.slot, butterfly{{ own }} + {{ t * stage.butterflies }}u)];
                #endfor
            #endfor
        #endfor
        #for turn in range(stage.turns)
            #set own = s ~ "_" ~ turn
    points{{ own }} = twiddled{{ stage.radix }}(points{{ own }}, butterfly{{ own }} % {{ stage.span }}u, {{ stage.span * stage.radix }}u);
    points{{ own }} = dft{{ stage.radix }}(points{{ own }});
        #endfor
    #endif
    #if loop.last

    let transform = group * SLOTS + seat{{ s }}.slot;
    if transform >= p.transforms {
        return;
    }
    let first = transform / p.inner * p.bins * p.inner + transform % p.inner;
    let column = {{ "u32(load_columns(locate_columns(transform)))" if is_part else "0u" }};
        #for turn in range(stage.turns)
            #set own = s ~ "_" ~ turn
    if is_own{{ own }} {
            #for t in range(stage.radix)
        emit(first, column, butterfly{{ own }} + {{ t * stage.span }}u, points{{ own }}[{{ t }}]);
            #endfor
    }
        #endfor
    #endif
#endfor
}
