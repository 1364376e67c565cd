// Checks the dot product of four signed bytes.

#include "parts/bindings"

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) thread: u32) {
    store_output(thread, dot4I8Packed(u32(load_input(thread)), u32(load_input(thread ^ 1u))));
}
