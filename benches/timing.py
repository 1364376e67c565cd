"""Times a call on the host's clock, and prints a figure."""

import json
import statistics
import time
from collections.abc import Callable


def report(peer: str, work: str, value: float, unit: str) -> None:
    print(json.dumps({"peer": peer, "work": work, "value": float(f"{value:.4g}"), "unit": unit}), flush=True)


def seconds(call: Callable[[], object], runs: int = 25) -> float:
    times, warm = [], time.perf_counter() + 1.5
    while time.perf_counter() < warm:
        call()
    for _ in range(runs):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
