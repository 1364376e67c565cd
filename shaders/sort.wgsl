// Merges sorted runs. Each thread takes one element, and counts those in the other runs that come
// before it, which tells it its place.

#include "parts/bindings"

const THREADS = 256u;

// A NaN is above every number.
fn is_below(a: {{ type }}, b: {{ type }}) -> bool {
    return (less_{{ type }}(a, b) | (equal_{{ type }}(a, a) & not_equal_{{ type }}(b, b))) == 1u;
}

fn comes_first(a: {{ type }}, b: {{ type }}) -> bool {
    return is_below({{ "b, a" if descending else "a, b" }});
}

// The index in its row of the element at a place in the runs.
fn index_at(row: u32, place: u32) -> u32 {
#if has_order
    return u32(load_order(locate_order(row) + place * p.order_step));
#else
    return place;
#endif
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let element = group * THREADS + thread;
    if group >= p.end_group || element >= p.len {
        return;
    }
    let row = element / p.length;
    let place = element % p.length;
    let keys = locate_keys(row);
    let index = index_at(row, place);
    let key = load_keys(keys + index * p.keys_step);

    let first = place - place % p.block;
    let end = first + min(p.block, p.length - first);
    var merged = first;
    for (var run = first; run < end; run += p.run) {
        // Equal elements keep their order.
        var low = run;
        var high = min(run + p.run, end);
        while low < high {
            let middle = low + (high - low) / 2u;
            let other = load_keys(keys + index_at(row, middle) * p.keys_step);
            if select(comes_first(other, key), !comes_first(key, other), middle < place) {
                low = middle + 1u;
            } else {
                high = middle;
            }
        }
        merged += low - run;
    }
    store_output(row * p.length + merged, i32(index));
}
