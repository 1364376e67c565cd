"""Writes a model that transformers has saved as a GGUF file, laid out as llama.cpp expects."""

import json

import gguf
import numpy as np
import transformers as hf
from gguf import TokenType
from layouts import laid_out
from vocabularies import PATTERNS

ARCHITECTURES = {
    "mistral": "llama",
    "mixtral": "llama",
    "gemma3_text": "gemma3",
    "gemma4_text": "gemma4",
    "gpt_oss": "gpt-oss",
    "ministral3": "mistral3",
    "qwen3_moe": "qwen3moe",
    "qwen3_5_text": "qwen35",
    "qwen3_5_moe_text": "qwen35moe",
}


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

    out.add_tokenizer_model("gpt2" if is_bytes else "gemma4" if pre == "gemma4" else "llama")
    out.add_token_list(tokens)
    out.add_token_types([kind(token) for token in tokens])
    if is_bytes:
        out.add_tokenizer_pre(pre)
    else:
        out.add_token_scores([-float(number) for number in range(len(tokens))])
        out.add_add_space_prefix(pre not in ("gemma", "gemma4"))
        out.add_name("Phi-3" if pre == "phi" else "Tiny")
    if is_bytes or pre == "gemma4":
        out.add_token_merges([" ".join(m) if isinstance(m, list) else m for m in described["model"]["merges"]])
    out.add_bos_token_id(tokenizer.bos_token_id)
    out.add_eos_token_id(tokenizer.eos_token_id)
    out.add_add_bos_token(tokenizer.encode("") == [tokenizer.bos_token_id])
    out.add_chat_template(tokenizer.chat_template)


def add_rotary(out, model, depth):
    rope = model.config.rope_parameters
    if "sliding_attention" in rope:
        out.add_rope_freq_base_swa(rope["sliding_attention"]["rope_theta"])
        rope = rope["full_attention"]
    rotated, is_proportional = int(depth * rope.get("partial_rotary_factor", 1)), rope["rope_type"] == "proportional"
    out.add_rope_dimension_count(depth if is_proportional else rotated)
    out.add_rope_freq_base(rope["rope_theta"])
    if is_proportional:
        out.add_tensor("rope_freqs.weight", np.where(np.arange(0, depth, 2) < rotated, 1, 1e30).astype("f4"))
    elif rope["rope_type"] == "llama3":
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
        "moe_intermediate_size": out.add_expert_feed_forward_length,
        "shared_expert_intermediate_size": out.add_expert_shared_feed_forward_length,
        "num_experts_per_tok": out.add_expert_used_count,
        "top_k_experts": out.add_expert_used_count,
        "conv_L_cache": out.add_shortconv_l_cache,
        "linear_conv_kernel_dim": out.add_ssm_conv_kernel,
        "linear_key_head_dim": out.add_ssm_state_size,
        "linear_num_key_heads": out.add_ssm_group_count,
        "linear_num_value_heads": out.add_ssm_time_step_rank,
    }.items():
        if getattr(config, name, None):
            add(getattr(config, name))
    if slope := config.rope_parameters.get("llama_4_scaling_beta"):
        out.add_attn_temperature_scale(slope)
        out.add_rope_scaling_yarn_log_mul(config.rope_parameters["mscale_all_dim"])
    if experts := getattr(config, "num_local_experts", None) or getattr(config, "num_experts", None):
        out.add_expert_count(experts)
    if config.model_type == "gpt_oss":
        out.add_expert_feed_forward_length(config.intermediate_size)
    elif config.model_type.startswith("qwen3_5"):
        out.add_ssm_inner_size(config.linear_num_value_heads * config.linear_value_head_dim)
        out.add_full_attention_interval(config.layer_types.index("full_attention") + 1)
        out.add_rope_dimension_sections([2, 1, 1, 0])
    elif config.model_type == "gemma4_text":
        local = config.per_layer_config[0].head_dim
        for add in (out.add_key_length_swa, out.add_value_length_swa, out.add_rope_dimension_count_swa):
            add(local)
        out.add_sliding_window_pattern([kind == "sliding_attention" for kind in config.layer_types])
        out.add_shared_kv_layers(config.num_kv_shared_layers)
        out.add_embedding_length_per_layer_input(config.hidden_size_per_layer_input)


def add_sizes(out, model):
    """Gives the size of a head in the last layer of attention."""
    config, layers = model.config, model.model.layers
    depth = next(layer.self_attn.head_dim for layer in layers[::-1] if hasattr(layer, "self_attn"))
    if config.model_type == "gemma4_text":
        sizes = [layer.mlp.intermediate_size for layer in layers]
        kv_heads = [config.per_layer_config[index].num_key_value_heads for index in range(len(layers))]
    elif config.model_type == "lfm2":
        sizes = layers[0].feed_forward.w1.out_features
        kv_heads = [config.num_key_value_heads * (kind != "conv") for kind in config.layer_types]
    else:
        sizes, kv_heads = config.intermediate_size, config.num_key_value_heads
    out.add_block_count(len(layers))
    out.add_context_length(config.max_position_embeddings)
    out.add_embedding_length(config.hidden_size)
    out.add_feed_forward_length(sizes)
    out.add_head_count(config.num_attention_heads)
    out.add_head_count_kv(kv_heads)
    out.add_key_length(depth)
    out.add_value_length(depth)
    return depth


def write_gguf(model, folder, pre, path, dtype="f4", **writing):
    """`folder` has the model's tokenizer. Vectors stay f32."""
    config = model.config
    out = gguf.GGUFWriter(path, ARCHITECTURES.get(config.model_type, config.model_type), **writing)
    out.add_layer_norm_rms_eps(getattr(config, "norm_eps", None) or config.rms_norm_eps)
    # llama.cpp follows these in a few architectures, and in the others they must change nothing.
    out.add_sliding_window(5)
    out.add_rope_scaling_yarn_beta_fast(2.0)
    add_particulars(out, config)
    add_rotary(out, model, add_sizes(out, model))
    add_vocabulary(out, folder, pre)
    for name, values in laid_out(model, out.arch):
        # As llama.cpp's converter does, this keeps a router in f32.
        is_fine = values.ndim == 1 or "ffn_gate_inp" in name
        out.add_tensor(name, np.ascontiguousarray(values, "f4" if is_fine else dtype))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
