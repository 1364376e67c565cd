// What the formats of packed weights share.

// 16 neighbouring elements, with a byte for each. An element is its code's level, times the scale, plus the offset.
struct SubBlock {
    codes: vec4u,
    scale: f32,
    offset: f32,
}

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
