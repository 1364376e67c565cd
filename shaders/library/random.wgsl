// Random bits, which are the same on every device.

// The first word of Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
fn philox_long(counter: long, seed: long) -> u32 {
    var words = vec4u(counter, 0u, 0u);
#for round in range(10)
    words = philox_round(words, seed + {{ round }}u * philox_step());
#endfor
    return words.x;
}

fn philox_step() -> vec2u { return vec2u(0x9e3779b9u, 0xbb67ae85u); }

fn philox_round(words: vec4u, key: vec2u) -> vec4u {
    let a = mul_long(long(0xd2511f53u, 0u), long(words.x, 0u));
    let b = mul_long(long(0xcd9e8d57u, 0u), long(words.z, 0u));
    return vec4u(b.y ^ words.y ^ key.x, b.x, a.y ^ words.w ^ key.y, a.x);
}
