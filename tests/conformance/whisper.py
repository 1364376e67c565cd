"""Holds the spectrogram of the `whisper` example to transformers' feature extractor."""

import json
import subprocess
import tempfile
import wave
from pathlib import Path

import numpy as np
from PIL import Image
from transformers import WhisperFeatureExtractor

SECONDS = 7


def sound(rate):
    """Sweeps below 7 kHz that fade in and out, so that they are the same at any rate."""
    time = np.arange(SECONDS * rate) / rate
    sweeps = sum(np.sin(2 * np.pi * tone * (100 * time + 40 * time**2)) / tone for tone in range(1, 11))
    return 0.3 * sweeps * np.sin(np.pi * time / SECONDS) ** 2


def example(samples, rate, bands):
    """`samples` are [time, channels] of int16 or int32."""
    with tempfile.TemporaryDirectory() as folder:
        source, picture = Path(folder, "sound.wav"), Path(folder, "picture.png")
        with wave.open(str(source), "wb") as file:
            file.setparams((samples.shape[1], samples.itemsize, rate, 0, "NONE", ""))
            file.writeframes(samples.tobytes())
        run = ["cargo", "run", "--quiet", "--example", "whisper", "--", source, picture, f"--bands={bands}", "--json"]
        features = np.array(json.loads(subprocess.check_output(run)))
        with Image.open(picture) as image:
            assert image.size == (100 * SECONDS, bands) and image.getextrema()[0] == (0, 255), image
    return features


def check(what, got, samples, bands):
    extractor = WhisperFeatureExtractor(feature_size=bands)
    expected = extractor(samples, sampling_rate=16000).input_features[0]
    assert got.shape == expected.shape, got.shape
    # The features span 2, and the quietest are 80 dB down, where an f32 has three digits left.
    error = np.abs(got - expected).max()
    print(f"{what}: {error:.1e}")
    assert error < 1e-3


noisy = ((sound(16000) + np.random.default_rng(0).normal(0, 1e-3, SECONDS * 16000)) * 2**15).astype("<i2")
check("16 kHz", example(noisy[:, None], 16000, 80), noisy / 2**15, 80)
stereo = (sound(44100)[:, None] * [1.1, 0.9] * 2**31).astype("<i4")
check("44.1 kHz in stereo", example(stereo, 44100, 128), sound(16000), 128)
