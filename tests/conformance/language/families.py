"""Tiny models of each family, with random weights."""

import torch
import transformers as hf
from vocabularies import small_tokenizer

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
EXPERTS = {"num_local_experts": 6, "num_experts_per_tok": 2}
SMALL_EXPERTS = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
GEMMA4 = {"head_dim": 32, "global_head_dim": 64, "sliding_window": 7, "final_logit_softcapping": 4.0}
GEMMA4 |= {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2}
SHARING = {"num_kv_shared_layers": 2, "use_double_wide_mlp": True, "hidden_size_per_layer_input": 16}
SHARING |= {"num_hidden_layers": 5, "layer_types": ["sliding_attention", *GEMMA4["layer_types"]]}
ONE_PROJECTION = {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "hidden_size_per_layer_input": 0}
BESIDE_MLP = {"enable_moe_block": True, "num_experts": 6, "top_k_experts": 2, "moe_intermediate_size": 32}
DELTA_NET = {"head_dim": 32, "num_hidden_layers": 4, "linear_num_key_heads": 2, "linear_num_value_heads": 6}
DELTA_NET |= {"linear_key_head_dim": 16, "linear_value_head_dim": 16}
GPT_OSS = {"head_dim": 16, "sliding_window": 7, "rope_parameters": YARN | SCALED | {"truncate": False}}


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
    "gemma4": ("gemma4_text", "gemma4", GEMMA4 | SHARING, True),
    "gemma4-experts": ("gemma4_text", "gemma4", GEMMA4 | ONE_PROJECTION | BESIDE_MLP, True),
    "gemma4-unified": ("gemma4_unified_text", "gemma4", GEMMA4 | ONE_PROJECTION, False),
    "mixtral": ("mixtral", None, EXPERTS, True),
    "granite-experts": ("granitemoe", "refact", MULTIPLIERS | EXPERTS, True),
    "qwen3-experts": ("qwen3_moe", "qwen2", SMALL_EXPERTS | {"head_dim": 32, "norm_topk_prob": True}, True),
    "qwen3-some-experts": ("qwen3_moe", "qwen2", SMALL_EXPERTS | {"mlp_only_layers": [0]}, False),
    "qwen3.5": ("qwen3_5_text", "qwen35", DELTA_NET, True),
    "qwen3.5-experts": (
        "qwen3_5_moe_text",
        "qwen35",
        DELTA_NET | SMALL_EXPERTS | {"shared_expert_intermediate_size": 48},
        True,
    ),
    "lfm2": ("lfm2", "lfm2", {"num_hidden_layers": 3, "full_attn_idxs": [1], "block_multiple_of": 32}, True),
    "lfm2-biases": ("lfm2", "lfm2", {"full_attn_idxs": [0], "conv_bias": True, "conv_L_cache": 4}, False),
    "gpt-oss": ("gpt_oss", "gpt-4o", GPT_OSS | EXPERTS, True),
}
# name of the language model: (kind of the whole, whether it is saved as its releases were, its tower)
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
WITH_TOWERS = {
    "gemma3": ("gemma3", True, VISION),
    "ministral3": ("mistral3", False, VISION),
    "gemma4": ("gemma4", True, VISION | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 16}),
    "qwen3.5": ("qwen3_5", True, {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 2}),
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


def tiny_model(folder, kind, pre, settings):
    """Gains and biases are random too, and the weights are large enough that attention is not flat."""
    tokenizer = small_tokenizer(pre)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"num_hidden_layers": 2, "max_position_embeddings": 256, "vocab_size": len(tokenizer)}
    marks = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    if kind == "gemma4_text":
        sizes["vocab_size_per_layer_input"] = len(tokenizer)
    torch.manual_seed(0)
    model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(kind, **sizes | marks | settings)).eval()
    for name, tensor in model.state_dict().items():
        inputs = tensor.shape[1 if kind == "gpt_oss" and tensor.ndim == 3 else -1]
        mean = -2.0 if "A_log" in name else float("norm" in name or "scal" in name)
        tensor.normal_(mean, 0.3 if tensor.ndim == 1 else 1.5 / inputs**0.5)
    # llama.cpp's server refuses to answer with a broken character, so those tokens are never the likeliest.
    model.lm_head.weight[[id for id in range(len(tokenizer)) if "\ufffd" in tokenizer.decode([id])]] *= 0.25
    return model


def with_tower(text, kind, vision):
    """A model that also sees, whose language model is `text`."""
    is_tied = text.config.tie_word_embeddings
    config = hf.AutoConfig.for_model(kind, text_config=text.config, vision_config=vision, tie_word_embeddings=is_tied)
    whole = hf.AutoModelForImageTextToText.from_config(config).eval()
    whole.model.language_model, whole.lm_head = text.model, text.lm_head
    return whole
