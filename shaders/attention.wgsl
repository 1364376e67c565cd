// Flash attention: the scores are never stored. A workgroup takes a tile of queries through the keys, a tile at a
// time, with an online softmax that rescales the sums whenever a query meets a larger score.
//
// Each thread has four queries, as the lanes of its vectors. `ACROSS` threads share those four:
// each scores a few of the keys, and then sums a few quads of the values.

#include "parts/bindings"

#include "parts/attention"

#include "parts/attention_prefetch"

const ACROSS = {{ across }}u;
const DOWN = {{ down }}u;
const THREADS = ACROSS * DOWN;
const OWN_KEYS = {{ keys_each }}u;
const OWN_QUADS = (VALUE_QUADS + ACROSS - 1u) / ACROSS;
const KEYS = ACROSS * OWN_KEYS;
const QUADS_A_TRIP = {{ quads_a_trip }}u;
{#- A thread's share of the next tile is prefetched only if it takes few registers. #}
#set prefetches = not is_rolled and keys_each * (quads + value_quads) <= 16 * down

// By element of a head, then by four queries.
var<workgroup> query_tile: array<vec4f, 4u * QUADS * DOWN>;
// The keys by quad, and then the values by key. Here and below, a spare column spreads the banks.
var<workgroup> tile: array<vec4f, max(QUADS * (KEYS + 1u), KEYS * VALUE_QUADS)>;
// By key, then by four queries.
var<workgroup> weights: array<vec4f, KEYS * (DOWN + 1u)>;
// What each thread tells those that share its queries.
var<workgroup> shares: array<vec4f, THREADS>;

fn store_queries(job: Job, slot: u32) {
    let row = job.first_row + slot % DOWN * 4u;
    @unroll var block: array<vec4f, 4>;
    @unroll for (var n = 0u; n < 4u; n++) {
        block[n] = quad_of_queries(job, row + n, slot / DOWN);
    }
    let by_element = transpose(mat4x4f(block[0], block[1], block[2], block[3]));
    @unroll for (var n = 0u; n < 4u; n++) {
        query_tile[(slot / DOWN * 4u + n) * DOWN + slot % DOWN] = by_element[n];
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group, DOWN * 4u, KEYS);
    // The remainder changes nothing, but lets the compiler prove the tile indices in bounds.
    let thread = local % THREADS;
    let across = thread % ACROSS;
    let down = thread / ACROSS;
    let rows = job.first_row + down * 4u + vec4u(0u, 1u, 2u, 3u);
    @rollable for (var trip = 0u; trip < (QUADS * DOWN + THREADS - 1u) / THREADS; trip++) {
        if has_slot(thread, trip, QUADS * DOWN) {
            store_queries(job, thread + trip * THREADS);
        }
    }

    var largest = vec4f(LOWEST);
    var total = vec4f();
    @unroll var sums: array<array<vec4f, 4>, OWN_QUADS>;
#if prefetches
    @unroll var next_keys: array<vec4f, keys_trips>;
    @unroll var next_values: array<vec4f, values_trips>;
    if job.first_key < job.keys_end {
        @unroll for (var trip = 0u; trip < keys_trips; trip++) {
            next_keys[trip] = fetch_keys(job, job.first_key, thread + trip * THREADS);
        }
    }
#endif
    for (var first_key = job.first_key; first_key < job.keys_end; first_key += KEYS) {
        @rollable for (var trip = 0u; trip < keys_trips; trip++) {
            if has_slot(thread, trip, KEYS * QUADS) {
                let slot = thread + trip * THREADS;
                let found = {{ "next_keys[trip]" if prefetches else "fetch_keys(job, first_key, slot)" }};
                tile[slot % QUADS * (KEYS + 1u) + slot / QUADS] = found;
            }
        }
        workgroupBarrier();

#if prefetches
        @unroll for (var trip = 0u; trip < values_trips; trip++) {
            next_values[trip] = fetch_values(job, first_key, thread + trip * THREADS);
        }
#endif
        @unroll var scored: array<vec4f, OWN_KEYS>;
        for (var first = 0u; first < QUADS; first += QUADS_A_TRIP) {
            @rollable for (var step = 0u; step < QUADS_A_TRIP; step++) {
                let quad = first + step;
                @unroll var own_queries: array<vec4f, 4>;
                @unroll for (var lane = 0u; lane < 4u; lane++) {
                    own_queries[lane] = query_tile[(quad * 4u + lane) * DOWN + down];
                }
                @unroll for (var j = 0u; j < OWN_KEYS; j++) {
                    let key = tile[quad * (KEYS + 1u) + across + j * ACROSS];
                    @unroll for (var lane = 0u; lane < 4u; lane++) {
                        scored[j] += own_queries[lane] * key[lane];
                    }
                }
            }
        }
        var peak = largest;
        @unroll for (var j = 0u; j < OWN_KEYS; j++) {
            scored[j] = scores(job, rows, vec4u(first_key + across + j * ACROSS), scored[j]);
            peak = max(peak, scored[j]);
        }
        shares[thread] = peak;
        workgroupBarrier();

        @rollable for (var trip = 0u; trip < values_trips; trip++) {
            if has_slot(thread, trip, KEYS * VALUE_QUADS) {
                let slot = thread + trip * THREADS;
                let key = first_key + slot / VALUE_QUADS;
                let found = {{ "next_values[trip]" if prefetches else "fetch_values(job, first_key, slot)" }};
                tile[slot] = select(vec4f(), found, key < job.keys_end);
            }
        }
#if prefetches
        @unroll for (var trip = 0u; trip < keys_trips; trip++) {
            next_keys[trip] = fetch_keys(job, first_key + KEYS, thread + trip * THREADS);
        }
#endif
        @rollable for (var n = 0u; n < ACROSS; n++) {
            peak = max(peak, shares[down * ACROSS + n]);
        }
        let rescale = exp(largest - peak);
        largest = peak;
        total *= rescale;
        @unroll for (var j = 0u; j < OWN_KEYS; j++) {
            let weight = exp_vec4f(scored[j] - peak);
            total += weight;
            weights[(across + j * ACROSS) * (DOWN + 1u) + down] = weight;
        }
        @unroll for (var n = 0u; n < OWN_QUADS; n++) {
            @unroll for (var lane = 0u; lane < 4u; lane++) {
                sums[n][lane] *= rescale;
            }
        }
        workgroupBarrier();

        for (var first = 0u; first < KEYS; first += ACROSS) {
            @rollable for (var step = 0u; step < ACROSS; step++) {
                let key = first + step;
                let weight = weights[key * (DOWN + 1u) + down];
                @unroll for (var n = 0u; n < OWN_QUADS; n++) {
                    let value = tile[key * VALUE_QUADS + min(across + n * ACROSS, VALUE_QUADS - 1u)];
                    @unroll for (var lane = 0u; lane < 4u; lane++) {
                        sums[n][lane] += weight * value[lane];
                    }
                }
            }
        }
        workgroupBarrier();
    }

    shares[thread] = total;
    workgroupBarrier();
    total = vec4f();
    @rollable for (var n = 0u; n < ACROSS; n++) {
        total += shares[down * ACROSS + n];
    }
    @rollable var by_query: array<mat4x4f, OWN_QUADS>;
    @unroll for (var n = 0u; n < OWN_QUADS; n++) {
        by_query[n] = transpose(mat4x4f(sums[n][0], sums[n][1], sums[n][2], sums[n][3]));
    }
    @rollable for (var n = 0u; n < OWN_QUADS; n++) {
        @rollable for (var lane = 0u; lane < 4u; lane++) {
            emit(job, rows[lane], across + n * ACROSS, by_query[n][lane], largest[lane], total[lane]);
        }
    }
}
