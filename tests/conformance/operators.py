"""Runs ONNX's own operator tests, and holds docs/operators.md to the results."""

import argparse
import collections
import copy
import dataclasses
import os
import re
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from command import DTYPES, Command, Crashed, Refused
from onnx.backend.test.case.node import collect_testcases

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/operators.md"
ELEMENTS = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)) for dtype in DTYPES.values()}


def cases():
    """Those in the default domain that are not expanded, and have only tensors of tilewright's dtypes."""
    with warnings.catch_warnings(action="ignore"):
        every = collect_testcases(None)
    for case in every:
        graph = case.model.graph
        plain = "_expanded" not in case.name and all(node.domain in ("", "ai.onnx") for node in graph.node)
        if plain and all(port.type.tensor_type.elem_type in ELEMENTS for port in [*graph.input, *graph.output]):
            yield case


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def in_f64(case):
    """The case with f64 for each f32 port, or None if ONNX does not allow that. Its answers keep f32's digits."""
    model = copy.deepcopy(case.model)
    ports = [port.type.tensor_type for port in [*model.graph.input, *model.graph.output]]
    narrow = [port for port in ports if port.elem_type == onnx.TensorProto.FLOAT]
    for port in narrow:
        port.elem_type = onnx.TensorProto.DOUBLE
    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return None

    def widened(values):
        return [x.astype(np.float64) if x.dtype == np.float32 else x for x in map(array, values)]

    data_sets = [(widened(inputs), widened(outputs)) for inputs, outputs in case.data_sets]
    # An answer of 0 in f32 stands for anything that f32 is too coarse to hold, such as log(1 + e^-200).
    atol = max(case.atol, float(np.finfo(np.float32).smallest_subnormal))
    return dataclasses.replace(case, model=model, data_sets=data_sets, atol=atol) if narrow else None


def corrected(case, inputs, outputs):
    """ONNX computes the inverse DFT's answer in f32, which leaves 1.9e-7 for a zero: more than its own tolerance."""
    if not case.name.startswith("test_dft_inverse"):
        return outputs
    exact = np.fft.ifft(array(inputs[0]).astype(np.float64) @ [1, 1j], axis=1)
    exact = np.stack([exact.real, exact.imag], -1).astype(array(outputs[0]).dtype)
    np.testing.assert_allclose(exact, array(outputs[0]), atol=1e-5)
    return [exact]


def compare(case, got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (
        f"{got.dtype} {got.shape}, not {expected.dtype} {expected.shape}"
    )
    if re.match(r"test_bernoulli|test_training_dropout(?!_zero)", case.name):
        return  # These hold numpy's own draws.
    if got.dtype.kind in "iub":
        np.testing.assert_array_equal(got, expected)
    else:
        # ONNX's own runner allows a bfloat16 two units in its last place.
        rtol = max(case.rtol, 2**-6) if got.dtype == ml_dtypes.bfloat16 else case.rtol
        np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=case.atol)


def judge(command, flags, case):
    """passed, refused or failed, and why."""
    graph = case.model.graph
    try:
        for inputs, outputs in case.data_sets:
            got = command.run(
                case.model,
                {port.name: array(x) for port, x in zip(graph.input, inputs, strict=True)},
                *flags,
                timeout=120,
            )
            for port, expected in zip(graph.output, corrected(case, inputs, outputs), strict=True):
                compare(case, got[port.name], array(expected))
    except Refused as refusal:
        needs = re.search(r"is not supported: it needs (.*)", str(refusal))
        return ("refused", needs[1]) if needs else ("failed", str(refusal))
    except (AssertionError, Crashed) as error:
        return "failed", str(error)
    return "passed", ""


def implemented():
    tables = "".join(path.read_text() for path in (ROOT / "src/io/onnx/operators").glob("*.rs"))
    return {"If", "Loop", "Scan", *re.findall(r'\b(?:unary|binary|fold|one|many|any)\(\s*"([\w.]+)"', tables)}


def page(results):
    by_operator = collections.defaultdict(list)
    for case, result in results:
        by_operator[case.model.graph.node[0].op_type].append(result)
    counts = {
        name: (sum(verdict == "passed" for verdict, _ in found), len(found)) for name, found in by_operator.items()
    }
    whole = [f"{name} ({total})" for name, (passed, total) in sorted(counts.items()) if passed == total]
    partly = [
        f"| {name} | {passed} of {total} | {'; '.join(sorted({why for _, why in by_operator[name] if why}))} |"
        for name, (passed, total) in sorted(counts.items())
        if passed < total and name in implemented()
    ]
    absent = [f"{name} ({total})" for name, (_, total) in sorted(counts.items()) if name not in implemented()]
    others = sorted(implemented() - set(counts))
    passed = sum(passed for passed, _ in counts.values())
    return f"""# ONNX operators

<!-- Written by tests/conformance/operators.py. -->

**{passed:,} of {len(results):,}** of the operator tests of onnx {onnx.__version__} pass, at ONNX's own tolerances. The rest are
refused by name, and none gives a wrong value. These are the tests in the default domain that are not `_expanded` and have
only f64, f32, f16, bf16, i8, u8, i32, u32, i64 or bool tensors. In the tests of Bernoulli and of Dropout in training, which hold
numpy's own draws, only dtypes and shapes count. The two tests of the inverse DFT expect 1.9e-7 where the true value is 0,
so their answers are computed again in f64.

## Every test passes

With the number of tests: {", ".join(whole)}.

## Some tests are refused

| operator | pass | what is missing |
|---|---|---|
{chr(10).join(partly)}

## Not supported

{", ".join(absent)}, and any operator that is not on this page.

## Supported, with no test in that set

These are checked against ONNX Runtime by `tests/conformance/graphs.py`.

{", ".join(name for name in others if "." not in name)}.

In `com.microsoft`: {", ".join(name.split(".")[-1] for name in others if name.startswith("com."))}.

In `ai.onnx.ml`: {", ".join(name.split(".")[-1] for name in others if name.startswith("ai."))}.
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--only", default="", help="a pattern for the names of the tests to run")
    parser.add_argument("--portable", action="store_true")
    parser.add_argument("--f64", action="store_true", help="run the tests of f32 in f64, and leave the page alone")
    parser.add_argument("--write", action="store_true", help="write the page, rather than check it")
    arguments = parser.parse_args()
    command, flags = Command(arguments.binary), ["--portable"] * arguments.portable
    chosen = [case for case in cases() if re.search(arguments.only, case.name)]
    if arguments.f64:
        chosen = list(filter(None, map(in_f64, chosen)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(zip(chosen, pool.map(lambda case: judge(command, flags, case), chosen), strict=True))

    for case, (verdict, why) in results:
        if verdict == "failed":
            print(f"FAILED {case.name}: {' '.join(why.split())[:400]}")
    tally = collections.Counter(verdict for _, (verdict, _) in results)
    print(f"{tally['passed']} passed, {tally['failed']} failed, {tally['refused']} refused")
    if tally["failed"]:
        sys.exit(1)
    if arguments.f64:
        return
    if arguments.write:
        PAGE.write_text(page(results))
    if not arguments.only and PAGE.read_text() != page(results):
        sys.exit(f"{PAGE} does not say what these results do. If they are better, run this with --write.")


if __name__ == "__main__":
    main()
