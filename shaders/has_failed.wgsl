// Whether any kernel so far has reported an index out of range. Its input only puts it after those that matter.

#include "parts/bindings"

#include "parts/epilogue"

@compute @workgroup_size(1)
fn main() {
    _ = load_awaited(0u);
    epilogue(0u, f32(atomicLoad(&status) != 0u));
}
