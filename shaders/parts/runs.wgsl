// What the matvecs of a packed weight share. A team of threads owns four columns, and takes k a *stretch* at a time. Each
// member takes a *run* of their sub-blocks.
const ROWS = {{ rows }}u;
const TEAM = {{ team }}u;
const TEAMS = {{ teams }}u;
const THREADS = TEAM * TEAMS;
// In sub-blocks.
const RUN = {{ run }}u;
const STRETCH = TEAM * RUN;

// In the end, the kernel's `room` holds each member's sums, by slot and then by team. A slot is one row or, for a norm,
// the squares of the rows. Spare places spread the banks.
const SLOTS = {{ "ROWS + 1u" if normed else "ROWS" }};
const STRIDE = TEAM + 1u;
const ROOM_FOR_SUMS = SLOTS * TEAMS * STRIDE;
// A team's sums are first added up into this many.
const SHARES = 8u;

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

fn hand_in(slot: u32, team: u32, member: u32, sums: vec4f) {
    room[(slot * TEAMS + team) * STRIDE + member] = bitcast<vec4u>(sums);
}

fn total_of(slot: u32, team: u32) -> vec4f {
    var total = vec4f();
    @unroll for (var n = 0u; n < SHARES; n++) {
        total += bitcast<vec4f>(room[(slot * TEAMS + team) * STRIDE + n]);
    }
    return total;
}

// Adds up the sums that were handed in, and gives them to the epilogue.
fn emit_totals(job: Job, thread: u32) {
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
