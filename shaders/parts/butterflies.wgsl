{#- The transforms that one thread does in its registers, for each of `radices`. -#}

const TURN = 6.283185307179586;

fn times(a: vec2f, b: vec2f) -> vec2f { return vec2f(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
fn times_minus_i(a: vec2f) -> vec2f { return vec2f(a.y, -a.x); }

// exp(-2 pi i * power / period). The quarter turns come off in integers, so no digit is lost to them.
fn root_of_unity(power: u32, period: u32) -> vec2f {
    let quarters = u32(f32(power) * (4.0 / f32(period)) + 0.5);
    let point = on_circle(quarters, f32(i32(4u * power - quarters * period)) * (TURN / 4.0 / f32(period)));
    return vec2f(point.x, -point.y);
}
#for radix in radices
#filter replace("RADIX", radix) | replace("HALF", radix // 2)

// Constants, so their sines are exact.
const roots_RADIX = array(
    #for power in range(radix)
    vec2f(cos(TURN * {{ power }} / RADIX), -sin(TURN * {{ power }} / RADIX)),
    #endfor
);

fn dft_RADIX(x: array<vec2f, RADIX>) -> array<vec2f, RADIX> {
    var y = x;
    #if radix % 2 == 0
    var even: array<vec2f, HALF>;
    var odd: array<vec2f, HALF>;
    @unroll for (var k = 0u; k < HALF; k++) {
        even[k] = x[2u * k];
        odd[k] = x[2u * k + 1u];
    }
    even = dft_HALF(even);
    odd = dft_HALF(odd);
    @unroll for (var k = 1u; k < HALF; k++) {
        odd[k] = select(times(odd[k], roots_RADIX[k]), times_minus_i(odd[k]), 4u * k == RADIX);
    }
    @unroll for (var k = 0u; k < HALF; k++) {
        y[k] = even[k] + odd[k];
        y[k + HALF] = even[k] - odd[k];
    }
    #else
    // Points j and -j meet the same cosine, and opposite sines.
    @unroll for (var j = 1u; j < HALF + 1u; j++) {
        y[0] += x[j] + x[RADIX - j];
    }
    @unroll for (var k = 1u; k < HALF + 1u; k++) {
        var cosines = x[0];
        var sines = vec2f();
        @unroll for (var j = 1u; j < HALF + 1u; j++) {
            cosines += (x[j] + x[RADIX - j]) * roots_RADIX[j * k % RADIX].x;
            sines -= (x[j] - x[RADIX - j]) * roots_RADIX[j * k % RADIX].y;
        }
        y[k] = cosines + times_minus_i(sines);
        y[RADIX - k] = cosines - times_minus_i(sines);
    }
    #endif
    return y;
}
#endfilter
#endfor
#for radix in twiddled
#filter replace("RADIX", radix)

// Multiplies point t by its twiddle factor, a root to the power of t. Two powers are computed, and the rest are short products of those.
fn twiddled_RADIX(x: array<vec2f, RADIX>, power: u32, period: u32) -> array<vec2f, RADIX> {
    var roots: array<vec2f, RADIX>;
    roots[1] = root_of_unity(power, period);
    @unroll for (var t = 2u; t < min(4u, RADIX); t++) {
        roots[t] = times(roots[t - 1u], roots[1]);
    }
    @unroll for (var t = 4u; t < min(5u, RADIX); t++) {
        roots[t] = root_of_unity(t * power, period);
    }
    @unroll for (var t = 5u; t < RADIX; t++) {
        roots[t] = times(roots[(t - 1u) / 4u * 4u], roots[(t - 1u) % 4u + 1u]);
    }
    var y = x;
    @unroll for (var t = 1u; t < RADIX; t++) {
        y[t] = times(x[t], roots[t]);
    }
    return y;
}
#endfilter
#endfor
