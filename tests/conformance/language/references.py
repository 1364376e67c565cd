"""Writes language models, and what transformers and llama.cpp make of them, for tests/api/references.rs.

It needs torch, transformers, gguf and ml_dtypes, and llama.cpp's programs on PATH.
"""

import argparse
import json
from pathlib import Path

import torch
import transformers as hf
from blocks import write_formats
from classes import write_classes
from convert import write_gguf
from huggingface_hub import snapshot_download
from peers import by_llama_cpp, by_transformers, run
from safetensors.numpy import save_file
from safetensors.torch import save_file as save_torch
from templates import write_templates
from vocabularies import TEXTS, small_tokenizer

torch.set_grad_enabled(False)
hf.logging.set_verbosity_error()
hf.logging.disable_progress_bar()

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0}
SCALED = {"original_max_position_embeddings": 64, "rope_theta": 5e3}
WINDOW = {"sliding_window": 9, "use_sliding_window": True, "max_window_layers": 1}
# The caps are low enough to matter. Only the plain form of transformers' attention has one.
GEMMA = {"head_dim": 32, "sliding_window": 7, "query_pre_attn_scalar": 24}
CAPS = {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 4.0, "attn_implementation": "eager"}
TWO_ROPES = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 5e3},
    "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
}
MULTIPLIERS = {
    "embedding_multiplier": 12.0,
    "attention_multiplier": 0.1,
    "residual_multiplier": 0.4,
    "logits_scaling": 2.0,
}
LONG_ROPE = {"rope_type": "longrope", "partial_rotary_factor": 0.75, "rope_theta": 5e3}
LONG_ROPE |= {"short_factor": [1, 1.1, 1.2, 1.5, 2, 3], "long_factor": [1.2, 2, 3, 5, 9, 20]}
MINISTRAL = YARN | SCALED | {"llama_4_scaling_beta": 0.5, "mscale": 1.0, "mscale_all_dim": 0.5}
MINISTRAL |= {"original_max_position_embeddings": 32, "factor": 8.0}


def phi(original, **settings):
    return {"pad_token_id": None, "original_max_position_embeddings": original, **settings}


# name: (kind of model, kind of tokenizer, settings, whether llama.cpp computes the same)
TINY = {
    "llama2": ("llama", None, {"num_key_value_heads": 4}, True),
    "llama2-linear": (
        "llama",
        None,
        {"rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 1e4}},
        True,
    ),
    "llama3": ("llama", "llama-bpe", {"rope_parameters": LLAMA3 | SCALED, "tie_word_embeddings": True}, True),
    "llama-biases": ("llama", "llama-bpe", {"attention_bias": True, "mlp_bias": True}, True),
    "mistral": ("mistral", "tekken", {"head_dim": 24, "sliding_window": None}, True),
    "mistral-window": ("mistral", None, {"sliding_window": 7}, False),
    "qwen2": ("qwen2", "qwen2", {"tie_word_embeddings": True}, True),
    "qwen2-window": ("qwen2", "qwen2", WINDOW, False),
    "qwen3": ("qwen3", "qwen2", {"head_dim": 32}, True),
    "qwen3-yarn": ("qwen3", "qwen2", {"head_dim": 32, "rope_parameters": YARN | SCALED}, True),
    "smollm3": ("smollm3", "llama-bpe", {"num_hidden_layers": 4, "pad_token_id": None}, True),
    "gemma2": ("gemma2", "gemma", GEMMA | CAPS, True),
    "gemma3": ("gemma3_text", "gemma", GEMMA | {"num_hidden_layers": 7, "rope_parameters": TWO_ROPES}, True),
    "granite": ("granite", "refact", MULTIPLIERS | {"tie_word_embeddings": True}, True),
    "phi3": ("phi3", "phi", phi(256, sliding_window=9), True),
    "phi4-long": ("phi3", "gpt-4o", phi(16, rope_parameters=dict(LONG_ROPE)), True),
    "phi4-short": ("phi3", "gpt-4o", phi(256, rope_parameters=LONG_ROPE | {"factor": 4.0}), False),
    "ministral": ("ministral", "tekken", {"head_dim": 16, "sliding_window": 7}, False),
    "ministral3": ("ministral3", "tekken", {"head_dim": 32, "rope_parameters": MINISTRAL}, True),
}
LEFT_OUT = object()
ALTERNATING = {"sliding_window": 7, "layer_types": ["full_attention", "sliding_attention"]}
# Settings that are put into config.json after it is saved. name: (kind of model, kind of tokenizer, settings, edits)
EDITED = {
    "mistral-layer-types": ("mistral", None, {"head_dim": 16}, ALTERNATING),
    "llama-ignores": (
        "llama",
        None,
        {"attention_bias": True, "mlp_bias": True},
        {"partial_rotary_factor": 0.5, "attention_bias": False, "use_sliding_window": True, "max_window_layers": 0},
    ),
    "smollm3-layer-types": ("smollm3", "llama-bpe", {"pad_token_id": None}, ALTERNATING),
    "gemma3-older": (
        "gemma3_text",
        "gemma",
        GEMMA,
        {"rope_parameters": LEFT_OUT, "layer_types": LEFT_OUT, "sliding_window_pattern": 2, "rope_theta": 5e3}
        | {"rope_local_base_freq": 300.0, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    ),
    "qwen2-older-rope": (
        "qwen2",
        "qwen2",
        {},
        {
            "rope_parameters": LEFT_OUT,
            "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128, "beta_fast": 0},
            "original_max_position_embeddings": 32,
            "rope_theta": 500.0,
        },
    ),
}
# Each mixes several formats, as real files do.
MIXES = ["q2_k", "q3_k_m", "q4_k_m", "q5_k_m", "q5_1", "iq4_nl"]
PROMPT = " ".join(TEXTS[:2])


def tiny_model(folder, kind, pre, settings):
    """Gains and biases are random too, and the weights are large enough that attention is not flat."""
    tokenizer = small_tokenizer(pre)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"num_hidden_layers": 2, "max_position_embeddings": 256, "vocab_size": len(tokenizer)}
    marks = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(kind, **sizes | marks | settings)).eval()
    for name, tensor in model.named_parameters():
        tensor.normal_(float("norm" in name), 0.3 if tensor.ndim == 1 else 1.5 / tensor.shape[1] ** 0.5)
    # llama.cpp's server refuses to answer with a broken character, so those tokens are never the likeliest.
    model.lm_head.weight[[id for id in range(len(tokenizer)) if "\ufffd" in tokenizer.decode([id])]] *= 0.25
    return model


def with_tower(text, kind):
    """A model that also sees, whose language model is `text`."""
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    is_tied = text.config.tie_word_embeddings
    config = hf.AutoConfig.for_model(kind, text_config=text.config, vision_config=vision, tie_word_embeddings=is_tied)
    whole = hf.AutoModelForImageTextToText.from_config(config).eval()
    whole.model.language_model, whole.lm_head = text.model, text.lm_head
    return whole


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


def tiny_cases(root):
    for name, (kind, pre, settings, has_gguf) in TINY.items():
        model = tiny_model(root / name, kind, pre, settings)
        model.save_pretrained(root / name, max_shard_size="200KB" if name == "llama3" else "1GB")
        yield root / name, by_transformers(model, root / name, PROMPT)
        if has_gguf:
            shards = {"split_max_tensors": 12} if name == "llama3" else {}
            write_gguf(model, root / name, pre, root / name / "f32.gguf", **shards)
            first = min((root / name).glob("f32*.gguf"))
            yield first, by_llama_cpp(first, PROMPT)
    for name, kind, as_released in (("gemma3", "gemma3", True), ("ministral3", "mistral3", False)):
        model = with_tower(tiny_model(folder := root / f"{name}-tower", *TINY[name][:3]), kind)
        model.save_pretrained(folder, save_original_format=as_released)
        yield folder, by_transformers(model, folder, PROMPT)
    # Those tiles have as many scales as rows would.
    for name, tile in (("fp8-rows", None), ("fp8-tiles", [2, 32])):
        model = tiny_model(root / name, "qwen3", "qwen2", {"head_dim": 32})
        save_as_fp8(model, root / name, tile)
        yield root / name, by_transformers(model, root / name, PROMPT)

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


def smollm_cases(root):
    folder, prompt = Path(snapshot_download(SMOLLM, allow_patterns=["*.json", "model.safetensors"])), TEXTS[0] + " It"
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    # AutoTokenizer would drop the rule for digits that the model was trained with, and that llama.cpp has too.
    yield SMOLLM, by_transformers(model, folder, prompt, hf.PreTrainedTokenizerFast)
    write_gguf(model, folder, "smollm", root / "smollm-f16.gguf", "f2")
    run("llama-quantize", root / "smollm-f16.gguf", root / "smollm-q4_k_m.gguf", "q4_k_m")
    for path in (root / "smollm-f16.gguf", root / "smollm-q4_k_m.gguf"):
        yield path, by_llama_cpp(path, prompt)


def write(root, group, cases):
    """The last of a case's texts is its prompt."""
    listed, logits = [], {}
    for model, (answers, own) in cases:
        name = str(model.relative_to(root) if isinstance(model, Path) else model)
        listed.append({"model": name, "is_on_hub": model == SMOLLM, **answers})
        logits[name] = own
    save_file(logits, root / f"{group}.safetensors")
    (root / f"{group}.json").write_text(json.dumps(listed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    root = parser.parse_args().folder
    root.mkdir(parents=True, exist_ok=True)
    write_formats(root)
    write_templates(root)
    write_classes(root)
    write(root, "tiny", tiny_cases(root))
    write(root, "smollm", smollm_cases(root))
