// The product of a few rows and a large packed weight, which reads the weight once. Staging all of them in each workgroup
// would take longer than multiplying them, so `stage_rows.wgsl` has done that, and the loop needs no barrier.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

#include "parts/staged"

#include "parts/staged_product"

#include "parts/runs"

var<workgroup> room: array<vec4u, ROOM_FOR_SUMS>;

fn staged_vector(plane: u32, number: u32) -> vec4u {
    return load_planes((plane * p.plane + number) * 4u);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
#include "parts/job_start"
    let member = thread % TEAM;
    let team = thread / TEAM;
    @unroll var sums: array<vec4f, ROWS>;
    var squares = vec4f();

    for (var first_k = job.k_begin; first_k < job.k_end; first_k += STRETCH * 16u) {
        @unroll var weights: array<array<SubBlock, RUN>, 4>;
        @unroll for (var n = 0u; n < 4u * RUN; n++) {
            weights[n / RUN][n % RUN] = weight_at(job, team * 4u + n / RUN, first_k, sub_block_of(member, n % RUN));
        }
        @unroll for (var part = 0u; part < RUN; part++) {
            let k = first_k + sub_block_of(member, part) * 16u;
            let exists = k < job.k_end;
            @unroll for (var row = 0u; row < ROWS; row++) {
                let x = staged_at((job.a_base + min(row, p.a_size - 1u) * p.k + min(k, job.k_end - 16u)) / 16u);
                squares[row] += select(0.0, x.squares, exists);
                @unroll for (var column = 0u; column < 4u; column++) {
                    let sum = sums[row][column];
                    sums[row][column] = select(sum, add_product(sum, x, weights[column][part]), exists);
                }
            }
        }
    }

    @unroll for (var row = 0u; row < ROWS; row++) {
        hand_in(row, team, member, sums[row]);
    }
#if normed
    hand_in(ROWS, team, member, squares);
#endif
    emit_totals(job, thread);
}
