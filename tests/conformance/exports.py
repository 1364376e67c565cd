"""Exports pretrained models from PyTorch, each with inputs to run it on.

It needs torch, torchvision, transformers and onnx, and for the default exporter onnxscript 0.7 or later.
"""

import argparse
from pathlib import Path

import torch
import torchvision
import transformers as hf
from safetensors.torch import save_file

torch.set_grad_enabled(False)


class Call(torch.nn.Module):
    """A model with named inputs and one output."""

    def __init__(self, model, names, output):
        super().__init__()
        self.model, self.names, self.output = model, names, output

    def forward(self, *inputs):
        result = self.model(*inputs) if len(inputs) == 1 else self.model(**dict(zip(self.names, inputs, strict=True)))
        return result[self.output] if self.output else result


def image(size=224):
    return {"pixel_values": torch.randn(2, 3, size, size)}


def text(length=19):
    mask = torch.ones(2, length, dtype=torch.int64)
    mask[1, -5:] = 0
    return {"input_ids": torch.randint(1000, 20000, (2, length)), "attention_mask": mask}


def untrained(make, size=224, output=None, **options):
    """Random weights, with batch norms that have seen data: otherwise the signal dies out."""
    model = make(**options).train()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    model(torch.randn(4, 3, size, size))
    return model, {"x": torch.randn(2, 3, size, size)}, output


def classifier(name):
    return hf.AutoModelForImageClassification.from_pretrained(name), image(), "logits"


def encoder(name, inputs, kind=hf.AutoModel):
    return kind.from_pretrained(name), inputs, "last_hidden_state"


def gpt2():
    return hf.AutoModelForCausalLM.from_pretrained("openai-community/gpt2", use_cache=False), text(), "logits"


def smollm():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return hf.AutoModelForCausalLM.from_pretrained(name, use_cache=False, dtype=torch.float32), text(), "logits"


def whisper():
    model = hf.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return model, {"input_features": torch.randn(1, 80, 3000) * 0.5}, "last_hidden_state"


vision = torchvision.models
MODELS = {
    "resnet-50": lambda: classifier("microsoft/resnet-50"),
    "mobilenet-v3": lambda: untrained(vision.mobilenet_v3_small),
    "vit": lambda: classifier("google/vit-base-patch16-224"),
    "gpt2": gpt2,
    "whisper-encoder": whisper,
    "distilbert": lambda: encoder("distilbert/distilbert-base-uncased", text()),
    "t5-encoder": lambda: encoder("google-t5/t5-small", text(), hf.T5EncoderModel),
    "smollm2": smollm,
    "dinov2": lambda: encoder("facebook/dinov2-small", image()),
    "wav2vec2": lambda: encoder("facebook/wav2vec2-base-960h", {"input_values": torch.randn(1, 16000)}),
    "convnext": lambda: untrained(vision.convnext_tiny),
    "swin": lambda: untrained(vision.swin_t),
    "shufflenet": lambda: untrained(vision.shufflenet_v2_x0_5),
    "densenet": lambda: untrained(vision.densenet121, 64),
    "lraspp": lambda: untrained(vision.segmentation.lraspp_mobilenet_v3_large, 160, "out", weights_backbone=None),
}


def export(folder, name, traced_only):
    """By both of PyTorch's exporters: the tracing one at opset 14, which spells out norms, and the default one."""
    torch.manual_seed(0)
    model, inputs, output = MODELS[name]()
    call, arguments, names = Call(model, list(inputs), output).eval(), tuple(inputs.values()), list(inputs)
    axes = {key: {0: "batch", 1: "length"} if x.dtype == torch.int64 else {0: "batch"} for key, x in inputs.items()}
    exporters = {"traced": {"dynamo": False, "opset_version": 14, "dynamic_axes": axes}, "dynamo": {"dynamo": True}}
    for exporter, options in list(exporters.items())[: 1 if traced_only else None]:
        path = folder / f"{name}-{exporter}.onnx"
        torch.onnx.export(call, arguments, path, input_names=names, verbose=False, **options)
        save_file(inputs, path.with_suffix(".safetensors"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--traced", action="store_true", help="leave out the default exporter")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for chosen in given.names:
        export(given.folder, chosen, given.traced)
