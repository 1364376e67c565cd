// The threads take turns at the vectors of a tile of `KEYS` keys or values. Each carries its own to registers well
// before they are used, and does not touch one on the way, which would make it wait for the load.

// Whether a thread's turn is at one of `count` slots. Only in the last turn is that left for the device to find.
fn has_slot(thread: u32, turn: u32, count: u32) -> bool {
    return ((turn + 1u) * THREADS <= count) | (thread + turn * THREADS < count);
}
#for operand in [keys, values]
#filter replace("OPERAND", operand.name)

// The quads in a vector, and the vectors in a row.
const OPERAND_span = {{ 2 if operand.lanes == 8 else 1 }}u;
const OPERAND_in_row = {{ "QUADS" if loop.first else "VALUE_QUADS" }} / OPERAND_span;
const OPERAND_turns = (KEYS * OPERAND_in_row + THREADS - 1u) / THREADS;

fn fetch_OPERAND(job: Job, first_key: u32, slot: u32) -> OPERAND_Vector {
    return nearest_of_OPERAND(job, first_key + slot / OPERAND_in_row, slot % OPERAND_in_row * OPERAND_span);
}
#endfilter
#endfor
