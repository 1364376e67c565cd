// The first few of each short row, in sorted order. A thread takes one element, and counts those that come before it.

#include "parts/bindings"

const THREADS = 256u;
var<workgroup> ranks: array<u32, THREADS>;

// A number that rises as the element does, or falls. The two zeros are equal, and a NaN is above every number.
fn rank_of(x: f32) -> u32 {
    let size = bitcast<u32>(x) & 0x7fffffffu;
    let signed = select(0x80000000u + size, 0x80000000u - size, bitcast<i32>(x) < 0);
    return {{ "~" if descending else "" }}select(signed, 0xfffffffeu, size > 0x7f800000u);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let row = group * (THREADS / p.length) + thread / p.length;
    let index = thread % p.length;
    let key = load_keys(locate_keys(min(row, p.rows - 1u)) + index * p.keys_step);
    let own = rank_of(key);
    ranks[thread] = own;
    workgroupBarrier();
    if thread - index + p.length > THREADS || row >= p.rows {
        return;
    }
    var place = 0u;
    for (var other = 0u; other < p.length; other++) {
        // Equal elements keep their order.
        place += u32(ranks[thread - index + other] < own + u32(other < index));
    }
    if place < p.k {
        store_output(row * p.k + place, {{ "key" if gives_keys else "i32(index)" }});
    }
}
