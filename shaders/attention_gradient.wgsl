// The backward pass of flash attention. A workgroup owns 64 queries or 64 keys, and goes through the others 32 at a time. It
// computes their weights again, from each query's log-sum-exp.
//
// Both cases are one algorithm. Each side has a *first* matrix (queries or keys), whose product gives the scores, and a
// *second* (the gradient or the values), whose product gives the gradient by the weights. Each thread has four of the own
// rows, as the lanes of its vectors. `ACROSS` threads share those: each takes four of the others, and then sums some columns.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/ragged"

const ACROSS = 8u;
const DOWN = 16u;
const THREADS = ACROSS * DOWN;
const OWN = 4u * DOWN;
const OTHERS = 4u * ACROSS;
// A quad is four numbers of a row. A workgroup sums one slice of them.
const OWN_QUADS = {{ own_quads }}u;
const SLICE = OWN_QUADS * ACROSS;
// The spare column spreads the banks.
const STRIDE = OWN + OTHERS + 1u;
const WEIGHTS = OTHERS * DOWN;

// It holds `ACROSS` quads of all rows, or else a tile of weights and then a slice of the other rows.
var<workgroup> tile: array<vec4f, max(ACROSS * STRIDE, WEIGHTS + OTHERS * SLICE)>;

// For each of a thread's others, its own four rows.
alias Block = array<vec4f, 4>;
// For each of its quads, the columns of those rows.
alias Sums = array<mat4x4f, OWN_QUADS>;

struct Job {
    batch: u32,
    first_own: u32,
    first_quad: u32,
    // The others are the same split of those that the own rows meet.
    first_other: u32,
    others_end: u32,
    // The last key that query 0 sees.
    horizon: i32,
}
#set own_first = "keys" if by_keys else "queries"
#set own_second = "values" if by_keys else "gradient"
#set other_first = "queries" if by_keys else "keys"
#set other_second = "gradient" if by_keys else "values"

fn job_of(group: u32) -> Job {
    var job = Job();
    let own_tile = group / p.splits / p.slices;
    job.batch = own_tile / p.tiles;
    job.first_own = own_tile % p.tiles * OWN;
    job.first_quad = group / p.splits % p.slices * SLICE;
    var end = p.{{ other_first }}_rows;
#if causal
    job.horizon = i32(p.causal);
    #if position
    job.horizon += clamp(index_from_{{ position }}(load_first_position(locate_first_position(0u))), -0x20000000, 0x20000000);
    #endif
    let first = i32(job.first_own) {{ "- job.horizon" if by_keys else "+ job.horizon + 1 - i32(p.window)" }};
    let own_rows = min(OWN, p.{{ own_first }}_rows - job.first_own);
    end = min(end, u32(max(first + i32(own_rows + p.window - 1u), 0)));
    job.first_other = min(end, u32(max(first, 0)));
#endif
    let share = (end - job.first_other + p.splits * OTHERS - 1u) / (p.splits * OTHERS) * OTHERS;
    job.first_other += group % p.splits * share;
    job.others_end = min(end, job.first_other + share);
    return job;
}
#for operand in [queries, keys, values, gradient]
#filter replace("OPERAND", operand.name)

// Zeros from the row `end` on, and past the last column.
fn quad_of_OPERAND(job: Job, row: u32, end: u32, quad: u32) -> vec4f {
    let start = locate_OPERAND(job.batch) + min(row, p.OPERAND_rows - 1u) * p.OPERAND_row_step;
    let columns = quad * 4u + vec4u(0u, 1u, 2u, 3u);
    #if operand.lanes == 4
    let found = load_OPERAND(start + min(columns.x, p.OPERAND_columns - 4u));
    #else
    let at = start + min(columns, vec4u(p.OPERAND_columns - 1u)) * p.OPERAND_column_step;
    let found = vec4f(load_OPERAND(at.x), load_OPERAND(at.y), load_OPERAND(at.z), load_OPERAND(at.w));
    #endif
    return select(vec4f(), found, (columns < vec4u(p.OPERAND_columns)) & vec4(row < end));
}
#endfilter
#endfor
#for own, other in [[own_first, other_first], [own_second, other_second]]

// The dot products of a thread's rows.
fn times_{{ other }}(job: Job, thread: u32, first_other: u32) -> Block {
    let across = thread % ACROSS;
    let down = thread / ACROSS;
    var products = Block();
    for (var first_quad = 0u; first_quad * 4u < p.{{ own }}_columns; first_quad += ACROSS) {
        @unroll for (var n = 0u; n < OWN / DOWN; n++) {
            tile[across * STRIDE + down + n * DOWN] = quad_of_{{ own }}(job, job.first_own + down + n * DOWN, p.{{ own }}_rows, first_quad + across);
        }
        @unroll for (var n = 0u; n < OTHERS / DOWN; n++) {
            tile[across * STRIDE + OWN + down + n * DOWN] = quad_of_{{ other }}(job, first_other + down + n * DOWN, job.others_end, first_quad + across);
        }
        workgroupBarrier();
        @rollable for (var quad = 0u; quad < ACROSS; quad++) {
            let at = quad * STRIDE + down;
            let rows = transpose(mat4x4f(tile[at], tile[at + DOWN], tile[at + 2u * DOWN], tile[at + 3u * DOWN]));
            @unroll for (var j = 0u; j < 4u; j++) {
                let column = tile[quad * STRIDE + OWN + across + j * ACROSS];
                @unroll for (var lane = 0u; lane < 4u; lane++) {
                    products[j] += rows[lane] * column[lane];
                }
            }
        }
        workgroupBarrier();
    }
    return products;
}

// Adds the other rows, so weighted, to a thread's sums.
fn add_{{ other }}(job: Job, thread: u32, first_other: u32, weights: Block, before: Sums) -> Sums {
    let across = thread % ACROSS;
    let down = thread / ACROSS;
    @unroll for (var j = 0u; j < 4u; j++) {
        tile[(across + j * ACROSS) * DOWN + (down ^ across)] = weights[j];
    }
    @unroll for (var n = 0u; n < OTHERS * SLICE / THREADS; n++) {
        let slot = thread + n * THREADS;
        tile[WEIGHTS + slot] = quad_of_{{ other }}(job, first_other + slot / SLICE, job.others_end, job.first_quad + slot % SLICE);
    }
    workgroupBarrier();
    var sums = before;
    for (var first = 0u; first < OTHERS; first += ACROSS) {
        @rollable for (var row = 0u; row < ACROSS; row++) {
            let weight = tile[(first + row) * DOWN + (down ^ row)];
            @unroll for (var n = 0u; n < OWN_QUADS; n++) {
                let quad = tile[WEIGHTS + (first + row) * SLICE + across + n * ACROSS];
                sums[n] += mat4x4f(weight * quad.x, weight * quad.y, weight * quad.z, weight * quad.w);
            }
        }
    }
    workgroupBarrier();
    return sums;
}
#endfor

// See `AttentionGradient` in ir/attention_gradient.rs.
fn statistic(job: Job, rows: vec4u, which: u32) -> vec4f {
    let at = locate_statistics(job.batch) + rows * p.statistics_row_step + which * p.statistics_column_step;
    return vec4f(load_statistics(at.x), load_statistics(at.y), load_statistics(at.z), load_statistics(at.w));
}

// For four queries, each with its key: the weights, and the gradients by their dot products.
fn weigh(job: Job, query: vec4u, key: vec4u, products: vec4f, by_weights: vec4f) -> mat2x4f {
    let rows = min(query, vec4u(p.queries_rows - 1u));
    var seen = (query == rows) & (key < vec4u(p.keys_rows));
    var slope = vec4f(bitcast<f32>(p.scale));
    var score = products * slope;
#if is_capped
    score /= bitcast<f32>(p.softcap);
    score = vec4f(tanh_f32(score.x), tanh_f32(score.y), tanh_f32(score.z), tanh_f32(score.w));
    slope *= 1.0 - score * score;
    score *= bitcast<f32>(p.softcap);
#endif
#if mask
    let at = locate_mask(job.batch) + rows * p.mask_row_step + min(key, vec4u(p.keys_rows - 1u)) * p.mask_column_step;
    let masks = vec4(load_mask(at.x), load_mask(at.y), load_mask(at.z), load_mask(at.w));
    {{ "score += masks;" if mask == "f32" else "seen &= masks != vec4u();" }}
#endif
#if causal
    // The age of a later key wraps around.
    seen &= u32(job.horizon) + query - key < vec4u(p.window);
#endif
    let weights = exp_vec4f(score - statistic(job, rows, 0u)) * statistic(job, rows, 1u);
    let by_products = weights * (by_weights - statistic(job, rows, 2u)) * slope;
    return mat2x4f(select(vec4f(), weights, seen), select(vec4f(), by_products, seen));
}

// Gives the epilogue a thread's part of one matrix, which has `width` columns from `first_column` of the result on.
fn emit(job: Job, thread: u32, split: u32, sums: Sums, first_column: u32, width: u32) {
    let all_columns = p.keys_columns{{ " + p.values_columns" if by_keys else "" }};
    @unroll for (var n = 0u; n < OWN_QUADS; n++) {
        let column = (job.first_quad + thread % ACROSS + n * ACROSS) * 4u;
        var by_row = transpose(sums[n]);
        for (var row = job.first_own + thread / ACROSS; row < min(job.first_own + OWN, p.{{ own_first }}_rows) && column < width; row += DOWN) {
            let start = split * p.len + (job.batch * p.{{ own_first }}_rows + row) * all_columns + first_column;
            epilogue_some(start + column, 1u, width - column, by_row[0]);
            by_row = mat4x4f(by_row[1], by_row[2], by_row[3], by_row[0]);
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group);
    // The remainder changes nothing, but tells the compiler the range.
    let thread = local % THREADS;
    let own = job.first_own + thread / ACROSS + vec4u(0u, 1u, 2u, 3u) * DOWN;
    var by_first = Sums();
    var by_second = Sums();
    for (var first_other = job.first_other; first_other < job.others_end; first_other += OTHERS) {
        var weights = times_{{ other_first }}(job, thread, first_other);
        var by_products = times_{{ other_second }}(job, thread, first_other);
        @unroll for (var j = 0u; j < 4u; j++) {
            let other = vec4u(first_other + thread % ACROSS + j * ACROSS);
            let both = weigh(job, {{ "other, own" if by_keys else "own, other" }}, weights[j], by_products[j]);
            weights[j] = both[0];
            by_products[j] = both[1];
        }
        by_first = add_{{ other_first }}(job, thread, first_other, by_products, by_first);
#if by_keys
        by_second = add_gradient(job, thread, first_other, weights, by_second);
#endif
    }
    emit(job, thread, group % p.splits, by_first, 0u, p.keys_columns);
#if by_keys
    emit(job, thread, group % p.splits, by_second, p.keys_columns, p.values_columns);
#endif
}
