struct Clock {
    seconds: f32,
    frame_ms: f32,
}
@group(0) @binding(0) var<uniform> clock: Clock;

@vertex
fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(vec2f(vec2u(index & 1u, index >> 1u)) * 4.0 - 1.0, 0.0, 1.0);
}

@fragment
fn discs(@builtin(position) at: vec4f) -> @location(0) vec4f {
    var colour = vec3f(0.02, 0.03, 0.08);
    for (var disc = 1.0; disc < 13.0; disc += 1.0) {
        let centre = vec2f(400.0, 300.0) + vec2f(320.0, 220.0) * sin(vec2f(2.4, 3.9) * disc + vec2f(0.5, 0.37) * clock.seconds);
        let inside = saturate(130.0 - 7.0 * disc - distance(at.xy, centre));
        colour = mix(colour, 0.5 + 0.48 * cos(disc + vec3f(0.0, 2.0, 4.0)), inside);
    }
    return vec4f(colour, 1.0);
}

// The digits, a point, M and S. Each is five rows of three bits.
const GLYPHS = array(0x7b6fu, 0x2c97u, 0x73e7u, 0x73cfu, 0x5bc9u, 0x79cfu, 0x79efu, 0x7249u, 0x7befu, 0x7bcfu, 0x2u, 0x5fedu, 0x388eu, 0u);
const BLANK = 13u;

@fragment
fn frame_time(@builtin(position) at: vec4f) -> @location(0) vec4f {
    let cell = vec2u(at.xy / 5.0);
    if cell.x > 32u || cell.y > 6u {
        discard;
    }
    let tenths = min(u32(clock.frame_ms * 10.0), 9999u);
    let hundreds = select(BLANK, tenths / 1000u, tenths >= 1000u);
    let tens = select(BLANK, tenths / 100u % 10u, tenths >= 100u);
    let text = array(hundreds, tens, tenths / 10u % 10u, 10u, tenths % 10u, BLANK, 11u, 12u, BLANK);
    let is_inside = cell.x % 4u > 0u && cell.y - 1u < 5u;
    let bit = GLYPHS[text[cell.x / 4u]] >> ((5u - cell.y) * 3u + 3u - cell.x % 4u);
    return vec4f(vec3f(f32(is_inside && (bit & 1u) == 1u)), 1.0);
}
