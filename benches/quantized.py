"""Times quantised ONNX files, with seeded random weights, and the suppression that follows a detector.

usage: quantized.py FOLDER [int8] [q4] [suppression]

The models are written into FOLDER. Each result is first held to ONNX Runtime's. It needs `tilewright` on PATH.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from decoders import DECODERS
from onnx import helper, numpy_helper
from safetensors.numpy import load_file, save_file
from timing import report, seconds

BATCH, TOKENS, BLOCK = 32, 128, 32
BOXES, CLASSES, KEPT = 8400, 80, 300
Arrays = dict[str, Any]


def tilewright(command: str, model: Path, *flags: str | Path) -> Any:
    given: list[str | Path] = [] if command == "quantize" else ["--inputs", model.with_suffix(".safetensors")]
    output = subprocess.check_output(["tilewright", command, model, *given, *flags])
    return json.loads(output) if "--json" in flags else None


def error(got: Any, expected: Any) -> float:
    return float(np.linalg.norm(np.float32(got) - expected) / np.linalg.norm(np.float32(expected)))


def on_cpu(model: Path, inputs: Arrays) -> Any:
    return ort.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)[0]


def time(model: Path, inputs: Arrays, expected: Any, limit: float, *flags: str, kept: str = "") -> None:
    """Its first output is `y`."""
    save_file(inputs, model.with_suffix(".safetensors"))
    with tempfile.TemporaryDirectory() as folder:
        tilewright("run", model, "--output", outputs := Path(folder, "y.safetensors"), *flags)
        if not (own := error(load_file(outputs)["y"], expected)) <= limit:
            sys.exit(f"{model} is off by {own}, and the limit is {limit}")
    flags += ("--on-device", kept) if kept else ()
    print(json.dumps(tilewright("bench", model, "--json", *flags) | {"work": model.stem}), flush=True)


def memory(model: Path) -> None:
    in_files = sum(own.stat().st_size for own in model.parent.glob(f"{model.name}*"))
    on_device = tilewright("profile", model, "--json")["weights"]["bytes"]
    report("tilewright", f"{model.stem} weights", on_device / in_files, "of the file")


def int8(folder: Path) -> None:
    import torch
    from zoo import MODELS, Model, bert

    for name, model in {"resnet50": MODELS["resnet50"], "bert-base": Model(bert, (TOKENS,))}.items():
        (plain, small), x = (folder / f"{name}-{kind}.onnx" for kind in ("f32", "int8")), model.input(BATCH)
        options: Arrays = {"input_names": ["x"], "output_names": ["y"], "opset_version": 17, "dynamo": False}
        torch.onnx.export(model.module(attention="eager"), (torch.from_numpy(x),), plain, **options)
        np.savez(samples := folder / "samples.npz", x=np.concatenate([x, x[::-1]]))
        tilewright("quantize", plain, "--to=int8", "--tolerance=1", "--calibration", samples, "--output", small)
        exact, rounded = on_cpu(plain, {"x": x}), on_cpu(small, {"x": x})
        for flags in (["--portable"], []):
            time(plain, {"x": x}, exact, 1e-4, *flags)
            # A last digit can tip a rounding to 8 bits, so the limit is how far quantising moved the model.
            time(small, {"x": x}, rounded, error(rounded, exact), *flags)
        memory(small)


class Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.outputs: list[str] = []

    def node(self, operator: str, *inputs: Any, count: int = 1, **attributes: Any) -> list[str]:
        """An input is a name, or the array of a weight."""
        domain, _, kind = operator.rpartition(".")
        names = [own if isinstance(own, str) else self.weight(own) for own in inputs]
        results = [f"n{len(self.nodes)}.{place}" for place in range(count)]
        self.nodes.append(helper.make_node(kind, names, results, domain=domain, **attributes))
        return results

    def weight(self, array: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(array), name := f"w{len(self.weights)}"))
        return name

    def save(self, path: Path, inputs: Arrays, y: str) -> None:
        self.nodes.append(helper.make_node("Identity", [y], ["y"]))
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(own.dtype), own.shape)
            for name, own in inputs.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in ("y", *self.outputs)]
        graph = helper.make_graph(self.nodes, path.stem, ports, results, self.weights)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        (data := path.with_suffix(".onnx.data")).unlink(missing_ok=True)
        model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
        onnx.save(model, path, save_as_external_data=True, location=data.name)


def write_decoder(path: Path) -> Arrays:
    """Llama 3.2 1B in q4f16, as ONNX Runtime's model builder has it. Gives the inputs of a token after a prompt."""
    model, b, rng = DECODERS["llama-1b"], Builder(), np.random.default_rng(0)
    width, cache = model.width, (1, model.kv_heads, TOKENS, model.head_dim)
    inputs: Arrays = {"token": np.array([[7]], "i8"), "last": np.array([TOKENS], "i4")}
    angles = np.arange(4096)[:, None] * 5e5 ** -np.linspace(0, 1, model.head_dim // 2, endpoint=False)
    rope, ones = [b.weight(own(angles).astype("f2")) for own in (np.cos, np.sin)], b.weight(np.ones(width, "f2"))
    # An export takes this from the shape of its attention mask.
    total = b.weight(np.int32(TOKENS + 1))

    def linear(x: str, k: int, n: int) -> str:
        # Each code is from 1 to 15, so that their mean is the zero point.
        low, high = rng.integers(1, 16, (2, n, k // BLOCK, BLOCK // 2), "u1")
        weights = low | high << 4, np.full((n, k // BLOCK), 0.2 / k**0.5, "f2")
        return b.node("com.microsoft.MatMulNBits", x, *weights, K=k, N=n, bits=4, block_size=BLOCK)[0]

    def add_and_norm(x: str, more: str) -> tuple[str, str]:
        normed, _, _, both = b.node("com.microsoft.SkipSimplifiedLayerNormalization", x, more, ones, count=4)
        b.nodes[-1].output[1:3] = ["", ""]
        return both, normed

    (x,) = b.node("Gather", rng.standard_normal((model.vocabulary, width), "f4").astype("f2"), "token")
    (normed,) = b.node("SimplifiedLayerNormalization", x, ones, axis=-1, stash_type=1)
    for layer in range(model.layers):
        past = {f"cache.{part}{layer}": rng.standard_normal(cache).astype("f2") for part in ("keys", "values")}
        qkv = [linear(normed, width, heads * model.head_dim) for heads in (model.heads, model.kv_heads, model.kv_heads)]
        options = {"num_heads": model.heads, "kv_num_heads": model.kv_heads, "do_rotary": 1, "count": 3}
        attended, *_ = b.node("com.microsoft.GroupQueryAttention", *qkv, *past, "last", total, *rope, **options)
        inputs |= past
        b.nodes[-1].output[1:] = present = [f"{name}.next" for name in past]
        b.outputs += present
        x, normed = add_and_norm(x, linear(attended, width, width))
        gate, up = (linear(normed, width, model.intermediate) for _ in range(2))
        (hidden,) = b.node("Mul", *b.node("Mul", gate, *b.node("Sigmoid", gate)), up)
        x, normed = add_and_norm(x, linear(hidden, model.intermediate, width))
    b.save(path, inputs, linear(normed, width, model.vocabulary))
    return inputs


def q4(folder: Path) -> None:
    from ort_webgpu import open_session, register

    inputs = write_decoder(path := folder / "llama-1b-q4f16.onnx")
    time(path, inputs, expected := on_cpu(path, inputs), 2e-2, kept="cache.")
    memory(path)
    register()
    session = open_session(path)
    # As a decoding loop has it, the cache stays on the device, and only the logits come back.
    binding, kept = session.io_binding(), []
    for name, array in inputs.items():
        if not name.startswith("cache."):
            binding.bind_cpu_input(name, array)
            continue
        kept.append(session.create_ortvalue_from_shape_and_type(array.shape, array.dtype, "webgpu"))
        kept[-1].update_inplace(array)
        binding.bind_ortvalue_input(name, kept[-1])
    logits = np.empty_like(expected)
    binding.bind_output("y", "cpu", 0, logits.dtype, logits.shape, logits.ctypes.data)
    for output in session.get_outputs()[1:]:
        shape = np.add(inputs[output.name.removesuffix(".next")].shape, (0, 0, 1, 0)).tolist()
        kept.append(session.create_ortvalue_from_shape_and_type(shape, np.float16, "webgpu"))
        binding.bind_ortvalue_output(output.name, kept[-1])
    session.run_with_iobinding(binding)
    if not (own := error(logits, expected)) <= 5e-2:
        sys.exit(f"ONNX Runtime's result is off by {own}")
    report("ort webgpu", path.stem, 1e3 * seconds(lambda: session.run_with_iobinding(binding)), "ms")


def suppression(folder: Path) -> None:
    """A crowded scene, in which each box passes the threshold of a few classes."""
    rng, b, path = np.random.default_rng(0), Builder(), folder / "suppression.onnx"
    corners = rng.uniform(0, 600, (1, BOXES, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(10, 80, corners.shape)], 2)
    inputs = {"boxes": boxes.astype("f4"), "scores": rng.random((1, CLASSES, BOXES), "f4") ** 32}
    limits = np.array([KEPT], "i8"), np.array([0.45], "f4"), np.array([0.25], "f4")
    (kept,) = b.node("NonMaxSuppression", *inputs, *limits)
    b.save(path, inputs, kept)
    time(path, inputs, on_cpu(path, inputs), 0)


if __name__ == "__main__":
    for job in sys.argv[2:] or ["int8", "q4", "suppression"]:
        globals()[job](Path(sys.argv[1]))
