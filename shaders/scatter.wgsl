// Each thread takes one element of the result, and searches the sorted positions for its updates.

#include "parts/bindings"

#include "parts/epilogue"

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let index = group * THREADS + thread;
    if group >= p.end_group || index >= p.len {
        return;
    }
    let line = Line(locate_order(index), locate_positions(index), locate_updates(index));
    let own = i32(index / p.inner % p.size);
    if own == 0 && (position(line, 0u) < 0 || position(line, p.count - 1u) >= i32(p.size)) {
        report();
    }
    var value = load_before(locate_before(index));
    let end = count_below(line, own + 1);
#if join
    for (var rank = count_below(line, own); rank < end; rank++) {
        value = {{ join }}(value, update(line, rank));
    }
#else
    if end > 0u && position(line, end - 1u) == own {
        value = update(line, end - 1u);
    }
#endif
    epilogue(index, value);
}

// Where the lines of the three inputs start.
struct Line {
    order: u32,
    positions: u32,
    updates: u32,
}

fn number(line: Line, rank: u32) -> u32 {
    return u32(load_order(line.order + rank * p.order_step));
}

fn position(line: Line, rank: u32) -> i32 {
    return load_positions(line.positions + number(line, rank) * p.positions_step);
}

fn update(line: Line, rank: u32) -> {{ epilogue.result }} {
    return load_updates(line.updates + number(line, rank) * p.updates_step);
}

fn count_below(line: Line, bound: i32) -> u32 {
    var low = 0u;
    var high = p.count;
    while low < high {
        let middle = low + (high - low) / 2u;
        if position(line, middle) < bound {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}
