// What the kernels of the gated delta rule share. A quad is four numbers of one row.
const KEY_QUADS = {{ key_quads }}u;
const CHUNK = 16u;
// Plain linear attention takes nothing off a value for what the state recalls.
const RECALLS = {{ "1.0" if recalls else "0.0" }};
// A workgroup that holds the state has a strip of this many quads of its columns.
const ACROSS = {{ across }}u;
// The numbers that are left for a chunk: see `delta_rule_chunks.wgsl`.
const RECORD = {{ record }}u;
#for operand in operands
#filter replace("OPERAND", operand.name)

// `start` is where a head's matrix lies. Past its last row or column there are zeros.
fn quad_of_OPERAND(start: u32, row: u32, quad: u32) -> vec4f {
    let at = start + min(row, p.OPERAND_rows - 1u) * p.OPERAND_row_step;
    let columns = quad * 4u + vec4u(0u, 1u, 2u, 3u);
    #if operand.lanes == 4
    let found = load_OPERAND(at + min(columns.x, p.OPERAND_columns - 4u));
    return select(vec4f(), found, (row < p.OPERAND_rows) & (columns.x < p.OPERAND_columns));
    #else
    let kept = at + min(columns, vec4u(p.OPERAND_columns - 1u)) * p.OPERAND_column_step;
    let found = vec4f(load_OPERAND(kept.x), load_OPERAND(kept.y), load_OPERAND(kept.z), load_OPERAND(kept.w));
    return select(vec4f(), found, vec4(row < p.OPERAND_rows) & (columns < vec4u(p.OPERAND_columns)));
    #endif
}
#endfilter
#endfor

// What scales a key or a query to unit length, if they are.
fn inverse_length(squares: f32) -> f32 {
    return {{ "inverseSqrt(squares + bitcast<f32>(p.epsilon))" if normalizes else "1.0" }};
}
#if epilogue

    #include "parts/epilogue"

    #include "parts/ragged"

// A head's result has a row for each token, and then the state's.
fn emit(head: u32, row: u32, quad: u32, own: vec4f) {
    let rows = p.tokens + p.key_dim;
    if row < rows && quad * 4u < p.value_dim {
        epilogue_some((head * rows + row) * p.value_dim + quad * 4u, 1u, p.value_dim - quad * 4u, own);
    }
}
#endif
