// Non-maximum suppression. A workgroup takes one class, and each thread one of its next candidates. Those are first held
// against the boxes that are kept, a tile at a time. Then the first that is left is kept, and the rest are held against it.

#include "parts/bindings"

const THREADS = 256u;

var<workgroup> tile: array<vec4f, THREADS>;
var<workgroup> votes: atomic<u32>;
var<workgroup> winner: u32;

fn box_at(list: u32, index: i32) -> vec4f {
    let at = (list / p.classes * p.box_count + min(u32(index), p.box_count - 1u)) * 4u + vec4u(0u, 1u, 2u, 3u);
    let low = vec2f(load_boxes(locate_boxes(at.x)), load_boxes(locate_boxes(at.y)));
    return vec4f(low, load_boxes(locate_boxes(at.z)), load_boxes(locate_boxes(at.w)));
}

// Intersection over union.
fn overlap(a: vec4f, b: vec4f) -> f32 {
    let sides = max(min(a.zw, b.zw) - max(a.xy, b.xy), vec2f(0.0));
    let both = sides.x * sides.y;
    return select(0.0, both / ((a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y) - both), both > 0.0);
}

// The least that any thread offers, or `none`, which is more than any offer.
fn least(thread: u32, offers: bool, offer: u32, none: u32) -> u32 {
    if offers {
        atomicMax(&votes, none - offer);
    }
    workgroupBarrier();
    if thread == 0u {
        winner = none - atomicExchange(&votes, 0u);
    }
    return workgroupUniformLoad(&winner);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let list = group_index(id);
    if list >= p.end_group {
        return;
    }
    if thread == 0u {
        atomicStore(&votes, 0u);
    }
    var first_free = p.most;
    // FXC refuses the barriers below unless all threads make the same trips here.
    for (var start = 0u; start < p.most; start += THREADS) {
        let place = min(start + thread, p.most - 1u);
        let index = load_before(locate_before(list * p.most + place));
        store_output(list * p.most + place, index);
        first_free = min(first_free, select(p.most, place, index < 0));
    }
    workgroupBarrier();
    var kept = least(thread, true, first_free, p.most);
    let limit = load_limit(locate_limit(0u));

    for (var first = 0u; first < p.count && kept < p.most; first += THREADS) {
        let index = load_candidates(locate_candidates(list * p.count + min(first + thread, p.count - 1u)));
        let own = box_at(list, index);
        var stands = index >= 0 && first + thread < p.count;
        storageBarrier();
        if least(thread, stands, thread, THREADS) == THREADS {
            break;
        }
        for (var start = 0u; start < kept; start += THREADS) {
            tile[thread] = box_at(list, output[list * p.most + min(start + thread, kept - 1u)]);
            workgroupBarrier();
            for (var other = 0u; other < min(THREADS, kept - start) && stands; other++) {
                stands = !(overlap(own, tile[other]) > limit);
            }
            workgroupBarrier();
        }
        tile[thread] = own;
        for (; kept < p.most; kept++) {
            let next = least(thread, stands, thread, THREADS);
            if next == THREADS {
                break;
            }
            if thread == next {
                store_output(list * p.most + kept, index);
            }
            stands = stands && thread != next && !(overlap(own, tile[next]) > limit);
        }
    }
}
