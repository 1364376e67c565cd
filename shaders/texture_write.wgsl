// From a tensor to a texture, by one triangle that covers it.

#include "parts/image"

@group(0) @binding(1) var<storage, read> tensor: array<f32>;

fn pixel(at: vec2u) -> vec4f {
    // A channel that the tensor lacks is mixed in with a weight of zero.
    let channels = min(vec4u(0u, 1u, 2u, 3u), vec4u(p.channels - 1u));
    let places = (at.y * p.from_size.x + at.x) * p.pixel_stride + channels * p.channel_stride;
    return vec4f(tensor[places.x], tensor[places.y], tensor[places.z], tensor[places.w]);
}

@vertex
fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(vec2f(vec2u(index & 1u, index >> 1u)) * 4.0 - 1.0, 0.0, 1.0);
}

@fragment
fn main(@builtin(position) at: vec4f) -> @location(0) vec4f {
    return converted(p.mixing * resampled(vec2u(at.xy)) + p.offset);
}
