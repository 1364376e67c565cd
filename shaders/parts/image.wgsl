struct Params {
    // From one side's channels to the other's: their order, their mean and their deviation.
    mixing: mat4x4f,
    offset: vec4f,
    from_size: vec2u,
    to_size: vec2u,
    channels: u32,
    pixel_stride: u32,
    channel_stride: u32,
    // 1 to encode linear light as sRGB, and -1 to decode it.
    gamma: i32,
}
@group(0) @binding(0) var<uniform> p: Params;

fn converted(colour: vec4f) -> vec4f {
    let own = colour.rgb;
    // `pow` of a negative base is undefined.
    let base = max(own, vec3f(1e-6));
    let encoded = select(1.055 * pow(base, vec3f(1.0 / 2.4)) - 0.055, own * 12.92, own <= vec3f(0.0031308));
    let decoded = select(pow((base + 0.055) / 1.055, vec3f(2.4)), own / 12.92, own <= vec3f(0.04045));
    return vec4f(select(own, select(decoded, encoded, p.gamma > 0), p.gamma != 0), colour.a);
}

// Along each axis. It keeps a thread's loops short, and only a shrinking by more than 64 times skips pixels.
const MOST_TAPS = 128u;

// Bilinear, with a triangle that widens as the image shrinks, so that every pixel counts.
fn resampled(at: vec2u) -> vec4f {
    let scale = vec2f(p.from_size) / vec2f(p.to_size);
    let radius = max(scale, vec2f(1.0));
    let centre = (vec2f(at) + 0.5) * scale;
    let first = vec2u(max(floor(centre - radius + 0.5), vec2f()));
    let end = min(vec2u(ceil(centre + radius - 0.5)), p.from_size);
    let stride = (end - first + MOST_TAPS - 1u) / MOST_TAPS;
    var total = vec4f();
    var weights = 0.0;
    for (var y = first.y; y < end.y; y += stride.y) {
        for (var x = first.x; x < end.x; x += stride.x) {
            let nearness = 1.0 - abs(vec2f(vec2u(x, y)) + 0.5 - centre) / radius;
            total += nearness.x * nearness.y * pixel(vec2u(x, y));
            weights += nearness.x * nearness.y;
        }
    }
    return total / weights;
}
