// Neighbours in a row of the input.
fn sixteen(at: u32) -> mat4x4f {
    var x = mat4x4f();
    @unroll for (var quad = 0u; quad < 4u; quad++) {
#if lanes == 4
        x[quad] = load_input(at + quad * 4u);
#else
        let places = at + (quad * 4u + vec4u(0u, 1u, 2u, 3u)) * p.k_stride;
        x[quad] = vec4f(load_input(places.x), load_input(places.y), load_input(places.z), load_input(places.w));
#endif
    }
    return x;
}
