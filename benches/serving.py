"""Times one stream of `tilewright serve`: plain, under a schema, and with drafts from n-grams."""

import json
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from timing import report

DEPTH, TOKENS = 512, 128
# At this temperature the logits do not count, so an answer follows from the seed and the prompt's length alone.
FATED = {"temperature": 1e6, "top_k": 0, "top_p": 1, "seed": 1}
PERSON = {
    "name": {"type": "string", "maxLength": 24},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "role": {"enum": ["reader", "editor", "owner"]},
}

# From a request's fields to the text of each token, and the tokens a second after the first.
Stream = Callable[..., tuple[list[str], float]]


def people(count: int) -> dict[str, Any]:
    person = {"type": "object", "properties": PERSON, "required": list(PERSON), "additionalProperties": False}
    schema = {"type": "array", "items": person, "minItems": count, "maxItems": count}
    return {"type": "json_schema", "json_schema": {"schema": schema}}


def stream(url: str, **fields: Any) -> tuple[list[str], float]:
    body, texts, times = json.dumps({"stream": True, "max_tokens": TOKENS} | fields).encode(), [], []
    with build_opener(ProxyHandler({})).open(f"{url}/completions", body) as lines:
        for line in lines:
            if line.startswith(b"data: {") and not (choice := json.loads(line[6:])["choices"][0])["finish_reason"]:
                texts.append(choice["text"])
                times.append(time.perf_counter())
    return texts, (len(times) - 1) / (times[-1] - times[0])


@contextmanager
def server(path: Path, *flags: str) -> Iterator[Stream]:
    with subprocess.Popen(["tilewright", "serve", path, "--port=0", *flags], stderr=subprocess.PIPE, text=True) as own:
        try:
            yield partial(stream, next(line for line in own.stderr or () if "listening" in line).split()[-1])
        finally:
            own.kill()


def fated_answer(path: Path) -> tuple[int, list[int], str]:
    """A prompt's length, and the tokens and the text that follow any prompt of that length."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (FATED | {"max_tokens": TOKENS}).items()]
    command = ["tilewright", "generate", str(path), "--raw", "--json", "--prompt", "\n." * (DEPTH // 2), *flags]
    answer = json.loads(subprocess.check_output(command))
    return len(answer["prompt_tokens"]), answer["tokens"], answer["text"]


def measure(path: Path) -> None:
    def rate(work: str, ask: Stream, expected: str | None = None, **fields: Any) -> None:
        runs = [ask(**fields) for _ in range(5)]
        if any(len(texts) != TOKENS or expected not in (None, "".join(texts)) for texts, _ in runs):
            raise SystemExit(f"{work}: an answer is wrong")
        report("tilewright", f"{path.stem} served, {work}", statistics.median(own for _, own in runs[2:]), "tok/s")

    length, tokens, text = fated_answer(path)
    filler = random.Random(0).choices(range(256, 50000), k=max(length, DEPTH))
    # In one prompt the answer stands as it will come. In the other, a wrong token follows each two of it.
    quoting = (tokens + filler)[:length]
    misleading = ([own for three in zip(tokens, tokens[1:], filler, strict=False) for own in three] + filler)[:length]
    with server(path) as ask:
        answer = json.loads("".join(ask(prompt=filler[:DEPTH], response_format=people(2), max_tokens=400)[0]))
        if [list(person) for person in answer] != [list(PERSON)] * 2:
            raise SystemExit(f"{answer} does not fit its schema")
        rate("greedy", ask, prompt=filler[:DEPTH], temperature=0)
        rate("sampled", ask, prompt=filler[:DEPTH], seed=1)
        rate("sampled under a schema", ask, prompt=filler[:DEPTH], seed=1, response_format=people(50))
        rate("no drafts", ask, text, prompt=quoting, **FATED)
    with server(path, "--draft-ngrams") as ask:
        rate("right drafts", ask, text, prompt=quoting, **FATED)
        rate("wrong drafts", ask, text, prompt=misleading, **FATED)
