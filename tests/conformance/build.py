"""Makes small models, and data for them."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

rng = np.random.default_rng(0)


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict
    limit: float = 2e-5
    # For quantised outputs, how many steps a rounding may tip them by.
    steps: int = 0
    # A model that means the same, where ONNX Runtime on the CPU lacks an operator.
    same_as: onnx.ModelProto | None = None
    # The outputs, where they do not come from ONNX Runtime.
    expected: list | None = None


class Weight:
    """An argument that is stored in the model."""

    def __init__(self, value):
        self.value = value


def floats(*shape, dtype=np.float32):
    return rng.normal(size=shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return rng.integers(low, high, shape).astype(dtype)


def nibbles(*shape, signed):
    kind = onnx.TensorProto.INT4 if signed else onnx.TensorProto.UINT4
    return Weight(helper.make_tensor("", kind, shape, integers(-8 * signed, 16 - 8 * signed, *shape).ravel()))


def single(operator, *arguments, outputs="y", opset=21, limit=2e-5, steps=0, **attributes):
    """One node. An argument is an array, a Weight, or None. In `outputs`, a dash leaves one out."""
    domain, _, kind = operator.rpartition(".")
    names = ["" if argument is None else f"x{index}" for index, argument in enumerate(arguments)]
    results = ["" if name == "-" else name for name in outputs.split()]
    node = helper.make_node(kind, names, results, domain=domain, **attributes)
    inputs, weights = {}, []
    for name, argument in zip(names, arguments, strict=True):
        if isinstance(argument, Weight):
            value = argument.value
            weights.append(value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value)))
            weights[-1].name = name
        elif argument is not None:
            inputs[name] = np.asarray(argument)
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    graph = helper.make_graph([node], "g", ports, [onnx.ValueInfoProto(name=name) for name in results if name], weights)
    model = helper.make_model(
        graph,
        ir_version=10,
        opset_imports=[helper.make_opsetid(*own) for own in (("", opset), ("com.microsoft", 1), ("ai.onnx.ml", 1))],
    )
    return Case(f"{kind} {opset} {[x.shape for x in inputs.values()]} {attributes}", model, inputs, limit, steps)


def parsed(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>'
    return onnx.parser.parse_model(header + text)


def written(name, text, opset=21, limit=2e-5, **inputs):
    """A model in ONNX's text form."""
    return Case(name, parsed(text, opset), {key: np.asarray(value) for key, value in inputs.items()}, limit)
