"""The operators of com.microsoft."""

import itertools

import numpy as np
from build import Weight, floats, integers, parsed, single

F32, I32, U8 = np.float32, np.int32, np.uint8


def ms(operator, *arguments, **options):
    return single(f"com.microsoft.{operator}", *arguments, **options)


def spelled_out(case, body):
    ports = ", ".join(f"float{list(x.shape)} {name}" for name, x in case.inputs.items())
    case.same_as = parsed(f"g ({ports}) => (float[] y) {{ {body} }}")
    return case


def layers():
    x, vector = floats(2, 5, 16), lambda: floats(16)
    yield ms("Gelu", x)
    yield ms("BiasGelu", x, vector())
    yield ms("FastGelu", x, vector())
    yield ms("QuickGelu", x)
    yield spelled_out(ms("BiasAdd", x, vector(), floats(2, 5, 16)), "y = Sum(x0, x1, x2)")
    yield spelled_out(
        ms("BiasSplitGelu", x, vector()),
        "s = Add(x0, x1)  a, b = Split<axis = 2, num_outputs = 2>(s)  c = Gelu(b)  y = Mul(a, c)",
    )
    yield spelled_out(
        ms("GroupNorm", floats(2, 3, 4, 16), vector(), vector(), groups=4, activation=1),
        "t = Transpose<perm = [0, 3, 1, 2]>(x0)  n = GroupNormalization<num_groups = 4>(t, x1, x2)  s = Sigmoid(n)  m = Mul(n, s)"
        "  y = Transpose<perm = [0, 2, 3, 1]>(m)",
    )
    yield ms("SkipLayerNormalization", x, floats(2, 5, 16), vector(), vector(), vector(), outputs="y - - sum")
    yield ms(
        "SkipSimplifiedLayerNormalization", x, floats(1, 5, 16), vector(), vector(), outputs="y - - sum", epsilon=1e-3
    )
    mask = I32([[1] * 5, [1, 1, 1, 0, 0]])
    tables = [floats(rows, 16) for rows in (30, 9, 2)]
    yield ms(
        "EmbedLayerNormalization",
        integers(0, 30, 2, 5, dtype=I32),
        1 - mask,
        *tables,
        vector(),
        vector(),
        mask,
        outputs="y lengths sum",
    )
    yield ms("FusedMatMul", floats(5, 2, 3), floats(2, 4, 5), alpha=0.5, transA=1, transB=1, transBatchA=1)
    yield ms(
        "FusedConv",
        floats(1, 4, 6, 6),
        floats(5, 4, 3, 3),
        floats(5),
        floats(1, 5, 4, 4),
        activation="Clip",
        activation_params=[0.0, 6.0],
    )
    yield ms("GridSample", floats(1, 2, 4, 5), floats(1, 3, 3, 2))


def attention():
    x, weight, bias = floats(2, 5, 16), Weight(floats(16, 48) * 0.3), Weight(floats(48))
    padding = I32([[1] * 5, [0, 1, 1, 1, 0]])
    for mask in (None, I32([5, 3]), I32([5, 4, 0, 1]), padding, I32(np.tril(np.ones((2, 5, 5))))):
        yield ms("Attention", x, weight, bias, mask, num_heads=2)
    yield ms(
        "Attention", x, weight, bias, None, floats(2, 2, 2, 3, 8), outputs="y present", num_heads=2, unidirectional=1
    )
    yield ms(
        "Attention",
        x,
        weight,
        bias,
        padding,
        None,
        floats(1, 2, 5, 5),
        num_heads=2,
        qkv_hidden_sizes=[12, 12, 24],
        scale=0.2,
    )
    keys, values = floats(2, 7, 16), floats(2, 7, 24)
    yield ms("MultiHeadAttention", x, keys, values, floats(56), I32([7, 2]), floats(2, 1, 5, 7), num_heads=2)
    yield ms("MultiHeadAttention", x, floats(2, 2, 7, 8), floats(2, 2, 7, 8), num_heads=2)
    past = [floats(2, 2, 3, 8) for _ in "kv"]
    yield ms(
        "MultiHeadAttention",
        x,
        x * 2,
        -x,
        floats(48),
        None,
        None,
        *past,
        outputs="y k v",
        num_heads=2,
        unidirectional=1,
    )

    for interleaved in (0, 1):
        yield ms("RotaryEmbedding", x, [3], floats(12, 4), floats(12, 4), interleaved=interleaved)
        yield ms(
            "RotaryEmbedding",
            floats(2, 2, 5, 8),
            integers(0, 12, 2, 5),
            floats(12, 2),
            floats(12, 2),
            interleaved=interleaved,
            rotary_embedding_dim=4,
            num_heads=2,
        )

    def grouped(batch, length, past, *more, packed=False, rotary=False, **options):
        parts = [floats(batch, length, heads * 16) for heads in (4, 2, 2)]
        parts = [np.concatenate(parts, axis=2), None, None] if packed else parts
        cache, total = [floats(batch, 2, past, 16) for _ in "kv"], past + length
        angles = [floats(20, 8) * 0.5 for _ in "cs"] if rotary else []
        return ms(
            "GroupQueryAttention",
            *parts,
            *cache,
            I32([total - 1] * batch),
            I32(total),
            *angles,
            *more,
            outputs="y k v",
            num_heads=4,
            kv_num_heads=2,
            do_rotary=int(rotary),
            **options,
        )

    yield grouped(2, 6, 0)
    yield grouped(2, 1, 5, rotary=True)
    yield grouped(1, 4, 5, packed=True, rotary=True, rotary_interleaved=1, softcap=2.0)
    yield grouped(1, 9, 0, local_window_size=3, scale=0.1)
    yield grouped(2, 3, 0, None, None, floats(4), rotary=True)
    yield grouped(1, 1, 5, smooth_softmax=1)

    for layout in (0, 1):
        tables, options = [floats(12, 8), floats(12, 8)], {"mrope_section": [4, 3, 1], "mrope_layout": layout}
        yield ms("MRotaryEmbedding", floats(2, 2, 5, 16), integers(0, 12, 3, 2, 5), *tables, **options)


def recurrent():
    for rule, tokens, heads in [("gated_delta", 37, (4, 2)), ("gated_delta", 1, (2, 4)), ("gated", 19, (2, 2))]:
        parts = [floats(2, tokens, count * 8) * 0.3 for count in (heads[0], min(heads), heads[1])]
        gates = [-np.abs(floats(2, tokens, heads[1])), np.abs(floats(2, tokens, heads[1])) % 1][: 1 + ("delta" in rule)]
        options = {"q_num_heads": heads[0], "kv_num_heads": heads[1], "update_rule": rule}
        yield ms("LinearAttention", *parts, floats(2, heads[1], 8, 8), *gates, outputs="y state", **options)
    yield ms("LinearAttentionGate", floats(2, 3, 4), floats(4), floats(4), floats(2, 3, 4), outputs="decay beta")
    yield ms("GatedRMSNorm", floats(2, 3, 16), floats(8), floats(2, 3, 16))
    yield ms("GatedRMSNorm", floats(2, 8) * 0.01, floats(8), floats(2, 8), activation="sigmoid")
    filters = floats(6, 1, 4)
    yield ms(
        "CausalConvWithState", floats(2, 6, 5), filters, floats(6), floats(2, 6, 3), outputs="y s", activation="silu"
    )


def experts():
    def routed(tokens):
        return floats(1, tokens, 64), floats(tokens, 4)

    swiglu = {"activation_type": "swiglu", "swiglu_fusion": 1, "k": 2, "normalize_routing_weights": 1}
    clamped = swiglu | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 3.0}
    for tokens, options in [(1, clamped), (21, {"k": 2}), (5, {"activation_type": "gelu"})]:
        inner = 64 if "swiglu_fusion" in options else 32
        weights = [floats(4, inner, 64) * 0.2, floats(4, inner), floats(4, 64, 32), floats(4, 64)]
        yield ms("MoE", *routed(tokens), *map(Weight, weights), **options)
    for tokens, bits, block, has_zeros in [(1, 4, 0, False), (21, 4, 32, True), (3, 8, 0, True), (2, 2, 16, False)]:
        weights, zeros = [], []
        for outputs, inputs in ((64, 64), (64, 32)):
            scales = np.abs(floats(4, outputs, *([inputs // block] if block else []))) * F32(2.0**-bits)
            weights += [integers(0, 256, 4, outputs, inputs * bits // 8, dtype=U8), scales, floats(4, outputs)]
            zeros += [integers(0, 256, *scales.shape[:-1], -(-scales.shape[-1] * bits // 8), dtype=U8)] * has_zeros
        options = swiglu | {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
        yield ms("QMoE", *routed(tokens), *map(Weight, weights), *[None] * 3, *map(Weight, zeros), **options)
    # The first token's shares add up to 0.
    shares = np.abs(floats(2, 4)) * np.array([[0], [1]], F32)
    yield ms("QMoE", *routed(2), *map(Weight, weights), *[None] * 6, shares, **options)


def quantised():
    def triple(*shape):
        return integers(0, 256, *shape, dtype=U8), F32(0.02), U8(117)

    result, image = (F32(0.03), U8(101)), triple(2, 4, 6, 6)
    for operator in ("QLinearAdd", "QLinearMul"):
        yield ms(operator, *triple(3, 8), *triple(8), *result, steps=1)
    yield ms("QLinearWhere", floats(3, 8) > 0, *triple(3, 8), *triple(3, 8), *result, steps=1)
    yield ms("QLinearSigmoid", *triple(3, 8), *result, steps=1)
    yield ms("QLinearLeakyRelu", *triple(3, 8), *result, alpha=0.2, steps=1)
    softmax = ms("QLinearSoftmax", *triple(3, 8), F32(1 / 256), U8(0), axis=1, steps=1)
    softmax.model.graph.node[0].attribute.add(name="opset", i=13, type=2)
    yield softmax
    yield ms("QLinearGlobalAveragePool", *image, *result, channels_last=1, steps=1)
    yield ms("QLinearAveragePool", *image, *result, kernel_shape=[3, 3], pads=[1] * 4, steps=1)
    yield ms("QLinearConcat", *result, *triple(3, 8), *triple(3, 2), axis=1, steps=1)
    yield ms("QuantizeLinear", floats(3, 8), *result)
    yield ms("DequantizeLinear", *triple(3, 8))

    weight, scales, zeros = (
        integers(0, 256, 24, 48, dtype=U8),
        np.abs(floats(48)) * 0.01,
        integers(100, 150, 48, dtype=U8),
    )
    a, scale, zero = triple(2, 5, 24)
    yield ms("MatMulIntegerToFloat", a, Weight(weight), scale, scales, zero, zeros, floats(48))
    yield ms("DynamicQuantizeMatMul", floats(2, 5, 24), Weight(weight), scales, zeros, floats(48))
    yield ms(
        "QGemm",
        a[0],
        scale,
        zero,
        weight.T,
        scales,
        zeros,
        integers(-999, 999, 48, dtype=I32),
        *result,
        transB=1,
        steps=1,
    )
    yield ms("QAttention", a, weight, floats(48), scale, F32(0.003), I32([5, 3]), zero, U8(128), num_heads=2)

    tables = [integers(0, 256, *shape, 16, dtype=U8) for shape in ([30], [9], [2], [], [])]
    tokens = [integers(0, size, 2, 5, dtype=I32) for size in (30, 2)]
    factors = [F32(0.01 * n) for n in range(1, 6)] + [U8(100 + n) for n in range(5)]
    yield ms("QEmbedLayerNormalization", *tokens, *tables, np.ones((2, 5), I32), *factors, outputs="y lengths")
    weights = [Weight(integers(0, 256, 2, size, 32, dtype=U8)) for size in (6, 8)]
    factors = [np.abs(floats(2, 32)) * 0.005, np.full((2, 32), 125, U8), F32([0.004, 0.003]), U8([128, 120])]
    options = {"outputs": "y h c", "direction": "bidirectional", "hidden_size": 8}
    yield ms("DynamicQuantizeLSTM", floats(4, 1, 6), *weights, floats(2, 64), *[None] * 4, *factors, **options)


def experimental():
    x = floats(2, 3, 5, 6)
    for name in ("Affine", "ParametricSoftplus", "ScaledTanh"):
        yield single(name, x, opset=8, alpha=1.5, beta=0.3)
    yield single("Scale", x, opset=8, scale=0.3)
    yield single("ImageScaler", x, opset=8, scale=0.3, bias=[1.0, 2.0, 3.0])
    yield single("Crop", x, opset=8, border=[1, 2, 3, 1])
    yield single("Crop", x, opset=8, border=[1, 2, 0, 0], scale=[2, 4])


def classical():
    def ml(name, *arguments, **attributes):
        return single(f"ai.onnx.ml.{name}", *arguments, **attributes)

    x, counts = floats(5, 3) * np.float32([1, 0, 1, 1, 1])[:, None], integers(0, 4, 5, 3)
    yield ml("ArrayFeatureExtractor", x, [[2], [0]])
    yield ml("ArrayFeatureExtractor", x[0], [1])
    yield ml("Binarizer", x, threshold=0.2)
    yield ml("FeatureVectorizer", x, x * 2, inputdimensions=[2, 4])
    yield ml("Imputer", np.where(x > 0, x, np.nan), imputed_value_floats=[1.0, 2.0, 3.0], replaced_value_float=np.nan)
    yield ml("Imputer", counts, imputed_value_int64s=[9], replaced_value_int64=2)
    yield ml("Scaler", counts, offset=[1.0, 2.0, 3.0], scale=[0.5, 2.0, -1.0])
    linear = {"coefficients": floats(12).tolist(), "intercepts": floats(4).tolist()}
    yield ml("LinearRegressor", x, targets=4, **linear)
    for kind in ("NONE", "SOFTMAX", "LOGISTIC"):
        yield ml("LinearClassifier", x, outputs="y z", classlabels_ints=[7, 3, 9, 1], post_transform=kind, **linear)
    for norm in ("MAX", "L1", "L2"):
        yield ml("Normalizer", x, norm=norm)
    yield ml("OneHotEncoder", counts, cats_int64s=[3, 1])
    yield ml("OneHotEncoder", counts, cats_int64s=[3, 1, 0, 2], zeros=0)


def cases():
    return itertools.chain(layers(), attention(), recurrent(), experts(), quantised(), experimental(), classical())
