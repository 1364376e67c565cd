// Conversions, as Rust's `as` makes them: floats saturate, and integers keep their low bits.

fn f32_from_bits(low: u32, high: u32) -> f32 { return bitcast<f32>(low); }
fn i32_from_bits(low: u32, high: u32) -> i32 { return i32(low); }
fn u32_from_bits(low: u32, high: u32) -> u32 { return low; }
fn long_from_bits(low: u32, high: u32) -> long { return long(low, high); }

fn f32_from_f32(x: f32) -> f32 { return x; }
fn f32_from_i32(x: i32) -> f32 { return f32(x); }
fn f32_from_u32(x: u32) -> f32 { return f32(x); }
fn i32_from_i32(x: i32) -> i32 { return x; }
fn i32_from_u32(x: u32) -> i32 { return i32(x); }
fn i32_from_long(x: long) -> i32 { return i32(x.x); }
fn u32_from_i32(x: i32) -> u32 { return u32(x); }
fn u32_from_u32(x: u32) -> u32 { return x; }
fn u32_from_long(x: long) -> u32 { return x.x; }
fn long_from_long(x: long) -> long { return x; }
fn long_from_i32(x: i32) -> long { return long(u32(x), u32(x >> 31u)); }
fn long_from_u32(x: u32) -> long { return long(x, 0u); }

fn i32_from_f32(x: f32) -> i32 {
    return select(select(i32(x), 2147483647, x >= 2147483648.0), 0, is_nan(x));
}

fn u32_from_f32(x: f32) -> u32 {
    return select(select(u32(x), 4294967295u, x >= 4294967296.0), 0u, is_nan(x));
}

fn long_from_f32(x: f32) -> long {
    if is_nan(x) {
        return long(0);
    }
    if abs(x) >= 0x1p63f {
        return select(long(0xffffffffu, 0x7fffffffu), long(0u, 0x80000000u), x < 0.0);
    }
    let high = floor(abs(x) * 0x1p-32f);
    let magnitude = long(u32(abs(x) - high * 0x1p32f), u32(high));
    return select(magnitude, neg_long(magnitude), x < 0.0);
}

// Rounds once: the top 32 bits are converted, with the lowest set if any below them is.
fn f32_from_long(x: long) -> f32 {
    let size = abs_long(x);
    var magnitude = f32(size.x);
    if size.y != 0u {
        let shift = countLeadingZeros(size.y);
        let top = (size.y << shift) | ((size.x >> 1u) >> (31u - shift)) | u32((size.x << shift) != 0u);
        magnitude = f32(top) * bitcast<f32>((127u + 32u - shift) << 23u);
    }
    return select(magnitude, -magnitude, is_negative_long(x));
}

// On the bits, because the built-in conversions may truncate, and are undefined out of range.
fn fit_f16(x: f32) -> f32 {
    let bits = bitcast<u32>(x) & 0x7fffffffu;
    var rounded = (bits + 0xfffu + ((bits >> 13u) & 1u)) & 0xffffe000u;
    // Below the normal numbers, every f16 is a multiple of the least.
    rounded = select(rounded, bitcast<u32>(round(abs(x) * 0x1p24f) * 0x1p-24f), bits < 0x38800000u);
    rounded = select(rounded, max(bits, p.infinity_bits), bits >= 0x477ff000u);
    return bitcast<f32>(rounded | (bitcast<u32>(x) & 0x80000000u));
}

fn fit_bf16(x: f32) -> f32 {
    let bits = bitcast<u32>(x);
    return bitcast<f32>(select(bits + 0x7fffu + ((bits >> 16u) & 1u), bits | 0x400000u, is_nan(x)) & 0xffff0000u);
}

fn fit_i8(x: i32) -> i32 { return (x << 24u) >> 24u; }
fn fit_u8(x: i32) -> i32 { return x & 255; }
fn i8_from_f32(x: f32) -> i32 { return clamp(i32_from_f32(x), -128, 127); }
fn u8_from_f32(x: f32) -> i32 { return clamp(i32_from_f32(x), 0, 255); }
fn dequantize_f32(code: i32, zero: i32, scale: f32) -> f32 { return f32(code - zero) * scale; }

fn unpack_f16(word: u32) -> vec2f { return unpack2x16float(word); }
fn unpack_bf16(word: u32) -> vec2f { return bitcast<vec2f>(vec2u(word << 16u, word & 0xffff0000u)); }
fn four_f16(words: vec2u) -> vec4f { return vec4f(unpack_f16(words.x), unpack_f16(words.y)); }
fn four_bf16(words: vec2u) -> vec4f { return vec4f(unpack_bf16(words.x), unpack_bf16(words.y)); }
fn unpack_i8(word: u32) -> vec4i { return vec4i(vec4u(word) << vec4u(24u, 16u, 8u, 0u)) >> vec4u(24u); }
fn unpack_u8(word: u32) -> vec4i { return vec4i((vec4u(word) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u)); }

// An index that does not fit an i32 becomes one that no axis has.
fn index_from_i32(x: i32) -> i32 { return x; }
fn index_from_u32(x: u32) -> i32 { return i32(min(x, 0x7fffffffu)); }
fn index_from_long(x: long) -> i32 { return select(2147483647, i32(x.x), all(long_from_i32(i32(x.x)) == x)); }
