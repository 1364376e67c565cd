"""Writes the models that the browser's tests and benchmark load, with ONNX Runtime's answers."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import snapshot_download

HUB = {
    "sentence-transformers/all-MiniLM-L6-v2": ["*.json"],
    "Xenova/all-MiniLM-L6-v2": ["*.json", "onnx/model.onnx"],
    "HuggingFaceTB/SmolLM2-135M-Instruct": ["*.json", "model.safetensors"],
}
rng = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return (rng.standard_normal(shape, np.float32) / shape[0] ** 0.5).astype(dtype)


def parsed(text, **weights):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21, "local": 1, "com.microsoft": 1]>' + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


def dense(kind, dtype):
    text = f"g ({kind}[batch, 64] x) => ({kind}[batch, 600] y) {{ p = MatMul(x, w) s = Add(p, b) y = Tanh(s) }}"
    return parsed(text, w=floats(64, 600, dtype=dtype), b=floats(600, dtype=dtype)), floats(3, 64, dtype=dtype)


def large(layers=24, width=2048):
    nodes = " ".join(f"x{layer + 1} = MatMul(x{layer}, w{layer})" for layer in range(layers))
    text = f"g (float[1, {width}] x) => (float[1, {width}] y) {{ x0 = Identity(x) {nodes} y = Identity(x{layers}) }}"
    return parsed(text, **{f"w{layer}": floats(width, width) for layer in range(layers)}), floats(1, width)


def quantized():
    """int8, and then q4 for many rows, for three and for one."""
    nbits = "com.microsoft.MatMulNBits<K = 1024, N = 1100, bits = 4, block_size = 32>"
    text = f"""g (float[8, 64] x) => (float[12, 1100] y) {{
        q = QuantizeLinear(x, step)  r = DequantizeLinear(q, step)  d = DequantizeLinear(w, step)  h = MatMul(r, d)
        three, one, rest = Split(h, rows)
        a = {nbits}(h, codes, scales)  b = {nbits}(three, codes, scales)  c = {nbits}(one, codes, scales)
        y = Concat<axis = 0>(a, b, c)
    }}"""
    weights = {"w": rng.integers(-60, 60, (64, 1024), "i1"), "codes": rng.integers(0, 256, (1100, 32, 16), "u1")}
    model = parsed(text, **weights, scales=floats(1100 * 32), step=np.float32(1 / 64), rows=np.int64([3, 1, 4]))
    return model, np.float32(rng.integers(0, 200, (8, 64)) / 64)


def models():
    yield "dense", *dense("float", np.float32)
    yield "half", *dense("float16", np.float16)
    yield "external", *dense("float", np.float32)
    yield "large", *large()
    lookup = parsed("g (int64[n] x) => (float[n, 8] y) { y = Gather(table, x) }", table=floats(5000, 8))
    yield "lookup", lookup, np.array([4999, 0, -2])
    text = "g (float[6] x) => (float[2, 3] y) { shape = Gather(sizes, at) y = Reshape(x, shape) }"
    yield "sized", parsed(text, sizes=np.arange(20000), at=np.array([2, 3])), floats(6)
    yield "quantized", *quantized()


def listed(array):
    return {"data": array.ravel().tolist(), "shape": array.shape}


def main(root):
    (folder := root / "models").mkdir(parents=True, exist_ok=True)
    (folder / "external.bin").unlink(missing_ok=True)
    for name, model, x in models():
        path = folder / f"{name}.onnx"
        onnx.save(model, path, save_as_external_data=name == "external", location="external.bin")
        (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
        path.with_suffix(".json").write_text(json.dumps({"x": listed(x), "y": y.ravel().tolist()}))

    unknown = parsed("g (float[2] x) => (float[2] y) { y = local.Mystery(x) }")
    unknown.graph.node[0].input[0] = unknown.graph.input[0].name = "<b>x</b>"
    onnx.save(unknown, folder / "unknown.onnx")

    for name, files in HUB.items():
        (link := root / "hub" / name / "resolve/main").parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(snapshot_download(name, allow_patterns=files))

    minilm = onnxruntime.InferenceSession(root / "hub/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx")
    for tokens in [16, 128]:
        ids = rng.integers(1000, 30000, (1, tokens))
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        answer = {
            "inputs": {name: listed(own) for name, own in inputs.items()},
            "output": minilm.run(None, inputs)[0].ravel().tolist(),
        }
        (folder / f"minilm-{tokens}.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
