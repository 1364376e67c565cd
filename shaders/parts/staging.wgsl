// A row's elements from `k` on, with the weight of any norm.
fn staged(elements: mat4x4f, k: u32) -> Staged {
    var x = elements;
    var squares = 0.0;
#if normed
    @unroll for (var quad = 0u; quad < 4u; quad++) {
        squares += dot(x[quad], x[quad]);
        x[quad] *= load_norm_weight(k + quad * 4u);
    }
#endif
    let sum = dot(x[0] + x[1] + x[2] + x[3], vec4f(1.0));
#if is_integer
    let peak = bitcast<f32>(peak_bits(x));
    let levels = x * (127.0 / peak);
    let whole = mat4x4f(round(levels[0]), round(levels[1]), round(levels[2]), round(levels[3]));
    let bytes = array(pack16(whole * (1.0 / 127.0)), pack16((levels - whole) * 2.0));
    return Staged(bytes, peak / (127.0 * 254.0), sum, squares);
#else
    let bits = array(bitcast<vec4u>(x[0]), bitcast<vec4u>(x[1]), bitcast<vec4u>(x[2]), bitcast<vec4u>(x[3]));
    return Staged(bits, 1.0, sum, squares);
#endif
}
