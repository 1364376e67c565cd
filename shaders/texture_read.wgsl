// From a texture to a tensor. Each thread makes one of the tensor's pixels.

#include "parts/image"

@group(0) @binding(1) var<storage, read_write> tensor: array<f32>;
@group(0) @binding(2) var image: texture_2d<f32>;

fn pixel(at: vec2u) -> vec4f {
    return converted(textureLoad(image, at, 0));
}

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= p.to_size) {
        return;
    }
    let values = p.mixing * resampled(id.xy) + p.offset;
    let at = (id.y * p.to_size.x + id.x) * p.pixel_stride;
    @unroll for (var channel = 0u; channel < 4u; channel++) {
        if channel < p.channels {
            tensor[at + channel * p.channel_stride] = values[channel];
        }
    }
}
