"""Draws tilewright's speed as a share of CUDA's, and prints the kernels and the models as Markdown tables.

usage: chart.py FIGURES.jsonl CHART.svg     (the lines of `tilewright bench --json` and of measure.py)
"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

SERIES = {"tilewright": "#1f6feb", "tilewright portable": "#9ec5fe"}


def print_models(lines: list[dict[str, Any]]) -> None:
    value = {(line["peer"], line["work"]): line["value"] for line in lines}
    ours = [line for line in lines if line["peer"] == "tilewright" and "peak_bytes" in line and "f32" in line["work"]]
    print("\n| ms | ONNX Runtime | tilewright | speed-up | `--portable` | CUDA graph | f16 | CUDA graph f16 |")
    print("|---" + "|--:" * 7 + "|")
    for line in ours:
        work, half = line["work"], line["work"].replace("f32", "f16")
        peer, own = value["ort webgpu", work], line["value"]
        rest = [("tilewright portable", work), ("cuda graph", work), ("tilewright", half), ("cuda graph", half)]
        cells = "".join(f" {value[key]:.3g} |" for key in rest)
        print(f"| {work.removesuffix(' f32')} | {peer:.3g} | {own:.3g} | {peer / own:.1f} |{cells}")
    print("\n| | weights, MiB | live tensors, MiB | peak, MiB | first answer, ms | again, ms | ONNX Runtime's, ms |")
    print("|---" + "|--:" * 6 + "|")
    for line in ours:
        name = line["work"].removesuffix(" f32")
        sizes = [value["onnx", f"{name} weights"], value["onnx", f"{name} live tensors"], line["peak_bytes"] / 2**20]
        again = value["tilewright", f"{name} first answer again"]
        times = [line["first_answer_ms"], again, value["ort webgpu", f"{name} first answer"]]
        print(f"| {name} |" + "".join(f" {size:.1f} |" for size in sizes) + "".join(f" {ms:.0f} |" for ms in times))


def main(figures: Path, chart: Path) -> None:
    lines = [json.loads(line) for line in figures.read_text().splitlines()]
    value = {(line["peer"], line["work"]): line["value"] for line in lines}
    ours = [line for line in lines if line["peer"] == "tilewright" and ("cuda", line["work"]) in value]
    works, timed = [line["work"] for line in ours], {line["work"] for line in ours if line["unit"] == "us"}

    def share(peer: str, work: str) -> float:
        return float(value[peer, work] / value["cuda", work]) ** (-1 if work in timed else 1)

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tilewright", "font.size": 10})
    figure, axes = plt.subplots(figsize=(8, 0.42 * len(works) + 1.2), layout="constrained")
    for series, (peer, colour) in enumerate(SERIES.items()):
        shares = [share(peer, work) for work in works]
        places = [row + 0.4 * series - 0.2 for row in range(len(works))]
        axes.bar_label(axes.barh(places, shares, 0.4, color=colour, label=peer), fmt="%.2f", padding=3, fontsize=8)
    axes.axvline(1, color="#57606a", linewidth=1, linestyle="--", zorder=0)
    axes.set_yticks(range(len(works)), works)
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.01)
    axes.set_xlabel(f"speed over PyTorch on CUDA, {ours[0]['adapter']}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(chart, metadata={"Date": None})

    print("| work | unit | CUDA | tilewright | share | `--portable` | share |\n|---|---|--:|--:|--:|--:|--:|")
    for work, line in zip(works, ours, strict=True):
        cuda = value["cuda", work]
        cells = "".join(f" {value[peer, work]:.4g} | {share(peer, work):.2f} |" for peer in SERIES)
        print(f"| {work} | {line['unit']} | {cuda:.4g} |{cells}")
    print_models(lines)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
