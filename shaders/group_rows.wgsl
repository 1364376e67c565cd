// Sorts the rows of a grouped GEMM by their matrix: a counting sort, in one workgroup. For each tile of rows it leaves
// three words, which are its matrix and the start and end of its rows. The rows' numbers follow those, in their new order.
//
// Within a group the order is left to chance, as no row's result depends on it.

#include "parts/bindings"

#include "parts/picks"

const THREADS = 256u;
const TILE_ROWS = {{ tile_rows }}u;
const GROUPS = {{ most_matrices }}u + 1u;
var<workgroup> counts: array<atomic<u32>, GROUPS>;
// Where each group's next row goes.
var<workgroup> places: array<atomic<u32>, GROUPS>;

// The rows and the tiles of the groups before one.
fn before(group: u32) -> vec2u {
    var total = vec2u();
    for (var earlier = 0u; earlier < group; earlier++) {
        let count = atomicLoad(&counts[earlier]);
        total += vec2u(count, (count + TILE_ROWS - 1u) / TILE_ROWS);
    }
    return total;
}

fn store_tile(tile: u32, matrix: u32, start: u32, end: u32) {
    store_output(tile * 3u, matrix);
    store_output(tile * 3u + 1u, start);
    store_output(tile * 3u + 2u, end);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    for (var group = thread; group <= p.matrices; group += THREADS) {
        atomicStore(&counts[group], 0u);
    }
    workgroupBarrier();
    for (var pair = thread; pair < p.pairs; pair += THREADS) {
        atomicAdd(&counts[matrix_of(pair)], 1u);
    }
    workgroupBarrier();

    for (var group = thread; group <= p.matrices; group += THREADS) {
        var next = before(group);
        let end = next.x + atomicLoad(&counts[group]);
        atomicStore(&places[group], next.x);
        for (; next.x < end; next += vec2u(TILE_ROWS, 1u)) {
            store_tile(next.y, group, next.x, end);
        }
    }
    for (var spare = before(p.matrices + 1u).y + thread; spare < p.most_tiles; spare += THREADS) {
        store_tile(spare, 0u, 0u, 0u);
    }
    workgroupBarrier();
    for (var pair = thread; pair < p.pairs; pair += THREADS) {
        store_output(p.most_tiles * 3u + atomicAdd(&places[matrix_of(pair)], 1u), pair);
    }
}
