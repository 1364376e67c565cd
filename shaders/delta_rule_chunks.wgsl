// The part of the chunked gated delta rule that needs no state (the WY form). A workgroup takes one chunk of one head, and
// each thread one pair of its tokens.
//
// A token's *error* is its value, less what the state before the chunk recalls for its key. All that the chunk adds to
// the outputs and to the state is linear in those. So a record has a row of weights for the errors, first for each key
// and then for each query. Then comes what each of those, times the old state, is multiplied by, and last the chunk's decay.

#include "parts/bindings"

#include "parts/delta_rule"

alias Square = array<array<f32, CHUNK>, CHUNK>;
// For each token: its decay, its beta, and what scales its key and its query.
var<workgroup> tokens: array<vec4f, CHUNK>;
// How much of an earlier token's change a token's key recalls, and its query.
var<workgroup> by_key: Square;
var<workgroup> by_query: Square;
// From the errors to the changes.
var<workgroup> solved: Square;

// Over the tokens from `first` to `last`.
fn decay_over(first: u32, last: u32) -> f32 {
    var product = 1.0;
    @rollable for (var token = 0u; token < CHUNK; token++) {
        product *= select(1.0, tokens[token].x, (token >= first) & (token <= last));
    }
    return product;
}

@compute @workgroup_size(CHUNK * CHUNK)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let head = group / p.chunks;
    let first = group % p.chunks * CHUNK;
    let i = thread / CHUNK;
    let j = thread % CHUNK;
    let keys = locate_keys(head);
    let queries = locate_queries(head);
    var products = vec3f();
    for (var quad = 0u; quad < KEY_QUADS; quad++) {
        let other = quad_of_keys(keys, first + j, quad);
        let query = quad_of_queries(queries, first + i, quad);
        products += vec3f(dot(quad_of_keys(keys, first + i, quad), other), dot(query, other), dot(query, query));
    }
    if i == j {
        let decay = select(1.0, quad_of_decay(locate_decay(head), first + i, 0u).x, first + i < p.tokens);
        let beta = quad_of_beta(locate_beta(head), first + i, 0u).x;
        tokens[i] = vec4f(decay, beta, inverse_length(products.x), inverse_length(products.z) * bitcast<f32>(p.scale));
    }
    workgroupBarrier();
    let recalled = products.xy * tokens[i].zw * (tokens[j].z * decay_over(j + 1u, i));
    by_key[i][j] = recalled.x * RECALLS;
    by_query[i][j] = select(0.0, recalled.y, j <= i);
    workgroupBarrier();

    // Forward substitution, with a thread for each column.
    if i == 0u {
        @rollable var column: array<f32, CHUNK>;
        @rollable for (var row = 0u; row < CHUNK; row++) {
            var rest = f32(row == j);
            @rollable for (var earlier = 0u; earlier < row; earlier++) {
                rest -= by_key[row][earlier] * column[earlier];
            }
            column[row] = rest * tokens[row].y;
            solved[row][j] = column[row];
        }
    }
    workgroupBarrier();
    var weight = 0.0;
    @rollable for (var token = 0u; token < CHUNK; token++) {
        weight += by_query[i][token] * solved[token][j];
    }
    let record = group * RECORD;
    store_output(record + thread, solved[i][j] * tokens[i].z * decay_over(i + 1u, CHUNK));
    store_output(record + CHUNK * CHUNK + thread, weight);
    if j < 2u {
        store_output(record + 2u * CHUNK * CHUNK + j * CHUNK + i, decay_over(0u, i) * select(tokens[i].z * RECALLS, tokens[i].w, j == 1u));
    }
    if thread < 4u {
        store_output(record + RECORD - 4u + thread, decay_over(0u, CHUNK));
    }
}
