// Flash attention on tensor cores. A workgroup takes a tile of queries through the keys, a tile at a time. `ACROSS`
// subgroups own the same `DOWN` cooperative matrices of those queries, and each takes every `ACROSS`th of the keys and values.
//
// A cooperative matrix hides which thread holds which sum. So the products go to workgroup memory, where each query has
// a few threads, and come back as weights. Rescaling the sums takes the same way round, so the online softmax puts it off
// until a weight would grow large.
//
// The loop is a software pipeline. A step multiplies the queries by one tile of keys, turns the tile before it into
// weights, and multiplies the weights before those by their values. None of the three waits for another.
#include "parts/cooperative"

#include "parts/attention"

const DOWN = {{ down }}u;
const ACROSS = {{ across }}u;
const ROWS = SUBGROUPS / ACROSS * DOWN * SIZE;
const KEYS = {{ tile_keys }}u;
// The cooperative matrices along a tile of keys, along a query, and along a value.
const KEY_BLOCKS = KEYS / SIZE;
const QUERY_BLOCKS = QUADS * 4u / SIZE;
const VALUE_BLOCKS = VALUE_QUADS * 4u / SIZE;
// Those that are one subgroup's.
const OWN_KEY_BLOCKS = KEY_BLOCKS / ACROSS;
const OWN_VALUE_BLOCKS = VALUE_BLOCKS / ACROSS;
// The sums pass through their tile a chunk of columns at a time.
const CHUNKS = (VALUE_BLOCKS + KEY_BLOCKS - 1u) / KEY_BLOCKS;
// A query's threads share its scores, quad by quad in turn. A thread has that share of one query, or of two.
const SHARERS = select(THREADS / ROWS, 2u, THREADS == ROWS);
const OWN_ROWS = ROWS * SHARERS / THREADS;
const OWN_QUADS = KEYS / 4u / SHARERS;
// The logarithm of the largest weight.
const HEADROOM = 6.0;
const LOG2_E = 1.442695041;

{{ tile("keys", "f16", "KEYS", "QUADS * 4u") }}
{{ tile("values", "f16", "KEYS", "VALUE_QUADS * 4u") }}
// In these two, the matrices of all queries lie side by side, which takes the least padding.
{{ tile("weights", "f16", "SIZE", "ROWS / SIZE * KEYS") }}
{{ tile("sums", "f32", "SIZE", "ROWS / SIZE * KEYS", 32) }}
// The end of the last tile of keys that needed the sums rescaled. The spare words keep a tile that the driver puts
// after this on the 16 bytes that a cooperative load needs.
var<workgroup> rescaled_at: array<atomic<u32>, 4>;

fn weight_at(row: u32, column: u32) -> u32 {
    return weights_at(row % SIZE, row / SIZE * KEYS + column);
}

fn sum_at(row: u32, column: u32) -> u32 {
    return sums_at(row % SIZE, row / SIZE * KEYS + column);
}

// Where a subgroup's `n`th matrix starts, along the keys or along a value.
fn block_start(subgroup: u32, n: u32) -> u32 {
    return (subgroup % ACROSS + n * ACROSS) * SIZE;
}

fn row_of(thread: u32, own_row: u32) -> u32 {
    return thread / SHARERS + own_row * (THREADS / SHARERS);
}

fn column_of(thread: u32, own_quad: u32) -> u32 {
    return (thread % SHARERS + own_quad * SHARERS) * 4u;
}

fn keys_of(first_key: u32, thread: u32, own_quad: u32) -> vec4u {
    return first_key + column_of(thread, own_quad) + vec4u(0u, 1u, 2u, 3u);
}

// Whether every query of the workgroup sees the whole of a tile of keys.
fn sees_all(job: Job, first_key: u32) -> bool {
#if causal
    let least_age = job.horizon + i32(job.first_row) - i32(first_key + KEYS - 1u);
    return (first_key + KEYS <= job.keys_end) & (least_age >= 0) & (u32(least_age) + ROWS + KEYS <= job.window);
#else
    return first_key + KEYS <= job.keys_end;
#endif
}

// Where the driver picks smaller subgroups there are more of them, and the spare ones only move data.
fn is_working(subgroup: u32) -> bool {
    return {{ "subgroup < SUBGROUPS" if subgroup_varies else "true" }};
}

// A query has two sharers or four.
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

// The threads share the loads of a tile of `KEYS` keys or values. Each fetches its own as a step begins, and
// does not touch them until it ends, which would make it wait for the load.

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
#macro fill_tiles()
            // All that the next step reads goes from registers to its place.
            if is_working(subgroup) {
                @unroll for (var i = 0u; i < DOWN; i++) {
                    @unroll for (var j = 0u; j < OWN_KEY_BLOCKS; j++) {
                        let at = sum_at(first_line + i * SIZE, block_start(subgroup, j));
                        coopStoreT(products[i][j], &sums_tile[at], sums_stride);
                    }
                }
            }
            @unroll for (var r = 0u; r < OWN_ROWS; r++) {
                @unroll for (var n = 0u; n < OWN_QUADS; n++) {
                    put_weights(weight_at(row_of(thread, r), column_of(thread, n)), weights[r][n]);
                }
            }
            @unroll for (var trip = 0u; trip < keys_trips; trip++) {
                store_keys(job, multiplied_key, thread, trip, next_keys[trip]);
            }
            @unroll for (var trip = 0u; trip < values_trips; trip++) {
                store_values(job, weighted_key, thread, trip, next_values[trip]);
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
    let first_line = subgroup / ACROSS * DOWN * SIZE;
    @unroll var next_keys: array<keys_Vector, keys_trips>;
    @unroll var next_values: array<values_Vector, values_trips>;
    @unroll for (var trip = 0u; trip < keys_trips; trip++) {
        next_keys[trip] = fetch_keys(job, job.first_key, thread + trip * THREADS);
    }
    if thread == 0u {
        atomicStore(&rescaled_at[0], 0u);
    }

    // The queries stay in registers. They get there through the tile of weights. Here and below, `at` has its own
    // line because naga cannot take an index that is computed inside a cooperative load or store.
    @unroll var own_queries: array<array<MatrixA, QUERY_BLOCKS>, DOWN>;
    @unroll for (var chunk = 0u; chunk < (QUERY_BLOCKS + KEY_BLOCKS - 1u) / KEY_BLOCKS; chunk++) {
        @unroll for (var n = 0u; n < OWN_ROWS * OWN_QUADS; n++) {
            let row = row_of(thread, n / OWN_QUADS);
            let column = column_of(thread, n % OWN_QUADS);
            let found = nearest_of_queries(job, job.first_row + row, min((chunk * KEYS + column) / 4u, QUADS - 1u));
            put_weights(weight_at(row, column), vec4<f16>(found));
        }
        workgroupBarrier();
        if is_working(subgroup) {
            @unroll for (var i = 0u; i < DOWN; i++) {
                @unroll for (var j = 0u; j < min(KEY_BLOCKS, QUERY_BLOCKS - chunk * KEY_BLOCKS); j++) {
                    let at = weight_at(first_line + i * SIZE, j * SIZE);
                    own_queries[i][chunk * KEY_BLOCKS + j] = coopLoadT<MatrixA>(&weights_tile[at], weights_stride);
                }
            }
        }
        workgroupBarrier();
    }

    // The first key of the tile in each stage. Until the pipeline has filled, the later ones have keys that no query sees.
    var multiplied_key = job.first_key;
    var scored_key = job.keys_end;
    var weighted_key = job.keys_end;
    @unroll var products: array<array<Sums, OWN_KEY_BLOCKS>, DOWN>;
    @unroll var weights: array<array<vec4<f16>, OWN_QUADS>, OWN_ROWS>;
    @unroll var sums: array<array<Sums, OWN_VALUE_BLOCKS>, DOWN>;
    @unroll var largest: array<f32, OWN_ROWS>;
    @unroll var total: array<f32, OWN_ROWS>;
    @unroll var rescale: array<f32, OWN_ROWS>;
    @unroll for (var r = 0u; r < OWN_ROWS; r++) {
        largest[r] = LOWEST;
    }
    loop {
        // After a rescaling this is done again, as that has written over the products.
{{ fill_tiles() }}
        // This loop ends whenever the sums need rescaling. A branch inside it would have the driver copy the sums in every step.
        loop {
            @unroll for (var trip = 0u; trip < keys_trips; trip++) {
                next_keys[trip] = fetch_keys(job, multiplied_key + KEYS, thread + trip * THREADS);
            }
            @unroll for (var trip = 0u; trip < values_trips; trip++) {
                next_values[trip] = fetch_values(job, scored_key, thread + trip * THREADS);
            }
            @unroll var scored: array<array<vec4f, OWN_QUADS>, OWN_ROWS>;
            @unroll for (var r = 0u; r < OWN_ROWS; r++) {
                @unroll for (var n = 0u; n < OWN_QUADS; n++) {
                    let row = row_of(thread, r);
                    let found = get_sums(sum_at(row, column_of(thread, n)));
                    scored[r][n] = all_scores(job, vec4(job.first_row + row), keys_of(scored_key, thread, n), found);
                }
            }
            if !sees_all(job, scored_key) {
                @unroll for (var r = 0u; r < OWN_ROWS; r++) {
                    @unroll for (var n = 0u; n < OWN_QUADS; n++) {
                        let rows = vec4(job.first_row + row_of(thread, r));
                        scored[r][n] = seen_scores(job, rows, keys_of(scored_key, thread, n), scored[r][n]);
                    }
                }
            }

            if is_working(subgroup) {
                @unroll for (var n = 0u; n < DOWN * OWN_KEY_BLOCKS; n++) {
                    products[n / OWN_KEY_BLOCKS][n % OWN_KEY_BLOCKS] = Sums();
                }
                @unroll for (var k = 0u; k < QUERY_BLOCKS; k++) {
                    @unroll for (var j = 0u; j < OWN_KEY_BLOCKS; j++) {
                        let at = keys_at(block_start(subgroup, j), k * SIZE);
                        let block = coopLoad<MatrixB>(&keys_tile[at], keys_stride);
                        @unroll for (var i = 0u; i < DOWN; i++) {
                            products[i][j] = coopMultiplyAdd(own_queries[i][k], block, products[i][j]);
                        }
                    }
                }
                @unroll for (var k = 0u; k < KEY_BLOCKS; k++) {
                    @unroll var own_weights: array<MatrixA, DOWN>;
                    @unroll for (var i = 0u; i < DOWN; i++) {
                        let at = weight_at(first_line + i * SIZE, k * SIZE);
                        own_weights[i] = coopLoadT<MatrixA>(&weights_tile[at], weights_stride);
                    }
                    @unroll for (var j = 0u; j < OWN_VALUE_BLOCKS; j++) {
                        let at = values_at(k * SIZE, block_start(subgroup, j));
                        let block = coopLoadT<MatrixB>(&values_tile[at], values_stride);
                        @unroll for (var i = 0u; i < DOWN; i++) {
                            sums[i][j] = coopMultiplyAdd(own_weights[i], block, sums[i][j]);
                        }
                    }
                }
            }

            var needs_rescaling = false;
            @unroll for (var r = 0u; r < OWN_ROWS; r++) {
                var peaks = scored[r][0];
                @unroll for (var n = 1u; n < OWN_QUADS; n++) {
                    peaks = max(peaks, scored[r][n]);
                }
                let peak = max_of_sharers(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
                let grows = peak - HEADROOM > largest[r];
                needs_rescaling |= grows & (total[r] > 0.0);
                rescale[r] = select(1.0, exp2((largest[r] - peak) * LOG2_E), grows);
                largest[r] = select(largest[r], peak, grows);
                total[r] *= rescale[r];
                @unroll for (var n = 0u; n < OWN_QUADS; n++) {
                    let own = exp2((scored[r][n] - largest[r]) * LOG2_E);
                    total[r] += (own.x + own.y) + (own.z + own.w);
                    weights[r][n] = vec4<f16>(own);
                }
            }
            weighted_key = scored_key;
            scored_key = multiplied_key;
            multiplied_key += KEYS;
            if needs_rescaling {
                atomicStore(&rescaled_at[0], multiplied_key);
            }
            workgroupBarrier();

            let stops = (scored_key >= job.keys_end + KEYS) | (atomicLoad(&rescaled_at[0]) == multiplied_key);
{{ fill_tiles() }}
            continuing {
                break if stops;
            }
        }

        let is_done = scored_key >= job.keys_end + KEYS;
        @unroll for (var chunk = 0u; chunk < CHUNKS; chunk++) {
            if is_working(subgroup) {
                @unroll for (var i = 0u; i < DOWN; i++) {
                    @unroll for (var j = 0u; j < min(OWN_KEY_BLOCKS, OWN_VALUE_BLOCKS - chunk * OWN_KEY_BLOCKS); j++) {
                        let at = sum_at(first_line + i * SIZE, block_start(subgroup, j));
                        coopStoreT(sums[i][chunk * OWN_KEY_BLOCKS + j], &sums_tile[at], sums_stride);
                    }
                }
            }
            workgroupBarrier();
            @unroll for (var r = 0u; r < OWN_ROWS; r++) {
                let whole = sum_of_sharers(total[r]);
                for (var n = 0u; n < OWN_QUADS; n++) {
                    let row = row_of(thread, r);
                    let column = column_of(thread, n);
                    let own = get_sums(sum_at(row, column));
                    if is_done {
                        emit(job, job.first_row + row, (chunk * KEYS + column) / 4u, own, largest[r], whole);
                    } else {
                        put_sums(sum_at(row, column), own * rescale[r]);
                    }
                }
            }
            workgroupBarrier();
            if is_working(subgroup) {
                @unroll for (var i = 0u; i < DOWN; i++) {
                    @unroll for (var j = 0u; j < min(OWN_KEY_BLOCKS, OWN_VALUE_BLOCKS - chunk * OWN_KEY_BLOCKS); j++) {
                        let at = sum_at(first_line + i * SIZE, block_start(subgroup, j));
                        sums[i][chunk * OWN_KEY_BLOCKS + j] = coopLoadT<Sums>(&sums_tile[at], sums_stride);
                    }
                }
            }
            workgroupBarrier();
        }
        if is_done {
            return;
        }
    }
}
