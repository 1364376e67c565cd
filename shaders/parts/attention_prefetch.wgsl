// The threads share the loads of a tile of `KEYS` keys or values. Each carries its own to registers well
// before they are used, and does not touch one on the way, which would make it wait for the load.

// Whether a thread has one of `count` slots on this trip. That folds to true on every trip but the last.
fn has_slot(thread: u32, trip: u32, count: u32) -> bool {
    return ((trip + 1u) * THREADS <= count) | (thread + trip * THREADS < count);
}
#for operand in [keys, values]
#filter replace("OPERAND", operand.name)

// The quads in a vector, and the vectors in a row.
const OPERAND_span = {{ 2 if operand.lanes == 8 else 1 }}u;
const OPERAND_in_row = {{ "QUADS" if loop.first else "VALUE_QUADS" }} / OPERAND_span;
const OPERAND_trips = (KEYS * OPERAND_in_row + THREADS - 1u) / THREADS;

fn fetch_OPERAND(job: Job, first_key: u32, slot: u32) -> OPERAND_Vector {
    return nearest_of_OPERAND(job, first_key + slot / OPERAND_in_row, slot % OPERAND_in_row * OPERAND_span);
}
#endfilter
#endfor
