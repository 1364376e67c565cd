// Checks cooperative matrices: a square times its own transpose, plus its square, through tiles like the kernels' own.
// The input is of subnormal f16, as a packed weight's scales may be.
#include "parts/cooperative"

{{ tile("square", "f16", "SIZE", "SIZE") }}
{{ tile("sums", "f32", "SIZE", "SIZE") }}
@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(subgroup_id) subgroup: u32) {
    for (var at = thread * 4u; at < SIZE * SIZE; at += THREADS * 4u) {
        put_square(square_at(at / SIZE, at % SIZE), vec4<f16>(load_input(at)) * 1024h);
    }
    workgroupBarrier();
    if subgroup == 0u {
        let a = coopLoadT<MatrixA>(&square_tile[0], square_stride);
        var sums = Sums();
        sums = coopMultiplyAdd(a, coopLoad<MatrixB>(&square_tile[0], square_stride), sums);
        sums = coopMultiplyAdd(a, coopLoadT<MatrixB>(&square_tile[0], square_stride), sums);
        coopStoreT(sums, &sums_tile[0], sums_stride);
    }
    workgroupBarrier();
    for (var at = thread * 4u; at < SIZE * SIZE; at += THREADS * 4u) {
        store_output(at, get_sums(sums_at(at / SIZE, at % SIZE)));
    }
}
