"""Tokenizers whose settings make `AutoTokenizer` depart from their `tokenizer.json`."""

import json

import transformers as hf
from peers import tokens_by_transformers
from vocabularies import SIZE, TEMPLATE, small_tokenizer

NAMES = "{{ unk_token }}|{{ pad_token }}|{{ image_token }}|{{ sep_token is defined }}|"
TEXTS = ["a<s> b</s>c<|turn|> <extra> d <pad> <img>  e <more>", " a", "<s>a"]
LLAMA = {"tokenizer_class": "LlamaTokenizer"}
EXTRA = {"content": "<extra>", "special": True, "rstrip": True}

# name: (kind of model, kind of tokenizer, tokenizer_config.json, special_tokens_map.json)
SETTINGS = {
    "no-legacy": ("llama", None, LLAMA, {}),
    "null-legacy": ("llama", None, {"tokenizer_class": "LlamaTokenizerFast", "legacy": None}, {}),
    "legacy": ("llama", None, LLAMA | {"legacy": True}, {}),
    "no-prefix-space": ("llama", None, LLAMA | {"legacy": True, "add_prefix_space": False}, {}),
    "null-prefix-space": ("llama", None, LLAMA | {"add_prefix_space": None}, {}),
    "only-in-decoder": ("llama", None, LLAMA | {"added_tokens_decoder": [EXTRA, {"content": "<more>"}]}, {}),
    "named": ("llama", None, LLAMA | {"pad_token": "<pad>", "image_token": "<img>"}, {}),
    "listed": ("llama", None, LLAMA | {"additional_special_tokens": ["<more>"]}, {}),
    "older-file": ("llama", None, LLAMA | {"pad_token": "<s>"}, {"pad_token": {"content": "<pad>", "lstrip": True}}),
    "mistral": ("mistral", None, LLAMA | {"legacy": False, "bos_token": "<s>", "eos_token": "</s>"}, {}),
    "smollm3": ("smollm3", None, LLAMA | {"bos_token": "<s>", "eos_token": "</s>"}, {}),
    "bytes": ("llama", "llama-bpe", {"eos_token": "</s>", "bos_token": None, "added_tokens_decoder": [EXTRA]}, {}),
    "qwen2": ("qwen2", "qwen2", LLAMA | {"eos_token": "</s>", "unk_token": "<s>", "pad_token": "<s>"}, {}),
}


def write_classes(root):
    cases = []
    for name, (kind, pre, config, special) in SETTINGS.items():
        small_tokenizer(pre).save_pretrained(folder := root / "classes" / name)
        (folder / "chat_template.jinja").write_text(NAMES + TEMPLATE)
        if more := config.get("added_tokens_decoder"):
            own = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
            numbered = {token.pop("id"): token for token in own} | dict(enumerate(more, SIZE + 1))
            config = config | {"added_tokens_decoder": numbered}
        files = {"config": {"model_type": kind}, "tokenizer_config": config, "special_tokens_map": special}
        for file, contents in files.items():
            (folder / f"{file}.json").write_text(json.dumps(contents))
        cases.append({"model": name, **tokens_by_transformers(hf.AutoTokenizer.from_pretrained(folder), TEXTS)})
    (root / "classes.json").write_text(json.dumps(cases))
