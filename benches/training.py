"""Times a whole training step beside PyTorch's eager one, in f32 with TF32 off, and compares their peak memory.

usage: training.py FOLDER PROGRAM [minilm] [resnet] [lora]

PROGRAM is what `cargo bench --no-run --bench training` builds. The models have real sizes and seeded random weights, and
are written into FOLDER. Both sides start from the same weights, and must first give the same losses.
"""

import json
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
import torchvision
import transformers as hf
from jobs import DEVICE, ENCODERS, made_up_words, write_encoder
from measure import strict_torch
from safetensors.torch import load_file, save_file
from timing import report, seconds
from tokenizers import Tokenizer, models, pre_tokenizers

CHECKED_STEPS, SCHEDULED_STEPS, RATES = 4, 20, (1e-2, 1e-4)
DECODER = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "vocab_size": 49152}
DECODER |= {"num_attention_heads": 9, "num_key_value_heads": 3}

Step = Callable[[], float]


def write_lines(folder: Path, lines: list[dict[str, Any]]) -> None:
    (folder / "data.jsonl").write_text("".join(json.dumps(own) + "\n" for own in lines))


def write_minilm(folder: Path) -> None:
    """Three of its 35 lines are kept aside."""
    write_encoder(folder, ENCODERS["minilm"])
    words, rng = made_up_words(30000), random.Random(0)
    write_lines(folder, [{"text": " ".join(rng.choices(words, k=126)), "label": line % 2} for line in range(35)])


def write_lora(folder: Path) -> None:
    words = ["</s>", *made_up_words(DECODER["vocab_size"] - 1)]
    tokenizer = Tokenizer(models.WordLevel({word: id for id, word in enumerate(words)}, "</s>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>").save_pretrained(folder)
    hf.LlamaForCausalLM(hf.LlamaConfig(**DECODER, tie_word_embeddings=True, eos_token_id=0)).save_pretrained(folder)
    write_lines(folder, [{"text": " ".join(random.Random(0).choices(words[1:], k=512))}])


def write_resnet(folder: Path) -> None:
    save_file(torchvision.models.resnet18().state_dict(), folder / "model.safetensors")
    batch = {"images": torch.randn(32, 3, 224, 224), "labels": torch.randint(1000, [32])}
    save_file(batch, folder / "batch.safetensors")


def finetuning(model: Any, loss_of: Callable[[], Any]) -> Step:
    """With the optimiser, the clipping and the schedule that `finetune` has."""
    trained = [own for own in model.parameters() if own.requires_grad]
    optimizer = torch.optim.AdamW(trained, RATES[1], fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: max(1 - done / SCHEDULED_STEPS, 0))

    def step() -> float:
        optimizer.zero_grad()
        (loss := loss_of()).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        schedule.step()
        return float(loss.detach())

    return step


def lines_of(folder: Path, aside: list[int]) -> list[Any]:
    lines = (folder / "data.jsonl").read_text().splitlines()
    return [json.loads(line) for number, line in enumerate(lines, 1) if number not in aside]


def minilm_step(folder: Path, aside: list[int]) -> Step:
    """It stays in evaluation mode, since neither side has dropout."""
    model, lines = (
        hf.BertForSequenceClassification.from_pretrained(folder / "start").to(DEVICE),
        lines_of(folder, aside),
    )
    batch = hf.BertTokenizer.from_pretrained(folder)([own["text"] for own in lines], return_tensors="pt").to(DEVICE)
    labels = torch.tensor([own["label"] for own in lines], device=DEVICE)
    assert batch.input_ids.shape == (32, 128)
    return finetuning(model, lambda: model(**batch, labels=labels).loss)


def lora_step(folder: Path, aside: list[int]) -> Step:
    base = hf.LlamaForCausalLM.from_pretrained(folder)
    model = peft.PeftModel.from_pretrained(base, folder / "start", is_trainable=True).to(DEVICE)
    words = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(lines_of(folder, aside)[0]["text"]).ids
    tokens, loss = torch.tensor([*words, 0], device=DEVICE), torch.nn.functional.cross_entropy
    return finetuning(model, lambda: loss(model(tokens[None, :-1], use_cache=False).logits[0], tokens[1:]))


def resnet_step(folder: Path, _: list[int]) -> Step:
    model, batch = torchvision.models.resnet18().to(DEVICE), load_file(folder / "batch.safetensors", DEVICE)
    model.load_state_dict(load_file(folder / "model.safetensors"))
    optimizer = torch.optim.SGD(model.parameters(), RATES[0], momentum=0.9)

    def step() -> float:
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(model(batch["images"]), batch["labels"])).backward()
        optimizer.step()
        return float(loss.detach())

    return step


WORKS = {
    "minilm": (write_minilm, "finetune", minilm_step),
    "resnet": (write_resnet, "resnet", resnet_step),
    "lora": (write_lora, "finetune", lora_step),
}


def compare(folder: Path, program: str, name: str) -> None:
    write, kind, make_step = WORKS[name]
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    write(folder)
    ours = json.loads(subprocess.check_output([program, kind, folder]))
    step = make_step(folder, ours.get("aside", []))
    np.testing.assert_allclose(ours["losses"], [step() for _ in range(CHECKED_STEPS)], rtol=1e-3)
    # cuDNN's search for its fastest kernels has taken far more memory than a step does.
    torch.cuda.reset_peak_memory_stats()
    theirs = {"seconds": seconds(step), "bytes": torch.cuda.max_memory_allocated()}
    for peer, figures in (("tilewright", ours), ("pytorch", theirs)):
        report(peer, f"{name}, a step", figures["seconds"] * 1e3, "ms")
        report(peer, f"{name}, peak memory", figures["bytes"] / 1e6, "MB")


if __name__ == "__main__":
    strict_torch().set_grad_enabled(True)
    for name in sys.argv[3:] or WORKS:
        compare(Path(sys.argv[1], name), sys.argv[2], name)
