// Gives the epilogue four values that are `step` apart, or as many as there is `room` for.
fn epilogue_some(index: u32, step: u32, room: u32, values: vec4<{{ epilogue.result }}>) {
#if epilogue.lanes == 4
    epilogue(index, values);
#else
    var rest = values;
    for (var lane = 0u; lane < min(4u, room); lane++) {
        epilogue(index + lane * step, rest.x);
        rest = rest.yzwx;
    }
#endif
}
