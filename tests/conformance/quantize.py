"""Holds `tilewright quantize` to ONNX Runtime: its results run there, with no larger errors than those of its quantiser.

With --pretrained, on MiniLM and on that file: the ResNet-50 that exports.py writes.
"""

import argparse
import json
import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from build import floats, integers, parsed
from command import Command, Refused, save
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import matmul_nbits_quantizer

from models import MINILM, tokens

SMALL = """g (float[N, 3, 12, 12] image, int64[N, 5] ids) => (float[N, 40] y, int64[N] label) {
    a = Conv<pads = [1, 1, 1, 1]>(image, stem)  b = Relu(a)
    c = Conv<pads = [1, 1, 1, 1]>(b, block, bias)  d = Add(c, b)  e = Relu(d)
    f = GlobalAveragePool(e)  g = Flatten(f)  h = Gemm<transB = 1>(g, head, bias)
    rows = Gather(table, ids)  i = MatMul(rows, dense)  j = ReduceMean<axes = [1], keepdims = 0>(i)
    y = Add(h, j)  label = ArgMax<axis = 1, keepdims = 0>(y)
}"""
SHAPES = {"stem": (40, 3, 3, 3), "block": (40, 40, 3, 3), "bias": (40,), "head": (40, 40), "dense": (70, 40)}


def first_output(path, samples):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Without VNNI, its default products of u8 and i8 saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    return np.concatenate([session.run(None, own)[0] for own in each(samples)])


def each(samples):
    return [
        {name: own[at : at + 1] for name, own in samples.items()} for at in range(len(next(iter(samples.values()))))
    ]


def error(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def by_peer(model, to, samples, result):
    if to == "q4":
        quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=False)
        quantizer.process()
        quantizer.model.save_model_to_file(str(result))
        return

    class Reader(quantization.CalibrationDataReader):
        rest = iter(each(samples))

        def get_next(self):
            return next(self.rest, None)

    # A scale for each channel needs opset 13.
    newer = onnx.version_converter.convert_version(onnx.load(model), 14)
    quantization.quantize_static(newer, result, Reader(), per_channel=True)


def quantize(command, model, to, samples, result, *flags):
    given = ["--calibration", samples] if samples else []
    return json.loads(command("quantize", model, "--to", to, *given, "--output", result, "--json", *flags)[0])


def small_model(path, opset=17, **saving):
    model = parsed(SMALL, opset)
    weights = {name: floats(*shape) / np.float32(np.prod(shape[1:]) ** 0.5) for name, shape in SHAPES.items()}
    # A few channels are far larger than the rest, as in transformers.
    weights["table"] = floats(50, 70) * np.float32(1 + 5 * (np.arange(70) % 16 == 3))
    model.graph.initializer.extend(numpy_helper.from_array(own, name) for name, own in weights.items())
    model.doc_string, model.graph.node[1].doc_string = "kept", "also kept"
    model.metadata_props.add(key="labels", value="cat dog")
    onnx.save(model, path, **saving)
    return path


def small_samples(count):
    return {"image": floats(count, 3, 12, 12), "ids": integers(0, 50, count, 5)}


def results_run_in_both(command, root):
    samples, result = small_samples(15), root / "small.onnx"
    np.savez(file := root / "samples.npz", **samples)
    aside = {name: own[1::5] for name, own in samples.items()}
    apart = {"save_as_external_data": True, "location": "weights.bin"}
    for to, opset, saving, flags, most in [
        ("int8", 17, {}, [], 0.03),
        ("int8", 11, apart, ["--percentile", "99.999"], 0.03),
        ("q4", 17, {}, [], 0.1),
    ]:
        model = small_model(root / f"{to}-{opset}.onnx", opset, **saving)
        report = quantize(command, model, to, file, result, *flags)
        onnx.checker.check_model(written := onnx.load(result), full_check=True)
        assert (written.doc_string, written.metadata_props[0].value) == ("kept", "cat dog")
        assert "also kept" in [node.doc_string for node in written.graph.node]
        assert report["bytes_after"] == result.stat().st_size < 0.4 * report["bytes_before"], report
        assert [own["quantized"] for own in report["layers"]] == [True] * 5, report
        expected, theirs = first_output(model, aside), first_output(result, aside)
        assert error(theirs, expected) < most and error(command.run(result, aside)["y"], theirs) < 0.2 * most
        assert np.isclose(report["outputs"][0]["error"], error(theirs, expected), rtol=0.1), report


def samples_say_which_errors_matter(command, root):
    model, samples, errors = small_model(root / "model.onnx"), small_samples(20), []
    (folder := root / "samples").mkdir()
    for number, own in enumerate(each(samples)):
        save(folder / f"{number}.safetensors", own)
    (folder / "._0.safetensors").write_text("what macOS leaves")
    for given in (folder, None):
        quantize(command, model, "q4", given, root / "small.onnx")
        errors.append(error(first_output(root / "small.onnx", samples), first_output(model, samples)))
    assert errors[0] < 0.95 * errors[1], errors


def weights_stay_small_on_the_device(command, root):
    model = parsed(SMALL.replace("40]", "128]").replace("N, 3,", "N, 64,"), 17)
    shapes = {"stem": (128, 64, 3, 3), "block": (128, 128, 3, 3), "bias": (128,), "head": (128, 128)}
    shapes |= {"table": (500, 256), "dense": (256, 128)}
    model.graph.initializer.extend(numpy_helper.from_array(floats(*own), name) for name, own in shapes.items())
    onnx.save(model, root / "model.onnx")
    np.savez(file := root / "samples.npz", image=floats(2, 64, 12, 12), ids=integers(0, 50, 2, 5))
    for to in ("int8", "q4"):
        in_file = quantize(command, root / "model.onnx", to, file, root / "small.onnx", "--tolerance=1")["bytes_after"]
        on_device = json.loads(command("profile", root / "small.onnx", "--dim=N=1", "--json")[0])["weights"]["bytes"]
        assert on_device < 1.1 * in_file, (to, on_device, in_file)


def a_costly_layer_stays_float(command, root):
    model, result = small_model(root / "model.onnx"), root / "small.onnx"
    np.savez(file := root / "samples.npz", **small_samples(5))
    worst, second = quantize(command, model, "int8", file, result, "--ranges=min-max")["layers"][:2]
    limit = (worst["error"] + second["error"]) / 2
    report = quantize(command, model, "int8", file, result, "--ranges=min-max", f"--tolerance={limit}")
    assert [own["quantized"] for own in report["layers"]] == [False] + [True] * 4, report
    assert (
        sum(own.data_type == own.FLOAT and len(own.raw_data) > 4000 for own in onnx.load(result).graph.initializer) == 1
    )


def old_opsets_load_in_the_peer(command, root):
    body = """g (float[N, 64] x) => (float[N, 64] y) {
        a = Gemm(x, w0, bias)  b = Relu(a)  m = MatMul(b, w1)  c = Add(m, bias)  d = Relu(c)  y = MatMul(d, w2)
    }"""
    np.save(file := root / "x.npy", x := floats(40, 64))
    weights = {"bias": floats(64)} | {f"w{number}": floats(64, 64) / 8 for number in range(3)}
    for opset in (9, 12):
        model = parsed(body, opset)
        model.graph.initializer.extend(numpy_helper.from_array(own, name) for name, own in weights.items())
        onnx.save(model, path := root / "model.onnx")
        quantize(command, path, "int8", file, result := root / "small.onnx")
        expected = first_output(path, {"x": x})
        assert error(onnxruntime.InferenceSession(result).run(None, {"x": x})[0], expected) < 0.1
        assert error(command.run(result, {"x": x})["y"], expected) < 0.05


def masks_and_residual_sums_are_not_spoilt(command, root):
    """Rounding either would lose all but its largest numbers."""
    body = """g (float[1, 16, 6, 6] x, int64[1] i) => (float[1, 16, 6, 6] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, faint)  b = Add(a, x)  c = Tanh(b)  d = Conv<pads = [1, 1, 1, 1]>(c, filter)
        e = Gather(bias, i)  f = Gather(mask, i)  g = Add(e, f)  h = Reshape(g, shape)  j = Add(d, h)  y = Tanh(j)
    }"""
    model, samples = parsed(body, 17), {"x": floats(5, 16, 6, 6), "i": integers(0, 40, 5)}
    is_hidden, samples["x"][:, 0, 0, 0] = floats(40, 36) > 0.5, 3000
    weights = {"faint": floats(16, 16, 3, 3) * 1e-7, "filter": floats(16, 16, 3, 3) / 12, "shape": np.int64([6, 6])}
    weights |= {"bias": np.where(is_hidden, -500, floats(40, 36)), "mask": np.float32(np.where(is_hidden, -np.inf, 0))}
    model.graph.initializer.extend(numpy_helper.from_array(own, name) for name, own in weights.items())
    onnx.save(model, root / "model.onnx")
    np.savez(file := root / "samples.npz", **samples)
    report = quantize(command, root / "model.onnx", "int8", file, root / "small.onnx")
    assert [(own["name"], own["quantized"]) for own in report["layers"]] == [("a", False), ("d", True)], report
    assert report["outputs"][0]["error"] < 0.02, report


def mistakes_leave_no_file(command, root):
    model, result, file, good = (
        small_model(root / "model.onnx"),
        root / "small.onnx",
        root / "bad.npz",
        small_samples(3),
    )
    before = model.read_bytes()
    for samples, output, words in [
        ({"image": good["image"]}, result, 'bad.npz: input "ids": the samples have no array'),
        (good | {"ids": good["ids"][:2]}, result, "it has 2 samples"),
        (good | {"image": good["image"][:, :2]}, result, "expected samples of"),
        (good | {"image": good["image"] * np.nan}, result, "not finite"),
        (small_samples(1), result, "at least two"),
        (good, model, "overwrite the model itself"),
        (good, file, "overwrite the samples"),
    ]:
        np.savez(file, **samples)
        try:
            raise AssertionError(quantize(command, model, "int8", file, output))
        except Refused as refusal:
            assert words in str(refusal), refusal
    assert not result.exists() and model.read_bytes() == before


def beside_the_peer(command, root, model, samples, others):
    """The errors are of `others`, which neither side has seen."""
    np.savez(file := root / "samples.npz", **samples)
    expected = first_output(model, others)
    for to in ("int8", "q4"):
        report = quantize(command, model, to, file, root / "ours.onnx")
        by_peer(model, to, samples, root / "theirs.onnx")
        paths = root / "ours.onnx", root / "theirs.onnx"
        ours, theirs = (error(first_output(path, others), expected) for path in paths)
        sizes = [round(path.stat().st_size / 1e6, 1) for path in paths]
        floats_left = sum(not own["quantized"] for own in report["layers"])
        print(
            f"{Path(model).name} to {to}: errors of {ours:.3f} and {theirs:.3f}, {sizes} MB, {floats_left} float layers"
        )
        # Its 4-bit quantiser leaves convolutions float, and so has nothing to say of a ResNet.
        is_quantized = paths[1].stat().st_size < 0.99 * Path(model).stat().st_size
        assert ours <= theirs if is_quantized else to == "q4" and ours < 0.05


def sentences():
    """From this project's docs."""
    lines = (Path(__file__).parents[2] / "docs/architecture.md").read_text().splitlines()
    return [line for line in lines if len(line.split()) > 24 and "|" not in line]


def photographs(count):
    """Crops of those that scikit-image has, as ResNet takes them."""
    from skimage import data

    images, rng = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()], np.random.default_rng(0)
    crops = []
    for image in images * (count // len(images)):
        top, left = (rng.integers(size - 224) for size in image.shape[:2])
        crops.append((image[top : top + 224, left : left + 224] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    return np.float32(crops).transpose(0, 3, 1, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--pretrained", type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    checks = [results_run_in_both, samples_say_which_errors_matter, a_costly_layer_stays_float, mistakes_leave_no_file]
    checks += [weights_stay_small_on_the_device, masks_and_residual_sums_are_not_spoilt, old_opsets_load_in_the_peer]
    if arguments.pretrained:
        texts, images = sentences(), photographs(24)
        minilm = hf_hub_download(MINILM, "onnx/model.onnx"), tokens(texts[:20], 24), tokens(texts[20:40], 24)
        resnet = arguments.pretrained, {"pixel_values": images[:12]}, {"pixel_values": images[12:]}
        checks = [lambda *given, own=own: beside_the_peer(*given, *own) for own in (minilm, resnet)]
    for check in checks:
        with tempfile.TemporaryDirectory() as name:
            check(Command(arguments.binary), Path(name))
    print(f"{len(checks)} passed")


if __name__ == "__main__":
    main()
