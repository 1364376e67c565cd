"""Holds real models to ONNX Runtime on the CPU.

With no folder, those that the hub has as ONNX files, and the examples. With one, what exports.py wrote there.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import wave
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime
from command import Command, Crashed, Refused, load, relative_error
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
TEXTS = [
    "The cat sleeps on the warm windowsill.",
    "Hi",
    "",
    "Le café était fermé, alors nous avons marché jusqu'à 東京 🚀.",
    'fn main() { println!("{}", 6 * 7); }',
    "A tile of each matrix waits in workgroup memory while the next one is fetched. " * 40,
]
# "The quick brown fox jumps over the lazy dog."
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."
BOTH = [[], ["--portable"]]


def reference(path, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def against_reference(command, path, inputs, flag_sets, limit=1e-4, part=...):
    expected = reference(path, inputs)
    for flags in flag_sets:
        got = command.run(path, inputs, *flags)
        yield " ".join(flags), max(relative_error(got[name][part], expected[name][part]) for name in expected), limit


def tokens(texts, longest):
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(longest)
    encodings = tokenizer.encode_batch(texts)
    columns = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(text, field) for text in encodings], np.int64) for name, field in columns.items()}


def vectors(texts, longest):
    """Each text on its own, so that no padding is involved."""
    path = hf_hub_download(MINILM, "onnx/model.onnx")
    means = np.array([reference(path, tokens([text], longest))["last_hidden_state"][0].mean(axis=0) for text in texts])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def minilm(command):
    path, inputs = hf_hub_download(MINILM, "onnx/model.onnx"), tokens(TEXTS[:5], 512)
    yield from against_reference(command, path, inputs, BOTH)
    # What the model makes of padding is unstable, and means nothing.
    yield from against_reference(command, path, inputs, [["--precision", "f16"]], 2e-3, inputs["attention_mask"] > 0)


def minilm_quantised(command):
    """A last digit can tip a rounding to 8 bits, so the limit is how far quantising moved the model."""
    inputs, paths = (
        tokens(TEXTS[:5], 512),
        [hf_hub_download(MINILM, f"onnx/model{kind}.onnx") for kind in ("_quantized", "")],
    )
    words = inputs["attention_mask"] > 0
    rounding = relative_error(*(reference(path, inputs)["last_hidden_state"][words] for path in paths))
    yield from against_reference(command, paths[0], inputs, BOTH, rounding, words)


def embed(command):
    with tempfile.TemporaryDirectory() as cache:
        stdout, stderr = command("embed", MINILM, "--json", *TEXTS, env={**os.environ, "HF_HUB_CACHE": cache})
        assert "text 6 was truncated" in stderr, stderr
        # Hugging Face's own library finds what the command downloaded.
        hf_hub_download(MINILM, "onnx/model.onnx", cache_dir=cache, local_files_only=True)
    # That limit is not in the export, but in the model that it was exported from.
    got = np.float32([embedding["vector"] for embedding in json.loads(stdout)["embeddings"]])
    yield "", relative_error(got, vectors(TEXTS, 256)), 1e-4


def embed_quantised(command):
    """Its scales are found for a whole batch, so each text must have its own."""
    flags = ["--file", "onnx/model_quantized.onnx"]
    alone, together = (command("embed", MINILM, *flags, *TEXTS[:count])[0].splitlines()[0] for count in (1, 4))
    yield "", relative_error(np.float32(together.split()), np.float32(alone.split())), 1e-6


def piper(command):
    path, config = hf_hub_download(*VOICE), json.loads(Path(hf_hub_download(VOICE[0], VOICE[1] + ".json")).read_text())
    ids = [number for symbol in "^" + PHONEMES for number in config["phoneme_id_map"][symbol] + [0]] + config[
        "phoneme_id_map"
    ]["$"]
    inputs = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    # With no noise, the voice is a function of its input. It is compared as a whole: in single samples,
    # ONNX Runtime differs from itself by 9e-5 when its optimiser is off.
    expected = reference(path, inputs)["output"]
    for flags in BOTH:
        got = command.run(path, inputs, *flags)["output"]
        assert got.shape == expected.shape, got.shape
        yield " ".join(flags), np.linalg.norm(got - expected) / np.linalg.norm(expected), 1e-4

    inputs["scales"] = np.array([0.667, 1, 0.8], np.float32)
    ours, theirs = (outputs["output"].ravel() for outputs in (command.run(path, inputs), reference(path, inputs)))
    with wave.open(str(Path(tempfile.gettempdir()) / "tilewright-piper.wav"), "wb") as file:
        file.setparams((1, 2, config["audio"]["sample_rate"], 0, "NONE", ""))
        file.writeframes((ours.clip(-1, 1) * 32767).astype("<i2").tobytes())
    yield "with noise, its length", abs(len(ours) / len(theirs) - 1), 0.3
    yield "with noise, its loudness", abs(ours.std() / theirs.std() - 1), 0.5


def example(name, *arguments):
    run = ["cargo", "run", "--quiet", "--example", name, "--", *arguments]
    return subprocess.run(run, check=True, stdout=subprocess.PIPE, text=True).stdout


def minilm_example(_command):
    for flags, texts in [(["--portable"], TEXTS[:5]), ([], TEXTS)]:
        got = np.array(json.loads(example("minilm", "--json", *flags, *texts)), np.float32)
        yield " ".join(flags), relative_error(got, vectors(texts, 256)), 1e-4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--only", default="", help="a part of the names of the checks to run")
    parser.add_argument("--briefly", action="store_true", help="make one comparison for each model, and run no example")
    arguments = parser.parse_args()
    command, verdicts = Command(arguments.binary), []
    examples = () if arguments.briefly else (minilm_example,)
    if arguments.folder:
        paths = sorted(arguments.folder.glob("*.onnx"))
        checks = {
            path.stem: against_reference(command, path, load(path.with_suffix(".safetensors")), BOTH)
            for path in paths
            if arguments.only in path.stem
        }
    else:
        checks = {
            check.__name__: check(command)
            for check in (minilm, minilm_quantised, embed, embed_quantised, piper, *examples)
        }
    most = 1 if arguments.briefly else None
    for name, check in checks.items():
        try:
            for what, error, limit in islice(check, most) if arguments.only in name else []:
                verdicts.append(error < limit)
                print(
                    f"{'ok' if verdicts[-1] else 'FAILED':6} {name} {what}: {error:.1e}, limit {limit:.1e}", flush=True
                )
        except (Refused, Crashed, AssertionError) as error:
            verdicts.append(False)
            print(f"FAILED {name}: {error}", flush=True)
    print(f"{sum(verdicts)} passed, {len(verdicts) - sum(verdicts)} failed")
    sys.exit(not (verdicts and all(verdicts)))


if __name__ == "__main__":
    main()
