// 16 elements of a row, as they are.
const STAGED_VECTORS = 4u;

struct Staged {
    vectors: array<vec4u, STAGED_VECTORS>,
    scale: f32,
    sum: f32,
}

fn staged(x: mat4x4f) -> Staged {
    let bits = array(bitcast<vec4u>(x[0]), bitcast<vec4u>(x[1]), bitcast<vec4u>(x[2]), bitcast<vec4u>(x[3]));
    return Staged(bits, 1.0, dot(x[0] + x[1] + x[2] + x[3], vec4f(1.0)));
}

fn add_product(sum: f32, x: Staged, weight: SubBlock) -> f32 {
    var products = vec4f();
    @unroll for (var n = 0u; n < 4u; n++) {
        products += b_levels(weight.codes[n]) * bitcast<vec4f>(x.vectors[n]);
    }
    return fma(dot(products, vec4f(1.0)), weight.scale, fma(weight.offset, x.sum, sum));
}
