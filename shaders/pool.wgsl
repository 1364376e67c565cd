// Pooling, or with weights a depthwise convolution. The channels come last, so each thread owns one window and one or
// four of its channels, and neighbouring threads read neighbouring memory.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/window"

const THREADS = 256u;
const LANES = {{ epilogue.lanes }}u;
// Taps along the innermost axis, which are found together and whose loads are in flight together.
const RUN = {{ run }}u;
alias Values = {{ vector(type, epilogue.lanes) }};

fn join(a: Values, b: Values) -> Values {
#if epilogue.lanes == 1
    return {{ join }}(a, b);
#else
    var joined = Values(0);
    @unroll for (var lane = 0u; lane < LANES; lane++) {
        joined[lane] = {{ join }}(a[lane], b[lane]);
    }
    return joined;
#endif
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let index = (group * THREADS + thread) * LANES;
    if group >= p.end_group || index >= p.len {
        return;
    }
    let window = window_at(index / p.group_channels);
    let channel = index % p.group_channels;
    let identity = Values({{ type }}_from_bits(p.identity_low, p.identity_high));
    var total = identity;
    for (var first = 0u; first < p.taps; first += RUN) {
        let tap = tap_of(window, first);
        @unroll for (var n = 0u; n < RUN; n++) {
            let inside = tap.is_line_inside & (tap.innermost + n * p.dilation0 < p.image_size0);
            // A tap in the padding loads the first element, since a branch would make each load wait for the last.
            var values = load_image(select(0u, tap.at + n * p.dilation0 * p.image_step0 + channel * p.channel_step, inside));
#if weighted
            values *= load_weight(p.weight_start + (first + n) * p.weight_tap_step + channel * p.weight_channel_step);
#endif
            total = join(total, select(identity, values, inside));
        }
    }
    epilogue(index, total);
}
