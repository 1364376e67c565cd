"""Small tokenizers of each kind that language models have, and texts that tell them apart."""

import json
from pathlib import Path

import transformers as hf
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

TEXTS = [
    "The cat sleeps on the warm windowsill.",
    "Le café était fermé, alors nous avons marché jusqu'à São Paulo. Ça va? Größe, ñandú, Привет, 東京.",
    'fn main() {\n\tlet x = [1024, 0.5e-3];\r\n    println!("{}", x[0] >> 2); // it\'s DONE\n}\n\n\n',
    "Emoji: 🚀🚀 👩‍👩‍👧 🇫🇷 ❤️!",
    "  two spaces before, three   within, one after ",
    "They'LL pay 1234567 in 2031, won't they?  12  3",
    "camelCaseWords and/or/paths/ <think>a mark</think>",
]
# Qwen 3.5 counts combining marks as letters. Other patterns that name them are only approximated by llama.cpp.
MARKS = " cafe\u0301s and the\u0301e, नमस्ते दुनिया"
CHATS = [
    [("user", "Où est le 🚀?")],
    [("system", "Be brief."), ("user", " Hi "), ("assistant", "<think>hm</think>Hello."), ("user", "2+2?")],
]
SIZE = 700

WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER, LEAD = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[^\r\n\p{L}\p{N}]?"
CASED = (
    rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|" + r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
ENDING = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERNS = {
    "llama-bpe": [WORDS.replace("DIGITS", "{1,3}")],
    "qwen2": [WORDS.replace("DIGITS", "")],
    "qwen35": [WORDS.replace("DIGITS", "").replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")],
    "lfm2": [WORDS.replace("DIGITS", "{1,3}")],
    "tekken": [CASED],
    "gpt-4o": [CASED.replace("+|[", f"+{ENDING}|[").replace(r"*|\p{N}", rf"*{ENDING}|\p{{N}}{{1,3}}")],
    "refact": [r"\p{N}", r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"],
}

# It uses what real templates do: trimmed blocks, a namespace, slices, filters and Python's methods.
TEMPLATE = """{{- bos_token }}
{% set found = namespace(last=-1) %}
{% for message in messages[::-1] %}
    {% if message.role == 'user' and found.last < 0 %}
        {% set found.last = messages | length - loop.index %}
    {% endif %}
{% endfor %}
{% for message in messages %}
    {% if message['role'] not in ['system', 'user', 'assistant'] %}{{ raise_exception('no such role') }}{% endif %}
    {% set content = message.content.split('</think>')[-1].lstrip('\\n') if loop.index0 < found.last else message.content %}
    {{- '<|turn|>' + message.role.upper() + '\\n' + content | trim + eos_token }}
{% endfor %}
{% if add_generation_prompt and not tools %}<|turn|>ASSISTANT
{% endif %}"""


def corpus():
    return [(Path(__file__).parents[3] / "LICENSE-APACHE").read_text(), *TEXTS[:3] * 20, *TEXTS[4:] * 20, *[MARKS] * 20]


def of_bytes(pre):
    tokenizer = Tokenizer(models.BPE(ignore_merges=pre in ("llama-bpe", "lfm2", "tekken")))
    # Trained on whole lines, so that a wrong cut into words gives other tokens.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    options = {"vocab_size": SIZE, "initial_alphabet": alphabet, "max_token_length": 6, "show_progress": False}
    tokenizer.train_from_iterator(corpus(), trainers.BpeTrainer(special_tokens=["<s>", "</s>", "<|turn|>"], **options))
    words = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in PATTERNS[pre]]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*words, tokenizer.pre_tokenizer])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def of_pieces(style):
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    if style == "gemma4":
        # llama.cpp counts on no token having both a line's end and anything else.
        lines = pre_tokenizers.Split(Regex("\n+"), "isolated")
        trained.pre_tokenizer = pre_tokenizers.Sequence([lines, pre_tokenizers.Metaspace(prepend_scheme="never")])
    first = ["<unk>", "<s>", "</s>", "<|turn|>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trained.train_from_iterator(
        corpus(), trainers.BpeTrainer(vocab_size=SIZE, special_tokens=first, show_progress=False)
    )
    model = json.loads(trained.to_str())["model"]
    tokenizer = Tokenizer(models.BPE(model["vocab"], list(map(tuple, model["merges"])), byte_fallback=True))
    tokenizer.add_special_tokens(first[:4])
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    if style in ("gemma", "gemma4"):
        tokenizer.normalizer, tokenizer.decoder = normalizers.Replace(" ", "▁"), decoders.Sequence(steps[:-1])
    elif style == "phi":
        marks = [AddedToken(mark, rstrip=True, normalized=False) for mark in ("</s>", "<|turn|>")]
        tokenizer.add_special_tokens([*marks, "<|endoftext|>"])
    return tokenizer


def small_tokenizer(pre):
    """`pre` is llama.cpp's name for a kind of byte-level tokenizer, or else one of SentencePiece's: None, gemma, gemma4 or phi."""
    tokenizer = of_bytes(pre) if pre in PATTERNS else of_pieces(pre)
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    if pre not in ("qwen2", "qwen35"):
        begin = [("<s>", tokenizer.token_to_id("<s>"))]
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=begin)
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )
