// A matrix-vector product (GEMV) of one row and a large packed weight. The workgroup first stages each stretch of the
// row in workgroup memory. A team owns four columns.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

#include "parts/staged"

#include "parts/staging"

#include "parts/staged_product"

#include "parts/runs"

// This first holds the stretch, with a plane for each vector of a staged sub-block. Spare places spread the banks.
const PLANE = STRETCH + STRETCH / 8u;
var<workgroup> room: array<vec4u, max((STAGED_VECTORS + 1u) * PLANE, ROOM_FOR_SUMS)>;

fn stage(job: Job, first_k: u32, number: u32) {
    let k = first_k + number * 16u;
    let kept = min(k, job.k_end - 16u);
    let place = place_a(job, 0u, kept);
    var x = mat4x4f();
    @unroll for (var quad = 0u; quad < 4u; quad++) {
        x[quad] = fetch_a(place, quad * 4u);
    }
    let own = staged(x, kept);
    room[number + number / 8u] = bitcast<vec4u>(vec4f(own.scale, own.sum, select(0.0, own.squares, k < job.k_end), 0.0));
    @unroll for (var n = 0u; n < STAGED_VECTORS; n++) {
        room[(n + 1u) * PLANE + number + number / 8u] = own.vectors[n];
    }
}

fn staged_vector(plane: u32, number: u32) -> vec4u {
    return room[plane * PLANE + number + number / 8u];
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
#include "parts/job_start"
    let member = thread % TEAM;
    let team = thread / TEAM;
    var sums = vec4f();
    var squares = 0.0;

    for (var first_k = job.k_begin; first_k < job.k_end; first_k += STRETCH * 16u) {
#if loads_early
        // The weights travel while the stretch is staged.
        @unroll var weights: array<array<SubBlock, RUN>, 4>;
        @unroll for (var n = 0u; n < 4u * RUN; n++) {
            weights[n / RUN][n % RUN] = weight_at(job, team * 4u + n / RUN, first_k, sub_block_of(member, n % RUN));
        }
#endif
        @unroll for (var trip = 0u; trip < (STRETCH + THREADS - 1u) / THREADS; trip++) {
            if thread + trip * THREADS < STRETCH {
                stage(job, first_k, thread + trip * THREADS);
            }
        }
        workgroupBarrier();

        @unroll var own: array<Staged, RUN>;
        @unroll for (var part = 0u; part < RUN; part++) {
            own[part] = staged_at(sub_block_of(member, part));
            squares += own[part].squares;
        }
        @rollable for (var column = 0u; column < 4u; column++) {
            var product = 0.0;
            @unroll for (var part = 0u; part < RUN; part++) {
                let weight = {{ "weights[column][part]" if loads_early else "weight_at(job, team * 4u + column, first_k, sub_block_of(member, part))" }};
                let exists = first_k + sub_block_of(member, part) * 16u < job.k_end;
                product = select(product, add_product(product, own[part], weight), exists);
            }
            // Each sum comes to the last lane in its turn.
            sums = vec4f(sums.yzw, sums.x + product);
        }
        workgroupBarrier();
    }

    hand_in(0u, team, member, sums);
#if normed
    hand_in(ROWS, team, member, vec4f(squares, 0.0, 0.0, 0.0));
#endif
    emit_totals(job, thread);
}
