"""Trains the network of the demo page's drawing pad, on digits that it draws itself. It needs torch and onnx.

usage: train_strokes.py web/demo/src/digits.onnx

An image is as the page makes it: the strokes are centred, scaled to fit BOX, and drawn white on black.
"""

import sys

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from torch import nn

Points = NDArray[np.float64]

SIDE, BOX, DETAIL = 28, 19, 4
# The ways to write each digit. A point is two digits, across and down, and a comma starts a new smooth stroke.
FORMS = [
    ["50 22 14 27 49 77 84 72 50", "50 32 24 37 59 67 74 62 50", "40 12 16 49 86 82 50 31"],
    ["50 59", "23 50, 50 59", "32 50, 50 59, 29 79", "15 60, 60 69", "41 50, 50 59"],
    ["22 40 71 64 19, 19 89", "21 50 72 56 29 17 36 68 89", "10 60 72 19, 19 49 88", "23 21 50 72 55 29, 29 79"],
    ["21 50 72 44, 44 76 68 49 18", "10 70, 70 34, 34 75 77 49 18", "20 60 62 34, 34 75 78 29", "22 40 71 54, 54 77 49 27"],
    ["60 16, 16 86, 60 69", "20 15, 15 85, 70 69", "40 16, 16 86, 64 69", "20 23 45 74, 70 79", "10 14, 14 74, 70 69"],
    ["80 30, 30 24, 24 54 76 68 49 18", "70 20, 20 24, 24 64 77 49 18", "90 40, 40 34, 34 56 48 19", "80 31 23 55 68 39 18"],
    ["70 41 25 28 49 77 65 45 27", "60 33 27 49 77 65 36", "50 23 17 49 86 64 47 49", "71 50 23 27 59 77 55 26"],
    ["10 80, 80 39", "10 80, 80 39, 35 85", "12 10, 10 70, 70 65 59", "11 41 70, 70 54 49", "20 70, 70 59, 35 85"],
    ["71 50 21 33 66 68 49 27 45 72 60", "50 31 33 54 73 71 50, 54 26 28 59 88 86 54", "60 30 22 56 58 39 27 54 80"],
    ["72 50 21 23 44 72, 71 69", "72 50 21 23 45 73, 71 75 68 49 28", "70 40 22 34 62, 70 54 39", "71 40 12 24 73, 71 79"],
]  # fmt: skip


def smooth(points: Points) -> Points:
    """A Catmull-Rom spline through the points."""
    ends = np.concatenate([points[:1], points, points[-1:]])
    a, b, c, d = (ends[start : start + len(points) - 1, None] for start in range(4))
    t = np.linspace(0, 1, 6)[:, None]
    curve = 2 * b + (c - a) * t + (2 * a - 5 * b + 4 * c - d) * t**2 + (3 * b - a - 3 * c + d) * t**3
    return np.reshape(curve / 2, (-1, 2))


def draw(digit: int, rng: np.random.Generator) -> NDArray[np.float32]:
    # The grid itself is shaken, so that strokes which meet stay together.
    grid = np.mgrid[:10, :10].transpose(1, 2, 0) + rng.normal(0, rng.uniform(0.1, 0.6), (10, 10, 2))
    grid += rng.normal(0, 0.6, 2) * np.sin(grid[..., ::-1] * 0.5 + rng.uniform(0, 7, 2))
    grid = grid @ [[rng.uniform(0.55, 1.4), rng.normal(0, 0.12)], [rng.normal(-0.08, 0.22), 1]]
    form = str(rng.choice(FORMS[digit]))
    strokes = [smooth(np.array([grid[int(x[0]), int(x[1])] for x in own.split()])) for own in form.split(",")]
    low, high = np.concatenate(strokes).min(0), np.concatenate(strokes).max(0)
    scale, centre = BOX * rng.uniform(0.9, 1.05) / (high - low).max(), SIDE / 2 + rng.normal(0, 0.5, 2)
    image, width = Image.new("L", (SIDE * DETAIL, SIDE * DETAIL)), int(rng.integers(6, 14))
    for stroke in strokes:
        points = ((stroke - (low + high) / 2) * scale + centre) * DETAIL
        ImageDraw.Draw(image).line(points.ravel().tolist(), 255, width, "curve")
    return np.asarray(image.reduce(DETAIL), np.float32)[None] / np.float32(255)


def main(path: str) -> None:
    rng, steps, batch = np.random.default_rng(0), 3000, 64
    torch.manual_seed(0)
    network = nn.Sequential()
    for inputs, outputs in [(1, 12), (12, 24), (24, 32)]:
        network.extend([nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)])
    network.extend([nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 3 * 3, 10)])
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps)
    for _ in range(steps):
        digits = rng.integers(0, 10, batch)
        images = torch.from_numpy(np.stack([draw(digit, rng) for digit in digits]))
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images), torch.from_numpy(digits), label_smoothing=0.01).backward()
        optimizer.step()
        schedule.step()
    network.append(nn.Softmax(-1)).eval()
    torch.onnx.export(network, (images[:1],), path, input_names=["image"], output_names=["chances"], dynamo=False)


if __name__ == "__main__":
    main(sys.argv[1])
