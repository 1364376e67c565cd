"""Runs `tilewright` on arrays, for the checks in this folder."""

import json
import struct
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

DTYPES = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "I8": np.int8,
    "U8": np.uint8,
    "I32": np.int32,
    "U32": np.uint32,
    "I64": np.int64,
    "BOOL": np.bool_,
}


class Refused(Exception):
    """The command ended with an error of its own."""


class Crashed(Exception):
    """The command panicked, was killed, or did not end."""


def save(path, arrays):
    """By hand, because the safetensors package has no bfloat16 for numpy."""
    header, data = {}, b""
    for name, array in arrays.items():
        array = np.asarray(array)
        dtype = next(key for key, value in DTYPES.items() if array.dtype == value)
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def load(path):
    whole = path.read_bytes()
    start = 8 + struct.unpack("<Q", whole[:8])[0]
    entries = {name: entry for name, entry in json.loads(whole[8:start]).items() if name != "__metadata__"}
    return {
        name: np.frombuffer(whole[start:][slice(*entry["data_offsets"])], DTYPES[entry["dtype"]]).reshape(
            entry["shape"]
        )
        for name, entry in entries.items()
    }


class Command:
    def __init__(self, binary):
        self.binary = str(binary)

    def __call__(self, *arguments, timeout=900, **options):
        """Gives stdout and stderr."""
        try:
            done = subprocess.run(
                [self.binary, *arguments], check=False, capture_output=True, text=True, timeout=timeout, **options
            )
        except subprocess.TimeoutExpired as error:
            raise Crashed(f"it did not end in {timeout} s") from error
        if done.returncode == 1:
            raise Refused(done.stderr.split("error: ", 1)[-1].strip())
        if done.returncode != 0:
            raise Crashed(f"status {done.returncode}: {done.stderr.strip()}")
        return done.stdout, done.stderr

    def run(self, model, inputs, *flags, **options):
        """The model is a path or a ModelProto."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            if not isinstance(model, str | Path):
                (folder / "model.onnx").write_bytes(model.SerializeToString())
                model = folder / "model.onnx"
            save(folder / "in.safetensors", inputs)
            files = ["--inputs", folder / "in.safetensors", "--output", folder / "out.safetensors"]
            try:
                self("run", model, *files, *flags, **options)
            except Refused as refusal:
                raise Refused(str(refusal).replace(f"{name}/", "")) from None
            return load(folder / "out.safetensors")


def relative_error(got, expected):
    """The largest difference, over the largest expected magnitude."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (
        got.dtype,
        got.shape,
        expected.dtype,
        expected.shape,
    )
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    return np.abs(got - expected).max(initial=0) / max(np.abs(expected).max(initial=0), 1e-30)
