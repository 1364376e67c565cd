// The gated delta rule for one token. A workgroup owns a strip of one head's state, and each thread a 4 by 4 block of it,
// so the state is read once and written once.

#include "parts/bindings"

#include "parts/delta_rule"

const THREADS = KEY_QUADS * ACROSS;
// For each thread: its block times the key and times the query, and its share of their products with each other.
var<workgroup> shares: array<mat3x4f, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let head = group / p.strips;
    let down = thread / ACROSS;
    let quad = group % p.strips * ACROSS + thread % ACROSS;
    let key = quad_of_keys(locate_keys(head), 0u, down);
    let query = quad_of_queries(locate_queries(head), 0u, down);
    let value = quad_of_values(locate_values(head), 0u, quad);
    let decay = load_decay(locate_decay(head));
    let beta = load_beta(locate_beta(head));
    var block = mat4x4f();
    @unroll for (var row = 0u; row < 4u; row++) {
        block[row] = quad_of_state(locate_state(head), down * 4u + row, quad) * decay;
    }
    shares[thread] = mat3x4f(block * key, block * query, vec4f(dot(key, key), dot(query, query), dot(query, key), 0.0));
    workgroupBarrier();

    var total = mat3x4f();
    @rollable for (var other = 0u; other < KEY_QUADS; other++) {
        total += shares[other * ACROSS + thread % ACROSS];
    }
    let key_scale = inverse_length(total[2].x);
    // The state gains the key as it is given, times this.
    let change = (value - total[0] * (key_scale * RECALLS)) * (beta * key_scale);
    @unroll for (var row = 0u; row < 4u; row++) {
        emit(head, 1u + down * 4u + row, quad, block[row] + key[row] * change);
    }
    if down == 0u {
        emit(head, 0u, quad, (total[1] + total[2].z * change) * (inverse_length(total[2].y) * bitcast<f32>(p.scale)));
    }
}
