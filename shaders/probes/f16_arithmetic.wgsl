// Checks that f16 arithmetic keeps its subnormal numbers, and that an overflow shows.

#include "parts/bindings"

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) thread: u32) {
    let x = bitcast<vec2<f16>>(pack2x16float(vec2f(load_input(thread))));
    let pair = fma(x, x, vec2<f16>());
    let sum = f32(pair.x + pair.y);
    store_output(thread, select(-1.0, sum, is_finite(sum)));
}
