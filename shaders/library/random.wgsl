// Random numbers. Each four neighbouring places share a counter, so a compiler makes their bits once.

// Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
fn philox_block(place: i32, start: long, run: long, key: long) -> vec4u {
    var words = vec4u(start.x + (u32(place) >> 2u), start.y, run);
    @unroll for (var round = 0u; round < 10u; round++) {
        words = philox_round(words, key + round * philox_step());
    }
    return words;
}

fn philox_step() -> vec2u { return vec2u(0x9e3779b9u, 0xbb67ae85u); }

fn philox_round(words: vec4u, key: vec2u) -> vec4u {
    let a = wide_product(0xd2511f53u, words.x);
    let b = wide_product(0xcd9e8d57u, words.z);
    return vec4u(b.y ^ words.y ^ key.x, b.x, a.y ^ words.w ^ key.y, a.x);
}

// A place's own word, and its neighbour's.
fn philox_pair(place: i32, start: long, run: long, key: long) -> vec2u {
    let words = philox_block(place, start, run, key);
    return select(words.xy, words.zw, (place & 2) != 0);
}

fn philox_long(place: i32, start: long, run: long, key: long) -> u32 {
    let pair = philox_pair(place, start, run, key);
    return select(pair.x, pair.y, (place & 1) != 0);
}

fn uniform_long(place: i32, start: long, run: long, key: long) -> f32 {
    return f32(philox_long(place, start, run, key) >> 8u) * 0x1p-24f;
}

// The Box-Muller transform: one word of a pair gives a point's distance from zero, and the other its angle.
fn normal_long(place: i32, start: long, run: long, key: long) -> f32 {
    let pair = philox_pair(place, start, run, key);
    // A number near 1 has all of its digits only as its distance from there.
    let is_high = pair.x >= 0x80000000u;
    let small = (f32(select(pair.x, ~pair.x, is_high)) + 0.5) * 0x1p-32f;
    let radius = sqrt(-2.0 * select(log(small), log1p_of_small(-small), is_high));
    let point = on_circle((pair.y + 0x20000000u) >> 30u, f32(i32(pair.y << 2u)) * (1.5707963268 * 0x1p-32f));
    return radius * select(point.x, point.y, (place & 1) != 0);
}
