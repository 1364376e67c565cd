#include "parts/window"

// Implicit GEMM for the gradient by a filter: `outer` counts taps and then channels, and k counts the windows.
struct OPERAND_Place {
    base: u32,
    outer: u32,
    // The window on each axis from the innermost, and then the image.
    at: array<u32, {{ axes + 1 }}>,
    // The windows after it that the job has.
    left: u32,
}

fn place_OPERAND(job: Job, outer: u32, k: u32) -> OPERAND_Place {
    var place = OPERAND_Place();
    var rest = min(k, job.k_end - 1u);
    place.base = job.OPERAND_base + p.image_start;
    place.outer = min(job.OPERAND_outer + outer, p.OPERAND_size - {{ operand.lanes }}u);
    place.left = job.k_end - 1u - rest;
#for axis in range(axes)
    place.at[{{ axis }}] = rest % p.windows{{ axis }};
    rest /= p.windows{{ axis }};
#endfor
    place.at[{{ axes }}] = rest;
    return place;
}

// An element that is some windows ahead of a place, and some columns beside it. The carries are small, so they need no division.
fn OPERAND_tap(place: OPERAND_Place, ahead: u32, beside: u32) -> Tap {
    let outer = min(place.outer + beside, p.OPERAND_size - 1u);
    let number = outer / p.group_channels;
    var window = Window();
    var carry = min(ahead, place.left);
#for axis in range(axes)
    let moved{{ axis }} = place.at[{{ axis }}] + carry;
    carry = quotient(moved{{ axis }}, p.per_windows{{ axis }});
    window.start{{ axis }} = (moved{{ axis }} - carry * p.windows{{ axis }}) * p.stride{{ axis }} - p.before{{ axis }};
    window.at += window.start{{ axis }} * p.image_step{{ axis }};
#endfor
    window.at += place.base + (place.at[{{ axes }}] + carry) * p.image_step + (outer - number * p.group_channels) * p.OPERAND_outer_stride;
    return tap_of(window, number);
}

fn fetch_OPERAND(place: OPERAND_Place, ahead: u32) -> OPERAND_Vector {
    var values = OPERAND_Vector(0);
#if operand.lanes == 1
    @unroll for (var lane = 0u; lane < 4u; lane++) {
        let tap = OPERAND_tap(place, ahead + OPERAND_lane_ks[lane], lane - OPERAND_lane_ks[lane]);
        values[lane] = select(0.0, load_OPERAND(select(0u, tap.at, tap.inside)), tap.inside);
    }
#else
    let tap = OPERAND_tap(place, ahead, 0u);
    if tap.inside {
        values = load_OPERAND(tap.at);
    }
#endif
    return values;
}
