"""Writes language models, and what transformers and llama.cpp make of them, for tests/api/references.rs.

It needs torch, transformers, peft, gguf and ml_dtypes, and llama.cpp's programs on PATH.
"""

import argparse
import json
from pathlib import Path

import torch
import transformers as hf
from adapters import write_adapters
from blocks import write_formats
from classes import write_classes
from convert import write_gguf
from families import EDITED, LEFT_OUT, TINY, WITH_TOWERS, tiny_model, with_tower
from huggingface_hub import snapshot_download
from peers import by_llama_cpp, by_transformers, run
from safetensors.numpy import save_file
from safetensors.torch import save_file as save_torch
from templates import write_templates
from transformers.integrations.mxfp4 import convert_moe_packed_tensors
from vocabularies import MARKS, TEXTS

torch.set_grad_enabled(False)
hf.logging.set_verbosity_error()
hf.logging.disable_progress_bar()

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
# Each mixes several formats, as real files do.
MIXES = ["q2_k", "q3_k_m", "q4_k_m", "q5_k_m", "q5_1", "iq4_nl"]
PROMPT = " ".join(TEXTS[:2])


def save_as_fp8(model, folder, tile):
    """Gives the model the values that are saved. A tile of None is a row."""
    tensors = {}
    for name, tensor in model.named_parameters():
        tensors[name] = tensor.detach()
        if name.endswith("proj.weight"):
            rows, columns = tile or (1, tensor.shape[1])
            tiles = tensor.view(-1, rows, tensor.shape[1] // columns, columns)
            scales = tiles.abs().amax((1, 3), keepdim=True).clamp(min=1e-12) / 448
            tensors[name] = (tiles / scales).to(torch.float8_e4m3fn).view(tensor.shape)
            tensors[name + ("_scale_inv" if tile else "_scale")] = scales[:, 0, :, 0].contiguous()
            tiles.copy_(tensors[name].float().view(tiles.shape) * scales)
    save_torch(tensors, folder / "model.safetensors")
    quantization = {"quant_method": "fp8", "weight_block_size": tile}
    (folder / "config.json").write_text(json.dumps(model.config.to_dict() | {"quantization_config": quantization}))


def save_as_mxfp4(model, folder):
    """As gpt-oss was released. Gives the model the values that are saved."""
    tensors = {}
    for name, tensor in model.named_parameters():
        if tensor.ndim == 3:
            shape = (len(tensor), tensor.shape[2], tensor.shape[1] // 32)
            blocks, scales = torch.randint(256, (*shape, 16)).byte(), torch.randint(121, 125, shape).byte()
            tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
            tensor.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
        else:
            tensors[name] = tensor.detach()
    save_torch(tensors, folder / "model.safetensors")
    quantization = {"quantization_config": {"quant_method": "mxfp4"}}
    (folder / "config.json").write_text(json.dumps(model.config.to_dict() | quantization))


def tiny_cases(root):
    for name, (kind, pre, settings, has_gguf) in TINY.items():
        model, prompt = tiny_model(root / name, kind, pre, settings), PROMPT + MARKS * (pre == "qwen35")
        model.save_pretrained(root / name, max_shard_size="200KB" if name == "llama3" else "1GB")
        yield root / name, by_transformers(model, root / name, prompt)
        if has_gguf:
            shards = {"split_max_tensors": 12} if name == "llama3" else {}
            write_gguf(model, root / name, pre, root / name / "f32.gguf", **shards)
            first = min((root / name).glob("f32*.gguf"))
            yield first, by_llama_cpp(first, prompt)
    for name, (kind, as_released, vision) in WITH_TOWERS.items():
        model = with_tower(tiny_model(folder := root / f"{name}-tower", *TINY[name][:3]), kind, vision)
        model.save_pretrained(folder, save_original_format=as_released)
        yield folder, by_transformers(model, folder, PROMPT)
    # Those tiles have as many scales as rows would.
    for name, tile in (("fp8-rows", None), ("fp8-tiles", [2, 32])):
        model = tiny_model(root / name, "qwen3", "qwen2", {"head_dim": 32})
        save_as_fp8(model, root / name, tile)
        yield root / name, by_transformers(model, root / name, PROMPT)

    save_as_mxfp4(model := tiny_model(folder := root / "gpt-oss-mxfp4", *TINY["gpt-oss"][:3]), folder)
    yield folder, by_transformers(model, folder, PROMPT)
    # transformers holds experts in one tensor, and by default saves them apart, as they were released.
    (model := tiny_model(folder := root / "mixtral-joined", *TINY["mixtral"][:3])).save_pretrained(
        folder, save_original_format=False
    )
    yield folder, by_transformers(model, folder, PROMPT)

    model = tiny_model(folder := root / "llama2-class", "llama", None, {})
    model.save_pretrained(folder)
    (folder / "special_tokens_map.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "</s>"}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "LlamaTokenizer", "legacy": False}))
    yield folder, by_transformers(model, folder, PROMPT)

    for name, (kind, pre, settings, edits) in EDITED.items():
        tiny_model(folder := root / name, kind, pre, settings).save_pretrained(folder)
        config = json.loads((folder / "config.json").read_text()) | edits
        (folder / "config.json").write_text(json.dumps({key: own for key, own in config.items() if own != LEFT_OUT}))
        yield folder, by_transformers(hf.AutoModelForCausalLM.from_pretrained(folder), folder, PROMPT)

    model = tiny_model(root / "wide", "llama", "llama-bpe", {"hidden_size": 256, "intermediate_size": 512})
    write_gguf(model, root / "wide", "llama-bpe", root / "wide/f32.gguf")
    for mix in MIXES:
        run("llama-quantize", root / "wide/f32.gguf", path := root / f"wide/{mix}.gguf", mix)
        yield path, by_llama_cpp(path, PROMPT)
    kind, pre, settings, _ = TINY["qwen3.5-experts"]
    wide = {"hidden_size": 256, "moe_intermediate_size": 256, "num_hidden_layers": 2, "full_attention_interval": 2}
    model = tiny_model(folder := root / "wide-experts", kind, pre, settings | wide)
    write_gguf(model, folder, pre, folder / "f32.gguf")
    run("llama-quantize", folder / "f32.gguf", path := folder / "q4_k_m.gguf", "q4_k_m")
    yield path, by_llama_cpp(path, PROMPT)


def pretrained_cases(root, name, pre, mixes):
    folder, prompt = Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])), TEXTS[0] + " It"
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    # AutoTokenizer would drop the rule for digits that the model was trained with, and that llama.cpp has too.
    yield name, by_transformers(model, folder, prompt, hf.PreTrainedTokenizerFast)
    write_gguf(model, folder, pre, source := root / f"{model.config.model_type}-source.gguf", "f2")
    for mix in mixes:
        run("llama-quantize", source, path := root / f"{Path(name).name}-{mix}.gguf", mix)
        yield path, by_llama_cpp(path, prompt)
    source.unlink()


def write(root, group, cases):
    """The last of a case's texts is its prompt."""
    listed, logits = [], {}
    for model, (answers, own) in cases:
        name = str(model.relative_to(root) if isinstance(model, Path) else model)
        listed.append({"model": name, "is_on_hub": isinstance(model, str), **answers})
        logits[name] = own
    save_file(logits, root / f"{group}.safetensors")
    (root / f"{group}.json").write_text(json.dumps(listed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--large", action="store_true", help="write only a pretrained mixture, which downloads 2.7 GB")
    arguments = parser.parse_args()
    (root := arguments.folder).mkdir(parents=True, exist_ok=True)
    if arguments.large:
        write(root, "granite", pretrained_cases(root, GRANITE, "refact", ["q4_k_m"]))
    else:
        write_formats(root)
        write_templates(root)
        write_classes(root)
        write(root, "tiny", tiny_cases(root))
        write_adapters(root)
        write(root, "smollm", pretrained_cases(root, SMOLLM, "smollm", ["f16", "q4_k_m"]))
