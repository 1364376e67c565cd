"""Prints the table of perplexities in docs/language.md. It needs what references.py needs."""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

import torch
import transformers as hf
from blocks import BLOCKS
from convert import write_gguf
from huggingface_hub import snapshot_download
from peers import run
from references import SMOLLM, save_as_fp8

LICENSE = Path(__file__).parents[3] / "LICENSE-APACHE"


def padded(model):
    """The same function, with zeros that make each row a whole number of blocks of 256."""
    sizes = {"hidden_size": 768, "num_attention_heads": 12, "num_key_value_heads": 4, "head_dim": 64}
    share = model.config.hidden_size / sizes["hidden_size"]
    config = model.config.to_dict() | sizes | {"rms_norm_eps": model.config.rms_norm_eps * share}
    wide = hf.LlamaForCausalLM(hf.LlamaConfig(**config)).eval()
    for own, tensor in zip(model.parameters(), wide.parameters(), strict=True):
        tensor.zero_()[tuple(map(slice, own.shape))] = own * (share**0.5 if own.ndim == 1 else 1)
    return wide


def models(source, model, folder):
    """Each layer's matrices are in the one format. The embedding table stays f32."""
    write_gguf(model, source, "smollm", folder / "whole.gguf")
    for name in map(str.lower, ["F32", *BLOCKS]):
        kinds = ["--token-embedding-type", "f32", "--tensor-type", f"blk={name}"]
        run("llama-quantize", *kinds, folder / "whole.gguf", folder / "packed.gguf", "q8_0")
        yield name, folder / "packed.gguf"
    shutil.copy(source / "tokenizer.json", folder)
    save_as_fp8(model, folder, None)
    yield "f8_e4m3", folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", help="the built examples/perplexity.rs")
    example, text = parser.parse_args().example, " ".join(LICENSE.read_text().split())
    source = Path(snapshot_download(SMOLLM, allow_patterns=["*.json", "model.safetensors"]))
    model = hf.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    ids = torch.tensor([hf.AutoTokenizer.from_pretrained(source).encode(text)[:1024]])
    print(f"| transformers, f32 | {model(ids, labels=ids).loss.exp():.3f} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        (text_path := Path(folder) / "text").write_text(text)
        for name, path in models(source, padded(model), Path(folder)):
            print(f"| {name} | {subprocess.check_output([example, path, text_path], text=True).strip()} |", flush=True)
