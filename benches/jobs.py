"""Times whole jobs beside their peers: embedding 1,000 texts of mixed lengths, and transcribing 30 s in 100 tokens.

usage: jobs.py FOLDER [embed] [transcribe]

The models have real sizes and seeded random weights, and are written into FOLDER. Each side starts from the texts or the
file and ends on the host, and is first held to PyTorch's result in f32. It needs `tilewright` on PATH.
"""

import json
import random
import string
import subprocess
import sys
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from measure import strict_torch
from timing import report, seconds
from tokenizers.pre_tokenizers import ByteLevel
from transformers.models.whisper.tokenization_whisper import LANGUAGES

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ENCODERS = {
    "minilm": {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536},
    "bert": {},
}
WHISPER = {"layers": 12, "attention_heads": 12, "ffn_dim": 3072}
TEXTS, LONGEST, TOKENS, RATE, WIDTH = 1000, 256, 100, 16000, 768
# A peer gets the better of these.
BATCHES = (32, 128)


def tilewright(*arguments: str | Path, stdin: str = "") -> Any:
    return json.loads(subprocess.check_output(["tilewright", *arguments, "--json"], input=stdin, text=True))


def made_up_words(count: int, prefix: str = "") -> list[str]:
    rng, words = random.Random(0), dict[str, None]()
    while len(words) < count:
        words[prefix + "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 8)))] = None
    return list(words)


class Pooled(torch.nn.Module):
    """Both peers pool on the device."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, ids: Any, mask: Any) -> Any:
        states = self.inner(input_ids=ids, attention_mask=mask).last_hidden_state
        return torch.nn.functional.normalize((states * mask[..., None].float()).sum(1))


def write_encoder(folder: Path, sizes: dict[str, int]) -> list[str]:
    """Gives texts for it. Their lengths are log-uniform, from a title to a paragraph."""
    words, rng = made_up_words(30000), random.Random(0)
    torch.manual_seed(0)
    hf.BertModel(hf.BertConfig(**sizes)).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_mean_tokens": True}))
    return [" ".join(rng.choices(words, k=round(8 * (LONGEST / 8) ** rng.random()) - 2)) for _ in range(TEXTS)]


def by_webgpu(folder: Path) -> Callable[[Any, Any], Any]:
    from ort_webgpu import open_session, register

    model, ids = hf.BertModel.from_pretrained(folder, attn_implementation="eager"), torch.ones(2, 8).long()
    path, axes = folder.with_suffix(".peer"), {name: {0: "texts", 1: "tokens"} for name in ("ids", "mask")}
    options = {"input_names": list(axes), "dynamic_axes": axes, "opset_version": 17, "dynamo": False}
    torch.onnx.export(Pooled(model), (ids, ids.tril()), path, **options)
    register()
    session = open_session(path)
    return lambda ids, mask: session.run(None, {"ids": ids, "mask": mask})[0]


def by_torch(folder: Path) -> Callable[[Any, Any], Any]:
    model = Pooled(hf.BertModel.from_pretrained(folder)).to(DEVICE)
    return lambda *inputs: model(*(torch.from_numpy(own).to(DEVICE) for own in inputs))


def embed_with(folder: Path, texts: list[str]) -> None:
    tokenizer, order = hf.BertTokenizer.from_pretrained(folder), np.argsort([-len(text.split()) for text in texts])

    def vectors(run: Callable[[Any, Any], Any], batch: int) -> Any:
        parts = ([texts[at] for at in order[start : start + batch]] for start in range(0, len(texts), batch))
        encoded = (tokenizer(own, padding=True, return_tensors="np") for own in parts)
        results = [torch.as_tensor(run(own.input_ids, own.attention_mask)) for own in encoded]
        return torch.cat(results).cpu().numpy()[np.argsort(order)]

    expected, lines = vectors(by_torch(folder), BATCHES[0]), "\n".join(texts)
    got = [own["vector"] for own in tilewright("embed", folder, "-", stdin=lines)["embeddings"]]
    np.testing.assert_allclose(got, expected, atol=1e-4)
    print(json.dumps(tilewright("bench", folder, "--embed", stdin=lines)), flush=True)

    def time(peer: str, run: Callable[[Any, Any], Any]) -> None:
        np.testing.assert_allclose(vectors(run, BATCHES[0]), expected, atol=1e-3)
        best = min(seconds(lambda batch=batch: vectors(run, batch), runs=3) for batch in BATCHES)  # type: ignore[misc]
        report(peer, f"{folder.name} embed", 1e3 * best, "ms")

    time(DEVICE, by_torch(folder))
    time("ort webgpu", by_webgpu(folder))


def embed(folder: Path) -> None:
    for name, sizes in ENCODERS.items():
        embed_with(folder / name, write_encoder(folder / name, sizes))


def write_whisper(folder: Path) -> tuple[Any, list[str]]:
    """Gives it, and its tokens. The logits of all but text are zero, so it writes as many tokens as it may."""
    marks = ["endoftext", "startoftranscript", *list(LANGUAGES)[:99], "translate", "transcribe"]
    marks += ["startoflm", "startofprev", "nospeech", "notimestamps"]
    tokens = [*ByteLevel.alphabet(), *made_up_words(50257 - 256, "Ġ"), *(f"<|{own}|>" for own in marks)]
    ids = {own: number for number, own in enumerate(tokens)}
    sizes = {f"{stack}_{key}": size for stack in ("encoder", "decoder") for key, size in WHISPER.items()}
    ends = {"decoder_start_token_id": 50258, "eos_token_id": 50257, "pad_token_id": 50257}
    torch.manual_seed(0)
    model = hf.WhisperForConditionalGeneration(
        hf.WhisperConfig(d_model=WIDTH, max_target_positions=2 * TOKENS, **sizes)
    )
    model.proj_out.weight[50257:] = 0
    model.model.decoder.layer_norm.weight.normal_(0, 10)
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps(ids))
    model.generation_config = hf.GenerationConfig(
        **ends,
        is_multilingual=True,
        lang_to_id={own: ids[own] for own in tokens[50259:50358]},
        task_to_id={own: ids[f"<|{own}|>"] for own in ("translate", "transcribe")},
        no_timestamps_token_id=ids["<|notimestamps|>"],
        max_initial_timestamp_index=50,
    )
    return model.eval().to(DEVICE), tokens


def transcribe(root: Path) -> None:
    (model, tokens), path = write_whisper(folder := root / "whisper-small"), root / "whisper-small/noise.wav"
    swelling = np.random.default_rng(0).normal(0, 3000, 30 * RATE) * np.sin(np.arange(30 * RATE) / 2000)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(swelling.astype("<i2").tobytes())
    extractor = hf.WhisperFeatureExtractor()

    def by_transformers() -> str:
        with wave.open(str(path)) as file:
            samples = np.frombuffer(file.readframes(30 * RATE), "<i2").astype("f4") / 32768
        features = extractor(samples, sampling_rate=RATE, return_tensors="pt", device=DEVICE).input_features
        options = {"task": "transcribe", "return_timestamps": True, "max_new_tokens": TOKENS}
        (ids,) = model.generate(features.to(DEVICE, model.dtype), **options).tolist()
        if len(ids) != TOKENS:
            sys.exit(f"transformers wrote {len(ids)} tokens")
        return "".join(tokens[own] for own in ids if own < 50257).replace("Ġ", " ").strip()

    if (got := tilewright("transcribe", folder, path, "--no-fallback")["text"]) != (expected := by_transformers()):
        sys.exit(f"tilewright wrote {got!r}, not {expected!r}")
    for precision in ("f32", "f16"):
        flags = ["--precision", precision]
        # Rounding may tip a random model's near ties, so in f16 only the length is checked.
        if len(tilewright("transcribe", folder, path, "--no-fallback", *flags)["text"].split()) != len(got.split()):
            sys.exit(f"tilewright's text in {precision} has another length")
        line = tilewright("bench", folder, "--transcribe", path, *flags)
        print(json.dumps(line | {"work": f"{line['work']} {precision}"}), flush=True)
    model.half()
    report(DEVICE, f"{folder.name} transcribe f16", 1e3 * seconds(by_transformers, runs=5), "ms")


if __name__ == "__main__":
    strict_torch()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    for job in sys.argv[2:] or ["embed", "transcribe"]:
        globals()[job](Path(sys.argv[1]))
