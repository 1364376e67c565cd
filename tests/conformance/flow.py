"""Control flow, functions, sequences, and shapes that depend on data."""

import numpy as np
from build import floats, integers, written

BRANCH = """g (float[N, 4] x) => (float[?, ?] y, float[N, 4] z) {
    z = Exp(x)  total = ReduceSum<keepdims = 0>(x)  zero = Constant<value_float = 0.0>()  positive = Greater(total, zero)
    y = If(positive) <
        then_branch = a () => (float[?, ?] r) { r = Concat<axis = 0>(z, x) },
        else_branch = b () => (float[?, ?] r) { t = Transpose(z)  r = MatMul(t, x) }>
}"""

WHILE = """g (float[3] x, float bound, int64 most) => (float[3] y, float[?] sums) <float[3] w = {1.1, 1.2, 1.05}> {
    first = ReduceSum<keepdims = 0>(x)  go = Less(first, bound)  step = Sigmoid(x)
    y, sums = Loop(most, go, x) <body = b (int64 i, bool c, float[3] v) => (bool more, float[3] next, float sum) {
        grown = Mul(v, w)  f = Cast<to = 1>(i)  share = Mul(step, f)  next = Add(grown, share)
        sum = ReduceSum<keepdims = 0>(next)  more = Less(sum, bound)
    }>
}"""

NESTED = """g (float[2, 3] x) => (float[?, 3] y) <int64 three = {3}, int64 two = {2}, bool yes = {1}> {
    y = Loop(three, yes, x) <body = outer (int64 i, bool c, float[?, 3] v) => (bool d, float[?, 3] longer) {
        d = Identity(c)
        changed = Loop(two, "", v) <body = inner (int64 j, bool e, float[?, 3] u) => (bool f, float[?, 3] o) {
            f = Identity(e)  top = ReduceMax<keepdims = 0>(u)  one = Constant<value_float = 1.0>()  big = Greater(top, one)
            o = If(big) <then_branch = a () => (float[?, 3] r) { r = Tanh(u) }, else_branch = b () => (float[?, 3] r) { r = Add(u, u) }>
        }>
        longer = Concat<axis = 0>(changed, x)
    }>
}"""

BRANCHING_SCAN = """g (float[2] h, float[40, 2] x) => (float[2] last, float[2, 40] all) <float zero = {0}> {
    last, all = Scan<num_scan_inputs = 1, scan_output_axes = [1], scan_output_directions = [1],
        body = b (float[2] s, float[2] p) => (float[2] n, float[2] o) {
            total = ReduceSum<keepdims = 0>(p)  up = Greater(total, zero)  o = Tanh(s)
            n = If(up) <then_branch = a () => (float[2] r) { r = Add(s, p) }, else_branch = b () => (float[2] r) { r = Neg(s) }>
        }>(h, x)
}"""

COUNTING = """g (float[60] x) => (int64[1] n, float[?] sums, float[?] all, float[100] big) <int64[1] zero = {0}, int64[1] one = {1},
        int64[1] wide = {100}, int64 most = {50}, bool yes = {1}, float top = {30}> {
    none = SequenceEmpty()  ones = ConstantOfShape<value = float[1] {1}>(wide)
    n, list, big, sums = Loop(most, yes, one, none, ones) <body = b (int64 i, bool c, int64[1] k, seq(float[?]) s, float[100] v)
            => (bool d, int64[1] l, seq(float[?]) t, float[100] w, float sum) {
        l = Add(k, one)  part = Slice(x, zero, k)  t = SequenceInsert(s, part)  w = Add(v, ones)
        sum = ReduceSum<keepdims = 0>(part)  d = Less(sum, top)
    }>
    all = ConcatFromSequence<axis = 0>(list)
}"""

WINDOWS = """g (float[30] x, int64[6] lengths) => (float[?] sums, float[?] rest) <int64 six = {6}, int64[1] zero = {0}, int64[1] one = {1}> {
    n, sums = Loop(six, "", zero) <body = b (int64 i, bool c, int64[1] k) => (bool d, int64[1] l, float sum) {
        d = Identity(c)  l = Add(k, one)  start = Unsqueeze(i, zero)  length = Gather(lengths, start)  end = Add(start, length)
        part = Slice(x, start, end)  sum = ReduceSum<keepdims = 0>(part)
    }>
    from = Add(n, n)  first = Gather(lengths, zero)  to = Add(from, first)  rest = Slice(x, from, to)
}"""

SWAP = """g (float[2] a, float[2] b) => (float[2] c, float[2] d) <int64 three = {3}> {
    c, d = Loop(three, "", a, b) <body = s (int64 i, bool k, float[2] p, float[2] q) => (bool l, float[2] r, float[2] t) {
        l = Identity(k)  r = Identity(q)  t = Neg(p)
    }>
}"""

BREAK = """g (float[2] x) => (float[2] y) <int64 ten = {10}, int64 two = {2}> {
    y = Loop(ten, "", x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) { d = Less(i, two)  w = Add(v, v) }>
}"""

SCAN = """g (float[2] h, float[2, 5] x, float[5, 2] z) => (float[2] last, float[2, 5] all) {
    last, all = Scan<num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
        scan_output_axes = [1], scan_output_directions = [1],
        body = b (float[2] s, float[2] p, float[2] q) => (float[2] n, float[2] o) { m = Mul(s, p)  n = Add(m, q)  o = Tanh(n) }>(h, x, z)
}"""

FUNCTIONS = """g (float[2, 3] x, float[3] b) => (float[2, 3] y) { t = local.Twice<slope = 0.3>(x, b)  y = local.Twice(t, b) }
<domain: "local", opset_import: ["": 21, "local": 1]>
Twice <slope: float = 0.5> (v, bias) => (w) { once = local.Leak<a: float = @slope>(v, bias)  w = local.Leak(once, bias) }
<domain: "local", opset_import: ["": 21]>
Leak <a> (v, bias) => (w) { s = Sub(v, bias)  w = LeakyRelu<alpha: float = @a>(s) }"""

SEQUENCES = """g (float[6, 2] x) => (float[?, ?, ?] y, int64 n, float[?, ?] z) <int64 two = {2}, int64 back = {-2}, int64 zero = {0}> {
    parts = SplitToSequence(x, two)  one = SequenceAt(parts, back)  fewer = SequenceErase(parts, zero)
    e = Exp(one)  more = SequenceInsert(fewer, e, zero)  y = ConcatFromSequence<axis = 1, new_axis = 1>(more)  n = SequenceLength(more)
    none = SequenceEmpty()  just = SequenceInsert(none, x)  both = SequenceConstruct(x, e)  j = ConcatFromSequence<axis = 0>(just)
    k = ConcatFromSequence<axis = 0>(both)  z = Concat<axis = 0>(j, k)
}"""

SELECTED = """g (float[N] x, float[N, 3] rows) => (float[?, 3] y, float[?] z) <float zero = {0}, int64[1] first = {0}> {
    t = Tanh(rows)  keep = Greater(x, zero)  at = NonZero(keep)  flat = Squeeze(at, first)  picked = Gather(t, flat)  y = Relu(picked)
    top = ArgMax<keepdims = 1>(x)  z = Slice(x, first, top)
}"""

NAMES = """g (float[2] "input:0", float[2] "_stage 0 2") => (float[?] "/a/b.1", float[2] fn, float[2] "input:0") <float top = {0.1}> {
    fn = Clip("_stage 0 2", "", top)  big = Greater(fn, "input:0")  "/a/b.1" = Compress(fn, big)
}"""

UNSORTED = """g (float[4] x) => (float[4] y) { y = Add(b, a)  b = Neg(a)  a = Exp(x) }"""

DOUBLES = """g (float[N, 6] x) => (float[?, 6] y) <double half = {0.5}, int64[1] zero = {0}> {
    n = Shape<end = 1>(x)  d = Cast<to = 11>(n)  h = Mul(d, half)  f = Floor(h)  end = Cast<to = 7>(f)  y = Slice(x, zero, end)
}"""

MOMENTS = """g (float[400, 500] x) => (float[4] y) {
    a = RandomNormalLike<mean = 3.0, scale = 2.0>(x)  b = RandomNormal<shape = [400, 500], mean = 1.0>()
    c = RandomUniformLike<low = 1.0, high = 5.0>(x)  d = RandomUniform<shape = [400, 500]>()
    aa = Mul(a, a)  ab = Mul(a, b)  cc = Mul(c, c)  cd = Mul(c, d)  all = Concat<axis = 0>(aa, ab, cc, cd)
    shape = Constant<value_ints = [4, -1]>()  rows = Reshape(all, shape)  one = Constant<value_ints = [1]>()
    y = ReduceMean<keepdims = 0>(rows, one)
}"""

SHARES = """g (float[2, 3] x) => (float[2, 1, 3] y) <int32[3] classes = {0, 1, 2}, int64[1] one = {1}, int64[1] two = {2}> {
    picks = Multinomial<sample_size = 100000, seed = 1.0>(x)  column = Unsqueeze(picks, two)
    hits = Equal(column, classes)  counted = Cast<to = 1>(hits)  y = ReduceMean(counted, one)
}"""


def cases():
    for sign in (1, -1):
        yield written(f"If {sign}", BRANCH, x=sign * np.abs(floats(3, 4)))
    for limit, most in [(30, 100), (1e9, 5), (1e30, 400), (-9, 100)]:
        yield written(
            f"while below {limit}", WHILE, limit=1e-4, x=np.abs(floats(3)), most=most, bound=np.float32(limit)
        )
    yield written("nested loops", NESTED, x=floats(2, 3))
    yield written("a loop that swaps", SWAP, a=floats(2), b=floats(2))
    yield written("a break", BREAK, x=floats(2))
    yield written("Scan", SCAN, h=floats(2), x=floats(2, 5), z=floats(5, 2))
    yield written("a Scan that branches", BRANCHING_SCAN, h=floats(2), x=floats(40, 2))
    yield written("a while that counts on the host", COUNTING, x=np.abs(floats(60)))
    yield written("slices by a counter and by data", WINDOWS, x=floats(30), lengths=[2, 3, 2, 3, 1, 4])
    yield written("functions", FUNCTIONS, x=floats(2, 3), b=floats(3))
    yield written("sequences", SEQUENCES, x=floats(6, 2))
    yield written("rows that data selects", SELECTED, x=floats(300), rows=floats(300, 3))
    yield written("no rows", SELECTED, x=-np.arange(5, dtype=np.float32), rows=floats(5, 3))
    yield written("names", NAMES, **{"input:0": np.float32([-9, 9]), "_stage 0 2": floats(2)})
    yield written("unsorted nodes", UNSORTED, x=floats(4))
    yield written("f64 sizes", DOUBLES, x=floats(7, 6))
    yield written("moments of random numbers", MOMENTS, limit=1e-2, x=integers(0, 1, 400, 500, dtype=np.float32))
    yield written("shares of a Multinomial", SHARES, limit=2e-2, x=floats(2, 3))
