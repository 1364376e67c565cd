"""Measures how loading grows with a model's nodes, and how soon a model that is past a limit is refused."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

WIDTH = 8
Parts = tuple[list[NodeProto], list[TensorProto]]


def model(nodes: Sequence[NodeProto], weights: Sequence[TensorProto] = ()) -> onnx.ModelProto:
    x = helper.make_tensor_value_info("t0", TensorProto.FLOAT, [WIDTH, WIDTH])
    graph = helper.make_graph(nodes, "g", [x], [onnx.ValueInfoProto(name=nodes[-1].output[0])], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def identity(name: str) -> TensorProto:
    return numpy_helper.from_array(np.eye(WIDTH, dtype="f4"), name)


def chain(count: int) -> Parts:
    return [helper.make_node("Neg" if n % 2 else "Abs", [f"t{n}"], [f"t{n + 1}"]) for n in range(count)], []


def layers(count: int) -> Parts:
    def layer(n: int) -> list[NodeProto]:
        return [
            helper.make_node("MatMul", [f"t{n}", f"w{n}"], [f"p{n}"]),
            helper.make_node("Add", [f"p{n}", f"t{n}"], [f"s{n}"]),
            helper.make_node("Transpose", [f"s{n}"], [f"r{n}"]),
            helper.make_node("Softmax", [f"r{n}"], [f"t{n + 1}"]),
        ]

    return [node for n in range(count // 4) for node in layer(n)], [identity(f"w{n}") for n in range(count // 4)]


def fan(count: int) -> Parts:
    nodes = [helper.make_node("MatMul", ["t0", f"w{n}"], [f"p{n}"]) for n in range(count - 1)]
    joined = helper.make_node("Concat", [node.output[0] for node in nodes], ["y"], axis=0)
    return [*nodes, joined], [identity(f"w{n}") for n in range(count - 1)]


def past_a_limit() -> Iterator[tuple[str, bytes]]:
    plain, huge = model(chain(1)[0]), TensorProto(name="w", dims=[2**62], data_type=TensorProto.FLOAT)
    yield "a weight of 2^62", model([helper.make_node("Add", ["t0", "w"], ["y"])], [huge]).SerializeToString()
    size = numpy_helper.from_array(np.array([2**62]), "size")
    yield (
        "a constant of 2^62",
        model([helper.make_node("ConstantOfShape", ["size"], ["y"])], [size]).SerializeToString(),
    )
    cycle = chain(100_000)[0]
    cycle[0].input[0] = cycle[-1].output[0]
    yield "a cycle of 100,000 nodes", model(cycle).SerializeToString()
    yield "2,000,000 nodes", model(chain(1000)[0]).SerializeToString() * 2000

    for n in range(29):
        calls = [helper.make_node(f"F{n + 1}" if n < 28 else "Neg", [x], [y]) for x, y in ("xt", "ty")]
        plain.functions.append(helper.make_function("", f"F{n}", ["x"], ["y"], calls, []))
    plain.graph.node[0].op_type = "F0"
    yield "functions that inline to 2^29 nodes", plain.SerializeToString()

    body = onnx.parser.parse_graph(
        "b (int64 i, bool c, float[] x) => (bool d, float[] y) { d = Identity(c) y = Neg(x) }"
    )
    trips = numpy_helper.from_array(np.array(2**62), "trips")
    loop = helper.make_node("Loop", ["trips", "", "t0"], ["y"], body=body)
    yield "a loop of 2^62 trips", model([loop], [trips]).SerializeToString()


def measure(*command: str | Path) -> tuple[str, str]:
    """The time and peak memory as cells of a table, and all that it printed."""
    start = time.perf_counter()
    # GNU time forks from a small process, so this script's own memory does not count.
    timed = subprocess.run(["time", "--format=%M", *command], text=True, capture_output=True, check=False)
    seconds, peak = time.perf_counter() - start, int(timed.stderr.split()[-1]) / 1024
    return f"{seconds:.2f} s, {peak:.0f} MiB", timed.stdout + timed.stderr


def main(command: str, folder: Path) -> None:
    path, x = folder / "model.onnx", folder / "x.npy"
    np.save(x, np.zeros((WIDTH, WIDTH), "f4"))
    kinds: list[tuple[Callable[[int], Parts], str]] = [(chain, "0"), (layers, "0.125"), (fan, "0")]
    for kind, answer in kinds:
        cells = []
        # The first is only to fill the driver's shader cache.
        for count in (1000, 1000, 10_000, 100_000):
            onnx.save(model(*kind(count)), path)
            cell, printed = measure(command, "run", path, "--input", f"t0={x}")
            assert f"mean {answer}," in printed.replace("-0", "0"), printed
            cells.append(cell)
        print(f"| {kind.__name__} | {' | '.join(cells[1:])} |", flush=True)
    for name, data in past_a_limit():
        path.write_bytes(data)
        cell, printed = measure(command, "run", path)
        assert "past the limit" in printed or "its own result" in printed, printed
        print(f"| {name} | {cell} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
