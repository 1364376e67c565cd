// The tap of each window's first largest element, or of its first NaN. Each thread owns one window and one or four channels.

#include "parts/bindings"

#include "parts/window"

const THREADS = 256u;
const LANES = {{ lanes }}u;
const NONE = 0xffffffffu;
alias Values = {{ vector("f32", lanes) }};
alias Taps = {{ vector("u32", lanes) }};

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let index = (group * THREADS + thread) * LANES;
    if group >= p.end_group || index >= p.len {
        return;
    }
    let window = window_at(index / p.group_channels);
    let channel = index % p.group_channels;
    var best = Values(0);
    var winner = Taps(NONE);
    for (var number = 0u; number < p.taps; number++) {
        let tap = tap_of(window, number);
        if tap.inside {
            let found = load_image(tap.at + channel * p.channel_step);
            let found_nan = (bitcast<Taps>(found) & Taps(0x7fffffffu)) > Taps(p.infinity_bits);
            let had_nan = (bitcast<Taps>(best) & Taps(0x7fffffffu)) > Taps(p.infinity_bits);
            let wins = (winner == Taps(NONE)) | (((found > best) | found_nan) & !had_nan);
            best = select(best, found, wins);
            winner = select(winner, Taps(number), wins);
        }
    }
    store_output(index, winner);
}
