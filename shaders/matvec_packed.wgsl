// A matrix-vector product (GEMV) of a few rows and a large packed weight, which reads the weight once.
//
// The workgroup takes k a stretch at a time, and first stages that stretch of each row in workgroup memory. A team of
// threads owns four columns, and each member takes a run of their sub-blocks.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

#include "parts/staged_bytes" if is_integer else "parts/staged_floats"

const ROWS = {{ rows }}u;
const TEAM = {{ team }}u;
const TEAMS = {{ teams }}u;
const THREADS = TEAM * TEAMS;
// In sub-blocks.
const RUN = {{ run }}u;
const STRETCH = TEAM * RUN;

// This holds the stretch, with a plane for each vector of a staged sub-block, and in the end each member's sums. Those
// are by slot and then by team. A slot is one row or, for a norm, the squares of the rows. Spare places spread the banks.
const PLANE = ROWS * STRETCH + ROWS * STRETCH / 8u;
const SLOTS = {{ "ROWS + 1u" if normed else "ROWS" }};
const STRIDE = TEAM + 1u;
var<workgroup> room: array<vec4u, max((STAGED_VECTORS + 1u) * PLANE, SLOTS * TEAMS * STRIDE)>;
// A team's sums are first added up into this many.
const SHARES = 8u;

fn stage(job: Job, first_k: u32, number: u32) {
    let k = first_k + number % STRETCH * 16u;
    let kept = min(k, job.k_end - 16u);
    let place = place_a(job, number / STRETCH, kept);
    var x = mat4x4f();
    var squares = 0.0;
    @unroll for (var quad = 0u; quad < 4u; quad++) {
        x[quad] = fetch_a(place, quad * 4u);
#if normed
        // A norm scales a whole row, so it can wait for the sums.
        squares += dot(x[quad], x[quad]);
        x[quad] *= load_norm_weight(kept + quad * 4u);
#endif
    }
    let own = staged(x);
    room[number + number / 8u] = bitcast<vec4u>(vec4f(own.scale, own.sum, select(0.0, squares, k < job.k_end), 0.0));
    @unroll for (var n = 0u; n < STAGED_VECTORS; n++) {
        room[(n + 1u) * PLANE + number + number / 8u] = own.vectors[n];
    }
}

fn factors_at(number: u32) -> vec4f {
    return bitcast<vec4f>(room[number + number / 8u]);
}

fn staged_at(number: u32) -> Staged {
    var own = Staged();
    own.scale = factors_at(number).x;
    own.sum = factors_at(number).y;
    @unroll for (var n = 0u; n < STAGED_VECTORS; n++) {
        own.vectors[n] = room[(n + 1u) * PLANE + number + number / 8u];
    }
    return own;
}

fn first_of_pair(pair: u32) -> u32 {
    return (pair / b_pair_gap * 2u * b_pair_gap) | (pair % b_pair_gap);
}

// Which of the stretch a part of a member's run is. With `|` for `+`, the compiler sees which loads are the same.
fn sub_block_of(member: u32, part: u32) -> u32 {
    return first_of_pair(member * (RUN / 2u)) | first_of_pair(part / 2u) | (part % 2u * b_pair_gap);
}

fn weight_at(job: Job, column: u32, first_k: u32, sub_block: u32) -> SubBlock {
    const IN_SPAN = b_span / 16u;
    let start = (job.b_base + min(job.b_outer + column, p.b_size - 1u) * p.b_outer_stride) / b_span;
    let span = min(first_k / b_span + sub_block / IN_SPAN, job.k_end / b_span - 1u);
    return b_decode(b_fields(start + span), sub_block % IN_SPAN);
}

fn total_of(slot: u32, team: u32) -> vec4f {
    var total = vec4f();
    @unroll for (var n = 0u; n < SHARES; n++) {
        total += bitcast<vec4f>(room[(slot * TEAMS + team) * STRIDE + n]);
    }
    return total;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let group = group_index(id);
    if !has_job(group) {
        return;
    }
    let job = job_of(group);
    // The remainder changes nothing, but tells the compiler the range.
    let thread = local % THREADS;
    let member = thread % TEAM;
    let team = thread / TEAM;
    @unroll var sums: array<vec4f, SLOTS>;

    for (var first_k = job.k_begin; first_k < job.k_end; first_k += STRETCH * 16u) {
#if loads_early
        // The weights travel while the stretch is staged.
        @unroll var weights: array<array<SubBlock, RUN>, 4>;
        @unroll for (var n = 0u; n < 4u * RUN; n++) {
            weights[n / RUN][n % RUN] = weight_at(job, team * 4u + n / RUN, first_k, sub_block_of(member, n % RUN));
        }
#endif
        @unroll for (var trip = 0u; trip < (ROWS * STRETCH + THREADS - 1u) / THREADS; trip++) {
            if thread + trip * THREADS < ROWS * STRETCH {
                stage(job, first_k, thread + trip * THREADS);
            }
        }
        workgroupBarrier();

        @unroll var own: array<array<Staged, ROWS>, RUN>;
        @unroll for (var part = 0u; part < RUN; part++) {
            @unroll for (var row = 0u; row < ROWS; row++) {
                own[part][row] = staged_at(row * STRETCH + sub_block_of(member, part));
#if normed
                sums[ROWS][row] += factors_at(row * STRETCH + sub_block_of(member, part)).z;
#endif
            }
        }
        @rollable for (var column = 0u; column < 4u; column++) {
            @unroll var products: array<f32, ROWS>;
            @unroll for (var part = 0u; part < RUN; part++) {
                let weight = {{ "weights[column][part]" if loads_early else "weight_at(job, team * 4u + column, first_k, sub_block_of(member, part))" }};
                let exists = first_k + sub_block_of(member, part) * 16u < job.k_end;
                @unroll for (var row = 0u; row < ROWS; row++) {
                    products[row] = select(products[row], add_product(products[row], own[part][row], weight), exists);
                }
            }
            // Each sum comes to the last lane in its turn.
            @unroll for (var row = 0u; row < ROWS; row++) {
                sums[row] = vec4f(sums[row].yzw, sums[row].x + products[row]);
            }
        }
        workgroupBarrier();
    }

    @unroll for (var slot = 0u; slot < SLOTS; slot++) {
        room[(slot * TEAMS + team) * STRIDE + member] = bitcast<vec4u>(sums[slot]);
    }
    workgroupBarrier();
    for (var at = thread; at < SLOTS * TEAMS * SHARES; at += THREADS) {
        let first = at / SHARES * STRIDE + at % SHARES;
        var share = vec4f();
        @unroll for (var n = 0u; n < TEAM / SHARES; n++) {
            share += bitcast<vec4f>(room[first + n * SHARES]);
        }
        room[first] = bitcast<vec4u>(share);
    }
    workgroupBarrier();
    if thread < ROWS * TEAMS {
        let row = thread / TEAMS;
        var total = total_of(row, thread % TEAMS);
#if normed
        total *= inverseSqrt(total_of(ROWS, 0u)[row] / f32(p.k) + bitcast<f32>(p.epsilon));
#endif
        emit(job, row, thread % TEAMS * 4u, total);
    }
}
