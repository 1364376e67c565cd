// Arithmetic on f32. A shader gets only the functions of the library that it calls.
//
// Some compilers assume that there is no NaN or infinity, so the tests for them read the bits.

fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
fn is_finite(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) < 0x7f800000u; }
// Such a compiler may also drop whatever uses a constant one, so these come from a uniform.
fn infinity() -> f32 { return bitcast<f32>(p.infinity_bits); }
fn minus_infinity() -> f32 { return bitcast<f32>(p.infinity_bits | 0x80000000u); }
fn quiet_nan() -> f32 { return bitcast<f32>(p.infinity_bits | 0x400000u); }

fn is_negative(x: f32) -> bool { return bitcast<i32>(x) < 0; }
fn with_sign_of(magnitude: f32, x: f32) -> f32 { return select(magnitude, -magnitude, is_negative(x)); }

fn neg_f32(x: f32) -> f32 { return -x; }
fn abs_f32(x: f32) -> f32 { return abs(x); }
fn rsqrt_f32(x: f32) -> f32 { return inverseSqrt(x); }
fn floor_f32(x: f32) -> f32 { return floor(x); }
fn ceil_f32(x: f32) -> f32 { return ceil(x); }
fn round_f32(x: f32) -> f32 { return round(x); }
fn add_f32(a: f32, b: f32) -> f32 { return a + b; }
fn sub_f32(a: f32, b: f32) -> f32 { return a - b; }
fn mul_f32(a: f32, b: f32) -> f32 { return a * b; }
fn minimum_f32(a: f32, b: f32) -> f32 { return select(b, a, (a < b) | is_nan(a)); }
fn maximum_f32(a: f32, b: f32) -> f32 { return select(b, a, (a > b) | is_nan(a)); }
fn equal_f32(a: f32, b: f32) -> u32 { return u32((a == b) & !is_nan(a) & !is_nan(b)); }
fn not_equal_f32(a: f32, b: f32) -> u32 { return 1u - equal_f32(a, b); }
fn less_f32(a: f32, b: f32) -> u32 { return u32((a < b) & !is_nan(a) & !is_nan(b)); }
fn less_equal_f32(a: f32, b: f32) -> u32 { return u32((a <= b) & !is_nan(a) & !is_nan(b)); }
fn select_f32(condition: u32, a: f32, b: f32) -> f32 { return select(b, a, condition != 0u); }

// WGSL leaves these open where they should give a NaN or an infinity, and SwiftShader gives a number.
fn exp_f32(x: f32) -> f32 { return select(exp(x), x, is_nan(x)); }
fn exp_vec4f(x: vec4f) -> vec4f { return vec4f(exp_f32(x.x), exp_f32(x.y), exp_f32(x.z), exp_f32(x.w)); }
fn log_f32(x: f32) -> f32 {
    let unbounded = select(select(x, quiet_nan(), x < 0.0), minus_infinity(), equal_f32(x, 0.0) == 1u);
    return select(unbounded, log(x), (x > 0.0) & is_finite(x));
}

// A GPU's root may be a digit off, which a later floor or cast would turn into a whole unit.
fn sqrt_f32(x: f32) -> f32 {
    let root = sqrt(x);
    let whole = round(root);
    return select(root, whole, whole * whole == x);
}

// A normal number's magnitude is its mantissa times two to the power of its exponent less 150.
fn exponent_of(x: f32) -> u32 { return (bitcast<u32>(x) >> 23u) & 255u; }
fn mantissa_of(x: f32) -> u32 { return (bitcast<u32>(x) & 0x7fffffu) | 0x800000u; }
fn is_normal(x: f32) -> bool { return exponent_of(x) - 1u < 254u; }

// A GPU multiplies by a rounded reciprocal, so 21 / 7 may come out just under 3, and a quantiser
// would round it wrongly. The remainder of the mantissas is exact, and says how many digits it is off.
fn div_f32(a: f32, b: f32) -> f32 {
    let quotient = a / b;
    let shift = exponent_of(a) + 150u - exponent_of(b) - exponent_of(quotient);
    let divisor = i32(mantissa_of(b));
    var remainder = i32((mantissa_of(a) << (shift & 31u)) - mantissa_of(quotient) * mantissa_of(b));
    var digits = i32(round(f32(remainder) / f32(divisor)));
    remainder -= digits * divisor;
    digits += i32(2 * remainder > divisor) - i32(2 * remainder < -divisor);
    return select(quotient, bitcast<f32>(bitcast<i32>(quotient) + digits), is_normal(a) & is_normal(b) & is_normal(quotient));
}

// Exact, by long division of the mantissas. The built-in loses every digit of a large quotient.
fn rem_f32(a: f32, b: f32) -> f32 {
    if !is_finite(a) || is_nan(b) || exponent_of(b) == 0u {
        return quiet_nan();
    }
    if !is_finite(b) || abs(a) < abs(b) {
        return a;
    }
    var remainder = mantissa_of(a) % mantissa_of(b);
    for (var left = exponent_of(a) - exponent_of(b); left > 0u; left -= min(left, 8u)) {
        remainder = (remainder << min(left, 8u)) % mantissa_of(b);
    }
    return with_sign_of(f32(remainder) * 0x1p-23f * bitcast<f32>(exponent_of(b) << 23u), a);
}

// The built-in is undefined for a negative base and for zero, and inexact for whole powers.
fn pow_f32(base: f32, exponent: f32) -> f32 {
    let whole = exponent == round(exponent);
    if whole && abs(exponent) < 32.0 {
        let bits = u32(abs(exponent));
        var power = 1.0;
        var factor = select(base, 1.0 / base, exponent < 0.0);
        @unroll for (var bit = 0u; bit < 5u; bit++) {
            power *= select(1.0, factor, (bits & (1u << bit)) != 0u);
            factor *= factor;
        }
        return power;
    }
    if base == 1.0 && !is_nan(base) {
        return 1.0;
    }
    if is_nan(base) || is_nan(exponent) || (base < 0.0 && is_finite(base) && !whole) {
        return quiet_nan();
    }
    var magnitude = select(exp2(exponent * log2(abs(base))), sqrt_f32(abs(base)), exponent == 0.5);
    if base == 0.0 || !is_finite(base) || !is_finite(exponent) {
        magnitude = select(0.0, infinity(), (abs(base) > 1.0) == (exponent > 0.0));
    }
    magnitude = select(magnitude, 1.0, base == -1.0);
    let odd = whole && exponent * 0.5 != round(exponent * 0.5);
    return select(magnitude, with_sign_of(magnitude, base), odd);
}

// 1 - erf(x) for x >= 0, within 1.5e-7: Abramowitz and Stegun, formula 7.1.26.
fn erfc_of_positive(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.3275911 * x);
    let series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    return t * series * exp(-x * x);
}

// Near zero the Taylor series keeps the relative error small.
fn erf_f32(x: f32) -> f32 {
    let s = x * x;
    let near = 1.1283791671 * x * (1.0 - s * (1.0 / 3.0 - s * (0.1 - s * (1.0 / 42.0 - s * (1.0 / 216.0 - s / 1320.0)))));
    return select(with_sign_of(1.0 - erfc_of_positive(abs(x)), x), near, abs(x) < 0.5);
}

// exp(x) - 1, without the cancellation near zero.
fn expm1_f32(x: f32) -> f32 {
    let near = x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0 + x / 5040.0))))));
    return select(exp_f32(x) - 1.0, near, abs(x) < 0.35);
}

// log(1 + x) for x in -0.5..1, as 2 atanh(x / (2 + x)). The built-in has no digits left near 1.
fn log1p_of_small(x: f32) -> f32 {
    let z = x / (2.0 + x);
    let s = z * z;
    return 2.0 * z * (1.0 + s * (1.0 / 3.0 + s * (0.2 + s * (1.0 / 7.0 + s * (1.0 / 9.0 + s * (1.0 / 11.0 + s / 13.0))))));
}

fn log1p_f32(x: f32) -> f32 { return select(log_f32(1.0 + x), log1p_of_small(x), abs(x - 0.25) < 0.75); }

// An index that varies would put the vector in memory.
fn lane_of(x: vec4f, lane: u32) -> f32 {
    let pair = select(x.xy, x.zw, lane >= 2u);
    return select(pair.x, pair.y, lane % 2u == 1u);
}
