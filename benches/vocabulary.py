"""A made-up BPE vocabulary. Its tokens are about as long as a real one's, since a grammar's cost follows that."""

import random
import string
from typing import Any

END = "<|end_of_text|>"


def add_vocabulary(out: Any, size: int) -> None:
    """Adds it to a GGUFWriter: the bytes, then words, numbers and punctuation, and last the end token."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    # Byte-level BPE spells the other bytes with the characters from 256 on, so a space is "Ġ".
    tokens = dict.fromkeys(map(chr, [*visible, *range(256, 512 - len(visible))]), "")
    rng, kinds = random.Random(0), [string.ascii_lowercase, string.digits, string.punctuation]
    starts = [["Ġ"] * 26 + list(string.ascii_letters), list(string.digits), ["Ġ", *string.punctuation]]
    while len(tokens) < size - 1:
        (kind,) = rng.choices(range(3), [94, 1, 5])
        left, right = rng.choice(starts[kind]), rng.choice(kinds[kind])
        if left + right not in tokens and len(left) < (16, 3, 6)[kind]:
            tokens[left + right] = f"{left} {right}"
            starts[kind].append(left + right)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("llama-bpe")
    out.add_token_list([*tokens, END])
    out.add_token_types([1] * len(tokens) + [3])
    out.add_token_merges([merge for merge in tokens.values() if merge])
    out.add_bos_token_id(size - 1)
    out.add_eos_token_id(size - 1)
