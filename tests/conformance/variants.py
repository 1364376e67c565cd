"""Older opsets, and the attributes and sizes that real models have and ONNX's own tests lack."""

import itertools

import numpy as np
from build import Weight, floats, integers, nibbles, single

F32, NONE = np.float32, np.float32([])


def older():
    x = floats(2, 3, 4, 5)
    yield single("Clip", x, opset=7, min=-0.5, max=0.25)
    yield single("Pad", x, opset=7, pads=[0, 0, 1, -1, 0, 1, 2, 3], value=1.5)
    yield single("Slice", x, opset=9, starts=[1, -3], ends=[2**63 - 1, -1], axes=[1, 3])
    yield single("Split", x, outputs="a b", opset=11, axis=-1, split=[2, 3])
    yield single("Squeeze", x[:1], opset=11, axes=[0])
    yield single("Unsqueeze", x, opset=11, axes=[-1, 0])
    yield single("TopK", x, outputs="a b", opset=9, k=2, axis=2)
    yield single("ReduceSum", x, opset=11, axes=[1, -1], keepdims=0)
    yield single("Dropout", x, opset=7, ratio=0.3)
    yield single("BatchNormalization", x, *(np.abs(floats(3)) for _ in range(4)), opset=7, spatial=1)
    yield single("GroupNormalization", floats(2, 6, 5), floats(6), floats(6), num_groups=3)
    for operator in ("Softmax", "LogSoftmax", "Hardmax"):
        yield single(operator, x, opset=11)
    for mode in ("nearest", "linear"):
        yield single("Upsample", x, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
        yield single("Resize", x, F32([1, 1, 0.6, 0.7]), opset=10, mode=mode)


def windows():
    for groups, strides, dilations, pads in [
        (1, [2, 3], [1, 1], [1, 0, 2, 1]),
        (2, [1, 2], [2, 3], [0, 3, 1, 0]),
        (6, [4, 2], [1, 2], [0] * 4),
    ]:
        options = {"group": groups, "strides": strides, "dilations": dilations, "pads": pads}
        x = floats(2, 6, 9, 11)
        yield single("Conv", x, Weight(floats(12, 6 // groups, 3, 4)), floats(12), **options)
        yield single(
            "ConvTranspose", x, Weight(floats(6, 2, 3, 4)), floats(2 * groups), output_padding=[0, 1], **options
        )
        yield single(
            "ConvInteger",
            integers(0, 256, 2, 6, 9, 11, dtype=np.uint8),
            Weight(integers(0, 256, 12, 6 // groups, 3, 4, dtype=np.uint8)),
            np.uint8(7),
            np.uint8(130),
            **options,
        )
    yield single("ConvTranspose", floats(1, 8, 21), Weight(floats(8, 5, 16)), strides=[8], pads=[4, 4])
    yield single("ConvTranspose", floats(1, 4, 3, 4, 2), floats(4, 3, 2, 3, 2), strides=[2, 2, 3])
    yield single("Conv", floats(1, 3, 5, 6, 7), floats(5, 3, 2, 3, 2), strides=[2, 1, 2], pads=[1, 0, 1, 0, 1, 1])
    yield single(
        "Conv", floats(1, 8, 9, 9, dtype=np.float16), Weight(floats(16, 8, 3, 3, dtype=np.float16)), limit=2e-3
    )
    for auto_pad in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        yield single("Conv", floats(1, 3, 8, 7), floats(4, 3, 4, 3), strides=[3, 2], auto_pad=auto_pad)
        yield single("ConvTranspose", floats(1, 3, 4, 5), floats(3, 2, 5, 3), strides=[2, 2], auto_pad=auto_pad)
    for size, counts in itertools.product((6, 7, 8), (0, 1)):
        options = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1}
        yield single("AveragePool", floats(1, 4, size, size), count_include_pad=counts, **options)
        yield single("MaxPool", floats(2, 3, size, size), outputs="y i", storage_order=counts, **options)


def resampling():
    x = floats(1, 3, 7, 10)
    for mode, transform in itertools.product(
        ("nearest", "linear", "cubic"), ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    ):
        options = {"mode": mode, "coordinate_transformation_mode": transform, "nearest_mode": "floor"}
        yield single("Resize", x, None, None, Weight([1, 3, 21, 6]), **options)
        yield single("Resize", x, Weight(NONE), Weight(F32([1, 1, 2.5, 0.7])), **options)
    yield single(
        "Resize", floats(1, 2, 40, 50), None, None, Weight([1, 2, 7, 9]), mode="linear", antialias=1, exclude_outside=1
    )
    for mode, border, aligned in itertools.product(
        ("nearest", "linear", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        yield single(
            "GridSample", x, floats(1, 5, 6, 2) * 1.5, mode=mode, padding_mode=border, align_corners=aligned, limit=1e-4
        )
    deformed = [floats(2, 6, 7, 9), floats(4, 3, 2, 3), floats(2, 36, 4, 8) * 2, floats(4), floats(2, 18, 4, 8)]
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 2, 0, 1]}
    yield single("DeformConv", *deformed, opset=22, group=2, offset_group=3, **window)
    yield single(
        "Det", np.concatenate([floats(3, 9, 9), np.zeros((1, 9, 9), F32), np.eye(9, dtype=F32)[None, ::-1]]), limit=1e-4
    )
    regions = F32([[0, 0, 9, 6], [2.5, 1, 4, 5.5], [-2, 3, 12, 3.2]])
    yield single("RoiAlign", floats(2, 3, 7, 10), regions, [0, 1, 1], output_height=2, output_width=3, sampling_ratio=0)
    # Regions that are larger than the image, or lie outside it, and one that needs several bands of samples.
    regions = F32([[-40, -31, 55, 70], [-9, 2, 300, 3], [20, 20, 33, 29], [0, 0, 259, 249], [3, 3, 3, 3]])
    for mode, size in (("avg", (7, 10)), ("max", (7, 10)), ("avg", (250, 260))):
        yield single("RoiAlign", floats(1, 2, *size) - 3, regions, [0] * 5, mode=mode, limit=2e-4)
    # Each box overlaps only its neighbours, so each pick decides the next.
    row = np.arange(2500, dtype=F32)[None, :, None] * F32([0, 3, 0, 3]) + F32([0, 0, 10, 10])
    yield single("NonMaxSuppression", row, -row[None, :, :, 1], [2500], F32([0.5]))
    corners = floats(2, 300, 2)
    boxes = np.concatenate([corners, corners + np.abs(floats(2, 300, 2))], axis=2)
    yield single("NonMaxSuppression", boxes, floats(2, 3, 300), [2**62], F32([0.1]), F32([-0.5]))
    corners = floats(1, 8400, 2) * 9
    yield single(
        "NonMaxSuppression", np.concatenate([corners, corners + 1], axis=2), floats(1, 20, 8400), [20], F32([0.5])
    )


def recurrent():
    lengths = np.int32([5, 2, 4])
    for operator, gates, states in [("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)]:
        weights = [Weight(floats(2, gates * 8, size) * 0.4) for size in (6, 8)] + [Weight(floats(2, 2 * gates * 8))]
        arguments = [floats(5, 3, 6), *weights, lengths, *(floats(2, 3, 8) for _ in range(states))]
        options = {"outputs": " ".join("abc"[: 1 + states]), "direction": "bidirectional", "hidden_size": 8}
        yield single(operator, *arguments, **options)
        if operator == "GRU":
            yield single(operator, *arguments, linear_before_reset=1, **options)
        if operator == "LSTM":
            activations = ["HardSigmoid", "Softsign", "Tanh"] * 2
            yield single(
                operator,
                *arguments,
                floats(2, 24),
                clip=0.9,
                activations=activations,
                activation_alpha=[0.2, 0.3],
                activation_beta=[0.5, 0.4],
                **options,
            )


def others():
    yield single("ScatterElements", floats(4, 5, 6), integers(-5, 5, 3, 9, 4), floats(3, 9, 4), axis=1, reduction="add")
    yield single("GatherElements", floats(4, 5, 6), integers(-5, 5, 3, 9, 4), axis=1)
    yield single("Gather", floats(9, 4), Weight([[3, 4], [5, 6]]))
    yield single("Gather", floats(9, 4), Weight([-2, -1, 0]))
    yield single(
        "Slice",
        floats(9, 4),
        Weight([2**63 - 1, 1]),
        Weight([-(2**63), 2**63 - 1]),
        Weight([0, 1]),
        Weight([-2, 2**62]),
    )
    yield single("CumSum", integers(0, 2, 3, 700), Weight(1), exclusive=1, reverse=1)
    yield single("TopK", floats(2, 5000), Weight([300]), outputs="a b")
    yield single("MatMul", integers(-(2**20), 2**20, 2, 3, 4), integers(-(2**20), 2**20, 4, 5))
    yield single("STFT", floats(2, 1000, 1), Weight(160), Weight(floats(256)), Weight(256))
    yield single("Pow", [3, 2], F32([17, 0.5]), limit=0)
    yield single("ReduceL2", np.int32([50000, 50000]))
    yield single("Attention", *(floats(1, 2, 3, 8) for _ in "qkv"), outputs="y - - scores", opset=23, softcap=0.5)
    yield single("Pow", floats(9), Weight(np.int64(3)))
    yield single("SimplifiedLayerNormalization", floats(2, 3, 8), floats(8))
    for equation, shapes in [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("i,j", [(3,), (4,)]),
        ("...ab,bc,c...->a...", [(2, 3, 4), (4, 5), (5, 2)]),
    ]:
        yield single("Einsum", *(floats(*shape) for shape in shapes), equation=equation)
    for signed in (0, 1):
        yield single(
            "DequantizeLinear",
            nibbles(101, 65, signed=signed),
            floats(7, 65),
            nibbles(7, 65, signed=signed),
            axis=0,
            block_size=16,
        )
    a, b = integers(0, 256, 2, 9, 70, dtype=np.uint8), Weight(integers(0, 256, 70, 72, dtype=np.uint8))
    yield single("MatMulInteger", a, b, np.uint8(3), Weight(integers(0, 256, 72, dtype=np.uint8)))
    yield single("QuantizeLinear", np.arange(-3000, 3000, dtype=F32) * F32(0.035), F32(0.07), np.int8(-3))
    x, weight = integers(0, 256, 1, 4, 8, 8, dtype=np.uint8), integers(-60, 60, 6, 4, 3, 3, dtype=np.int8)
    scales, bias = np.abs(floats(6)) * 0.01, integers(-999, 999, 6, dtype=np.int32)
    yield single(
        "QLinearConv",
        x,
        F32(0.02),
        np.uint8(120),
        weight,
        scales,
        np.zeros(6, np.int8),
        F32(0.1),
        np.uint8(99),
        bias,
        pads=[1] * 4,
        steps=1,
    )


def cases():
    return itertools.chain(older(), windows(), resampling(), recurrent(), others())
