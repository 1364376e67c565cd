// Exact arithmetic on i64, which WGSL lacks. It wraps around.

// An i64: the low word, then the high one.
alias long = vec2u;

fn is_negative_long(x: long) -> bool { return i32(x.y) < 0; }
fn is_below_unsigned(a: long, b: long) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }
fn doubled_long(x: long) -> long { return long(x.x << 1u, (x.y << 1u) | (x.x >> 31u)); }

fn neg_long(x: long) -> long { return sub_long(long(0), x); }
fn abs_long(x: long) -> long { return select(x, neg_long(x), is_negative_long(x)); }
fn relu_long(x: long) -> long { return select(x, long(0), is_negative_long(x)); }
fn add_long(a: long, b: long) -> long { return a + b + long(0u, u32(a.x + b.x < a.x)); }
fn sub_long(a: long, b: long) -> long { return a - b - long(0u, u32(a.x < b.x)); }
fn rem_long(a: long, b: long) -> long { return select(sub_long(a, mul_long(div_long(a, b), b)), b, all(b == long(0))); }
fn and_long(a: long, b: long) -> long { return a & b; }
fn or_long(a: long, b: long) -> long { return a | b; }
fn xor_long(a: long, b: long) -> long { return a ^ b; }
fn minimum_long(a: long, b: long) -> long { return select_long(less_long(a, b), a, b); }
fn maximum_long(a: long, b: long) -> long { return select_long(less_long(a, b), b, a); }
fn equal_long(a: long, b: long) -> u32 { return u32(all(a == b)); }
fn not_equal_long(a: long, b: long) -> u32 { return u32(any(a != b)); }
fn less_long(a: long, b: long) -> u32 { return u32(select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y)); }
fn less_equal_long(a: long, b: long) -> u32 { return 1u - less_long(b, a); }
fn select_long(condition: u32, a: long, b: long) -> long { return select(b, a, condition != 0u); }

// A count that wraps below zero is large, and so shifts every bit out.
fn shift_left_unsigned(x: long, by: u32) -> long {
    return long(shift_left_u32(x.x, by), shift_left_u32(x.y, by) | shift_right_u32(x.x, 32u - by) | shift_left_u32(x.x, by - 32u));
}

fn shift_right_unsigned(x: long, by: u32) -> long {
    return long(shift_right_u32(x.x, by) | shift_left_u32(x.y, 32u - by) | shift_right_u32(x.y, by - 32u), shift_right_u32(x.y, by));
}

fn shift_count(count: long) -> u32 { return select(64u, count.x, count.y == 0u); }
fn shift_left_long(x: long, count: long) -> long { return shift_left_unsigned(x, shift_count(count)); }

// A negative number shifts as its complement does.
fn shift_right_long(x: long, count: long) -> long {
    let sign = long(u32(i32(x.y) >> 31u));
    return shift_right_unsigned(x ^ sign, shift_count(count)) ^ sign;
}

fn mul_long(a: long, b: long) -> long { return wide_product(a.x, b.x) + long(0u, a.x * b.y + a.y * b.x); }

#if int64
fn wide_product(a: u32, b: u32) -> long {
    let product = u64(a) * u64(b);
    return long(u32(product), u32(product >> 32u));
}
#else
// The high word comes from 16-bit halves.
fn wide_product(a: u32, b: u32) -> long {
    let x = vec2u(a & 0xffffu, a >> 16u);
    let y = vec2u(b & 0xffffu, b >> 16u);
    let middle = x.y * y.x + ((x.x * y.x) >> 16u);
    let other_middle = x.x * y.y + (middle & 0xffffu);
    return long(a * b, x.y * y.y + (middle >> 16u) + (other_middle >> 16u));
}
#endif

// Long division of the magnitudes: the dividend's bits shift out as the quotient's shift in.
fn div_long(a: long, b: long) -> long {
    let divisor = abs_long(b);
    var bits = abs_long(a);
    if all(divisor == long(0)) {
        return long(0);
    } else if (bits.y | divisor.y) == 0u {
        bits.x = div_u32(bits.x, divisor.x);
    } else {
        var remainder = long(0);
        for (var step = 0u; step < 64u; step++) {
            remainder = doubled_long(remainder) | long(bits.y >> 31u, 0u);
            let fits = !is_below_unsigned(remainder, divisor);
            remainder = select(remainder, sub_long(remainder, divisor), fits);
            bits = doubled_long(bits) | long(u32(fits), 0u);
        }
    }
    return select(bits, neg_long(bits), is_negative_long(a) != is_negative_long(b));
}

// A negative power is a fraction, and so 0, unless the base is 1 or -1.
fn pow_long(base: long, exponent: long) -> long {
    var power = long(1u, 0u);
    var factor = base;
    for (var bits = exponent; any(bits != long(0)); bits = long((bits.x >> 1u) | (bits.y << 31u), bits.y >> 1u)) {
        power = select(power, mul_long(power, factor), (bits.x & 1u) == 1u);
        factor = mul_long(factor, factor);
    }
    return select(power, long(0), is_negative_long(exponent) && any(abs_long(base) != long(1u, 0u)));
}
