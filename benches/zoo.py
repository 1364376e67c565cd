"""The benchmarks' PyTorch models, each of a kind that people run, with seeded random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class Picked(nn.Module):
    """A model of one input and one output, out of one that has more."""

    def __init__(self, inner: nn.Module, pick: Callable[[Any], Tensor]) -> None:
        super().__init__()
        self.inner, self.pick = inner, pick

    def forward(self, x: Tensor) -> Tensor:
        return self.pick(self.inner(x))


def bert(attention: str, **shape: int) -> nn.Module:
    from transformers import BertConfig, BertModel

    inner = BertModel(BertConfig(**shape, attn_implementation=attention), add_pooling_layer=False)
    return Picked(inner, lambda outputs: outputs.last_hidden_state.mean(1))


def minilm(attention: str) -> nn.Module:
    return bert(attention, hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)


def vit(attention: str) -> nn.Module:
    from transformers import ViTConfig, ViTModel

    inner = ViTModel(ViTConfig(attn_implementation=attention), add_pooling_layer=False)
    return Picked(inner, lambda outputs: outputs.last_hidden_state[:, 0])


def whisper_encoder(attention: str) -> nn.Module:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    base = {"d_model": 512, "encoder_layers": 6, "encoder_attention_heads": 8, "encoder_ffn_dim": 2048}
    inner = WhisperEncoder(WhisperConfig(**base, attn_implementation=attention))
    return Picked(inner, lambda outputs: outputs.last_hidden_state)


def from_torchvision(name: str, **options: float) -> Callable[[str], nn.Module]:
    def build(_attention: str) -> nn.Module:
        from torchvision import models

        return models.get_model(name, **options)

    return build


def conv(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()
    )


class CrossStage(nn.Module):
    """Half of the channels pass through some residual blocks, and all that these give is joined."""

    def __init__(self, inputs: int, outputs: int, blocks: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = conv(inputs, outputs), conv((2 + blocks) * half, outputs)
        self.blocks = nn.ModuleList(nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(blocks))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    """As a small YOLO: a backbone, a pyramid up and down, and boxes and 80 classes at three scales."""

    def __init__(self, _attention: str) -> None:
        super().__init__()
        stages = ((32, 1), (64, 2), (128, 2), (256, 1))
        self.stem = conv(3, 32, 3, 2)
        self.stages = nn.ModuleList(nn.Sequential(conv(c, 2 * c, 3, 2), CrossStage(2 * c, 2 * c, n)) for c, n in stages)
        self.narrow, self.pooled = conv(512, 256), conv(1024, 512)
        self.up = nn.ModuleList(CrossStage(3 * c, c) for c in (256, 128))
        self.shrink = nn.ModuleList(conv(c, c, 3, 2) for c in (128, 256))
        self.down = nn.ModuleList(CrossStage(3 * c, 2 * c) for c in (128, 256))
        self.boxes, self.classes = (
            nn.ModuleList(
                nn.Sequential(conv(c, width, 3), conv(width, width, 3), nn.Conv2d(width, count, 1))
                for c in (128, 256, 512)
            )
            for width, count in ((64, 4), (128, 80))
        )

    def forward(self, x: Tensor) -> Tensor:
        scales = [self.stem(x)]
        for stage in self.stages:
            scales.append(stage(scales[-1]))
        pools = [self.narrow(scales[-1])]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        scales = [*scales[2:4], self.pooled(torch.cat(pools, 1))]
        for at, stage in zip((1, 0), self.up, strict=True):
            scales[at] = stage(torch.cat([functional.interpolate(scales[at + 1], scale_factor=2), scales[at]], 1))
        for at, shrink, stage in zip((1, 2), self.shrink, self.down, strict=True):
            scales[at] = stage(torch.cat([shrink(scales[at - 1]), scales[at]], 1))
        heads = zip(scales, self.boxes, self.classes, strict=True)
        return torch.cat([torch.cat([box(y), kind(y).sigmoid()], 1).flatten(2) for y, box, kind in heads], 2)


class DiffusionBlock(nn.Module):
    """Two convolutions that are told the time step, and then any self-attention."""

    def __init__(self, inputs: int, outputs: int, attends: bool) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(32, c), nn.SiLU(), nn.Conv2d(c, outputs, 3, padding=1))
            for c in (inputs, outputs)
        )
        self.time = nn.Linear(512, outputs)
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()
        self.attends, self.heads = attends, outputs // 64
        if attends:
            self.norm, self.output = nn.GroupNorm(32, outputs), nn.Linear(outputs, outputs)
            self.qkv = nn.ModuleList(nn.Linear(outputs, outputs) for _ in range(3))

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        x = self.skip(x) + self.second(self.first(x) + self.time(time)[:, :, None, None])
        if not self.attends:
            return x
        tokens = self.norm(x).flatten(2).transpose(1, 2)
        q, k, v = (linear(tokens).view(len(x), -1, self.heads, 64).transpose(1, 2) for linear in self.qkv)
        attended = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return x + self.output(attended).transpose(1, 2).reshape(x.shape)


class UNet(nn.Module):
    """One step of a latent diffusion model. Its time step is made of the input, so that it is no constant."""

    def __init__(self, _attention: str) -> None:
        super().__init__()
        widths = (128, 256, 512)
        self.time = nn.Sequential(nn.Linear(4, 512), nn.SiLU(), nn.Linear(512, 512), nn.SiLU())
        self.first = nn.Conv2d(4, 128, 3, padding=1)
        self.down = nn.ModuleList(DiffusionBlock(max(c // 2, 128), c, c > 128) for c in widths)
        self.shrink = nn.ModuleList(nn.Conv2d(c, c, 3, 2, 1) for c in widths)
        self.middle = nn.ModuleList(DiffusionBlock(512, 512, attends) for attends in (True, False))
        self.grow = nn.ModuleList(nn.Conv2d(min(2 * c, 512), c, 3, padding=1) for c in widths[::-1])
        self.up = nn.ModuleList(DiffusionBlock(2 * c, c, c > 128) for c in widths[::-1])
        self.last = nn.Sequential(nn.GroupNorm(32, 128), nn.SiLU(), nn.Conv2d(128, 4, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        time, x, skips = self.time(x[:, :, 0, 0]), self.first(x), []
        for block, shrink in zip(self.down, self.shrink, strict=True):
            skips.append(block(x, time))
            x = shrink(skips[-1])
        for block in self.middle:
            x = block(x, time)
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([grow(functional.interpolate(x, scale_factor=2)), skips.pop()], 1), time)
        return self.last(x)


class DenseBlock(nn.Module):
    """Each narrow convolution reads all that those before it gave."""

    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(64 + 32 * n, 32 if n < 4 else 64, 3, padding=1) for n in range(5))

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for narrow in self.convs[:4]:
            parts.append(functional.leaky_relu(narrow(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * self.convs[4](torch.cat(parts, 1))


class Upscaler(nn.Module):
    """As the small Real-ESRGAN: six groups of three dense blocks, and then four times the size."""

    def __init__(self, _attention: str) -> None:
        super().__init__()
        self.first, self.last = nn.Conv2d(3, 64, 3, padding=1), nn.Conv2d(64, 3, 3, padding=1)
        self.groups = nn.ModuleList(nn.Sequential(*(DenseBlock() for _ in range(3))) for _ in range(6))
        self.body, self.twice, self.again, self.fine = (nn.Conv2d(64, 64, 3, padding=1) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        x = y = self.first(x)
        for group in self.groups:
            y = y + 0.2 * group(y)
        x = x + self.body(y)
        for grow in (self.twice, self.again):
            x = functional.leaky_relu(grow(functional.interpolate(x, scale_factor=2)), 0.2)
        return self.last(functional.leaky_relu(self.fine(x), 0.2))


def lstm(_attention: str) -> nn.Module:
    return Picked(nn.LSTM(80, 256, 2, batch_first=True, bidirectional=True), lambda outputs: outputs[0])


@dataclass
class Model:
    # It is told which of transformers' implementations of attention to use.
    build: Callable[[str], nn.Module]
    # Of one input. With one axis, that is a text.
    shape: tuple[int, ...]
    batches: tuple[int, ...] = (1,)
    # Whether its batch norms get statistics. Without them, a deep CNN's activations may vanish or overflow in f16.
    # With them, a random ResNet magnifies any rounding some fifty times as much.
    is_calibrated: bool = True

    def input(self, batch: int) -> Any:
        rng, shape = np.random.default_rng(0), (batch, *self.shape)
        return rng.integers(0, 30000, shape) if len(self.shape) == 1 else rng.normal(size=shape).astype("f4")

    def module(self, attention: str = "sdpa") -> nn.Module:
        torch.manual_seed(0)
        module = self.build(attention).eval()
        if self.is_calibrated and (norms := [own for own in module.modules() if isinstance(own, nn.BatchNorm2d)]):
            for norm in norms:
                norm.train().momentum = None
                nn.init.constant_(norm.weight, 0.3)
            with torch.no_grad():
                module(torch.from_numpy(self.input(2)))
        return module.eval()


MODELS = {
    "minilm": Model(minilm, (128,), (1, 32)),
    "resnet50": Model(from_torchvision("resnet50"), (3, 224, 224), (1, 32), is_calibrated=False),
    "vit": Model(vit, (3, 224, 224)),
    "bert": Model(bert, (512,)),
    "whisper": Model(whisper_encoder, (80, 3000)),
    "mobilenet": Model(from_torchvision("mobilenet_v3_large"), (3, 224, 224)),
    "convnext": Model(from_torchvision("convnext_tiny", layer_scale=0.3), (3, 224, 224)),
    "detector": Model(Detector, (3, 640, 640)),
    "unet": Model(UNet, (4, 64, 64)),
    "upscaler": Model(Upscaler, (3, 128, 128)),
    "lstm": Model(lstm, (300, 80)),
}
