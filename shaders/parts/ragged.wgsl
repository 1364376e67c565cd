// Finishes four values that are `step` apart, or as many as there is `room` for.
fn finish_some(index: u32, step: u32, room: u32, values: vec4<{{ finish.result }}>) {
#if finish.lanes == 4
    finish(index, values);
#else
    var rest = values;
    for (var lane = 0u; lane < min(4u, room); lane++) {
        finish(index + lane * step, rest.x);
        rest = rest.yzwx;
    }
#endif
}
