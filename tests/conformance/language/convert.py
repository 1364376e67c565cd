"""Writes a model that transformers has saved as a GGUF file, laid out as llama.cpp expects."""

import json

import gguf
import numpy as np
import torch
import transformers as hf
from gguf import TokenType
from vocabularies import PATTERNS

ARCHITECTURES = {"mistral": "llama", "gemma3_text": "gemma3", "ministral3": "mistral3"}
INTERLEAVED = ("llama", "smollm3", "granite", "mistral3")


def neighbouring_pairs(rows, heads):
    """llama.cpp turns neighbours of a Llama's head, where transformers turns its two halves."""
    return rows.reshape(heads, 2, -1, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def add_vocabulary(out, folder, pre):
    """`pre` names the pre-tokenizer of a byte-level vocabulary, or else a kind of SentencePiece's."""
    is_bytes = pre in (*PATTERNS, "smollm")
    described, tokenizer = json.loads((folder / "tokenizer.json").read_text()), hf.AutoTokenizer.from_pretrained(folder)
    added = {token["content"]: token for token in described["added_tokens"]}
    ids = {**described["model"]["vocab"], **{text: token["id"] for text, token in added.items()}}
    tokens = sorted(ids, key=ids.get)

    def kind(token):
        if token in added:
            special = TokenType.UNKNOWN if token == "<unk>" else TokenType.CONTROL
            return special if added[token]["special"] else TokenType.USER_DEFINED
        return TokenType.BYTE if not is_bytes and token.startswith("<0x") else TokenType.NORMAL

    out.add_tokenizer_model("gpt2" if is_bytes else "llama")
    out.add_token_list(tokens)
    out.add_token_types([kind(token) for token in tokens])
    if is_bytes:
        out.add_tokenizer_pre(pre)
        out.add_token_merges([" ".join(m) if isinstance(m, list) else m for m in described["model"]["merges"]])
    else:
        out.add_token_scores([-float(number) for number in range(len(tokens))])
        out.add_add_space_prefix(pre != "gemma")
        out.add_name("Phi-3" if pre == "phi" else "Tiny")
    out.add_bos_token_id(tokenizer.bos_token_id)
    out.add_eos_token_id(tokenizer.eos_token_id)
    out.add_add_bos_token(tokenizer.encode("") == [tokenizer.bos_token_id])
    out.add_chat_template(tokenizer.chat_template)


def add_rotary(out, model):
    rope, depth = model.config.rope_parameters, model.model.layers[0].self_attn.head_dim
    if "sliding_attention" in rope:
        out.add_rope_freq_base_swa(rope["sliding_attention"]["rope_theta"])
        rope = rope["full_attention"]
    out.add_rope_dimension_count(int(depth * rope.get("partial_rotary_factor", 1)))
    out.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** (-np.arange(0, depth, 2) / depth)
        out.add_tensor("rope_freqs.weight", (plain / model.model.rotary_emb.inv_freq.numpy()).astype("f4"))
    elif rope["rope_type"] in ("linear", "yarn"):
        out.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        out.add_rope_scaling_factor(rope["factor"])
        out.add_rope_scaling_orig_ctx_len(rope.get("original_max_position_embeddings", 0))
    elif rope["rope_type"] == "longrope":
        out.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
        out.add_rope_scaling_attn_factors(model.model.rotary_emb.attention_scaling)
        for length in ("short", "long"):
            out.add_tensor(f"rope_factors_{length}.weight", np.array(rope[f"{length}_factor"], "f4"))


def add_particulars(out, config):
    """The settings that only some architectures have."""
    for name, add in {
        "attn_logit_softcapping": out.add_attn_logit_softcapping,
        "final_logit_softcapping": out.add_final_logit_softcapping,
        "embedding_multiplier": out.add_embedding_scale,
        "attention_multiplier": out.add_attention_scale,
        "residual_multiplier": out.add_residual_scale,
        "logits_scaling": out.add_logit_scale,
    }.items():
        if getattr(config, name, None):
            add(getattr(config, name))
    if slope := config.rope_parameters.get("llama_4_scaling_beta"):
        out.add_attn_temperature_scale(slope)
        out.add_rope_scaling_yarn_log_mul(config.rope_parameters["mscale_all_dim"])


def write_gguf(model, folder, pre, path, dtype="f4", **writing):
    """`folder` has the model's tokenizer. Vectors stay f32."""
    config, depth = model.config, model.model.layers[0].self_attn.head_dim
    architecture = ARCHITECTURES.get(config.model_type, config.model_type)
    out = gguf.GGUFWriter(path, architecture, **writing)
    out.add_block_count(config.num_hidden_layers)
    out.add_context_length(config.max_position_embeddings)
    out.add_embedding_length(config.hidden_size)
    out.add_feed_forward_length(config.intermediate_size)
    out.add_head_count(config.num_attention_heads)
    out.add_head_count_kv(config.num_key_value_heads)
    out.add_key_length(depth)
    out.add_value_length(depth)
    out.add_layer_norm_rms_eps(config.rms_norm_eps)
    # llama.cpp follows these in a few architectures, and in the others they must change nothing.
    out.add_sliding_window(5)
    out.add_rope_scaling_yarn_beta_fast(2.0)
    add_particulars(out, config)
    add_rotary(out, model)
    add_vocabulary(out, folder, pre)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], config.num_hidden_layers)
    turned = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for name, tensor in model.named_parameters():
        values, part = tensor.detach().to(torch.float32).numpy(), name.split(".")[-2]
        if part in turned and architecture in INTERLEAVED:
            values = neighbouring_pairs(values, turned[part])
        if architecture.startswith("gemma") and part.endswith("norm"):
            values = values + 1
        out.add_tensor(names.get_name(name, (".weight", ".bias")), values.astype(dtype if values.ndim > 1 else "f4"))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
