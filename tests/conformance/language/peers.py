"""What transformers and llama.cpp make of a model: its tokens, its logits and its greedy text."""

import contextlib
import json
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from vocabularies import CHATS, TEXTS

NEW_TOKENS = 12
# On the CPU, with a cache of f32.
EXACT = ["--device", "none", "--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]


def messages(chat):
    return [{"role": role, "content": content} for role, content in chat]


def tokens_by_transformers(tokenizer, more_texts):
    spelled = [tokenizer.apply_chat_template(messages(chat), add_generation_prompt=True) for chat in CHATS]
    encoded = [(text, tokenizer.encode(text)) for text in [*TEXTS, *more_texts]]
    return {
        "texts": [(text, ids, tokenizer.decode(ids, skip_special_tokens=True)) for text, ids in encoded],
        "chats": [(chat, ids["input_ids"]) for chat, ids in zip(CHATS, spelled, strict=True)],
    }


def by_transformers(model, folder, prompt, kind=hf.AutoTokenizer):
    """The answers, and the logits after each token of the prompt. `folder` has the tokenizer."""
    tokenizer = kind.from_pretrained(folder)
    ids = torch.tensor([tokenizer.encode(prompt)])
    greedy = hf.GenerationConfig(max_new_tokens=NEW_TOKENS, do_sample=False, eos_token_id=-1, pad_token_id=0)
    new = model.generate(ids, greedy, attention_mask=torch.ones_like(ids))
    answers = tokens_by_transformers(tokenizer, [prompt]) | {"greedy": new[0, ids.shape[1] :].tolist()}
    return answers, model(ids).logits[0].numpy()


def run(*command):
    done = subprocess.run(command, check=False, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-3000:]}")


@contextlib.contextmanager
def llama_server(path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "1024", "--parallel", "1", "--no-warmup"]
    server = subprocess.Popen(["llama-server", "--model", path, *flags, *EXACT], stderr=subprocess.DEVNULL)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(route, **body):
        return json.load(opener.open(f"http://127.0.0.1:{port}/{route}", json.dumps(body).encode(), timeout=300))

    def is_ready():
        with contextlib.suppress(OSError):
            return ask("tokenize", content="a")

    try:
        deadline = time.monotonic() + 120
        while not is_ready():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"llama-server did not start on {path}")
            time.sleep(0.1)
        yield ask
    finally:
        server.kill()
        server.wait()


def by_llama_cpp(path, prompt):
    """The answers, and the logits after the last token of the prompt.

    It would round the activations of a quantised model to eight bits, so it is given its own widening of the file.
    """
    with tempfile.TemporaryDirectory() as folder:
        wide = f"{folder}/wide.gguf"
        run("llama-quantize", "--allow-requantize", path, wide, "f32")
        run("llama-debug", "--model", wide, "--prompt", prompt, "--save-logits", "--logits-output-dir", folder, *EXACT)
        logits = np.fromfile(Path(folder) / "llamacpp-wide.bin", "f4")
        with llama_server(wide) as ask:

            def encode(text):
                return ask("tokenize", content=text, add_special=True)["tokens"]

            greedy = {"n_predict": NEW_TOKENS, "temperature": 0, "return_tokens": True}
            answers = {
                "texts": [(text, encode(text)) for text in [*TEXTS, prompt]],
                "chats": [(chat, encode(ask("apply-template", messages=messages(chat))["prompt"])) for chat in CHATS],
                "greedy": ask("completion", prompt=encode(prompt), **greedy)["tokens"],
            }
    return answers, logits[None]
