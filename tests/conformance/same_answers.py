"""Holds another build of the command, on another backend, to the native one's answers.

usage: same_answers.py NATIVE BACKEND OTHER...
"""

import json
import subprocess
import sys

import numpy as np

native, backend, other = sys.argv[1:2], sys.argv[2], sys.argv[3:]


def output(command, *words):
    return subprocess.run([*command, *words], check=True, stdout=subprocess.PIPE, text=True).stdout


def both(*words):
    """The native one goes first, and so does the downloading."""
    return [json.loads(output(command, *words, "--json")) for command in (native, other)]


_, info = both("info")
assert [adapter["backend"] for adapter in info["adapters"] if adapter["selected"]] == [backend], info

print(output(other, "check").splitlines()[-1])
assert "356 of 360" in output(other, "demo")

embedded = both("embed", "Xenova/all-MiniLM-L6-v2", "A cat sleeps.", "Déjà vu in 東京, for the second time this week.")
expected, got = (np.array([own["vector"] for own in answer["embeddings"]]) for answer in embedded)
print(f"MiniLM is within {abs(got - expected).max():.0e}")
np.testing.assert_allclose(got, expected, atol=1e-5)

greedy = ["--raw", "--prompt", "The capital of France is", "--temperature", "0", "--max-tokens", "6"]
expected, got = both("generate", "HuggingFaceTB/SmolLM2-135M-Instruct", *greedy)
print(f"SmolLM2 says {got['text']!r}")
assert got["tokens"] == expected["tokens"], expected
