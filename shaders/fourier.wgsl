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

// The members share a stage's butterflies. On the last trip some may have none, and repeat the last one.
fn butterfly_of(seat: Seat, trip: u32, count: u32) -> u32 {
    return min(seat.member + trip * MEMBERS, count - 1u);
}

fn has_butterfly(seat: Seat, trip: u32, count: u32) -> bool {
    return ((trip + 1u) * MEMBERS <= count) | (seat.member + trip * MEMBERS < count);
}
#if twiddled

// The real parts pass through, and then the imaginary ones, so 16 KiB hold 4,096 points.
var<workgroup> traded: array<f32, (SLOTS * LENGTH + 31u) / 32u * 32u>;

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
    let twiddled = {{ "times(sum, root_of_unity(bin * column, p.period))" if is_part else "sum" }};
    let value = twiddled * vec2f(1.0, bitcast<f32>(p.sign)) * bitcast<f32>(p.scale);
    epilogue((start + (bin - p.first_bin) * p.inner) * {{ epilogue.lanes }}u, value{{ ".x" if epilogue.lanes == 1 else "" }});
}

@compute @workgroup_size(SLOTS * MEMBERS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
#for stage in stages
#filter replace("STAGE", "stage" ~ loop.index) | replace("BEFORE", "stage" ~ loop.index0) | replace("RADIX", stage.radix)

    // A stage's butterflies join transforms of `span` points into ones that are `radix` times as long.
    const STAGE_radix = {{ stage.radix }}u;
    const STAGE_span = {{ stage.span }}u;
    const STAGE_butterflies = LENGTH / STAGE_radix;
    const STAGE_trips = (STAGE_butterflies + MEMBERS - 1u) / MEMBERS;
    let STAGE_seat = seat_{{ "across" if stage.across else "along" }}(thread);
    var STAGE_points: array<array<vec2f, STAGE_radix>, STAGE_trips>;
    #if loop.first
    let start = locate_transforms(min(group * SLOTS + STAGE_seat.slot, p.transforms - 1u));
    @rollable for (var trip = 0u; trip < STAGE_trips; trip++) {
        let butterfly = butterfly_of(STAGE_seat, trip, STAGE_butterflies);
        @rollable for (var t = 0u; t < STAGE_radix; t++) {
            STAGE_points[trip][t] = fetch(start, butterfly + t * STAGE_butterflies);
        }
        STAGE_points[trip] = dft_RADIX(STAGE_points[trip]);
    }
    #else
    @unroll for (var part = 0u; part < 2u; part++) {
        // Before the first trade, no thread is still reading.
        if part > 0u || BEFORE_span > 1u {
            workgroupBarrier();
        }
        @rollable for (var trip = 0u; trip < BEFORE_trips; trip++) {
            if has_butterfly(BEFORE_seat, trip, BEFORE_butterflies) {
                let butterfly = butterfly_of(BEFORE_seat, trip, BEFORE_butterflies);
                let first = butterfly / BEFORE_span * STAGE_span + butterfly % BEFORE_span;
                @rollable for (var t = 0u; t < BEFORE_radix; t++) {
                    traded[place(BEFORE_seat.slot, first + t * BEFORE_span)] = BEFORE_points[trip][t][part];
                }
            }
        }
        workgroupBarrier();
        @rollable for (var trip = 0u; trip < STAGE_trips; trip++) {
            let butterfly = butterfly_of(STAGE_seat, trip, STAGE_butterflies);
            @rollable for (var t = 0u; t < STAGE_radix; t++) {
                STAGE_points[trip][t][part] = traded[place(STAGE_seat.slot, butterfly + t * STAGE_butterflies)];
            }
        }
    }
    @rollable for (var trip = 0u; trip < STAGE_trips; trip++) {
        let power = butterfly_of(STAGE_seat, trip, STAGE_butterflies) % STAGE_span;
        STAGE_points[trip] = dft_RADIX(twiddled_RADIX(STAGE_points[trip], power, STAGE_span * STAGE_radix));
    }
    #endif
    #if loop.last

    let transform = group * SLOTS + STAGE_seat.slot;
    if transform >= p.transforms {
        return;
    }
    let first = transform / p.inner * p.bins * p.inner + transform % p.inner;
    let column = {{ "u32(load_columns(locate_columns(transform)))" if is_part else "0u" }};
    @rollable for (var trip = 0u; trip < STAGE_trips; trip++) {
        if has_butterfly(STAGE_seat, trip, STAGE_butterflies) {
            let butterfly = butterfly_of(STAGE_seat, trip, STAGE_butterflies);
            @rollable for (var t = 0u; t < STAGE_radix; t++) {
                emit(first, column, butterfly + t * STAGE_span, STAGE_points[trip][t]);
            }
        }
    }
    #endif
#endfilter
#endfor
}
