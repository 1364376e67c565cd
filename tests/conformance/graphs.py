"""Holds small models, of all that ONNX's own tests leave out, to ONNX Runtime on the CPU, or to numpy and scipy."""

import argparse
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import contrib
import corners
import flow
import numerics
import numpy as np
import onnxruntime
import quantized
import variants
from command import Command, Crashed, Refused, relative_error


def all_cases():
    return itertools.chain(*(own.cases() for own in (flow, variants, corners, contrib, quantized, numerics)))


def answers(case):
    if case.expected:
        return case.expected
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession((case.same_as or case.model).SerializeToString(), options)
    return session.run(None, case.inputs)


def judge(command, flags, case):
    expected = answers(case)
    try:
        got = command.run(case.model, case.inputs, *flags, timeout=300)
        for output, value in zip(case.model.graph.output, expected, strict=True):
            error = relative_error(got[output.name], value)
            if case.steps:
                error = np.abs(got[output.name].astype(np.int64) - value).max() - case.steps
            assert error <= case.limit, f"{output.name} is off by {error:.1e}"
    except (AssertionError, Crashed, Refused) as error:
        return str(error)
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    parser.add_argument("--portable", action="store_true")
    arguments = parser.parse_args()
    command, flags = Command(arguments.binary), ["--portable"] * arguments.portable
    cases = [case for case in all_cases() if arguments.only in case.name]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = [
            (case, fault)
            for case, fault in zip(cases, pool.map(lambda case: judge(command, flags, case), cases), strict=True)
            if fault
        ]
    for case, fault in faults:
        print(f"FAILED {case.name}: {fault[:400]}")
    print(f"{len(cases) - len(faults)} passed, {len(faults)} failed")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
