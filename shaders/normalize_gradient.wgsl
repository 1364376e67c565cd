// The gradient of a softmax or a norm. A team of threads holds a row of the gradient by the result in its registers, and
// one of what is given: the softmax's result, or the norm's input, whose statistics it finds again.

#include "parts/bindings"

#include "parts/epilogue"

#import "parts/team" as team
{{ team.threads("vec2f") }}
fn add_pairs(a: vec2f, b: vec2f) -> vec2f { return a + b; }
{{ team.combine("team_sums", "vec2f", "add_pairs", "subgroupShuffleXor") }}
// A thread holds some chunks of its row, each of one element or four.
alias Chunk = {{ vector("f32", epilogue.lanes) }};
const CHUNKS = {{ chunks }}u;
const LANES = {{ epilogue.lanes }}u;
fn first_of(chunk: Chunk) -> f32 { return {{ "chunk.x" if epilogue.lanes == 4 else "chunk" }}; }
fn sum_of(chunk: Chunk) -> f32 { return {{ "dot(chunk, vec4f(1.0))" if epilogue.lanes == 4 else "chunk" }}; }

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let row = group * (THREADS / p.team) + team_of(thread);
    // A team past the last row holds nothing, but still meets the barriers.
    let length = select(0u, p.length, row < p.rows);
    let starts = vec2u(locate_given(min(row, p.rows - 1u)), locate_gradient(min(row, p.rows - 1u)));
    let count = f32(p.length);
    @rollable var at: array<u32, CHUNKS>;
    @rollable var x: array<Chunk, CHUNKS>;
    @rollable var dy: array<Chunk, CHUNKS>;
    @rollable for (var n = 0u; n < CHUNKS; n++) {
        at[n] = (member_of(thread) + n * p.team) * LANES;
        if at[n] < length {
            x[n] = load_given(starts.x + at[n] * p.given_step);
            dy[n] = load_gradient(starts.y + at[n] * p.gradient_step);
        }
    }
#if kind == "layer_norm"

    // With both centred, the rest is an RMS norm's. Taking the first element off keeps the digits of a row far from zero.
    let first = first_of(load_given(starts.x));
    var totals = vec2f();
    @rollable for (var n = 0u; n < CHUNKS; n++) {
        x[n] -= first;
        if at[n] < length { totals += vec2f(sum_of(x[n]), sum_of(dy[n])); }
    }
    let means = team_sums(thread, totals) / count;
    @rollable for (var n = 0u; n < CHUNKS; n++) {
        x[n] -= means.x;
        dy[n] -= means.y;
    }
#endif

    var own = vec2f();
    @rollable for (var n = 0u; n < CHUNKS; n++) {
        if at[n] < length { own += vec2f(sum_of({{ "dy[n]" if kind == "log_softmax" else "dy[n] * x[n]" }}), sum_of(x[n] * x[n])); }
    }
    let sums = team_sums(thread, own);
    let scale = inverseSqrt(sums.y / count + bitcast<f32>(p.epsilon));
    @rollable for (var n = 0u; n < CHUNKS; n++) {
#if kind == "softmax"
        let result = x[n] * (dy[n] - sums.x);
#elif kind == "log_softmax"
        let result = dy[n] - exp(x[n]) * sums.x;
#else
        let result = (dy[n] - x[n] * (sums.x / count * scale * scale)) * scale;
#endif
        if at[n] < length { epilogue(row * p.length + at[n], result); }
    }
}
