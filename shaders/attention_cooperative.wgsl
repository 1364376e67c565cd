// Flash attention on tensor cores. A workgroup takes a tile of queries through the keys, a tile at a time, and each
// subgroup owns `DOWN` cooperative matrices of those queries.
//
// A cooperative matrix hides which thread holds which sum. So the scores go to workgroup memory, where each
// query has a thread or a few, and come back as weights. Rescaling the sums takes the same way round, so the online
// softmax puts it off until a weight would grow large.
#include "parts/cooperative"

#include "parts/attention"

const DOWN = {{ down }}u;
const ROWS = SUBGROUPS * DOWN * SIZE;
const KEYS = {{ tile_keys }}u;
// The cooperative matrices along a tile of keys, along a query, and along a value.
const KEY_BLOCKS = KEYS / SIZE;
const QUERY_BLOCKS = QUADS * 4u / SIZE;
const VALUE_BLOCKS = VALUE_QUADS * 4u / SIZE;
// The sums pass through their tile a chunk of columns at a time.
const CHUNKS = (VALUE_BLOCKS + KEY_BLOCKS - 1u) / KEY_BLOCKS;
// The threads of one query, and the quads of a line of scores that each has.
const SHARERS = THREADS / ROWS;
const OWN_QUADS = KEYS / 4u / SHARERS;
// The logarithm of the largest weight.
const HEADROOM = 6.0;

{{ tile("keys", "f16", "KEYS", "QUADS * 4u") }}
{{ tile("values", "f16", "KEYS", "VALUE_QUADS * 4u") }}
{{ tile("weights", "f16", "ROWS", "KEYS") }}
{{ tile("sums", "f32", "ROWS", "KEYS") }}
// One more than the first key of the last tile that needed the sums rescaled. The spare words keep a tile that
// the driver puts after this on the 16 bytes that a cooperative load needs.
var<workgroup> rescaled_at: array<atomic<u32>, 4>;

// Where the driver picks smaller subgroups there are more of them, and the spare ones only move data.
fn is_working(subgroup: u32) -> bool {
    return {{ "subgroup < SUBGROUPS" if subgroup_varies else "true" }};
}

// A query has one sharer, two or four.
fn max_of_sharers(own: f32) -> f32 {
    var largest = own;
    @unroll for (var bit = 0u; bit < SHARERS / 2u; bit++) {
        largest = max(largest, subgroupShuffleXor(largest, 1u << bit));
    }
    return largest;
}

fn sum_of_sharers(own: f32) -> f32 {
    var sum = own;
    @unroll for (var bit = 0u; bit < SHARERS / 2u; bit++) {
        sum += subgroupShuffleXor(sum, 1u << bit);
    }
    return sum;
}

// The threads share the loads of a tile of `KEYS` keys or values. Each carries its own to registers well
// before they are used, and does not touch one on the way, which would make it wait for the load.

// Whether a thread has one of `count` slots on this trip. That folds to true on every trip but the last.
fn has_slot(thread: u32, trip: u32, count: u32) -> bool {
    return ((trip + 1u) * THREADS <= count) | (thread + trip * THREADS < count);
}
#for operand in [keys, values]
#filter replace("OPERAND", operand.name)

const OPERAND_trips = (KEYS * OPERAND_in_row + THREADS - 1u) / THREADS;

fn fetch_OPERAND(job: Job, first_key: u32, slot: u32) -> OPERAND_Vector {
    return nearest_of_OPERAND(job, first_key + slot / OPERAND_in_row, slot % OPERAND_in_row * OPERAND_per_load);
}

fn store_OPERAND(job: Job, first_key: u32, thread: u32, trip: u32, found: OPERAND_Vector) {
    if has_slot(thread, trip, KEYS * OPERAND_in_row) {
        let slot = thread + trip * THREADS;
        let at = OPERAND_at(slot / OPERAND_in_row, slot % OPERAND_in_row * OPERAND_per_load * 4u);
    #if operand.name == "keys"
        // A key that does not exist is hidden anyway.
        let kept = found;
    #else
        // A weight of zero would not hide an infinity.
        let kept = select(OPERAND_Vector(0), found, first_key + slot / OPERAND_in_row < job.keys_end);
    #endif
    #if operand.lanes == 8
        put_OPERAND(at, bitcast<vec4<f16>>(kept.xy));
        put_OPERAND(at + 4u / PACK, bitcast<vec4<f16>>(kept.zw));
    #else
        put_OPERAND(at, vec4<f16>(kept));
    #endif
    }
}
#endfilter
#endfor

{#- It is indented for the deeper of its two uses, since an unrolled loop ends at the brace with its own indent. #}
#macro store_chunk_of_sums()
                if is_working(subgroup) {
                    @unroll for (var i = 0u; i < DOWN; i++) {
                        @unroll for (var j = 0u; j < min(KEY_BLOCKS, VALUE_BLOCKS - chunk * KEY_BLOCKS); j++) {
                            let at = sums_at(first_line + i * SIZE, j * SIZE);
                            coopStoreT(sums[i][chunk * KEY_BLOCKS + j], &sums_tile[at], sums_stride);
                        }
                    }
                }
                workgroupBarrier();
#endmacro
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) local: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group, ROWS, KEYS);
    // The remainder changes nothing, but tells the compiler the range.
    let thread = local % THREADS;
    let row = thread / SHARERS;
    let first_quad = thread % SHARERS * OWN_QUADS;
    let first_line = subgroup * DOWN * SIZE;
    @unroll var next_keys: array<keys_Vector, keys_trips>;
    @unroll var next_values: array<values_Vector, values_trips>;
    if job.first_key < job.keys_end {
        @unroll for (var trip = 0u; trip < keys_trips; trip++) {
            next_keys[trip] = fetch_keys(job, job.first_key, thread + trip * THREADS);
        }
        @unroll for (var trip = 0u; trip < keys_trips; trip++) {
            store_keys(job, job.first_key, thread, trip, next_keys[trip]);
        }
        @unroll for (var trip = 0u; trip < keys_trips; trip++) {
            next_keys[trip] = fetch_keys(job, job.first_key + KEYS, thread + trip * THREADS);
        }
        @unroll for (var trip = 0u; trip < values_trips; trip++) {
            next_values[trip] = fetch_values(job, job.first_key, thread + trip * THREADS);
        }
    }
    if thread == 0u {
        atomicStore(&rescaled_at[0], 0u);
    }

    // The queries stay in registers. They get there through the tile of weights. Here and below, `at` has its own
    // line because naga cannot take an index that is computed inside a cooperative load or store.
    @unroll var own_queries: array<array<MatrixA, QUERY_BLOCKS>, DOWN>;
    @unroll for (var chunk = 0u; chunk < (QUERY_BLOCKS + KEY_BLOCKS - 1u) / KEY_BLOCKS; chunk++) {
        @unroll for (var n = 0u; n < OWN_QUADS; n++) {
            let slot = thread + n * THREADS;
            let quad = min(chunk * KEYS / 4u + slot % (KEYS / 4u), QUADS - 1u);
            let found = quad_of_queries(job, job.first_row + slot / (KEYS / 4u), quad);
            put_weights(weights_at(slot / (KEYS / 4u), slot % (KEYS / 4u) * 4u), vec4<f16>(found));
        }
        workgroupBarrier();
        if is_working(subgroup) {
            @unroll for (var i = 0u; i < DOWN; i++) {
                @unroll for (var j = 0u; j < min(KEY_BLOCKS, QUERY_BLOCKS - chunk * KEY_BLOCKS); j++) {
                    let at = weights_at(first_line + i * SIZE, j * SIZE);
                    own_queries[i][chunk * KEY_BLOCKS + j] = coopLoadT<MatrixA>(&weights_tile[at], weights_stride);
                }
            }
        }
        workgroupBarrier();
    }

    var largest = LOWEST;
    var total = 0.0;
    @unroll var sums: array<array<Sums, VALUE_BLOCKS>, DOWN>;
    for (var first_key = job.first_key; first_key < job.keys_end; first_key += KEYS) {
        @unroll for (var j = 0u; j < KEY_BLOCKS; j++) {
            if is_working(subgroup) {
                @unroll var products: array<Sums, DOWN>;
                @unroll for (var k = 0u; k < QUERY_BLOCKS; k++) {
                    let at = keys_at(j * SIZE, k * SIZE);
                    let block = coopLoad<MatrixB>(&keys_tile[at], keys_stride);
                    @unroll for (var i = 0u; i < DOWN; i++) {
                        products[i] = coopMultiplyAdd(own_queries[i][k], block, products[i]);
                    }
                }
                @unroll for (var i = 0u; i < DOWN; i++) {
                    let at = sums_at(first_line + i * SIZE, j * SIZE);
                    coopStoreT(products[i], &sums_tile[at], sums_stride);
                }
            }
        }
        workgroupBarrier();

        // This tile's values and the next one's keys go to their places, and those after them to registers.
        @unroll for (var trip = 0u; trip < values_trips; trip++) {
            store_values(job, first_key, thread, trip, next_values[trip]);
        }
        @unroll for (var trip = 0u; trip < keys_trips; trip++) {
            store_keys(job, first_key + KEYS, thread, trip, next_keys[trip]);
        }
        @unroll for (var trip = 0u; trip < values_trips; trip++) {
            next_values[trip] = fetch_values(job, first_key + KEYS, thread + trip * THREADS);
        }
        @unroll for (var trip = 0u; trip < keys_trips; trip++) {
            next_keys[trip] = fetch_keys(job, first_key + 2u * KEYS, thread + trip * THREADS);
        }

        @unroll var scored: array<vec4f, OWN_QUADS>;
        var peaks = vec4f(LOWEST);
        @unroll for (var n = 0u; n < OWN_QUADS; n++) {
            let column = (first_quad + n) * 4u;
            let columns = first_key + column + vec4u(0u, 1u, 2u, 3u);
            scored[n] = scores(job, vec4u(job.first_row + row), columns, get_sums(sums_at(row, column)));
            peaks = max(peaks, scored[n]);
        }
        let peak = max_of_sharers(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
        var rescale = 1.0;
        if peak - HEADROOM > largest {
            rescale = exp(largest - peak);
            largest = peak;
            if total > 0.0 {
                atomicMax(&rescaled_at[0], first_key + 1u);
            }
        }
        var totals = vec4f();
        @unroll for (var n = 0u; n < OWN_QUADS; n++) {
            let own = exp(scored[n] - largest);
            totals += own;
            put_weights(weights_at(row, (first_quad + n) * 4u), vec4<f16>(own));
        }
        total = total * rescale + dot(totals, vec4f(1.0));
        workgroupBarrier();

        if atomicLoad(&rescaled_at[0]) == first_key + 1u {
            @unroll for (var chunk = 0u; chunk < CHUNKS; chunk++) {
{{ store_chunk_of_sums() }}
                for (var quad = first_quad; quad < first_quad + OWN_QUADS; quad++) {
                    put_sums(sums_at(row, quad * 4u), get_sums(sums_at(row, quad * 4u)) * rescale);
                }
                workgroupBarrier();
                if is_working(subgroup) {
                    @unroll for (var i = 0u; i < DOWN; i++) {
                        @unroll for (var j = 0u; j < min(KEY_BLOCKS, VALUE_BLOCKS - chunk * KEY_BLOCKS); j++) {
                            let at = sums_at(first_line + i * SIZE, j * SIZE);
                            sums[i][chunk * KEY_BLOCKS + j] = coopLoadT<Sums>(&sums_tile[at], sums_stride);
                        }
                    }
                }
                workgroupBarrier();
            }
        }
        @unroll for (var k = 0u; k < KEY_BLOCKS; k++) {
            if is_working(subgroup) {
                @unroll var weights: array<MatrixA, DOWN>;
                @unroll for (var i = 0u; i < DOWN; i++) {
                    let at = weights_at(first_line + i * SIZE, k * SIZE);
                    weights[i] = coopLoadT<MatrixA>(&weights_tile[at], weights_stride);
                }
                @unroll for (var j = 0u; j < VALUE_BLOCKS; j++) {
                    let at = values_at(k * SIZE, j * SIZE);
                    let block = coopLoadT<MatrixB>(&values_tile[at], values_stride);
                    @unroll for (var i = 0u; i < DOWN; i++) {
                        sums[i][j] = coopMultiplyAdd(weights[i], block, sums[i][j]);
                    }
                }
            }
        }
    }

    total = sum_of_sharers(total);
    @unroll for (var chunk = 0u; chunk < CHUNKS; chunk++) {
{{ store_chunk_of_sums() }}
        for (var quad = first_quad; quad < first_quad + OWN_QUADS; quad++) {
            emit(job, job.first_row + row, chunk * KEYS / 4u + quad, get_sums(sums_at(row, quad * 4u)), largest, total);
        }
        workgroupBarrier();
    }
}
