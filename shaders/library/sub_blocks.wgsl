// What the formats of packed weights share.

// 16 neighbouring elements, with a byte for each. An element is its code's level, times the scale, plus the offset.
struct SubBlock {
    codes: vec4u,
    scale: f32,
    offset: f32,
}

// What kernels must know of a format whose levels are whole numbers.
struct Codes {
    // The code whose level is zero.
    zero: u32,
    // The one in the middle of their range.
    middle: u32,
    // Whether a scale and an offset serve 32 elements, and not 16.
    shares_factors: bool,
    has_offset: bool,
}

// The levels of a sub-block as signed bytes.
fn signed_levels(codes: vec4u, zero: u32) -> vec4u { return (codes + (128u - zero) * 0x01010101u) ^ vec4u(0x80808080u); }

// `sum`, plus the dot product of 16 signed bytes.
fn add_dot16(sum: i32, a: vec4u, b: vec4u) -> i32 {
    return sum + dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}

// Numbers from -1 to 1, as signed bytes.
fn pack16(x: mat4x4f) -> vec4u { return vec4u(pack4x8snorm(x[0]), pack4x8snorm(x[1]), pack4x8snorm(x[2]), pack4x8snorm(x[3])); }

// The bits of the largest size, which can be divided by. A NaN counts as largest, so a scale made of it passes that on.
fn peak_bits(x: mat4x4f) -> u32 {
    let bits = max(max(size_bits(x[0]), size_bits(x[1])), max(size_bits(x[2]), size_bits(x[3])));
    return max(max(max(bits.x, bits.y), max(bits.z, bits.w)), bitcast<u32>(1e-35f));
}

fn size_bits(x: vec4f) -> vec4u { return bitcast<vec4u>(x) & vec4u(0x7fffffffu); }

// Each byte, less `zero`. Under these bits it is an f16 of 1024 more, which widens faster than an integer.
fn levels_from(codes: u32, zero: f32) -> vec4f {
    let halves = (vec2u(codes, codes >> 8u) & vec2u(0x00ff00ffu)) | vec2u(0x64006400u);
    return interleaved_halves(halves.x, halves.y) - (1024.0 + zero);
}

fn first_half(word: u32) -> f32 { return unpack2x16float(word).x; }

// The same bits of each byte.
fn bits_of(bytes: vec4u, shift: u32, mask: u32) -> vec4u { return (bytes >> vec4u(shift)) & vec4u(mask * 0x01010101u); }

// A byte for each of the low 16 bits. The product moves four bits to four bytes at once.
fn spread_bits(bits: u32) -> vec4u {
    let fours = (vec4u(bits) >> vec4u(0u, 4u, 8u, 12u)) & vec4u(15u);
    return (fours * 0x00204081u) & vec4u(0x01010101u);
}

// For each byte of `codes`, that byte of `table`.
fn looked_up(codes: vec4u, table: vec4u) -> vec4u {
    var found = vec4u();
    @unroll for (var byte = 0u; byte < 4u; byte++) {
        let code = (codes >> vec4u(byte * 8u)) & vec4u(15u);
        found |= byte_of(table, code) << vec4u(byte * 8u);
    }
    return found;
}

// Levels from -127 to 113 that are closer near zero, counted from 128.
fn uneven_levels(codes: vec4u) -> vec4u { return looked_up(codes, vec4u(0x3f2d1801u, 0x766a5d4fu, 0xa6998d81u, 0xf1d9c5b5u)); }

// Twice 0, 0.5, 1, 1.5, 2, 3, 4, 6 and their negatives, counted from 128.
fn four_bit_floats(codes: vec4u) -> vec4u { return looked_up(codes, vec4u(0x83828180u, 0x8c888684u, 0x7d7e7f80u, 0x74787a7cu)); }

// A byte for each half of a byte, with the low halves of each word first.
fn nibbles_of(a: u32, b: u32) -> vec4u { return vec4u(a, a >> 4u, b, b >> 4u) & vec4u(0x0f0f0f0fu); }

// Two points of an IQ2 codebook, whose digits stand for 8, 25 and 43.
fn iq2_sizes(a: u32, b: u32) -> vec4u { return nibbles_of(a, b) * 17u + bits_of(nibbles_of(a, b), 1u, 1u) + 0x08080808u; }

// Two points of the IQ1 codebook, in eighths and counted from 9. Each is moved up by one, or down where `is_down` is 1.
fn iq1_levels(a: u32, b: u32, is_down: vec2u) -> vec4u { return nibbles_of(a, b) * 8u + (1u - is_down.xxyy) * 0x02020202u; }

// 16 sizes above zero, each with a bit of `signs`, counted from 128.
fn with_signs(sizes: vec4u, signs: u32) -> vec4u {
    let is_negative = spread_bits(signs);
    return ((sizes ^ (is_negative * 255u)) + is_negative) ^ vec4u(0x80808080u);
}

// 16 signs, from the low seven bits of each. Of eight elements an even number are negative.
fn even_signs(a: u32, b: u32) -> u32 {
    let sevens = vec2u(a, b) & vec2u(127u);
    return dot(sevens | (countOneBits(sevens) % 2u * 128u), vec2u(1u, 256u));
}

// The odd number that some low bits count up to.
fn odd_scale(bits: u32, mask: u32) -> f32 { return f32((bits & mask) * 2u + 1u); }

// Each byte is a fraction in base 3. This gives the digit that `powers` of 3 bring to the front.
fn ternary_digits(bytes: vec4u, powers: vec4u) -> vec4u {
    let mask = vec4u(0x00ff00ffu);
    let even = (((bytes & mask) * powers) & mask) * 3u;
    let odd = ((((bytes >> vec4u(8u)) & mask) * powers) & mask) * 3u;
    return ((even >> vec4u(8u)) & mask) | (odd & ~mask);
}

fn byte_of(table: vec4u, numbers: vec4u) -> vec4u {
    let is_odd = numbers % 8u >= vec4u(4u);
    let words = select(select(table.xxxx, table.yyyy, is_odd), select(table.zzzz, table.wwww, is_odd), numbers >= vec4u(8u));
    return (words >> (numbers % 4u * 8u)) & vec4u(255u);
}

// `scales` has two f16, then eight scales and eight minimums of six bits. The last four of each are in two parts.
fn scale_and_offset(scales: vec4u, number: u32) -> vec2f {
    let bytes = scales.yzw >> vec3u(number % 4u * 8u);
    let late = (vec2u(bytes.z, bytes.z >> 4u) & vec2u(15u)) | ((bytes.xy >> vec2u(2u)) & vec2u(48u));
    return unpack2x16float(scales.x) * vec2f(select(bytes.xy & vec2u(63u), late, number >= 4u)) * vec2f(1.0, -1.0);
}

fn interleaved_halves(even: u32, odd: u32) -> vec4f { return vec4f(unpack2x16float(even), unpack2x16float(odd)).xzyw; }

// Its bits are those of an f16 that is 256 times smaller.
fn unpack_e4m3(codes: u32) -> vec4f {
    let pairs = vec2u(codes << 8u, codes);
    let halves = (pairs & vec2u(0x80008000u)) | ((pairs >> vec2u(1u)) & vec2u(0x3f803f80u));
    let values = interleaved_halves(halves.x, halves.y) * 256.0;
    return select(values, vec4f(quiet_nan()), abs(values) == vec4f(480.0));
}
