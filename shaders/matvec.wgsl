// A matrix-vector product (GEMV) for a few rows, which reads the matrix once. A team of threads owns four columns,
// and the members share k between them, some quads on each trip.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

#set has_blocks = b.lanes == 16
alias Vector = vec4<{{ type }}>;
const ROWS = {{ rows }}u;
const TEAM = {{ team }}u;
const TEAMS = {{ teams }}u;
const THREADS = TEAM * TEAMS;
// A quad is four steps of k. These are in one trip.
const QUADS = {{ quads }}u;

// Each member's sums, by slot and then by team. A slot is one row or, for a norm, the squares of the rows.
const SLOTS = {{ "ROWS + 1u" if normed else "ROWS" }};
const STRIDE = select(TEAM, TEAM + 1u, TEAM >= 8u);
var<workgroup> by_member: array<Vector, SLOTS * TEAMS * STRIDE>;
#set is_large = team > 16
#if is_large
// The same, once the members of a large team are added up into a few shares.
const SHARES = 8u;
var<workgroup> by_share: array<Vector, SLOTS * TEAMS * SHARES>;
#endif

fn total_of(slot: u32, team: u32) -> Vector {
    var total = Vector(0);
#if is_large
    @unroll for (var n = 0u; n < SHARES; n++) {
        total += by_share[(slot * TEAMS + team) * SHARES + n];
    }
#else
    @unroll for (var n = 0u; n < TEAM; n++) {
        total += by_member[(slot * TEAMS + team) * STRIDE + n];
    }
#endif
    return total;
}

// Where a quad of the trip at `k` is. The members' loads lie side by side.
fn k_of(k: u32, quad: u32) -> u32 {
    return k + quad * 4u / b_width * b_width * TEAM + quad * 4u % b_width;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
#include "parts/job_start"
    // Neighbouring threads read neighbours in memory.
    let member = {{ "thread % TEAM" if b.along_k else "thread / TEAMS" }};
    let team = {{ "thread / TEAM" if b.along_k else "thread % TEAMS" }};
    let column = team * 4u;
    @unroll var sums: array<Vector, SLOTS>;

    for (var k = job.k_begin + member * b_width; k < job.k_end; k += TEAM * QUADS * 4u) {
        @unroll var a: array<array<Vector, QUADS>, ROWS>;
        @unroll for (var quad = 0u; quad < QUADS; quad++) {
            @unroll for (var row = 0u; row < ROWS; row++) {
#if has_blocks
                a[row][quad] = fetch_a(place_a(job, row, k), quad * 4u);
#else
                a[row][quad] = trimmed_a(job, row, k_of(k, quad));
#endif
#if normed
                // A norm scales a whole row, so it can wait for the sums.
                sums[ROWS][row] += dot(a[row][quad], a[row][quad]);
                a[row][quad] *= load_norm_weight({{ "k_of(k, quad)" if has_blocks else "min(k_of(k, quad), p.k - 4u)" }});
#endif
            }
        }

        // For each quad, four lines as the matrix lies: its columns, or else its steps of k.
        @unroll var b: array<array<Vector, 4>, QUADS>;
#if has_blocks
        var scales = vec4f();
        var offsets = vec4f();
#endif
        @unroll for (var line = 0u; line < 4u; line++) {
#if has_blocks
            let sub_block = fetch_b(place_b(job, column + line, k), 0u);
            scales[line] = sub_block.scale;
            offsets[line] = sub_block.offset;
            @unroll for (var quad = 0u; quad < QUADS; quad++) {
                b[quad][line] = b_levels(sub_block.codes[quad]);
            }
#elif b.lanes == 8
            @unroll for (var pair = 0u; pair < QUADS / 2u; pair++) {
                let bits = trimmed_b(job, column + line, k_of(k, 2u * pair));
                b[2u * pair][line] = four_{{ b.dtype }}(bits.xy);
                b[2u * pair + 1u][line] = four_{{ b.dtype }}(bits.zw);
            }
#else
            @unroll for (var quad = 0u; quad < QUADS; quad++) {
                b[quad][line] = trimmed_b(job, {{ "column + line, k_of(k, quad)" if b.along_k else "column, k_of(k, quad) + line" }});
            }
#endif
        }

        @unroll for (var row = 0u; row < ROWS; row++) {
            var products = Vector(0);
            @unroll for (var quad = 0u; quad < QUADS; quad++) {
                @unroll for (var n = 0u; n < 4u; n++) {
#if b.along_k
                    products += a[row][quad][n] * vec4(b[quad][0][n], b[quad][1][n], b[quad][2][n], b[quad][3][n]);
#else
                    products += a[row][quad][n] * b[quad][n];
#endif
                }
            }
#if has_blocks
            products = products * scales + dot(a[row][0] + a[row][1] + a[row][2] + a[row][3], vec4f(1.0)) * offsets;
#endif
            sums[row] += products;
        }
    }

    @unroll for (var slot = 0u; slot < SLOTS; slot++) {
        by_member[(slot * TEAMS + team) * STRIDE + member] = sums[slot];
    }
    workgroupBarrier();
#if is_large
    for (var at = thread; at < SLOTS * TEAMS * SHARES; at += THREADS) {
        var share = Vector(0);
        @unroll for (var n = 0u; n < TEAM / SHARES; n++) {
            share += by_member[at / SHARES * STRIDE + at % SHARES + n * SHARES];
        }
        by_share[at] = share;
    }
    workgroupBarrier();
#endif
    for (var at = thread; at < ROWS * TEAMS; at += THREADS) {
        let row = at / TEAMS;
        var total = total_of(row, at % TEAMS);
#if normed
        let squares = total_of(ROWS, at % TEAMS)[row];
        total *= inverseSqrt(squares / f32(p.k) + bitcast<f32>(p.epsilon));
#endif
        emit(job, row, at % TEAMS * 4u, total);
    }
}
