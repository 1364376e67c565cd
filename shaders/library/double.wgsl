// IEEE 754 arithmetic on f64, which WGSL lacks. It works on the bits (softfloat), so no compiler's fast math can
// change it, and it rounds to nearest even as a CPU does. A function that is not here is computed in f32.

// An f64: the low word, then the high one.
alias double = vec2u;

fn sign_bit_double(x: double) -> u32 { return x.y & 0x80000000u; }
fn infinite_double(sign_bit: u32) -> double { return double(0u, 0x7ff00000u | sign_bit); }
fn nan_double() -> double { return double(0u, 0x7ff80000u); }
fn is_nan_double(x: double) -> bool { return is_below_unsigned(infinite_double(0u), abs_double(x)); }
fn is_finite_double(x: double) -> bool { return (x.y & 0x7ff00000u) != 0x7ff00000u; }
fn is_zero_double(x: double) -> bool { return all(abs_double(x) == double(0)); }
fn are_numbers_double(a: double, b: double) -> u32 { return u32(!is_nan_double(a) & !is_nan_double(b)); }

// The magnitude `mantissa` times two to the `exponent`. The mantissa's top bit is set, unless it is zero.
struct Magnitude {
    mantissa: long,
    exponent: i32,
}

fn normalized_magnitude(mantissa: long, exponent: i32) -> Magnitude {
    let zeros = select(countLeadingZeros(mantissa.y), 32u + countLeadingZeros(mantissa.x), mantissa.y == 0u);
    return Magnitude(shift_left_unsigned(mantissa, zeros), exponent - i32(zeros));
}

fn unpack_double(x: double) -> Magnitude {
    let biased = (x.y >> 20u) & 0x7ffu;
    return normalized_magnitude(long(x.x, (x.y & 0xfffffu) | (u32(biased != 0u) << 20u)), i32(max(biased, 1u)) - 1075);
}

// The lowest bit of the result is sticky: it is set if any bit that was shifted out is.
fn shift_right_sticky(x: long, by: u32) -> long {
    let kept = shift_right_unsigned(x, by);
    return kept | long(u32(any(shift_left_unsigned(kept, by) != x)), 0u);
}

// Rounds to nearest even. `by` is 3 or more.
fn shift_right_rounding(x: long, by: u32) -> long {
    let guarded = shift_right_sticky(x, by - 2u);
    return shift_right_unsigned(add_long(guarded, long(1u + ((guarded.x >> 2u) & 1u), 0u)), 2u);
}

// The f64 nearest to `mantissa` times two to the `exponent`.
fn pack_double(sign_bit: u32, mantissa: long, exponent: i32) -> double {
    let exact = normalized_magnitude(mantissa, exponent);
    let biased = exact.exponent + 63 + 1023;
    let digits = shift_right_rounding(exact.mantissa, u32(11 + max(1 - biased, 0)));
    // The leading digit adds one to the exponent, and so does a carry from the rounding.
    let bits = select(digits + long(0u, u32(max(biased - 1, 0)) << 20u), infinite_double(0u), biased > 2046);
    return select(bits, double(0), all(mantissa == long(0))) | double(0u, sign_bit);
}

fn neg_double(x: double) -> double { return double(x.x, x.y ^ 0x80000000u); }
fn abs_double(x: double) -> double { return double(x.x, x.y & 0x7fffffffu); }
fn relu_double(x: double) -> double { return select_double(less_double(x, double(0)), double(0), x); }
fn select_double(condition: u32, a: double, b: double) -> double { return select(b, a, condition != 0u); }

// An i64 that is ordered as the numbers are. Both zeros give 0.
fn rank_double(x: double) -> long { return select(x, neg_long(abs_double(x)), sign_bit_double(x) != 0u); }
fn equal_double(a: double, b: double) -> u32 { return equal_long(rank_double(a), rank_double(b)) & are_numbers_double(a, b); }
fn not_equal_double(a: double, b: double) -> u32 { return 1u - equal_double(a, b); }
fn less_double(a: double, b: double) -> u32 { return less_long(rank_double(a), rank_double(b)) & are_numbers_double(a, b); }
fn less_equal_double(a: double, b: double) -> u32 { return less_equal_long(rank_double(a), rank_double(b)) & are_numbers_double(a, b); }
fn minimum_double(a: double, b: double) -> double { return select_double(less_double(a, b) | u32(is_nan_double(a)), a, b); }
fn maximum_double(a: double, b: double) -> double { return select_double(less_double(b, a) | u32(is_nan_double(a)), a, b); }

fn add_double(a: double, b: double) -> double {
    let swaps = is_below_unsigned(abs_double(a), abs_double(b));
    let larger = select(a, b, swaps);
    let smaller = select(b, a, swaps);
    let x = unpack_double(larger);
    let y = unpack_double(smaller);
    let cancels = sign_bit_double(a ^ b) != 0u;
    // Both move down a bit, to leave room for a carry.
    let aligned = shift_right_sticky(y.mantissa, u32(x.exponent - y.exponent) + 1u);
    let total = add_long(shift_right_unsigned(x.mantissa, 1u), select(aligned, neg_long(aligned), cancels));
    let sign_bit = sign_bit_double(select(larger, a & b, all(total == long(0))));
    let unbounded = select(larger, nan_double(), cancels & !is_finite_double(smaller));
    return select(unbounded, pack_double(sign_bit, total, x.exponent + 1), is_finite_double(larger));
}

fn sub_double(a: double, b: double) -> double { return add_double(a, neg_double(b)); }

fn mul_double(a: double, b: double) -> double {
    let x = unpack_double(a);
    let y = unpack_double(b);
    // The high half of the mantissas' product, and a sticky bit for the low half.
    let low = wide_product(x.mantissa.x, y.mantissa.x);
    let middle = add_long(wide_product(x.mantissa.y, y.mantissa.x), long(low.y, 0u));
    let other_middle = add_long(wide_product(x.mantissa.x, y.mantissa.y), long(middle.x, 0u));
    let high = add_long(wide_product(x.mantissa.y, y.mantissa.y), add_long(long(middle.y, 0u), long(other_middle.y, 0u)));
    let sticky = long(u32((low.x | other_middle.x) != 0u), 0u);
    let product = pack_double(sign_bit_double(a ^ b), high | sticky, x.exponent + y.exponent + 64);
    let is_undefined = (are_numbers_double(a, b) == 0u) | is_zero_double(a) | is_zero_double(b);
    let unbounded = select(infinite_double(sign_bit_double(a ^ b)), nan_double(), is_undefined);
    return select(unbounded, product, is_finite_double(a) & is_finite_double(b));
}

struct LongDivision {
    quotient: long,
    remainder: long,
}

// Divides `a`, shifted left by `places`, by `b`. Both have their top bit set and their lowest clear.
fn divide_mantissas(a: long, b: long, places: u32) -> LongDivision {
    let divisor = shift_right_unsigned(b, 1u);
    var quotient = long(0);
    var remainder = shift_right_unsigned(a, 1u);
    for (var place = 0u; place <= places; place++) {
        let fits = !is_below_unsigned(remainder, divisor);
        quotient = doubled_long(quotient) | long(u32(fits), 0u);
        remainder = doubled_long(select(remainder, sub_long(remainder, divisor), fits));
    }
    return LongDivision(quotient, remainder);
}

fn div_double(a: double, b: double) -> double {
    let x = unpack_double(a);
    let y = unpack_double(b);
    let sign_bit = sign_bit_double(a ^ b);
    let division = divide_mantissas(x.mantissa, y.mantissa, 56u);
    let sticky = long(u32(any(division.remainder != long(0))), 0u);
    let quotient = pack_double(sign_bit, division.quotient | sticky, x.exponent - y.exponent - 56);
    let overflows = !is_finite_double(a) | is_zero_double(b);
    let vanishes = !is_finite_double(b) | is_zero_double(a);
    let result = select(select(quotient, double(0u, sign_bit), vanishes), infinite_double(sign_bit), overflows);
    return select(result, nan_double(), (are_numbers_double(a, b) == 0u) | (overflows & vanishes));
}

// It takes a trip for each binary digit of the quotient: at most 2,098.
fn rem_double(a: double, b: double) -> double {
    if !is_finite_double(a) || is_nan_double(b) || is_zero_double(b) {
        return nan_double();
    }
    if is_below_unsigned(abs_double(a), abs_double(b)) {
        return a;
    }
    let x = unpack_double(a);
    let y = unpack_double(b);
    return pack_double(sign_bit_double(a), divide_mantissas(x.mantissa, y.mantissa, u32(x.exponent - y.exponent)).remainder, y.exponent);
}

// From 2^52 on, every f64 is whole.
fn may_have_fraction_double(x: double) -> bool { return abs_double(x).y < 0x43300000u; }

fn round_double(x: double) -> double {
    let size = unpack_double(x);
    let whole = shift_right_rounding(size.mantissa, u32(-size.exponent));
    return select(x, pack_double(sign_bit_double(x), whole, 0), may_have_fraction_double(x));
}

fn floor_double(x: double) -> double {
    let size = unpack_double(x);
    let truncated = shift_right_unsigned(size.mantissa, u32(-size.exponent));
    let has_fraction = any(shift_left_unsigned(truncated, u32(-size.exponent)) != size.mantissa);
    let whole = add_long(truncated, long(u32(has_fraction & (sign_bit_double(x) != 0u)), 0u));
    return select(x, pack_double(sign_bit_double(x), whole, 0), may_have_fraction_double(x));
}

fn ceil_double(x: double) -> double { return neg_double(floor_double(neg_double(x))); }

// Conversions, by the rules of `casts.wgsl`.

fn double_from_bits(low: u32, high: u32) -> double { return double(low, high); }
fn double_from_double(x: double) -> double { return x; }
fn double_from_long(x: long) -> double { return pack_double(sign_bit_double(x), abs_long(x), 0); }
fn double_from_i32(x: i32) -> double { return double_from_long(long_from_i32(x)); }
fn double_from_u32(x: u32) -> double { return double_from_long(long_from_u32(x)); }

fn double_from_f32(x: f32) -> double {
    let sign_bit = bitcast<u32>(x) & 0x80000000u;
    let mantissa = select(mantissa_of(x), mantissa_of(x) & 0x7fffffu, exponent_of(x) == 0u);
    let finite = pack_double(sign_bit, long(mantissa, 0u), i32(max(exponent_of(x), 1u)) - 150);
    return select(select(infinite_double(sign_bit), nan_double(), is_nan(x)), finite, is_finite(x));
}

fn f32_from_double(x: double) -> f32 {
    let size = unpack_double(x);
    let biased = size.exponent + 63 + 127;
    let bits = shift_right_rounding(size.mantissa, u32(40 + max(1 - biased, 0))).x + (u32(max(biased - 1, 0)) << 23u);
    let unbounded = bitcast<u32>(select(infinity(), quiet_nan(), is_nan_double(x)));
    return bitcast<f32>(select(bits, unbounded, biased > 254) | sign_bit_double(x));
}

fn long_from_double(x: double) -> long {
    let size = unpack_double(x);
    let is_below_zero = sign_bit_double(x) != 0u;
    let whole = shift_right_unsigned(size.mantissa, u32(-size.exponent));
    let limit = select(long(0xffffffffu, 0x7fffffffu), long(0u, 0x80000000u), is_below_zero);
    return select(select(select(whole, neg_long(whole), is_below_zero), limit, size.exponent >= 0), long(0), is_nan_double(x));
}

fn clamped_from_double(x: double, low: long, high: long) -> u32 { return minimum_long(maximum_long(long_from_double(x), low), high).x; }
fn u32_from_double(x: double) -> u32 { return clamped_from_double(x, long(0), long(0xffffffffu, 0u)); }
fn i32_from_double(x: double) -> i32 { return i32(clamped_from_double(x, long(0x80000000u, 0xffffffffu), long(0x7fffffffu, 0u))); }
fn i8_from_double(x: double) -> i32 { return clamp(i32_from_double(x), -128, 127); }
fn u8_from_double(x: double) -> i32 { return clamp(i32_from_double(x), 0, 255); }

// These have f32's digits, but over f64's range: the argument is reduced in f64, and the rest is done in f32.

fn ln2_double() -> double { return double(0xfefa39efu, 0x3fe62e42u); }
fn binary_exponent_double(x: double) -> i32 { return unpack_double(x).exponent + 63; }

fn ldexp_double(x: double, exponent: i32) -> double {
    let size = unpack_double(x);
    return select(x, pack_double(sign_bit_double(x), size.mantissa, size.exponent + exponent), is_finite_double(x));
}

fn exp_double(x: double) -> double {
    let exponent = clamp(i32_from_f32(f32_from_double(x) * 1.442695), -1100, 1100);
    let rest = sub_double(x, mul_double(double_from_i32(exponent), ln2_double()));
    return ldexp_double(double_from_f32(exp_f32(f32_from_double(rest))), exponent);
}

fn log_double(x: double) -> double {
    // Near 1 nothing is taken out, since the two terms would cancel.
    let exponent = binary_exponent_double(x) / 2 * 2;
    let rest = log1p_f32(f32_from_double(sub_double(ldexp_double(x, -exponent), double(0u, 0x3ff00000u))));
    return add_double(double_from_f32(rest), mul_double(double_from_i32(exponent), ln2_double()));
}

fn log1p_double(x: double) -> double {
    // Below 2^-27 it is x, whose digits the sum would lose.
    return select(log_double(add_double(x, double(0u, 0x3ff00000u))), x, abs_double(x).y < 0x3e400000u);
}

fn sqrt_double(x: double) -> double {
    let exponent = binary_exponent_double(x) / 2;
    return ldexp_double(double_from_f32(sqrt_f32(f32_from_double(ldexp_double(x, -2 * exponent)))), exponent);
}

// The same angle, from -π to π. Past 2^30 radians, it loses digits.
fn principal_angle_double(x: double) -> f32 {
    let tau = double(0x54442d18u, 0x401921fbu);
    let turns = round_double(mul_double(x, double(0x6dc9c883u, 0x3fc45f30u)));
    return f32_from_double(sub_double(x, mul_double(turns, tau)));
}

fn sin_double(x: double) -> double { return double_from_f32(sin_f32(principal_angle_double(x))); }
fn cos_double(x: double) -> double { return double_from_f32(cos_f32(principal_angle_double(x))); }
