"""Times one model on ONNX Runtime's WebGPU provider, which is Dawn, with and without graph capture.

usage: ort_webgpu.py MODEL.onnx ANSWER.safetensors

Its input lies beside it, as .npy.
"""

import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_webgpu as provider
from onnx import parser
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from safetensors.numpy import load_file
from timing import report, seconds

TOLERANCE = 1e-3


def idle_model() -> bytes:
    text = '<ir_version: 9, opset_import: ["": 17]> idle (float[1] x) => (float[1] y) { y = Neg(x) }'
    return bytes(parser.parse_model(text).SerializeToString())


@cache
def register() -> None:
    ort.register_execution_provider_library("webgpu", provider.get_library_path())


def open_session(model: Path | bytes, **settings: str) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    devices = [own for own in ort.get_ep_devices() if own.ep_name == provider.get_ep_name()]
    options.add_provider_for_devices(devices[:1], settings)
    return ort.InferenceSession(model, options)


def captured(path: Path, x: Any, expected: Any) -> Callable[[], Any]:
    """A run from the host to the host. A captured graph reads and writes buffers that never change."""
    session = open_session(path, enableGraphCapture="1")
    given, result = (
        session.create_ortvalue_from_shape_and_type(own.shape, own.dtype, "webgpu") for own in (x, expected)
    )
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", given)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, result)

    def run() -> Any:
        given.update_inplace(x)
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[0]

    return run


def checked_milliseconds(run: Callable[[], Any], expected: Any) -> float:
    # A graph is captured in its first runs.
    for _ in range(3):
        if not (error := np.linalg.norm(run() - expected) / np.linalg.norm(expected)) <= TOLERANCE:
            sys.exit(f"ONNX Runtime's result is off by {error} of its size")
    return 1e3 * seconds(run)


def main(path: Path, answer: Path) -> None:
    work, x, (expected,) = path.stem.replace("-", " "), np.load(path.with_suffix(".npy")), load_file(answer).values()
    register()
    # The first session opens the device, which is no part of an answer.
    _holds_the_device = open_session(idle_model())
    start = time.perf_counter()
    session = open_session(path)
    session.run(None, {"x": x})
    report("ort webgpu", f"{work} first answer", 1e3 * (time.perf_counter() - start), "ms")
    report("ort webgpu", f"{work} f32", checked_milliseconds(lambda: session.run(None, {"x": x})[0], expected), "ms")
    try:
        run = captured(path, x, expected)
    except Fail as error:
        # It refuses a model of which a node runs on the CPU.
        print(f"{work} cannot be captured: {error}", file=sys.stderr)
        return
    report("ort webgpu captured", f"{work} f32", checked_milliseconds(run, expected), "ms")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
