// Trigonometry. The built-ins promise only three digits, and none beyond pi.

fn sin_f32(x: f32) -> f32 {
    let sine = sine_after(abs(x), 0u);
    return select(sine, -sine, is_negative(x));
}

fn cos_f32(x: f32) -> f32 { return sine_after(abs(x), 1u); }

// The sine of an angle that is not negative, some quarter turns further on.
fn sine_after(angle: f32, quarters: u32) -> f32 {
    // Rounded to the nearest quarter turn, which the top two bits count.
    let turns = turns_in(angle);
    let quadrant = ((turns.y + 0x20000000u) >> 30u) + quarters;
    let rest = f32_from_long(long(turns.x << 2u, (turns.y << 2u) | (turns.x >> 30u))) * (1.5707963268 * 0x1p-64f);
    let sine = on_circle(quadrant, select(rest, angle, angle < 0.78)).y;
    return select(quiet_nan(), sine, is_finite(angle));
}

// The cosine and the sine of some quarter turns and `x` radians, which is within an eighth of a turn.
fn on_circle(quarters: u32, x: f32) -> vec2f {
    let s = x * x;
    let sine = x + x * s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362880.0))));
    let cosine = 1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s * (1.0 / 40320.0))));
    let point = select(vec2f(cosine, sine), vec2f(-sine, cosine), (quarters & 1u) == 1u);
    return select(point, -point, (quarters & 2u) == 2u);
}

// The fraction of angle / (2 pi), in 64 bits. It is the mantissa times those bits of 1 / (2 pi) that
// the exponent brings behind the point, so no compiler can reorder it and no angle is too large.
fn turns_in(angle: f32) -> long {
    var bits = array(0u, 0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u);
    let first = max(exponent_of(angle), 86u) - 86u;
    let word = first / 32u;
    let words = vec3u(bits[word + 2u], bits[word + 1u], bits[word]);
    let window = (words.yz << vec2u(first % 32u)) | ((words.xy >> vec2u(1u)) >> vec2u(31u - first % 32u));
    return mul_long(window, long(mantissa_of(angle), 0u));
}

// Identities bring the argument within tan(pi / 8), where Taylor's series is short.
fn atan_f32(x: f32) -> f32 {
    let size = abs(x);
    let folded = select(size, 1.0 / size, size > 1.0);
    let is_far = folded > 0.4142135624;
    let z = select(folded, (folded - 1.0) / (folded + 1.0), is_far);
    let s = z * z;
    let tail = 1.0 / 9.0 - s * (1.0 / 11.0 - s * (1.0 / 13.0 - s / 15.0));
    let angle = z * (1.0 - s * (1.0 / 3.0 - s * (0.2 - s * (1.0 / 7.0 - s * tail)))) + select(0.0, 0.7853981634, is_far);
    return with_sign_of(select(angle, 1.5707963268 - angle, size > 1.0), x);
}
