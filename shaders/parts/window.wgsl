// A window over an image. Axis 0 is the innermost. Coordinates wrap, so one that is in the padding
// before the start is very large.
struct Window {
    // Where the first tap would lie, and its coordinates.
    at: u32,
#for axis in range(axes)
    start{{ axis }}: u32,
#endfor
}

struct Tap {
    at: u32,
    inside: bool,
    // Its coordinate on axis 0, and whether all the others are inside.
    innermost: u32,
    is_line_inside: bool,
}

// Exact up to two million, and far quicker than a division.
fn quotient(dividend: u32, reciprocal: u32) -> u32 {
    return u32((f32(dividend) + 0.5) * bitcast<f32>(reciprocal));
}

fn window_at(number: u32) -> Window {
    var window = Window();
    var rest = number;
#for axis in range(axes)
    window.start{{ axis }} = rest % p.windows{{ axis }} * p.stride{{ axis }} - p.before{{ axis }};
    window.at += window.start{{ axis }} * p.image_step{{ axis }};
    rest /= p.windows{{ axis }};
#endfor
    window.at += p.image_start + rest * p.image_step;
    return window;
}

fn tap_of(window: Window, number: u32) -> Tap {
    var tap = Tap(window.at, true, 0u, true);
    let rest0 = number;
#for axis in range(axes)
    #if loop.last
    let along{{ axis }} = rest{{ axis }} * p.dilation{{ axis }};
    #else
    let rest{{ axis + 1 }} = quotient(rest{{ axis }}, p.per_taps{{ axis }});
    let along{{ axis }} = (rest{{ axis }} - rest{{ axis + 1 }} * p.taps{{ axis }}) * p.dilation{{ axis }};
    #endif
    tap.at += along{{ axis }} * p.image_step{{ axis }};
    #if not loop.first
    tap.is_line_inside &= window.start{{ axis }} + along{{ axis }} < p.image_size{{ axis }};
    #endif
#endfor
    tap.innermost = window.start0 + along0;
    tap.inside = tap.is_line_inside & (tap.innermost < p.image_size0);
    return tap;
}
