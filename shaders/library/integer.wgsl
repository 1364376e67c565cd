// Arithmetic on i32 and u32, which wraps around. A bool is the u32 0 or 1.

#for T in ["i32", "u32"]
fn neg_{{ T }}(x: {{ T }}) -> {{ T }} { return {{ T }}() - x; }
fn abs_{{ T }}(x: {{ T }}) -> {{ T }} { return abs(x); }
fn relu_{{ T }}(x: {{ T }}) -> {{ T }} { return max(x, {{ T }}()); }
fn add_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a + b; }
fn sub_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a - b; }
fn mul_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a * b; }
fn rem_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return select(a - div_{{ T }}(a, b) * b, b, b == {{ T }}()); }
fn and_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a & b; }
fn or_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a | b; }
fn xor_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a ^ b; }
fn shift_left_{{ T }}(x: {{ T }}, by: {{ T }}) -> {{ T }} { return (x << min(u32(by), 31u)) << u32(u32(by) > 31u); }
fn shift_right_{{ T }}(x: {{ T }}, by: {{ T }}) -> {{ T }} { return (x >> min(u32(by), 31u)) >> u32(u32(by) > 31u); }
fn minimum_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return min(a, b); }
fn maximum_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return max(a, b); }
fn equal_{{ T }}(a: {{ T }}, b: {{ T }}) -> u32 { return u32(a == b); }
fn not_equal_{{ T }}(a: {{ T }}, b: {{ T }}) -> u32 { return u32(a != b); }
fn less_{{ T }}(a: {{ T }}, b: {{ T }}) -> u32 { return u32(a < b); }
fn less_equal_{{ T }}(a: {{ T }}, b: {{ T }}) -> u32 { return u32(a <= b); }
fn select_{{ T }}(condition: u32, a: {{ T }}, b: {{ T }}) -> {{ T }} { return select(b, a, condition != 0u); }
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
