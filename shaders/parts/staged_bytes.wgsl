// 16 elements of a row, rounded to 16 bits for integer dot products (DP4A). Each is 254 times its high byte, plus its
// low one, times the scale. One byte alone would be a twentieth faster, with a hundred times the error.
const STAGED_VECTORS = 2u;

struct Staged {
    vectors: array<vec4u, STAGED_VECTORS>,
    scale: f32,
    sum: f32,
}

fn staged(x: mat4x4f) -> Staged {
    let peak = bitcast<f32>(peak_bits(x));
    let levels = x * (127.0 / peak);
    let whole = mat4x4f(round(levels[0]), round(levels[1]), round(levels[2]), round(levels[3]));
    let bytes = array(pack16(whole * (1.0 / 127.0)), pack16((levels - whole) * 2.0));
    return Staged(bytes, peak / (127.0 * 254.0), dot(x[0] + x[1] + x[2] + x[3], vec4f(1.0)));
}

fn add_product(sum: f32, x: Staged, weight: SubBlock) -> f32 {
    // Small codes are signed bytes as they are, and their zero is one more offset.
    const IS_SMALL = b_codes.zero < 128u;
    let levels = select(weight.codes ^ vec4u(0x80808080u), weight.codes, IS_SMALL);
    var product = f32(add_dot16(add_dot16(0, x.vectors[0], levels) * 254, x.vectors[1], levels)) * x.scale;
    if IS_SMALL && b_codes.zero > 0u {
        product -= f32(b_codes.zero) * x.sum;
    }
    let scaled = fma(product, weight.scale, sum);
    return select(scaled, fma(weight.offset, x.sum, scaled), b_codes.has_offset);
}
