// Arithmetic on i32 and u32, which wraps around. A bool is the u32 0 or 1.

#for type in ["i32", "u32"]
#filter replace("INT", type)
fn neg_INT(x: INT) -> INT { return INT(0) - x; }
fn abs_INT(x: INT) -> INT { return abs(x); }
fn relu_INT(x: INT) -> INT { return max(x, INT(0)); }
fn add_INT(a: INT, b: INT) -> INT { return a + b; }
fn sub_INT(a: INT, b: INT) -> INT { return a - b; }
fn mul_INT(a: INT, b: INT) -> INT { return a * b; }
fn rem_INT(a: INT, b: INT) -> INT { return select(a - div_INT(a, b) * b, b, b == INT(0)); }
fn and_INT(a: INT, b: INT) -> INT { return a & b; }
fn or_INT(a: INT, b: INT) -> INT { return a | b; }
fn xor_INT(a: INT, b: INT) -> INT { return a ^ b; }
fn shift_left_INT(x: INT, by: INT) -> INT { return (x << min(u32(by), 31u)) << u32(u32(by) > 31u); }
fn shift_right_INT(x: INT, by: INT) -> INT { return (x >> min(u32(by), 31u)) >> u32(u32(by) > 31u); }
fn minimum_INT(a: INT, b: INT) -> INT { return min(a, b); }
fn maximum_INT(a: INT, b: INT) -> INT { return max(a, b); }
fn equal_INT(a: INT, b: INT) -> u32 { return u32(a == b); }
fn not_equal_INT(a: INT, b: INT) -> u32 { return u32(a != b); }
fn less_INT(a: INT, b: INT) -> u32 { return u32(a < b); }
fn less_equal_INT(a: INT, b: INT) -> u32 { return u32(a <= b); }
fn select_INT(condition: u32, a: INT, b: INT) -> INT { return select(b, a, condition != 0u); }
#endfilter
#endfor

// An unchecked shader has no guard on a divisor of its own.
fn div_u32(a: u32, b: u32) -> u32 {
    return select(a / max(b, 1u), 0u, b == 0u);
}

// On magnitudes, because the least i32 over -1 traps on some devices.
fn div_i32(a: i32, b: i32) -> i32 {
    let quotient = div_u32(select(u32(a), 0u - u32(a), a < 0), select(u32(b), 0u - u32(b), b < 0));
    return i32(select(quotient, 0u - quotient, (a < 0) != (b < 0)));
}

fn pow_u32(base: u32, exponent: u32) -> u32 {
    var power = 1u;
    var factor = base;
    for (var bits = exponent; bits != 0u; bits >>= 1u) {
        power *= select(1u, factor, (bits & 1u) == 1u);
        factor *= factor;
    }
    return power;
}

// A negative power is a fraction, and so 0, unless the base is 1 or -1.
fn pow_i32(base: i32, exponent: i32) -> i32 {
    return select(i32(pow_u32(u32(base), u32(exponent))), 0, exponent < 0 && base != 1 && base != -1);
}
