// The gradient of max pooling. Each thread owns one pixel and one or four of its channels. It goes through the windows that
// span the pixel, and adds the gradient of those whose winning tap lies on it. Axis 0 is the innermost.

#include "parts/bindings"

#include "parts/epilogue"

const THREADS = 256u;
const LANES = {{ lanes }}u;
alias Values = {{ vector("f32", lanes) }};
alias Taps = {{ vector("u32", lanes) }};

// How far a search has come through the axes: what is left of two numbers, what it has found, and the worth of a next digit.
struct Search {
    pixel: u32,
    turn: u32,
    window: u32,
    tap: u32,
    windows: u32,
    taps: u32,
    covers: bool,
}

fn along_axis(so_far: Search, size: u32, span: u32, windows: u32, taps: u32, stride: u32, dilation: u32, before: u32) -> Search {
    // Padding that is negative makes this wrap for a pixel before the first window.
    let at = so_far.pixel % size + before;
    let window = min(at / stride, windows - 1u) - so_far.turn % span;
    let tap = (at - window * stride) / dilation;
    let covers = (i32(at) >= 0) & (window < windows) & (tap < taps) & (window * stride + tap * dilation == at);
    return Search(
        so_far.pixel / size,
        so_far.turn / span,
        so_far.window + window * so_far.windows,
        so_far.tap + tap * so_far.taps,
        so_far.windows * windows,
        so_far.taps * taps,
        all(vec2(so_far.covers, covers)),
    );
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let index = (group * THREADS + thread) * LANES;
    if group >= p.end_group || index >= p.len {
        return;
    }
    var total = Values(0);
    for (var turn = 0u; turn < p.spanning; turn++) {
        var found = Search(index / p.group_channels, turn, 0u, 0u, 1u, 1u, true);
#for n in range(axes)
        found = along_axis(found, p.image_size{{ n }}, p.span{{ n }}, p.windows{{ n }}, p.taps{{ n }}, p.stride{{ n }}, p.dilation{{ n }}, p.before{{ n }});
#endfor
        if found.covers {
            let at = (found.pixel * found.windows + found.window) * p.group_channels + index % p.group_channels;
            total += select(Values(0), load_gradient(locate_gradient(at)), load_winners(at) == Taps(found.tap));
        }
    }
    epilogue(index, total);
}
