// Checks that f16 loads and stores, where two threads share each word. Half of the products lie midway between two f16.

#include "parts/bindings"

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) thread: u32) {
    store_output(thread, load_input(thread ^ 1u) * -1.5);
}
