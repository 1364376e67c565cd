"""Compares `transcribe` with transformers, and tries each kind of sound file. It needs espeak-ng on PATH.

usage: speech.py TILEWRIGHT FOLDER [--briefly]

Tiny random Whispers and recordings are written into FOLDER. Without --briefly, a pretrained one is downloaded too.
"""

import json
import re
import subprocess
from pathlib import Path

import av
import numpy as np
import onnxruntime
import transformers as hf
from huggingface_hub import hf_hub_download
from jobs import ROOT, command, outcome, randomised, refused, run
from scipy.signal import lfilter, resample_poly

WHISPER, RATE = "openai/whisper-tiny", 16000
VOICE, VOICE_RATE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", 22050
SENTENCES = [
    "The train to the coast leaves at nine in the morning.",
    "Please bring a warm coat, because it will be cold by the water.",
    "We can have lunch in the old town, and then walk back along the river.",
]
MORE = [
    "My sister keeps bees on a hill behind her house, and sells their honey at the market on Saturday.",
    "Last winter the bridge was closed for three weeks, so everyone had to take the ferry.",
    "If you find my glasses, put them on the kitchen table next to the blue bowl.",
    "The library opens at ten, and the children like to read there when it rains.",
    "Nobody knew how deep the lake was until a fisherman measured it with a rope.",
]
FILES = [
    ("stereo.wav", "pcm_s24le", 44100, "stereo"),
    ("surround.wav", "pcm_f32le", 96000, "5.1"),
    ("phone.wav", "pcm_mulaw", 8000, "mono"),
    ("song.mp3", "mp3", 44100, "stereo"),
    ("song.flac", "flac", 22050, "stereo"),
    ("song.ogg", "vorbis", 48000, "stereo"),
    ("memo.m4a", "aac", 48000, "mono"),
]


def spoken(text):
    """By Piper, with no noise, so that it is the same each time."""
    path, settings = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    table = json.loads(Path(settings).read_text())["phoneme_id_map"]
    phonemes = subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", "en-us", text], text=True)
    ids = [
        id for symbol in "^" + ". ".join(phonemes.splitlines()).strip() + "." for id in [*table.get(symbol, []), 0]
    ] + table["$"]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": [0, 1.1, 0]}
    return resample_poly(onnxruntime.InferenceSession(path).run(None, inputs)[0].ravel(), RATE, VOICE_RATE)


def spoken_in_german(text):
    sound = subprocess.check_output(["espeak-ng", "--stdout", "-v", "de", "-s", "140", text])
    return resample_poly(np.frombuffer(sound[44:], "<i2") / np.float32(32768), RATE, VOICE_RATE)


def write(name, samples, codec="pcm_f32le", rate=RATE, layout="mono"):
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
    frame.sample_rate, frame.pts = RATE, 0
    with av.open(ROOT / name, "w") as file:
        stream = file.add_stream(codec, rate, {"strict": "experimental"}, layout=layout)
        file.mux([*stream.encode(frame), *stream.encode()])
    return ROOT / name


def read(path):
    """As FFmpeg decodes it."""
    file, planar = av.open(path), av.AudioResampler("fltp")
    channels = np.hstack([own.to_ndarray() for frame in file.decode() for own in planar.resample(frame)])
    return resample_poly(channels.mean(0), RATE, file.streams.audio[0].rate)


def words(text):
    return re.findall(r"\w+", text.lower())


def by_transformers(name, samples, **options):
    """Its segments, as the command gives them: none ends after the recording."""
    model, processor = hf.WhisperForConditionalGeneration.from_pretrained(name), hf.AutoProcessor.from_pretrained(name)
    whole = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
    features = processor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **whole)
    (segments,) = model.generate(**features, return_timestamps=True, return_segments=True, **options)["segments"]
    texts = [processor.decode(own["tokens"], skip_special_tokens=True).strip() for own in segments]
    times = [[min(round(float(own[key]), 2), len(samples) / RATE) for key in ("start", "end")] for own in segments]
    return [{"start": start, "end": end, "text": text} for (start, end), text in zip(times, texts, strict=True) if text]


def agree(what, got, expected):
    assert got and got == expected, f"{what}: {got}, not {expected}"
    print(f"{what}: the same", flush=True)


def agree_in_words(path):
    got, expected = command("transcribe", WHISPER, path), by_transformers(WHISPER, read(path))
    agree(path.name, [got["language"], *words(got["text"])], ["en", *words(" ".join(own["text"] for own in expected))])


def write_model(name, **more):
    sizes = {
        f"{stack}_{key}": size
        for stack in ("encoder", "decoder")
        for key, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 48))
    }
    config = hf.AutoConfig.from_pretrained(WHISPER, **{"d_model": 32, "max_target_positions": 32} | sizes | more)
    model = randomised(lambda: hf.WhisperForConditionalGeneration(config), 0.3)
    model.generation_config = hf.GenerationConfig.from_pretrained(WHISPER, max_length=32)
    model.save_pretrained(ROOT / name)
    hf.AutoProcessor.from_pretrained(WHISPER, feature_size=config.num_mel_bins).save_pretrained(ROOT / name)
    return ROOT / name


def tiny_models():
    samples = np.resize(spoken(" ".join(SENTENCES)), 30 * RATE)
    path, tiny = write("window.wav", samples), write_model("whisper")
    cases = [
        (tiny, [], {}),
        (
            write_model("wide", num_mel_bins=128),
            ["--language=de", "--translate"],
            {"language": "de", "task": "translate"},
        ),
    ]
    for model, flags, options in cases:
        # Only the first window is cut as transformers cuts it.
        expected = by_transformers(model, samples, max_new_tokens=16, force_unique_generate_call=True, **options)
        got = command("transcribe", model, path, "--no-fallback", *flags)["segments"]
        agree(f"transcribe {model}", got[: len(expected)], expected)

    rng = np.random.default_rng(0)
    hiss = rng.normal(0, 0.05, 70 * RATE)
    fan = np.pad(lfilter([0.1], [1, -0.95], hiss), (RATE // 4, 0))
    for name, quiet in (("silence.wav", np.zeros(70 * RATE)), ("hiss.wav", hiss), ("fan.wav", fan)):
        assert command("transcribe", tiny, write(name, quiet)) == {"text": "", "language": None, "segments": []}
    for name, *kind in FILES:
        assert command("transcribe", tiny, write(name, np.zeros(RATE), *kind))["text"] == ""
    # Its header gives the length of the first part, which is silent.
    parts = [write("part.mp3", own, "mp3").read_bytes() for own in (np.zeros(4 * RATE), samples[: 2 * RATE])]
    (ROOT / "joined.mp3").write_bytes(b"".join(parts))
    assert command("transcribe", tiny, ROOT / "joined.mp3", "--no-fallback")["segments"]
    refused("no sound", "transcribe", tiny, write("loud.wav", np.full(RATE, 1e25)))
    (ROOT / "empty.wav").touch()
    for name in ("call.ogg", "memo.webm"):
        refused("it is Opus", "transcribe", tiny, write(name, samples[:RATE], "libopus", 48000))
    for name in ("empty.wav", "missing.mp3", "whisper/config.json"):
        refused(name, "transcribe", tiny, ROOT / name)
    refused("Its codes are", "transcribe", tiny, path, "--language=klingon")
    refused("`tilewright transcribe`", "embed", tiny, "a")

    # For the browser's tests and the server's: a model that has little to do, and a recording.
    write_model("short", max_source_positions=200, max_target_positions=8)
    write("sentence.wav", samples[: 2 * RATE])


def pretrained_models():
    samples = spoken(" ".join(SENTENCES))
    path, expected = write("short.wav", samples), by_transformers(WHISPER, samples)
    for model, *flags in ([WHISPER], ["Xenova/whisper-tiny"], [WHISPER, "--portable"]):
        agree(f"transcribe {model} {flags}", command("transcribe", model, path, *flags)["segments"], expected)
    said = words(" ".join(own["text"] for own in expected))
    agree("f16", words(command("transcribe", WHISPER, path, "--precision=f16")["text"]), said)
    subtitles = outcome("transcribe", WHISPER, path, "--format=srt").stdout
    assert subtitles.startswith("1\n00:00:00,000 --> ") and subtitles.count("-->") == len(expected), subtitles

    first = spoken(SENTENCES[0])
    for name, *kind in FILES:
        agree_in_words(write(name, first, *kind))
    agree_in_words(write("long.wav", np.concatenate([np.pad(spoken(own), (0, RATE)) for own in SENTENCES + MORE])))
    got = command("transcribe", WHISPER, write("late.wav", np.pad(first, 45 * RATE)))
    agree(
        "speech amid silence", words(got["text"])[:4] + words(got["text"])[-2:], words("The train to the the morning")
    )
    assert len(got["segments"]) == 1 and 44 < got["segments"][0]["start"] < 46, got

    samples = spoken_in_german("Guten Morgen. Ich habe heute leider keine Zeit.")
    for flags, options in (([], {}), (["--translate"], {"task": "translate"})):
        got = command("transcribe", WHISPER, write("german.wav", samples), "--no-fallback", *flags)
        agree(
            f"German {flags}", [got["language"], got["segments"]], ["de", by_transformers(WHISPER, samples, **options)]
        )


if __name__ == "__main__":
    run(tiny_models, pretrained_models)
