// Softmax, log-softmax, layer norm or RMS norm. A team of threads holds a row in its registers,
// so the row is read once and written once.

#include "parts/bindings"

#include "parts/epilogue"

#import "parts/team" as team
#set exponential = kind == "softmax" or kind == "log_softmax"
{{ team.threads("f32") }}
{{ team.combine("team_sum", "f32", "add_f32", "subgroupShuffleXor") }}
#if exponential
{{ team.combine("team_max", "f32", "max", "subgroupShuffleXor") }}
#endif
#set chunk = "vec4f" if epilogue.lanes == 4 else "f32"
// A thread holds some chunks of its row, each of one element or four.
alias Chunk = {{ chunk }};
const CHUNKS = {{ chunks }}u;
const LANES = {{ epilogue.lanes }}u;
#if epilogue.lanes == 4
fn first_of(chunk: Chunk) -> f32 { return chunk.x; }
fn sum_of(chunk: Chunk) -> f32 { return (chunk.x + chunk.y) + (chunk.z + chunk.w); }
fn max_of(chunk: Chunk) -> f32 { return max(max(chunk.x, chunk.y), max(chunk.z, chunk.w)); }
#else
fn first_of(chunk: Chunk) -> f32 { return chunk; }
fn sum_of(chunk: Chunk) -> f32 { return chunk; }
fn max_of(chunk: Chunk) -> f32 { return chunk; }
#endif

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let row = group * (THREADS / p.team) + team_of(thread);
    // A team past the last row holds nothing, but still meets the barriers.
    let length = select(0u, p.length, row < p.rows);
    let start = locate_rows(min(row, p.rows - 1u));
    @rollable var at: array<u32, CHUNKS>;
    @rollable var x: array<Chunk, CHUNKS>;
    @rollable for (var n = 0u; n < CHUNKS; n++) {
        at[n] = (member_of(thread) + n * p.team) * LANES;
        if at[n] < length { x[n] = load_input(start + at[n] * p.stride); }
    }

#if exponential
    var largest = first_of(load_input(start));
    @rollable for (var n = 0u; n < CHUNKS; n++) {
        if at[n] < length { largest = max(largest, max_of(x[n])); }
    }
    largest = team_max(thread, largest);

    var total = 0.0;
    #if kind == "softmax"
    @rollable for (var n = 0u; n < CHUNKS; n++) {
        x[n] = exp_{{ chunk }}(x[n] - largest);
        if at[n] < length { total += sum_of(x[n]); }
    }
    let scale = 1.0 / team_sum(thread, total);
    #else
    // The largest element's 1 is kept out of the sum, where it would round small shares away.
    var peaks = 0.0;
    @rollable for (var n = 0u; n < CHUNKS; n++) {
        x[n] -= largest;
        if at[n] < length {
            peaks += sum_of(Chunk(x[n] == Chunk(0)));
            total += sum_of(select(exp_{{ chunk }}(x[n]), Chunk(0), x[n] == Chunk(0)));
        }
    }
    let other_peaks = team_sum(thread, peaks - f32(member_of(thread) == 0u));
    let log_total = log1p_f32(team_sum(thread, total) + other_peaks);
    #endif
#else
    #if kind == "layer_norm"
    // Taking the first element off keeps the digits of a row that is far from zero.
    let first = first_of(load_input(start));
    var total = 0.0;
    @rollable for (var n = 0u; n < CHUNKS; n++) {
        x[n] -= first;
        if at[n] < length { total += sum_of(x[n]); }
    }
    let mean = team_sum(thread, total) / f32(p.length);
    @rollable for (var n = 0u; n < CHUNKS; n++) {
        x[n] -= mean;
    }

    #endif
    var squares = 0.0;
    @rollable for (var n = 0u; n < CHUNKS; n++) {
        if at[n] < length { squares += sum_of(x[n] * x[n]); }
    }
    let scale = inverseSqrt(team_sum(thread, squares) / f32(p.length) + bitcast<f32>(p.epsilon));
#endif

    @rollable for (var n = 0u; n < CHUNKS; n++) {
        if at[n] < length { epilogue(row * p.length + at[n], x[n] {{ "- log_total" if kind == "log_softmax" else "* scale" }}); }
    }
}
