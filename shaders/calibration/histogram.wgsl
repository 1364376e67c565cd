// Counts the numbers in each of some equal bins. Zeros are left out, since quantising never changes them.

struct Bins {
    start: f32,
    per_unit: f32,
}

@group(0) @binding(0) var<storage, read> numbers: array<f32>;
@group(0) @binding(1) var<storage, read_write> counts: array<atomic<u32>>;
@group(0) @binding(2) var<uniform> bins: Bins;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&numbers) && numbers[id.x] != 0.0 {
        let bin = u32(max((numbers[id.x] - bins.start) * bins.per_unit, 0.0));
        atomicAdd(&counts[min(bin, arrayLength(&counts) - 1u)], 1u);
    }
}
