"""Compares `finetune` with transformers and PEFT, and writes PyTorch's losses for tests/api/training.rs.

usage: training.py TILEWRIGHT FOLDER [--briefly]

With --briefly it takes a few of the tiny models. Without, it takes all, and trains pretrained ones too.
"""

import json
import math
import signal
import subprocess
import sys
from pathlib import Path

import peft
import text
import torch
import transformers as hf
from jobs import BRIEFLY, COMMAND, ROOT, agree, command, randomised, refused, run
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.functional import cross_entropy

sys.path.append(str(Path(__file__).parent / "language"))
from convert import write_gguf
from families import TINY, WITH_TOWERS, tiny_model, with_tower

STEPS, RATE = 4, 3e-3
TURNS = [("user", "Où est le 🚀?"), ("assistant", "On the windowsill."), ("user", "2+2?"), ("assistant", "1024")]
CHAT = [{"role": role, "content": content} for role, content in TURNS]
LINES = [{"messages": CHAT}, {"text": "The cat sleeps on the warm windowsill."}, {"messages": CHAT[2:]}]
LABELLED = [{"text": own, "label": label} for own, label in zip(text.TEXTS[:2] + ["rates"], "bab", strict=True)]


def write_lines(name, lines):
    (path := ROOT / f"{name}.jsonl").write_text("".join(json.dumps(own) + "\n" for own in lines))
    return path


def finetune(model, data, output, steps=STEPS, rate=RATE, more=()):
    flags = ["--data", data, "--output", output, "--steps", str(steps), "--learning-rate", str(rate), *more]
    return command("finetune", model, *flags)


def follow(name, model, data, load):
    """`load` reads a result, and gives its trained tensors and a function for its loss. A run that learns nothing gives the start."""
    finetune(model, data, ROOT / f"{name}-start", 1, 1e-30)
    got, (trained, loss_of), losses = finetune(model, data, ROOT / f"{name}-end"), load(ROOT / f"{name}-start"), []
    optimizer = torch.optim.AdamW(trained)
    with torch.enable_grad():
        for step in range(STEPS):
            optimizer.zero_grad()
            (loss := loss_of()).backward()
            nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.param_groups[0]["lr"] = RATE * (1 - step / STEPS)
            optimizer.step()
            losses.append(loss.item())
    assert abs(losses[0] - losses[-1]) > 0.02, losses
    agree(f"finetune {name}", [*got["losses"], load(ROOT / f"{name}-end")[1]()], [*losses, loss_of()], 1e-3)


def learnt_tokens(tokenizer, line):
    """Each answer after its own prompt, up to the token that ends it."""
    if "text" in line:
        yield 1, [*tokenizer(line["text"]).input_ids, tokenizer.eos_token_id]
    for turn in range(1, len(line.get("messages", [])), 2):
        spelled = [(line["messages"][:turn], True), (line["messages"][: turn + 1], False)]
        prompt, whole = (
            tokenizer.apply_chat_template(own, add_generation_prompt=asks).input_ids for own, asks in spelled
        )
        ends = [place + 1 for place, own in enumerate(whole) if own == tokenizer.eos_token_id and place >= len(prompt)]
        yield len(prompt), whole[: max(ends, default=len(whole))]


def lora(name, folder, file=None):
    kind, tokenizer = (
        getattr(hf, hf.AutoConfig.from_pretrained(folder).architectures[0]),
        hf.AutoTokenizer.from_pretrained(folder),
    )
    sequences = [(start, torch.tensor(ids)) for line in LINES for start, ids in learnt_tokens(tokenizer, line)]

    def load(adapter):
        base = kind.from_pretrained(folder, attn_implementation="eager")
        model = peft.PeftModel.from_pretrained(base, adapter, is_trainable=True)
        trained = [own for own in model.parameters() if own.requires_grad]
        assert len(trained) == len(load_file(adapter / "adapter_model.safetensors"))
        each = lambda start, ids: cross_entropy(
            model(ids[None]).logits[0, start - 1 : -1], ids[start:], reduction="none"
        )
        return trained, lambda: torch.cat([each(*own) for own in sequences]).mean()

    follow(name, file or folder, write_lines("lines", LINES), load)


def classifier(family):
    kind = hf.AutoModelForMaskedLM if family in ("bert", "modernbert") else hf.AutoModel
    folder, texts = text.write_model(family, kind, "base"), [own["text"] for own in LABELLED]

    def load(result):
        model, found = hf.AutoModelForSequenceClassification.from_pretrained(result, output_loading_info=True)
        assert not found["missing_keys"] and not found["unexpected_keys"], found
        batch = hf.AutoTokenizer.from_pretrained(result)(texts, padding=True, return_tensors="pt")
        labels = torch.tensor([model.config.label2id[own["label"]] for own in LABELLED])
        return list(model.parameters()), lambda: cross_entropy(
            model(batch.input_ids, batch.attention_mask).logits, labels
        )

    follow(family, folder, write_lines("labelled", LABELLED), load)
    expected = hf.pipeline("text-classification", ROOT / f"{family}-end")(texts[0])[0]
    got = command("classify", ROOT / f"{family}-end", texts[0])["results"][0][0]
    assert got["label"] == expected["label"] and math.isclose(got["score"], expected["score"], abs_tol=1e-4)
    return folder


def stopped_and_resumed(model):
    """It is interrupted, goes on, is killed, and goes on again."""
    data = write_lines("many", [{"text": f"The cat {number} sleeps." * (1 + number % 3)} for number in range(23)])
    flags = ["--data", data, "--steps", "60", "--batch-size", "2"]
    whole = command("finetune", model, *flags, "--output", ROOT / "whole")
    assert (
        len(whole["lines_kept_aside"]) == 2
        and whole["validation_losses"][-1]["loss"] < whole["validation_losses"][0]["loss"]
    )
    for stop in (signal.SIGINT, signal.SIGKILL):
        with subprocess.Popen(
            [COMMAND, "finetune", model, *flags, "--output", ROOT / "parts"], stderr=subprocess.PIPE
        ) as own:
            next(line for line in own.stderr if line.startswith(b"step"))
            own.send_signal(stop)
            assert own.wait() != 0
    refused("Delete it to start again", "finetune", model, *flags, "--output", ROOT / "parts", "--seed", "1")
    parts = command("finetune", model, *flags, "--output", ROOT / "parts")
    assert parts["resumed_steps"] > 0 and parts | {"resumed_steps": 0} == whole
    a, b = (load_file(ROOT / own / "adapter_model.safetensors") for own in ("whole", "parts"))
    assert all(torch.equal(a[name], b[name]) for name in a) and not (ROOT / "parts/checkpoint.safetensors").exists()
    command("generate", model, "--prompt", "The cat", "--lora", ROOT / "parts", "--max-tokens", "1")


def other_ways(model):
    """Recomputing and a second device change nothing, and fewer bits change little."""
    data = write_lines("lines", LINES)
    plain = finetune(model, data, ROOT / "plain")["losses"]
    ways = [
        (["--recompute"], 1e-5),
        (["--adapter", "0,0"], 1e-4),
        (["--precision", "f16"], 0.03),
        (["--quantize", "q8_0"], 0.05),
    ]
    for flags, tolerance in ways[: 2 if BRIEFLY else None]:
        agree(
            f"finetune {flags}", finetune(model, data, ROOT / "other", STEPS, RATE, flags)["losses"], plain, tolerance
        )


def refusals(decoder, encoder):
    good, long = LINES[1], {"messages": [CHAT[0], {"role": "assistant", "content": "cat " * 300}]}
    for model, lines, cause in [
        (decoder, [good, {"prompt": "a"}], "line 2: each line must be one object"),
        (decoder, [good, good, {"messages": CHAT[:1]}], "line 3: it has nothing to learn"),
        (decoder, [good, long], "line 2: its"),
        (decoder, [good, LABELLED[0]], "line 2: it has a label, and line 1 has none"),
        (decoder, [], "it has no examples"),
        (decoder, LABELLED, "need an encoder"),
        (encoder, [good], 'no "label"'),
        (encoder, LABELLED[::2], "at least two"),
        (encoder, [{"text": "a", "label": 0.5}], "line 1: its label must be"),
    ]:
        refused(cause, "finetune", model, "--data", write_lines("bad", lines), "--output", ROOT / "refused")
    assert not (ROOT / "refused").exists()
    flags = [
        "--data",
        write_lines("lines", LINES),
        "--output",
        ROOT / "plain",
        "--steps",
        "3",
        "--learning-rate",
        "1e30",
    ]
    before = (ROOT / "plain/adapter_model.safetensors").read_bytes()
    refused("lower learning rate", "finetune", decoder, *flags)
    assert (ROOT / "plain/adapter_model.safetensors").read_bytes() == before
    refused(
        "it holds another model", "finetune", encoder, "--data", write_lines("labelled", LABELLED), "--output", encoder
    )


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.norm, self.head = nn.Embedding(19, 24), nn.LayerNorm(24), nn.Linear(24, 19)
        self.layer = nn.TransformerEncoderLayer(24, 2, 40, 0.0, "gelu", batch_first=True, norm_first=True)

    def forward(self, x):
        return self.head(self.norm(self.layer(self.tokens(x), torch.ones(9, 9).triu(1).bool()))).mT


def write_steps(name, model, optimizer, inputs, labels):
    """The weights before and after twenty steps, and each step's batch and loss."""
    before, losses = {key: own.clone() for key, own in model.state_dict().items() if own.is_floating_point()}, []
    with torch.enable_grad():
        for x, y in zip(inputs, labels, strict=True):
            optimizer.zero_grad()
            (loss := cross_entropy(model.train()(x), y)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            optimizer.step()
            losses.append(loss.item())
        losses.append(cross_entropy(model.eval()(inputs[0]), labels[0]).item())
    save_file(before, ROOT / f"{name}.safetensors")
    save_file({"x": inputs, "y": labels, "losses": torch.tensor(losses)}, ROOT / f"{name}-steps.safetensors")


def small_networks():
    layers = [nn.Conv2d(3, 8, 3, 1, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 6, 3, 2)]
    cnn = randomised(lambda: nn.Sequential(*layers, nn.ReLU(), nn.Flatten(), nn.Linear(24, 5)), 0.05)
    sgd, labels = torch.optim.SGD(cnn.parameters(), 0.05, momentum=0.9, weight_decay=0.01), torch.randint(5, [20, 7])
    write_steps("cnn", cnn, sgd, torch.randn(20, 7, 3, 11, 10) + labels[..., None, None, None] / 4, labels)
    model, tokens = randomised(Transformer, 0.05), torch.randint(19, [20, 5, 9])
    write_steps(
        "transformer", model, torch.optim.AdamW(model.parameters(), 0.01, weight_decay=0.1), tokens, tokens.roll(1, 2)
    )


def tiny_models():
    small_networks()
    for name in (
        ["qwen2"] if BRIEFLY else [own for own in TINY if not own.startswith("phi4")]
    ):  # Those read too few tokens.
        (model := tiny_model(ROOT / name, *TINY[name][:3])).save_pretrained(ROOT / name)
        lora(name, ROOT / name)
    if not BRIEFLY:
        (model := tiny_model(folder := ROOT / "gguf", *TINY["llama3"][:3])).save_pretrained(folder)
        write_gguf(model, folder, TINY["llama3"][1], folder / "f32.gguf")
        lora("gguf", folder, folder / "f32.gguf")
        for name, (kind, _, vision) in WITH_TOWERS.items():
            with_tower(tiny_model(folder := ROOT / f"{name}-tower", *TINY[name][:3]), kind, vision).save_pretrained(
                folder
            )
            lora(folder.name, folder)
    encoders = [classifier(family) for family in (["bert"] if BRIEFLY else text.FAMILIES)]
    stopped_and_resumed(ROOT / "qwen2")
    other_ways(ROOT / "qwen2")
    finetune(encoders[0], ROOT / "labelled.jsonl", ROOT / "two", 1)
    (stale := ROOT / "two/merges.txt").write_text("of an earlier result")
    on_two = [
        finetune(encoders[0], ROOT / "labelled.jsonl", ROOT / "two", more=own)["losses"]
        for own in (["--adapter", "0,0"], [])
    ]
    agree("a classifier on two devices", *on_two, 1e-4)
    assert not stale.exists()
    refusals(ROOT / "qwen2", encoders[0])


def pretrained_models():
    foods, tools = (
        ["apple", "bread", "soup", "rice", "pie", "cheese"],
        ["hammer", "saw", "drill", "axe", "nail", "file"],
    )
    lines = [{"text": f"Pass me the {word}.", "label": own[0]} for own in (foods, tools) for word in own[1:]]
    finetune("sentence-transformers/all-MiniLM-L6-v2", write_lines("things", lines), ROOT / "things", 10, 2e-4)
    results = command("classify", ROOT / "things", "I would like some pasta.", "Where is my screwdriver?")["results"]
    assert [own[0]["label"] for own in results] == ["apple", "hammer"], results


if __name__ == "__main__":
    run(tiny_models, pretrained_models)
