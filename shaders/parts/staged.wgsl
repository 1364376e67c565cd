#if is_integer
// 16 elements of a row, rounded to 16 bits for integer dot products (DP4A). Each is 254 times its high byte, plus its
// low one, times the scale. One byte alone would be a twentieth faster, with a hundred times the error.
const STAGED_VECTORS = 2u;
#else
// 16 elements of a row, as they are.
const STAGED_VECTORS = 4u;
#endif

struct Staged {
    vectors: array<vec4u, STAGED_VECTORS>,
    scale: f32,
    sum: f32,
    // Of the elements before a norm, which scales a whole row and so can wait for the sums.
    squares: f32,
}
