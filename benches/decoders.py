"""Language models of real sizes, with seeded random weights, as GGUF files."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from vocabulary import add_vocabulary


@dataclass
class Decoder:
    architecture: str
    layers: int
    width: int
    intermediate: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    is_tied: bool = True
    experts: int = 0
    # Further metadata, under the architecture's name.
    settings: dict[str, Any] = field(default_factory=dict)
    # Without a tokenizer, it runs only on token ids.
    has_tokenizer: bool = False

    @property
    def is_large(self) -> bool:
        """A small one is written as f16, for llama-quantize, and a large one in q4_k_m's formats at once."""
        return self.layers * self.width > 2**16


# Gated DeltaNet has 16 heads of keys and 32 of values, each of 128.
DELTA_NET: dict[str, Any] = {"ssm.group_count": 16, "ssm.time_step_rank": 32, "ssm.state_size": 128}
DELTA_NET |= {"ssm.inner_size": 4096, "ssm.conv_kernel": 4, "full_attention_interval": 4}
DELTA_NET |= {"rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0]}
ROUTED = {"expert_count": 128, "expert_used_count": 8, "expert_feed_forward_length": 768}
DECODERS = {
    "llama-135m": Decoder("llama", 30, 576, 1536, 9, 3, 64, 49152),
    "llama-1b": Decoder("llama", 16, 2048, 8192, 32, 8, 64, 128256),
    "llama-8b": Decoder("llama", 32, 4096, 14336, 32, 8, 128, 128256, is_tied=False, has_tokenizer=True),
    "gemma3-4b": Decoder("gemma3", 34, 2560, 10240, 8, 4, 256, 262208, settings={"attention.sliding_window": 1024}),
    "qwen35-4b": Decoder("qwen35", 32, 2560, 9216, 16, 4, 256, 248320, settings=DELTA_NET),
    "qwen3-30b-a3b": Decoder("qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, False, 128, ROUTED),
}


@cache
def random_blocks(kind: str, shape: tuple[int, ...], gain: float) -> Any:
    """The bytes of a Q4_K or Q6_K tensor, with a mean near zero and a deviation near 0.015 times `gain`."""
    size = 144 if kind == "Q4_K" else 210
    blocks = np.random.default_rng(shape).integers(0, 256, (np.prod(shape) // 256, size), "u1")
    if kind == "Q4_K":
        # Each minimum is made equal to its scale, and then counts 7.5 times as much.
        blocks[:, :4], blocks[:, 8:12] = np.array([1e-4 * gain, 7.5e-4 * gain], "f2").view("u1"), blocks[:, 4:8]
        blocks[:, 12:16] = blocks[:, 12:16] % 16 * 17
    else:
        blocks[:, -2:] = np.array([1e-5 * gain], "f2").view("u1")
    return blocks.reshape(*shape[:-1], -1)


def layer_shapes(model: Decoder, layer: int) -> dict[str, tuple[int, ...]]:
    width, inner, kind = model.width, model.intermediate, model.architecture
    q, kv = model.heads * model.head_dim, model.kv_heads * model.head_dim
    norms = {"gemma3": ["ffn_norm", "post_attention_norm", "post_ffw_norm"], "qwen35": ["post_attention_norm"]}
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(["attn_norm", *norms.get(kind, ["ffn_norm"])], (width,))
    if kind == "qwen35" and layer % 4 < 3:
        shapes |= {"attn_qkv": (8192, width), "attn_gate": (4096, width), "ssm_out": (width, 4096)}
        shapes |= {"ssm_alpha": (32, width), "ssm_beta": (32, width), "ssm_conv1d": (8192, 4), "ssm_norm": (128,)}
    else:
        shapes |= {"attn_q": (2 * q if kind == "qwen35" else q, width), "attn_output": (width, q)}
        shapes |= {"attn_k": (kv, width), "attn_v": (kv, width)}
        if kind != "llama":
            shapes |= {"attn_q_norm": (model.head_dim,), "attn_k_norm": (model.head_dim,)}
    mlp = {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    if model.experts:
        stacks = {f"{name}_exps": (model.experts, *shape) for name, shape in mlp.items()}
        return shapes | stacks | {"ffn_gate_inp": (model.experts, width)}
    return shapes | mlp


def write_gguf(folder: Path, name: str) -> None:
    import gguf

    model, rng = DECODERS[name], np.random.default_rng(0)
    out = gguf.GGUFWriter(folder / f"{name}-{'q4_k_m' if model.is_large else 'f16'}.gguf", model.architecture)
    out.add_block_count(model.layers)
    out.add_embedding_length(model.width)
    out.add_feed_forward_length(model.intermediate)
    out.add_head_count(model.heads)
    out.add_head_count_kv(model.kv_heads)
    out.add_key_length(model.head_dim)
    out.add_value_length(model.head_dim)
    out.add_context_length(32768)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_vocab_size(model.vocabulary)
    if model.has_tokenizer:
        add_vocabulary(out, model.vocabulary)
    else:
        out.add_tokenizer_model("none")
    for key, value in model.settings.items():
        (out.add_array if isinstance(value, list) else out.add_uint32)(f"{model.architecture}.{key}", value)

    def add(tensor: str, shape: tuple[int, ...], *, is_fine: bool = False, gain: float = 1) -> None:
        if len(shape) == 1:
            out.add_tensor(f"{tensor}.weight", np.ones(shape, "f4"))
        elif model.is_large and not tensor.endswith(("conv1d", "gate_inp")):
            kind = gguf.GGMLQuantizationType["Q6_K" if is_fine else "Q4_K"]
            out.add_tensor(f"{tensor}.weight", random_blocks(kind.name, shape, gain), raw_dtype=kind)
        else:
            values = (rng.random(shape, "f4") - 0.5) * (1 if tensor.endswith("conv1d") else 0.06)
            out.add_tensor(f"{tensor}.weight", values.astype("f4" if model.is_large else "f2"))

    # Unless a token's own embedding outweighs what the layers add, all tokens go to the same few experts.
    add("token_embd", (model.vocabulary, model.width), is_fine=model.is_tied, gain=200 if model.experts else 1)
    add("output_norm", (model.width,))
    if not model.is_tied:
        add("output", (model.vocabulary, model.width), is_fine=True)
    for layer in range(model.layers):
        shapes = layer_shapes(model, layer)
        for part, shape in shapes.items():
            is_fine = layer % 2 == 1 and part.startswith(("attn_v", "attn_qkv", "ffn_down"))
            add(f"blk.{layer}.{part}", shape, is_fine=is_fine)
        if "ssm_out" in shapes:
            out.add_tensor(f"blk.{layer}.ssm_a", -rng.random(32, "f4"))
            out.add_tensor(f"blk.{layer}.ssm_dt.bias", np.full(32, -2, "f4"))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
