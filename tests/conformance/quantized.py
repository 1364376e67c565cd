"""Weights that stay packed, and QDQ around the operators that multiply 8-bit integers."""

import itertools

import numpy as np
import onnx
from build import Weight, floats, integers, nibbles, single, written
from contrib import ms
from numerics import answered
from onnx import numpy_helper

F16, F32, I8, U8 = np.float16, np.float32, np.int8, np.uint8


def codes(dtype, *shape):
    return integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)


def scales(*shape, dtype=F32):
    return ((np.abs(floats(*shape)) + 0.5) * 0.01).astype(dtype)


def stored(name, body, x, opset=21, limit=2e-5, **weights):
    """A model of one input, whose weights have these names."""
    kind = onnx.helper.tensor_dtype_to_string(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).split(".")[1].lower()
    case = written(name, f"g ({kind}{list(x.shape)} x) => (float[] y) {{ {body} }}", opset, limit, x=x)
    case.model.graph.output[0].ClearField("type")
    for key, value in weights.items():
        tensor = value.value if isinstance(value, Weight) else numpy_helper.from_array(np.asarray(value))
        tensor.name = key
        case.model.graph.initializer.append(tensor)
    return case


def blocks():
    sizes = [(150, 32), (64, 16), (384, 256)]
    for bits, has_zeros, (k, block) in zip((4, 4, 8, 8, 2, 2), itertools.cycle((False, True)), itertools.cycle(sizes)):
        count, options = -(-k // block), {"K": k, "N": 70, "bits": bits, "block_size": block}
        zeros = Weight(codes(U8, 70 * -(-count * bits // 8))) if has_zeros else None
        packed = Weight(codes(U8, 70, count, block * bits // 8))
        yield ms("MatMulNBits", floats(2, 3, k), packed, Weight(floats(70 * count)), zeros, None, floats(70), **options)
    packed, options = codes(U8, 40, 4, 16), {"K": 128, "N": 40, "bits": 4, "block_size": 32}
    yield ms("MatMulNBits", floats(1, 128), Weight(packed), Weight(scales(160)), Weight(floats(160) + 8), **options)
    yield ms("MatMulNBits", floats(9, 128), packed, scales(160), codes(U8, 80), **options)
    halves = floats(9, 128, dtype=F16), Weight(packed), Weight(scales(160, dtype=F16))
    yield ms("MatMulNBits", *halves, limit=3e-3, **options)

    body = """n = SimplifiedLayerNormalization<axis = -1>(x, g)
        y = com.microsoft.MatMulNBits<K = 2304, N = 2100, bits = 4, block_size = 32>(n, w, s)"""
    weights = {"g": floats(2304, dtype=F16), "w": codes(U8, 2100, 72, 16), "s": scales(2100 * 72, dtype=F16)}
    for rows in (1, 3):
        yield stored(f"a norm of {rows} rows in f16", body, 300 * floats(rows, 2304, dtype=F16), limit=5e-3, **weights)

    for kind, k, block in [(0, 128, 64), (1, 96, 64), (1, 27, 16)]:
        weights = Weight(codes(U8, 24 * k // 2)), Weight(scales(-(-24 * k // block)))
        yield ms("MatMulBnb4", floats(1, 3, k), *weights, K=k, N=24, block_size=block, quant_type=kind)

    rows, options = integers(0, 9, 2, 3), {"block_size": 16, "gather_axis": 0, "quantize_axis": 1}
    for kept in (Weight, np.asarray):
        gather = "GatherBlockQuantized"
        yield ms(gather, nibbles(9, 48, signed=1), rows, kept(floats(9, 3)), nibbles(9, 3, signed=1), **options)
        yield ms(gather, nibbles(9, 48, signed=0), rows, kept(floats(9, 3)), **options)
        yield ms(gather, Weight(codes(U8, 9, 24)), rows, kept(floats(9, 3)), Weight(codes(U8, 9, 2)), **options)

    for name, attributes, weights in [
        ("int4 in blocks down", "<axis = 0, block_size = 32>", [nibbles(96, 70, signed=1), scales(3, 70)]),
        ("uint4 in blocks across", "<block_size = 16>", [nibbles(96, 64, signed=0), scales(96, 4)]),
        ("int4 by column", "", [nibbles(96, 7, signed=1), scales(7), nibbles(7, signed=1)]),
        ("uint4 by one scale", "", [nibbles(96, 7, signed=0), F32(0.1), nibbles(signed=0)]),
        ("int8 in blocks", "<axis = 0, block_size = 64>", [codes(I8, 96, 50), scales(2, 50), codes(I8, 2, 50)]),
    ]:
        named = dict(zip("wsz", weights, strict=False))
        body = f"d = DequantizeLinear{attributes}({', '.join(named)})  y = MatMul(x, d)"
        yield stored(name, body, floats(5, 96), **named)


def around(operator, *shape, weight, axis, x_type=None, w_type=I8):
    """With the input through `x_type`, if there is one. The input is whole steps, so that no rounding can tip."""
    zeros = integers(70, 190, weight[axis], dtype=U8) if w_type == U8 else np.zeros(weight[axis], I8)
    weights = {"w": codes(w_type, *weight), "s": scales(weight[axis]), "z": zeros}
    body = f"d = DequantizeLinear<axis = {axis}>(w, s, z)  y = {operator}({'r' if x_type else 'x'}, d)"
    if x_type:
        body = f"q = QuantizeLinear(x, xs, xz)  r = DequantizeLinear(q, xs, xz)  {body}"
        weights |= {"xs": F32(1 / 32), "xz": x_type(np.iinfo(x_type).max // 3)}
    name = f"QDQ {operator} {shape} of {x_type and x_type.__name__} by {w_type.__name__}"
    return stored(name, body, np.round(floats(*shape) * 64) / 32, **weights)


def products():
    for x_type, w_type in [(U8, I8), (I8, U8), (None, U8), (np.uint16, I8), (np.int16, I8)]:
        types = {"x_type": x_type, "w_type": w_type}
        yield around("MatMul", 2, 9, 70, weight=(70, 72), axis=1, **types)
        yield around("Conv<pads = [1, 2, 1, 0], group = 2>", 2, 32, 7, 9, weight=(12, 16, 3, 3), axis=0, **types)
    yield around("MatMul", 48, weight=(48, 5), axis=1, x_type=U8, w_type=U8)
    yield around("MatMul", 3, 48, weight=(48, 5), axis=0, x_type=U8)
    yield around("Gemm<transB = 1, alpha = 0.5>", 7, 48, weight=(20, 48), axis=0, x_type=U8)
    yield around("Conv<pads = [1, 1, 1, 1], group = 8>", 1, 8, 6, 6, weight=(8, 1, 3, 3), axis=0, x_type=U8)
    yield around("Conv<strides = [2], pads = [3, 3]>", 1, 3, 40, weight=(9, 3, 7), axis=0, x_type=U8, w_type=U8)
    yield around("ConvTranspose", 1, 4, 5, 5, weight=(4, 6, 2, 2), axis=1, x_type=U8)

    body = "d = DequantizeLinear(w, s)  y = MatMul(x, d)"
    sparse = codes(U8, 2000, 16) * (floats(2000, 16) > 2.5)
    yield stored("few weights, far from the middle", body, np.abs(floats(3, 2000)), w=sparse, s=F32(0.01))
    body = "q = QuantizeLinear(x, s)  r = DequantizeLinear(q, s)  d = DequantizeLinear(w, s)  y = MatMul(r, d)"
    ones = np.ones((1, 40000), F32)
    yield answered(stored("sums past i32", body, 2 * ones, w=U8(250 * ones.T), s=F32(1 / 125)), F32([[160000]]))

    table = {"w": codes(U8, 300, 32), "s": scales(300), "z": integers(70, 190, 300, dtype=U8)}
    body = "d = DequantizeLinear<axis = 0>(w, s, z)  e = Gather(d, x)  t = Transpose(d)  y = MatMul(e, t)"
    yield stored("a table that is the head too", body, integers(0, 300, 2, 3), **table)
    body = """q = QuantizeLinear(w, s)  d = DequantizeLinear(q, s)  y = MatMul(x, d)"""
    yield stored("a weight that the model quantises", body, floats(3, 80), w=np.abs(floats(80, 64)), s=F32(0.02))
    body = "q = QuantizeLinear<output_dtype = 5>(x, s)  t = Transpose(q)  y = DequantizeLinear(t, s)"
    yield stored("16 bits saturate", body, F32([[-9, -0.5, 0.25, 9]]), s=F32(2**-12))

    yield single("MatMulInteger", codes(U8, 2, 9, 40), codes(U8, 2, 40, 7), U8(3), U8(200), limit=0)
    yield single("ConvInteger", codes(U8, 1, 20, 6, 5), codes(U8, 7, 20, 3, 2), U8(9), U8(140), pads=[1] * 4, limit=0)


def cases():
    return itertools.chain(blocks(), products())
