"""Holds the minilm example to ONNX Runtime on the CPU.

usage: check_minilm.py COMMAND...     (the command that runs the example)
"""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = [
    "The cat sleeps on the warm windowsill.",
    "Hi",
    "",
    "Le café était fermé, alors nous avons marché jusqu'à 東京 🚀.",
    'fn main() { println!("{}", 6 * 7); }',
    "A tile of each matrix waits in workgroup memory while the next one is fetched. " * 30,
]


def expected(texts):
    """Each text on its own, so that no padding is involved."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, feed)[0][0].mean(axis=0)
        yield mean / np.linalg.norm(mean)


def main(command):
    wanted = np.array(list(expected(TEXTS)))
    runs = [([], slice(None)), (["--portable"], slice(0, 5)), ([], slice(1, 2))]
    for flags, part in runs:
        output = subprocess.run([*command, "--json", *flags, *TEXTS[part]], check=True, stdout=subprocess.PIPE).stdout
        got = np.array(json.loads(output))
        assert got.shape == wanted[part].shape, got.shape
        error = np.linalg.norm(got - wanted[part], axis=1).max()
        print(f"minilm, {len(got)} texts {' '.join(flags)}: relative error {error:.1e}")
        assert error < 1e-4
    print(f"{len(runs)} passed, 0 failed")


if __name__ == "__main__":
    main(sys.argv[1:])
