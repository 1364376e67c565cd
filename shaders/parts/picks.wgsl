// The number of a pair's matrix among those that are bound, or `p.matrices` if it is none of them. An index is data, so it
// is never trusted.
fn matrix_of(pair: u32) -> u32 {
    let given = index_from_{{ index_type }}(load_indices(locate_indices(pair)));
    let matrix = u32(given) + select(0u, p.extent, given < 0);
    if matrix >= p.extent {
        report();
    }
    // After an early return, FXC takes the result for uninitialised, and refuses any barrier that depends on it.
    return select(0u, min(matrix - p.first_matrix, p.matrices), matrix < p.extent);
}
