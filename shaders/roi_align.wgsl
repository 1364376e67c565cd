// RoI Align. A thread takes one channel of one bin, and joins the corners of its bilinear samples.

#include "parts/bindings"

#include "parts/epilogue"

const THREADS = 256u;

// The pixels on both sides of a sample, and their weights.
struct Taps {
    pixels: vec2u,
    weights: vec2f,
}

fn taps_at(at: f32, size: u32) -> Taps {
    let kept = clamp(at, 0.0, f32(size - 1u));
    let low = min(u32(kept), size - 1u);
    let part = kept - f32(low);
    let weights = select(vec2f(0.0), vec2f(1.0 - part, part), at >= -1.0 && at <= f32(size));
    return Taps(vec2u(low, min(low + 1u, size - 1u)), weights);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let index = group * THREADS + thread;
    if group >= p.end_group || index >= p.len {
        return;
    }
    let bin = index / p.channels;
    let region = bin / p.bin_columns / p.bin_rows;
    let image = min(u32(load_picks(locate_picks(region))), p.batch - 1u);
    let plane = p.start + image * p.image_step + index % p.channels * p.channel_step;

    // Where the first sample lies, the step, and the number of them.
    let i = bin / p.bin_columns * 3u;
    let j = (region * p.bin_columns + bin % p.bin_columns) * 3u;
    let down = vec3f(load_rows(locate_rows(i)), load_rows(locate_rows(i + 1u)), load_rows(locate_rows(i + 2u)));
    let across = vec3f(load_columns(locate_columns(j)), load_columns(locate_columns(j + 1u)), load_columns(locate_columns(j + 2u)));
    let ends = min(vec2u(vec2f(down.z, across.z)), vec2u(p.end_row, p.end_column));

    var totals = vec4f({{ "minus_infinity()" if is_max else "0.0" }});
    for (var row = p.first_row; row < ends.x; row++) {
        let y = taps_at(down.x + down.y * f32(row), p.height);
        for (var column = 0u; column < ends.y; column++) {
            let x = taps_at(across.x + across.y * f32(column), p.width);
            let at = plane + y.pixels.xxyy * p.y_step + x.pixels.xyxy * p.x_step;
            let corners = vec4f(load_images(at.x), load_images(at.y), load_images(at.z), load_images(at.w));
            let terms = y.weights.xxyy * x.weights.xyxy * corners;
            totals = {{ "max(totals, terms)" if is_max else "totals + terms" }};
        }
    }
#if is_max
    epilogue(index, max(max(totals.x, totals.y), max(totals.z, totals.w)));
#else
    epilogue(index, dot(totals, vec4f(1.0)));
#endif
}
