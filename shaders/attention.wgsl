// Flash attention: the scores are never stored. A workgroup takes a tile of queries through the keys, a tile at a
// time, with an online softmax that rescales the sums whenever a query meets a larger score.
//
// Both products are register-tiled matmuls, whose operands pass through workgroup memory in small chunks. Each thread
// has a few fours of queries, as the lanes of its vectors. `ACROSS` threads share those: each scores a few of the keys,
// and then sums a few quads of the values.

#include "parts/bindings"

#include "parts/attention"

const ACROSS = {{ across }}u;
const FOURS = {{ fours }}u;
const DOWN = {{ down }}u;
const THREADS = ACROSS * DOWN;
const ROWS = 4u * FOURS * DOWN;
const OWN_KEYS = {{ keys_each }}u;
const KEYS = ACROSS * OWN_KEYS;
const OWN_QUADS = (VALUE_QUADS + ACROSS - 1u) / ACROSS;

// A chunk of the first product has some quads of each query and key. Here and below, spare columns spread the banks.
const CHUNK_QUADS = {{ chunk_quads }}u;
const QUAD_STRIDE = ROWS + KEYS + 8u / CHUNK_QUADS;
const LINES_AT_ONCE = THREADS / CHUNK_QUADS;
const QUERY_SLOTS = ROWS / LINES_AT_ONCE;
const KEY_SLOTS = KEYS / LINES_AT_ONCE;
// A chunk of the second has the weights of some keys, and then their values.
const CHUNK_KEYS = {{ chunk_keys }}u;
const WEIGHTS_STRIDE = FOURS * DOWN + 1u;
const VALUES = CHUNK_KEYS * WEIGHTS_STRIDE;
const VALUE_SLOTS = (CHUNK_KEYS * VALUE_QUADS + THREADS - 1u) / THREADS;

// It holds one chunk at a time or, between the products, what each thread tells those that share its queries.
var<workgroup> tile: array<vec4f, max(max(CHUNK_QUADS * QUAD_STRIDE, VALUES + VALUE_SLOTS * THREADS), FOURS * THREADS)>;

fn fetch_query(job: Job, thread: u32, slot: u32, first_quad: u32) -> vec4f {
    let row = job.first_row + thread / CHUNK_QUADS + slot * LINES_AT_ONCE;
    return nearest_of_queries(job, row, min(first_quad + thread % CHUNK_QUADS, QUADS - 1u));
}

fn fetch_key(job: Job, thread: u32, slot: u32, first_key: u32, first_quad: u32) -> vec4f {
    // A thread's own keys are neighbours, and lie `ACROSS` lines apart.
    let line = thread / CHUNK_QUADS + slot * LINES_AT_ONCE;
    let key = first_key + line % ACROSS * OWN_KEYS + line / ACROSS;
    return nearest_of_keys(job, key, min(first_quad + thread % CHUNK_QUADS, QUADS - 1u));
}

fn store_quad(thread: u32, slot: u32, first_quad: u32, found: vec4f) {
    let exists = (QUADS % CHUNK_QUADS == 0u) | (first_quad + thread % CHUNK_QUADS < QUADS);
    tile[thread % CHUNK_QUADS * QUAD_STRIDE + thread / CHUNK_QUADS + slot * LINES_AT_ONCE] = select(vec4f(), found, exists);
}

fn fetch_value(job: Job, first_key: u32, slot: u32) -> vec4f {
    return nearest_of_values(job, first_key + slot / VALUE_QUADS, slot % VALUE_QUADS);
}

fn rows_of(job: Job, down: u32, four: u32) -> vec4u {
    return job.first_row + down + (4u * four + vec4u(0u, 1u, 2u, 3u)) * DOWN;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group, ROWS, KEYS);
    // The remainder changes nothing, but tells the compiler the range.
    let thread = local % THREADS;
    let across = thread % ACROSS;
    let down = thread / ACROSS;
    @unroll var largest: array<vec4f, FOURS>;
    @unroll var total: array<vec4f, FOURS>;
    @unroll var sums: array<array<array<vec4f, 4>, OWN_QUADS>, FOURS>;
    @unroll for (var four = 0u; four < FOURS; four++) {
        largest[four] = vec4f(LOWEST);
    }
    // The next chunk travels to registers while this one is multiplied.
    @unroll var next_queries: array<vec4f, QUERY_SLOTS>;
    @unroll var next_keys: array<vec4f, KEY_SLOTS>;
    @unroll var next_values: array<vec4f, VALUE_SLOTS>;
    if job.first_key < job.keys_end {
        @unroll for (var slot = 0u; slot < QUERY_SLOTS; slot++) {
            next_queries[slot] = fetch_query(job, thread, slot, 0u);
        }
        @unroll for (var slot = 0u; slot < KEY_SLOTS; slot++) {
            next_keys[slot] = fetch_key(job, thread, slot, job.first_key, 0u);
        }
    }

    for (var first_key = job.first_key; first_key < job.keys_end; first_key += KEYS) {
        @unroll var scored: array<array<vec4f, OWN_KEYS>, FOURS>;
        for (var first_quad = 0u; first_quad < QUADS; first_quad += CHUNK_QUADS) {
            @unroll for (var slot = 0u; slot < QUERY_SLOTS; slot++) {
                store_quad(thread, slot, first_quad, next_queries[slot]);
            }
            @unroll for (var slot = 0u; slot < KEY_SLOTS; slot++) {
                store_quad(thread, QUERY_SLOTS + slot, first_quad, next_keys[slot]);
            }
            workgroupBarrier();
            let is_last = first_quad + CHUNK_QUADS >= QUADS;
            let next_quad = select(first_quad + CHUNK_QUADS, 0u, is_last);
            @unroll for (var slot = 0u; slot < QUERY_SLOTS; slot++) {
                next_queries[slot] = fetch_query(job, thread, slot, next_quad);
            }
            @unroll for (var slot = 0u; slot < KEY_SLOTS; slot++) {
                next_keys[slot] = fetch_key(job, thread, slot, first_key + select(0u, KEYS, is_last), next_quad);
            }
            @rollable for (var quad = 0u; quad < CHUNK_QUADS; quad++) {
                @unroll var own_keys: array<vec4f, OWN_KEYS>;
                @unroll for (var j = 0u; j < OWN_KEYS; j++) {
                    own_keys[j] = tile[quad * QUAD_STRIDE + ROWS + across + j * ACROSS];
                }
                @unroll for (var four = 0u; four < FOURS; four++) {
                    let at = quad * QUAD_STRIDE + down + four * 4u * DOWN;
                    let own = transpose(mat4x4f(tile[at], tile[at + DOWN], tile[at + 2u * DOWN], tile[at + 3u * DOWN]));
                    @unroll for (var lane = 0u; lane < 4u; lane++) {
                        @unroll for (var j = 0u; j < OWN_KEYS; j++) {
                            scored[four][j] += own[lane] * own_keys[j][lane];
                        }
                    }
                }
            }
            workgroupBarrier();
        }

        @unroll for (var slot = 0u; slot < VALUE_SLOTS; slot++) {
            next_values[slot] = fetch_value(job, first_key, thread + slot * THREADS);
        }
        @unroll for (var four = 0u; four < FOURS; four++) {
            var peak = largest[four];
            @unroll for (var j = 0u; j < OWN_KEYS; j++) {
                scored[four][j] = scores(job, rows_of(job, down, four), vec4u(first_key + across * OWN_KEYS + j), scored[four][j]);
                peak = max(peak, scored[four][j]);
            }
            tile[(four * DOWN + down) * ACROSS + across] = peak;
        }
        workgroupBarrier();
        @unroll for (var four = 0u; four < FOURS; four++) {
            var peak = largest[four];
            @rollable for (var n = 0u; n < ACROSS; n++) {
                peak = max(peak, tile[(four * DOWN + down) * ACROSS + (n ^ (down % 8u))]);
            }
            let rescale = exp(largest[four] - peak);
            largest[four] = peak;
            total[four] *= rescale;
            @unroll for (var j = 0u; j < OWN_KEYS; j++) {
                scored[four][j] = exp_vec4f(scored[four][j] - peak);
                total[four] += scored[four][j];
            }
            @unroll for (var n = 0u; n < OWN_QUADS * 4u; n++) {
                sums[four][n / 4u][n % 4u] *= rescale;
            }
        }
        workgroupBarrier();

        for (var chunk_key = first_key; chunk_key < min(first_key + KEYS, job.keys_end); chunk_key += CHUNK_KEYS) {
            let own_key = first_key + across * OWN_KEYS - chunk_key;
            if own_key < CHUNK_KEYS {
                @unroll for (var n = 0u; n < FOURS * OWN_KEYS; n++) {
                    tile[(own_key + n / FOURS) * WEIGHTS_STRIDE + n % FOURS * DOWN + down] = scored[n % FOURS][n / FOURS];
                }
            }
            @unroll for (var slot = 0u; slot < VALUE_SLOTS; slot++) {
                // A weight of zero would not hide an infinity.
                let exists = chunk_key + (thread + slot * THREADS) / VALUE_QUADS < job.keys_end;
                tile[VALUES + thread + slot * THREADS] = select(vec4f(), next_values[slot], exists);
            }
            workgroupBarrier();
            @unroll for (var slot = 0u; slot < VALUE_SLOTS; slot++) {
                next_values[slot] = fetch_value(job, chunk_key + CHUNK_KEYS, thread + slot * THREADS);
            }
            @rollable for (var key = 0u; key < CHUNK_KEYS; key++) {
                @unroll for (var n = 0u; n < OWN_QUADS; n++) {
                    let value = tile[VALUES + key * VALUE_QUADS + min(across + n * ACROSS, VALUE_QUADS - 1u)];
                    @unroll for (var four = 0u; four < FOURS; four++) {
                        let weight = tile[key * WEIGHTS_STRIDE + four * DOWN + down];
                        @unroll for (var lane = 0u; lane < 4u; lane++) {
                            sums[four][n][lane] += weight * value[lane];
                        }
                    }
                }
            }
            workgroupBarrier();
        }
    }

    @unroll for (var four = 0u; four < FOURS; four++) {
        tile[(four * DOWN + down) * ACROSS + across] = total[four];
    }
    workgroupBarrier();
    @unroll for (var four = 0u; four < FOURS; four++) {
        var all_totals = vec4f();
        @rollable for (var n = 0u; n < ACROSS; n++) {
            all_totals += tile[(four * DOWN + down) * ACROSS + n];
        }
        @rollable var by_query: array<mat4x4f, OWN_QUADS>;
        @unroll for (var n = 0u; n < OWN_QUADS; n++) {
            by_query[n] = transpose(mat4x4f(sums[four][n][0], sums[four][n][1], sums[four][n][2], sums[four][n][3]));
        }
        @rollable for (var n = 0u; n < OWN_QUADS; n++) {
            @rollable for (var lane = 0u; lane < 4u; lane++) {
                emit(job, rows_of(job, down, four)[lane], across + n * ACROSS, by_query[n][lane], largest[four][lane], all_totals[lane]);
            }
        }
    }
}
