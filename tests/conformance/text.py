"""Compares `embed`, `rerank`, `classify` and `entities` with transformers.

usage: text.py TILEWRIGHT FOLDER [--briefly]

Tiny random models are written into FOLDER. Without --briefly, pretrained ones are downloaded too.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import gguf
import torch
import transformers as hf
from jobs import ROOT, agree, command, randomised, run
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer

TEXTS = ["The Rhine flows through Basel and Köln.", "🙂 Déjà vu in 東京", "", "rates rose at the United Nations " * 130]
SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
# Each one's settings, and whether its tokenizer is WordPiece.
FAMILIES = {
    "bert": (SIZES, True),
    "distilbert": ({"dim": 32, "hidden_dim": 48, "n_layers": 2, "n_heads": 2}, True),
    "roberta": (SIZES | {"type_vocab_size": 1}, False),
    "xlm-roberta": (SIZES | {"hidden_act": "gelu_new"}, False),
    "mpnet": (SIZES, False),
    "modernbert": (SIZES | {"local_attention": 8, "classifier_pooling": "mean", "mlp_bias": True}, True),
}
TAGS = ["O", "B-LOC", "I-LOC", "B-ORG", "I-ORG"]


def write_tokenizer(folder, is_word_piece, has_one_file):
    """As the older files, which transformers then turns into tokenizer.json if that is wanted."""
    folder.mkdir(parents=True)
    if is_word_piece:
        letters = sorted(set("".join(TEXTS).lower()) - {" "} | set("aeo"))
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "rates", *letters, *("##" + c for c in letters)]
        (folder / "vocab.txt").write_text("\n".join(words) + "\n")
    else:
        pairs = ByteLevelBPETokenizer()
        marks = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        # Each word's first piece takes in its space, as in a real vocabulary.
        pairs.train_from_iterator(
            TEXTS + [" T R f t B a K r م द 서"] * 200, 310, special_tokens=marks, show_progress=False
        )
        pairs.save_model(str(folder))
    kind = "BertTokenizer" if is_word_piece else "RobertaTokenizer"
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": kind, "model_max_length": 150}))
    tokenizer = getattr(hf, kind).from_pretrained(folder)
    if has_one_file:
        tokenizer.save_pretrained(folder)
    return tokenizer


def write_model(family, kind, name, dtype=torch.float32, **more):
    (settings, is_word_piece), folder = FAMILIES[family], ROOT / f"{family}-{name}"
    tokenizer = write_tokenizer(folder, is_word_piece, has_one_file=family not in ("bert", "roberta"))
    ids = {f"{own}_token_id": getattr(tokenizer, f"{own}_token_id") for own in ("pad", "cls", "sep", "bos", "eos")}
    config = hf.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), max_position_embeddings=152, **ids | settings | more
    )
    randomised(lambda: kind.from_config(config)).to(dtype).save_pretrained(folder)
    return folder


def load(kind, name):
    return hf.AutoTokenizer.from_pretrained(name), kind.from_pretrained(name, dtype=torch.float32).eval()


def write_modules(folder, pooling="mean_tokens"):
    """Pooling, a Dense module and a norm, as sentence-transformers saves them. Gives the module."""
    dense, kinds = torch.nn.Linear(32, 8), {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense"}
    files = {
        "modules.json": [{"path": path, "type": f"sentence_transformers.models.{own}"} for path, own in kinds.items()],
        "1_Pooling/config.json": {f"pooling_mode_{pooling}": True},
        "2_Dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"},
    }
    for name, settings in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(settings))
    save_file({f"linear.{name}": own for name, own in dense.state_dict().items()}, folder / "2_Dense/model.safetensors")
    return lambda x: dense(x).tanh()


def embed(name, head=lambda x: x, limit=None, texts=TEXTS):
    tokenizer, model = load(hf.AutoModel, name)
    inputs = [tokenizer(text, truncation=True, max_length=limit, return_tensors="pt") for text in texts]
    vectors = torch.cat([head(model(own.input_ids).last_hidden_state.mean(1)) for own in inputs])
    got = [own["vector"] for own in command("embed", name, *texts)["embeddings"]]
    agree(f"embed {name}", got, torch.nn.functional.normalize(vectors))


def embed_by_decoder(texts=TEXTS[:2]):
    """As Qwen3-Embedding: no head, an end token after each text, and that token's state."""
    sys.path.append(str(Path(__file__).with_name("language")))
    from convert import write_gguf
    from families import tiny_model

    model = tiny_model(folder := ROOT / "qwen3-embedder", "qwen3", "qwen2", {"tie_word_embeddings": True})
    model.model.save_pretrained(folder)
    write_modules(folder, "lasttoken")
    (folder / "modules.json").write_text(json.dumps(json.loads((folder / "modules.json").read_text())[:2]))
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)

    def pooled(*arguments, writer=gguf.GGUFWriter):
        out = writer(*arguments)
        out.add_pooling_type(gguf.PoolingType.LAST)
        out.add_add_eos_token(True)
        return out

    with mock.patch("gguf.GGUFWriter", pooled):
        write_gguf(model, folder, "qwen2", ROOT / "qwen3-embedder.gguf")
    for name, end in ((folder, []), (ROOT / "qwen3-embedder.gguf", [tokenizer.eos_token_id])):
        states = [model.model(torch.tensor([tokenizer.encode(text) + end])).last_hidden_state[:, -1] for text in texts]
        got = [own["vector"] for own in command("embed", name, *texts)["embeddings"]]
        agree(f"embed {name}", got, torch.nn.functional.normalize(torch.cat(states)))


def rerank(name, texts=TEXTS):
    (tokenizer, model), query = load(hf.AutoModelForSequenceClassification, name), "Which river? " * 9
    inputs = tokenizer([query] * len(texts), texts, truncation=True, padding=True, return_tensors="pt")
    if not hasattr(model.config, "type_vocab_size"):
        inputs.pop("token_type_ids", None)
    agree(f"rerank {name}", command("rerank", name, "--query", query, *texts)["scores"], model(**inputs).logits[:, 0])


def classify(name, texts=TEXTS):
    tokenizer, model = load(hf.AutoModelForSequenceClassification, name)
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    expected = hf.pipeline("text-classification", model, tokenizer=tokenizer)(texts, top_k=None, truncation=True)
    compare(f"classify {name}", command("classify", name, *texts)["results"], expected, {"label": "label"})


def entities(name, texts=TEXTS[:3]):
    tokenizer, model = load(hf.AutoModelForTokenClassification, name)
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    # transformers only guesses the words of other tokenizers than WordPiece, so those get plain ones.
    texts = (
        texts
        if tokenizer.unk_token == "[UNK]"
        else ["The Rhine flows through Basel and Köln", "rates rose محمد दिल्ली 서울"]
    )
    expected = hf.pipeline("ner", model, tokenizer=tokenizer, aggregation_strategy="first")(texts)
    got = command("entities", name, *texts)["results"]
    assert all(
        text[own["start"] : own["end"]] == own["text"] for text, all in zip(texts, got, strict=True) for own in all
    )
    compare(f"entities {name}", got, expected, {"label": "entity_group", "start": "start", "end": "end"})


def compare(what, got, expected, names):
    def fields(results, keys):
        return [[[own[key] for key in keys] for own in result] for result in results]

    assert any(got) and fields(got, names) == fields(expected, names.values()), f"{what}: {got}, not {expected}"
    agree(what, *([own["score"] for result in results for own in result] for results in (got, expected)))


def tiny_models():
    sequence, tokens = hf.AutoModelForSequenceClassification, hf.AutoModelForTokenClassification
    for number, family in enumerate(FAMILIES):
        dtype = (torch.float32, torch.float16, torch.bfloat16)[number % 3]
        problem = (None, "multi_label_classification", "regression")[number % 3]
        folder = write_model(family, hf.AutoModel, "embedder", dtype)
        embed(folder, write_modules(folder))
        rerank(write_model(family, sequence, "reranker", num_labels=1))
        classify(write_model(family, sequence, "classifier", num_labels=3, problem_type=problem))
        entities(write_model(family, tokens, "tagger", id2label=dict(enumerate(TAGS))))
    embed_by_decoder()

    # The settings overrule tokenizer.json, and an export with no limit of its own keeps to its positions.
    path = ROOT / "distilbert-classifier/tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"do_lower_case": False}))
    classify(path.parent)
    folder = ROOT / "roberta-reranker"
    scores, ids = command("rerank", folder, "--query=a", *TEXTS)["scores"], torch.tensor([[0, 5, 2, 1]] * 2)
    names = {"input_names": ["input_ids", "attention_mask"], "output_names": ["logits"]}
    names["dynamic_axes"] = {name: {0: "texts", 1: "tokens"} for name in names["input_names"]}
    model = sequence.from_pretrained(folder, attn_implementation="eager")
    torch.onnx.export(model, (ids, (ids != 1).long()), folder / "model.onnx", dynamo=False, **names)
    (folder / "tokenizer_config.json").unlink()
    agree("its export", command("rerank", folder, "--query=a", *TEXTS)["scores"], scores)


def pretrained_models():
    short = TEXTS[:3]
    embed("sentence-transformers/all-MiniLM-L6-v2", limit=256)
    embed("sentence-transformers/all-mpnet-base-v2", texts=short)
    rerank("cross-encoder/ms-marco-MiniLM-L6-v2")
    classify("distilbert/distilbert-base-uncased-finetuned-sst-2-english", short)
    entities("dslim/bert-base-NER", [*short, "Ötztal lies in Tyrol, far from the World Health Organization."])


if __name__ == "__main__":
    run(tiny_models, pretrained_models)
