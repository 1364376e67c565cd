"""Writes the small files that a fuzzer starts from."""

import sys
from pathlib import Path

import gguf
import numpy as np
import onnx
from graphs import all_cases
from onnx.backend.test.case.node import collect_testcases
from operators import array

LARGEST = 8000


def with_weights(model, values, first):
    """The model with its inputs from `first` on as weights, so that a trace need not stop to ask for them."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for port, value in list(zip(model.graph.input, values, strict=False))[first:]:
        if port.type.HasField("tensor_type"):
            model.graph.initializer.append(onnx.numpy_helper.from_array(array(value), port.name))
    return model


def write_onnx(folder):
    tests = [(case.model, case.data_sets[0][0]) for case in collect_testcases(None) if "_expanded" not in case.name]
    tests += [(case.model, list(case.inputs.values())) for case in all_cases()]
    for number, (model, values) in enumerate(tests):
        for first in (0, 1):
            data = with_weights(model, values, first).SerializeToString()
            if len(data) <= LARGEST:
                (folder / f"{number}-{first}").write_bytes(data)


def write_llama(path, architecture, pre, packing):
    out, width = gguf.GGUFWriter(path, architecture), 32
    out.add_block_count(1)
    out.add_context_length(64)
    out.add_embedding_length(width)
    out.add_feed_forward_length(width)
    out.add_head_count(4)
    out.add_head_count_kv(1)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_rope_dimension_count(8)
    out.add_rope_scaling_type(gguf.RopeScalingType.YARN if pre else gguf.RopeScalingType.LINEAR)
    out.add_rope_scaling_factor(2.0)
    out.add_tokenizer_model("gpt2" if pre else "llama")
    out.add_token_list(["<unk>", "<s>", "</s>", "<0x0A>", "a", "b", "ab", "▁"])
    out.add_token_types([2, 3, 3, 6, 1, 1, 1, 4])
    out.add_token_scores([-float(place) for place in range(8)])
    out.add_token_merges(["a b"])
    out.add_tokenizer_pre(pre or "default")
    out.add_bos_token_id(1)
    out.add_chat_template("{% for m in messages %}{{ m.role[:2] * 2 + m.content.strip() | tojson }}{% endfor %}")
    rows = {"attn_q": 32, "attn_k": 8, "attn_v": 8, "attn_output": 32, "ffn_gate": 32, "ffn_up": 32, "ffn_down": 32}
    for name, count in {"token_embd": 8, **{f"blk.0.{part}": count for part, count in rows.items()}}.items():
        out.add_tensor(f"{name}.weight", gguf.quantize(np.zeros((count, width), "f4"), packing), raw_dtype=packing)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        out.add_tensor(f"{name}.weight", np.ones(width, "f4"))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def write_gguf(folder):
    kinds = gguf.GGMLQuantizationType
    write_llama(folder / "pieces", "llama", None, kinds.Q4_0)
    write_llama(folder / "bytes", "qwen2", "qwen2", kinds.Q5_1)
    write_llama(folder / "words", "smollm3", "llama-bpe", kinds.Q4_1)


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True)
    {"onnx": write_onnx, "gguf": write_gguf}[sys.argv[1]](folder)
