// Carries the state of the gated delta rule from chunk to chunk, by what `delta_rule_chunks.wgsl` has left. A workgroup
// holds a strip of one head's state. Each thread has a quad of its columns, and one of a chunk's keys or queries.

#include "parts/bindings"

#include "parts/delta_rule"

const LINES = 2u * CHUNK;
var<workgroup> held: array<array<vec4f, ACROSS>, KEY_QUADS * 4u>;
var<workgroup> errors: array<array<vec4f, ACROSS>, CHUNK>;
// What each key is multiplied by, as it is added to the state.
var<workgroup> changes: array<array<vec4f, ACROSS>, CHUNK>;

fn block_at(down: u32, across: u32) -> mat4x4f {
    return mat4x4f(held[down * 4u][across], held[down * 4u + 1u][across], held[down * 4u + 2u][across], held[down * 4u + 3u][across]);
}

@compute @workgroup_size(LINES * ACROSS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let head = group / p.strips;
    let line = thread / ACROSS % LINES;
    let across = thread % ACROSS;
    let quad = group % p.strips * ACROSS + across;
    let keys = locate_keys(head);
    let queries = locate_queries(head);
    for (var row = line; row < KEY_QUADS * 4u; row += LINES) {
        held[row][across] = quad_of_state(locate_state(head), row, quad);
    }
    workgroupBarrier();

    for (var chunk = 0u; chunk < p.chunks; chunk++) {
        let record = (head * p.chunks + chunk) * RECORD;
        let token = chunk * CHUNK + line % CHUNK;
        let value = quad_of_values(locate_values(head), token, quad);
        let factors = load_records(record + LINES * CHUNK + line / 4u * 4u);
        let decay = load_records(record + RECORD - 4u).x;
        @unroll var weights: array<vec4f, 4>;
        @unroll for (var n = 0u; n < 4u; n++) {
            weights[n] = load_records(record + line * CHUNK + n * 4u);
        }
        var recalled = vec4f();
        if line < CHUNK {
            @rollable for (var down = 0u; down < KEY_QUADS; down++) {
                recalled += block_at(down, across) * quad_of_keys(keys, token, down);
            }
        } else {
            @rollable for (var down = 0u; down < KEY_QUADS; down++) {
                recalled += block_at(down, across) * quad_of_queries(queries, token, down);
            }
        }
        recalled *= lane_of(factors, line % 4u);
        if line < CHUNK {
            errors[line][across] = value - recalled;
        }
        workgroupBarrier();

        var weighted = vec4f();
        @unroll for (var other = 0u; other < CHUNK; other++) {
            weighted += errors[other][across] * weights[other / 4u][other % 4u];
        }
        if line < CHUNK {
            changes[line][across] = weighted;
        } else if token < p.tokens {
            emit(head, token, quad, recalled + weighted);
        }
        workgroupBarrier();

        for (var down = line; down < KEY_QUADS; down += LINES) {
            var block = block_at(down, across) * decay;
            @rollable for (var other = 0u; other < CHUNK; other++) {
                let key = quad_of_keys(keys, chunk * CHUNK + other, down);
                let change = changes[other][across];
                block += mat4x4f(change * key.x, change * key.y, change * key.z, change * key.w);
            }
            @unroll for (var row = 0u; row < 4u; row++) {
                held[down * 4u + row][across] = block[row];
            }
        }
        workgroupBarrier();
    }
    for (var row = line; row < p.key_dim; row += LINES) {
        emit(head, p.tokens + row, quad, held[row][across]);
    }
}
