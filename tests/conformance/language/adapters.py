"""LoRA adapters for tiny models, and the logits that PEFT gives with them."""

import tempfile
from pathlib import Path

import gguf
import numpy as np
import peft
import torch
import transformers as hf
from layouts import neighbouring_pairs
from peers import EXACT, run
from safetensors.numpy import load_file, save_file

PROMPT = "The cat sat on the mat, and then it slept."
SETTINGS = {
    "llama-biases": {"lora_alpha": 3},
    "phi3": {"use_rslora": True, "alpha_pattern": {"o_proj": 1}, "rank_pattern": {"down_proj": 2}},
    "qwen3.5": {"lora_alpha": 2},
}


def as_gguf(folder, config, expected):
    """Converts a Llama's adapter, and has llama.cpp confirm that it is the same."""
    out, names = gguf.GGUFWriter(folder / "adapter.gguf", "llama"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)
    out.add_type("adapter")
    out.add_string("adapter.type", "lora")
    out.add_float32("adapter.lora.alpha", SETTINGS[folder.name]["lora_alpha"])
    for name, values in load_file(folder / "adapter/adapter_model.safetensors").items():
        stem, half = name.removeprefix("base_model.model.").removesuffix(".weight").split(".lora_")
        heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}.get(stem[-6:])
        values = neighbouring_pairs(values, heads) if heads and half == "B" else values
        out.add_tensor(f"{names.get_name(stem)}.weight.lora_{half.lower()}", values)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    with tempfile.TemporaryDirectory() as logits:
        files = ["--model", folder / "f32.gguf", "--lora", folder / "adapter.gguf", "--logits-output-dir", logits]
        run("llama-debug", *files, "--prompt", PROMPT, "--save-logits", *EXACT)
        np.testing.assert_allclose(np.fromfile(Path(logits) / "llamacpp-f32.bin", "f4"), expected, atol=1e-3)


def write_adapters(root):
    answers = {}
    for name, settings in SETTINGS.items():
        torch.manual_seed(0)
        config = peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False, **settings)
        model = peft.get_peft_model(base := hf.AutoModelForCausalLM.from_pretrained(root / name), config).eval()
        model.save_pretrained(root / name / "adapter")
        text = hf.AutoTokenizer.from_pretrained(root / name).encode(PROMPT)
        logits = model(torch.tensor([text])).logits[0, -2:].numpy()
        answers |= {f"{name}.text": np.array(text, "u4"), f"{name}.logits": logits}
        if name.startswith("llama"):
            as_gguf(root / name, base.config, logits[-1])
    save_file(answers, root / "adapters.safetensors")
