// Rounds the rows of a matrix to 8 bits, for `matmul_integer.wgsl`. A thread takes a block of 32 elements, and leaves
// three vectors: its signed bytes, and then its scale with the sums of its first half, of its second and of both.

#include "parts/bindings"

#include "parts/sixteen"

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let block = group * THREADS + thread;
    if group >= p.end_group || block >= p.blocks {
        return;
    }
    let at = locate_row(block / p.blocks_in_row) + block % p.blocks_in_row * 32u * p.k_stride;
    let first = sixteen(at);
    let second = sixteen(at + 16u * p.k_stride);
    let peak = bitcast<f32>(max(peak_bits(first), peak_bits(second)));
    let low = pack16(first * (1.0 / peak));
    let high = pack16(second * (1.0 / peak));
    // The sums are of the rounded numbers, so that a weight's offset multiplies the same errors as its levels do.
    let sums = vec2f(vec2i(add_dot16(0, low, vec4u(0x01010101u)), add_dot16(0, high, vec4u(0x01010101u))));
    store_output(block * 12u, low);
    store_output(block * 12u + 4u, high);
    store_output(block * 12u + 8u, bitcast<vec4u>(vec4f(1.0, sums, sums.x + sums.y) * (peak / 127.0)));
}
