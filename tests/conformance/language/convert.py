"""Writes a model that transformers has saved as a GGUF file, laid out as llama.cpp expects."""

import json

import gguf
import numpy as np
import torch
import transformers as hf
from gguf import TokenType

ARCHITECTURES = {"mistral": "llama"}


def neighbouring_pairs(rows, heads):
    """llama.cpp turns neighbours of a Llama's head, where transformers turns its two halves."""
    return rows.reshape(heads, 2, -1, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def add_vocabulary(out, folder, pre):
    """`pre` names the pre-tokenizer of a byte-level vocabulary, and is None for SentencePiece's kind."""
    described, tokenizer = json.loads((folder / "tokenizer.json").read_text()), hf.AutoTokenizer.from_pretrained(folder)
    added = {token["content"]: token for token in described["added_tokens"]}
    ids = {**described["model"]["vocab"], **{text: token["id"] for text, token in added.items()}}
    tokens = sorted(ids, key=ids.get)

    def kind(token):
        if token in added:
            special = TokenType.UNKNOWN if token == "<unk>" else TokenType.CONTROL
            return special if added[token]["special"] else TokenType.USER_DEFINED
        return TokenType.BYTE if pre is None and token.startswith("<0x") else TokenType.NORMAL

    out.add_tokenizer_model("gpt2" if pre else "llama")
    out.add_token_list(tokens)
    out.add_token_types([kind(token) for token in tokens])
    if pre:
        out.add_tokenizer_pre(pre)
        out.add_token_merges([" ".join(m) if isinstance(m, list) else m for m in described["model"]["merges"]])
    else:
        out.add_token_scores([-float(number) for number in range(len(tokens))])
    out.add_bos_token_id(tokenizer.bos_token_id)
    out.add_eos_token_id(tokenizer.eos_token_id)
    out.add_add_bos_token(tokenizer.encode("") == [tokenizer.bos_token_id])
    out.add_chat_template(tokenizer.chat_template)


def add_rotary(out, model):
    rope, depth = model.config.rope_parameters, model.model.layers[0].self_attn.head_dim
    out.add_rope_dimension_count(depth)
    out.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** (-np.arange(0, depth, 2) / depth)
        out.add_tensor("rope_freqs.weight", (plain / model.model.rotary_emb.inv_freq.numpy()).astype("f4"))
    elif rope["rope_type"] in ("linear", "yarn"):
        out.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        out.add_rope_scaling_factor(rope["factor"])
        out.add_rope_scaling_orig_ctx_len(rope.get("original_max_position_embeddings", 0))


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
    # These must change nothing.
    out.add_sliding_window(5)
    out.add_rope_scaling_yarn_beta_fast(2.0)
    add_rotary(out, model)
    add_vocabulary(out, folder, pre)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], config.num_hidden_layers)
    turned = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for name, tensor in model.named_parameters():
        values, part = tensor.detach().to(torch.float32).numpy(), name.split(".")[-2]
        if part in turned and not architecture.startswith("qwen"):
            values = neighbouring_pairs(values, turned[part])
        out.add_tensor(names.get_name(name, (".weight", ".bias")), values.astype(dtype if values.ndim > 1 else "f4"))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
