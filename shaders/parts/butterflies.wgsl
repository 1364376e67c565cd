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
#macro angle(power, period)
TURN * {{ power % period }}.0 / {{ period }}.0 {#- A constant, so its sine is exact. -#}
#endmacro
#for radix in radices
    #set half = radix // 2
    #set points = "array<vec2f, " ~ radix ~ ">"

fn dft{{ radix }}(x: {{ points }}) -> {{ points }} {
    var y = x;
    #if radix % 2 == 0
        #for parity in ["even", "odd"]
            #set first = loop.index0
    let {{ parity }} = dft{{ half }}(array(
            #for k in range(half)
        x[{{ 2 * k + first }}],
            #endfor
    ));
        #endfor
        #for k in range(half)
            #if k == 0
    let turned0 = odd[0];
            #elif 4 * k == radix
    let turned{{ k }} = times_minus_i(odd[{{ k }}]);
            #else
    let turned{{ k }} = times(odd[{{ k }}], vec2f(cos({{ angle(k, radix) }}), -sin({{ angle(k, radix) }})));
            #endif
    y[{{ k }}] = even[{{ k }}] + turned{{ k }};
    y[{{ k + half }}] = even[{{ k }}] - turned{{ k }};
        #endfor
    #else
        #for j in range(half + 1) if j > 0
    let sum{{ j }} = x[{{ j }}] + x[{{ radix - j }}];
    let difference{{ j }} = x[{{ j }}] - x[{{ radix - j }}];
    y[0] += sum{{ j }};
        #endfor
        #for k in range(half + 1) if k > 0
    var cosines{{ k }} = x[0];
    var sines{{ k }} = vec2f();
            #for j in range(half + 1) if j > 0
    cosines{{ k }} += sum{{ j }} * cos({{ angle(j * k, radix) }});
    sines{{ k }} += difference{{ j }} * sin({{ angle(j * k, radix) }});
            #endfor
    y[{{ k }}] = cosines{{ k }} + times_minus_i(sines{{ k }});
    y[{{ radix - k }}] = cosines{{ k }} - times_minus_i(sines{{ k }});
        #endfor
    #endif
    return y;
}
#endfor
#for radix in twiddled
    #set points = "array<vec2f, " ~ radix ~ ">"

// Turns point t by a root to the power of t. Two powers are computed, and the rest are short products of those.
fn twiddled{{ radix }}(x: {{ points }}, power: u32, period: u32) -> {{ points }} {
    var y = x;
    #for t in range(radix) if t > 0
        #if t == 1 or t == 4
    let root{{ t }} = root_of_unity({{ t }}u * power, period);
        #else
            #set part = 1 if t < 4 else t % 4 or 4
    let root{{ t }} = times(root{{ t - part }}, root{{ part }});
        #endif
    y[{{ t }}] = times(x[{{ t }}], root{{ t }});
    #endfor
    return y;
}
#endfor
