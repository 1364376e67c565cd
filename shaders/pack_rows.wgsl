// Rounds rows to 8 bits, for a KV cache. A thread gives one word: four codes or, after a row's codes, two scales of bf16.
// Every device gives the same bits.

#include "parts/bindings"

#include "parts/epilogue"

const THREADS = 256u;

fn nan_bits() -> u32 {
    return p.infinity_bits | 0x400000u;
}

fn quad_at(row: u32, quad: u32) -> vec4f {
#if lanes == 4
    return load_input(row + quad * 4u);
#else
    let at = row + (quad * 4u + vec4u(0u, 1u, 2u, 3u)) * p.step;
    return vec4f(load_input(at.x), load_input(at.y), load_input(at.z), load_input(at.w));
#endif
}

// The bits of a block's scale, rounded up. Past the last block it is that one's.
fn scale_bits(row: u32, block: u32) -> u32 {
    let first = min(block, (p.quads - 1u) / 8u) * 8u;
    var sizes = vec4u(bitcast<u32>(1e-35f));
    @rollable for (var quad = 0u; quad < 8u; quad++) {
        sizes = max(sizes, size_bits(quad_at(row, min(first + quad, p.quads - 1u))));
    }
    let peak = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    let bits = bitcast<u32>(bitcast<f32>(peak) * (1.0f / 127.0f));
    return select(nan_bits(), (bits + 0xffffu) & 0xffff0000u, peak < 0x7f800000u);
}

fn codes_of(x: vec4f, scale: f32) -> u32 {
    // A quotient may be a little off, but what it leaves over is exact.
    let near = round(x / scale);
    let rest = 2.0 * (x - near * scale);
    let codes = vec4i(near) + vec4i(rest >= vec4f(scale)) - vec4i(rest < vec4f(-scale));
    return dot(bitcast<vec4u>(codes) & vec4u(255u), vec4u(1u, 1u << 8u, 1u << 16u, 1u << 24u));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    let index = group * THREADS + thread;
    if group >= p.end_group || index >= p.len {
        return;
    }
    let row = locate_row(index / p.words);
    let word = index % p.words;
    if word < p.quads {
        let bits = scale_bits(row, word / 8u);
        epilogue(index, select(codes_of(quad_at(row, word), bitcast<f32>(bits)), 0u, bits == nan_bits()));
    } else {
        let block = (word - p.quads) * 2u;
        epilogue(index, (scale_bits(row, block) >> 16u) | scale_bits(row, block + 1u));
    }
}
