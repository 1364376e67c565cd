"""A model's tensors, named and laid out as llama.cpp expects them."""

import re

import gguf
import numpy as np

INTERLEAVED = ("llama", "smollm3", "granite", "granitemoe", "mistral3")
# Those that the gguf package has no name for, within a layer.
NAMES = {
    "block_sparse_moe.router.weight": "ffn_gate_inp.weight",
    "linear_attn.A_log": "ssm_a",
    "linear_attn.dt_bias": "ssm_dt.bias",
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
}


def neighbouring_pairs(rows, heads):
    """llama.cpp turns neighbours of a Llama's head, where transformers turns its two halves."""
    return rows.reshape(heads, 2, -1, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def delta_net(config, part, values):
    """transformers has the heads of values that share a key side by side, and llama.cpp has them take turns."""
    keys = config.linear_num_key_heads

    def tiled(rows):
        return rows.reshape(keys, config.linear_num_value_heads // keys, -1).swapaxes(0, 1).reshape(rows.shape)

    if part in ("in_proj_qkv", "conv1d"):
        first = 2 * keys * config.linear_key_head_dim
        return np.concatenate([values[:first], tiled(values[first:])]).squeeze()
    if part == "out_proj":
        return tiled(values.T).T
    return values if part == "norm" else tiled(-np.exp(values) if part == "A_log" else values)


def experts(architecture, part, values):
    end = "bias" if part.endswith("_bias") else "weight"
    if architecture == "gpt-oss" and end == "weight":
        values = values.swapaxes(1, 2)
    if part.startswith("down"):
        return {f"ffn_down_exps.{end}": values}
    if architecture == "gemma4":
        return {"ffn_gate_up_exps.weight": values}
    gate, up = (values[:, ::2], values[:, 1::2]) if architecture == "gpt-oss" else np.split(values, 2, 1)
    return {f"ffn_gate_exps.{end}": gate, f"ffn_up_exps.{end}": up}


def laid_out(model, architecture):
    config = model.config
    kind = next(kind for kind, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(kind, config.num_hidden_layers)
    for name, tensor in model.state_dict().items():
        values, (within, part) = tensor.float().numpy(), ["", *re.sub(r"\.(weight|bias)$", "", name).split(".")][-2:]
        layer, rest = re.fullmatch(r"(?:model\.layers\.(\d+)\.)?(.*)", name).groups()
        if name == "lm_head.weight" and config.tie_word_embeddings:
            continue
        if within == "experts":
            yield from ((f"blk.{layer}.{own}", all_) for own, all_ in experts(architecture, part, values).items())
            continue
        if within == "linear_attn":
            values = delta_net(config, part, values)
        elif part in ("q_proj", "k_proj") and architecture in INTERLEAVED:
            heads = config.num_attention_heads if part == "q_proj" else config.num_key_value_heads
            values = neighbouring_pairs(values, heads)
        elif part.endswith("norm") and architecture in ("gemma2", "gemma3", "qwen35", "qwen35moe"):
            values = values + 1
        elif part in ("conv", "shared_expert_gate"):
            values = values.squeeze()
        whole = name if name.endswith((".weight", ".bias")) else f"{name}.weight"
        yield f"blk.{layer}.{NAMES[rest]}" if rest in NAMES else names.get_name(whole, (".weight", ".bias")), values
