// The kernel's `staged_vector` gives the factors of a sub-block from plane 0, and its elements from those that follow.
fn staged_at(number: u32) -> Staged {
    let factors = bitcast<vec4f>(staged_vector(0u, number));
    var own = Staged(array<vec4u, STAGED_VECTORS>(), factors.x, factors.y, factors.z);
    @unroll for (var n = 0u; n < STAGED_VECTORS; n++) {
        own.vectors[n] = staged_vector(n + 1u, number);
    }
    return own;
}

fn add_product(sum: f32, x: Staged, weight: SubBlock) -> f32 {
#if is_integer
    // Small codes are signed bytes as they are, and their zero is one more offset.
    const IS_SMALL = b_codes.zero < 128u;
    let levels = select(weight.codes ^ vec4u(0x80808080u), weight.codes, IS_SMALL);
    var product = f32(add_dot16(add_dot16(0, x.vectors[0], levels) * 254, x.vectors[1], levels)) * x.scale;
    if IS_SMALL && b_codes.zero > 0u {
        product -= f32(b_codes.zero) * x.sum;
    }
    let scaled = fma(product, weight.scale, sum);
    return select(scaled, fma(weight.offset, x.sum, scaled), b_codes.has_offset);
#else
    var products = vec4f();
    @unroll for (var n = 0u; n < 4u; n++) {
        products += b_levels(weight.codes[n]) * bitcast<vec4f>(x.vectors[n]);
    }
    return fma(dot(products, vec4f(1.0)), weight.scale, fma(weight.offset, x.sum, sum));
#endif
}
