"""Corners of the specification. Where ONNX Runtime lacks one or departs from it, the answer is written out."""

from dataclasses import replace

import numpy as np
import onnx
from build import Weight, floats, single, written

F16, F32, I32 = np.float16, np.float32, np.int32

NO_ROWS = """g (float[2, N] x) => (float[A, B] y) {
    y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
        body = b (float[2] row) => (float[2] out) { out = Neg(row) }>(x)
}"""
NO_TRIPS = """g (int64 n) => (int64[A] y) {
    y = Loop<body = b (int64 i, bool c) => (bool d, int64 out) { d = Identity(c)  out = Identity(i) }>(n, "")
}"""
LISTED_WEIGHT = """g (int64 n, bool c, float[1] x) => (float[1] y) {
    y = Loop<body = b (int64 i, bool e, float[1] v, float[1] w) => (bool d, float[1] out) {
        d = Identity(e)  out = Mul(v, w) }>(n, c, x)
}"""


def giving(expected, *arguments, **attributes):
    return replace(single(*arguments, **attributes), expected=[expected])


def loops():
    yield replace(written("a Scan of no rows", NO_ROWS, x=floats(2, 0)), expected=[floats(2, 0)])
    case = written("no trips, and no type", NO_TRIPS, n=0)
    case.model.graph.node[0].attribute[0].g.output[1].ClearField("type")
    yield case
    case = written("a body that lists its weight", LISTED_WEIGHT, n=3, c=True, x=F32([1]))
    case.model.graph.node[0].attribute[0].g.initializer.append(onnx.numpy_helper.from_array(F32([2]), "w"))
    yield replace(case, expected=[F32([8])])


def cases():
    statistics = (F16([value] * 3) for value in (1, 0, 1000, 0.7))
    yield single("BatchNormalization", (floats(2, 3, 4) + 1000).astype(F16), *statistics, limit=2e-3)
    flat, small = np.full((1, 1, 23, 31), 100, np.uint8), Weight([1, 1, 7, 9])
    for antialias in (0, 1):
        yield giving(flat[..., :7, :9], "Resize", flat, None, None, small, mode="linear", antialias=antialias)
    ramp = F32([[[[0], [1]]]])
    yield giving(ramp * 0 + 0.5, "Attention", ramp * 0, ramp * 0, ramp, np.ones((2, 1), bool), opset=23)
    yield giving(ramp * 0 + 0.5, "Attention", ramp, ramp, ramp, opset=23, scale=0.0)
    yield single("GridSample", F32([[[[np.inf, 1], [2, 3]]]]), F32([[[[-3, -3]]]]))
    yield single("NonMaxSuppression", F32([[[0, 0, 1, 1], [2, 2, 3, 3]]]), F32([[[1, -np.inf]]]), [3], F32([0.5]))
    yield single("Clip", F32([np.inf, -np.inf]), opset=7)
    yield giving(np.uint8([4]), "QuantizeLinear", I32([7]), I32(2), np.uint8(0), opset=19)
    yield single("Einsum", floats(2, 1), floats(3, 4), equation="ij,jk->ik")
    yield single("ReduceMean", floats(2, 3, 4), [1, -2, 0])
    yield single("Squeeze", floats(1, 3, 1), [2, -1])
    yield single("Hardmax", floats(2, 0))
    yield single("ReduceLogSum", I32([3, 50]))
    yield single("ReduceLogSumExp", I32([3, 5]))
    yield giving(I32([[6]]), "Gemm", I32([[1, 2]]), I32([[3], [5]]), alpha=0.5)
    yield giving(I32([0, 1]), "Erf", I32([0, 9]), opset=9)
    yield single("ScatterElements", [True, False], [1], [True], reduction="add")
    yield from loops()
