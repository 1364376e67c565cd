"""Compares `classify` on images with transformers and timm.

usage: images.py TILEWRIGHT FOLDER [--briefly]

Tiny random models and images are written into FOLDER. Without --briefly, pretrained models are downloaded too.
"""

from importlib.metadata import distribution

import numpy as np
import timm
import torch
import transformers as hf
from jobs import ROOT, agree, command, randomised, refused, run
from PIL import Image, ImageOps

ORIENTATION = 274
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [2, 1]}
VIT = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}


def write_images():
    """Gives their paths. Each is as a camera or an editor may save it."""
    rng = np.random.default_rng(0)
    image = Image.fromarray(rng.integers(0, 256, (9, 13, 4), np.uint8)).resize((157, 94), Image.BICUBIC)
    colour, turned = image.convert("RGB"), Image.Exif()
    turned[ORIENTATION] = 6
    colour.save(ROOT / "plain.png")
    colour.save(ROOT / "turned.png", exif=turned)
    colour.save(ROOT / "turned.webp", exif=turned, lossless=True)
    colour.resize((11, 300)).save(ROOT / "narrow.bmp")
    colour.quantize(16).save(ROOT / "palette.gif")
    colour.convert("L").save(ROOT / "grey.tiff")
    image.save(ROOT / "alpha.png")
    Image.fromarray(np.asarray(colour.convert("L"), np.uint16) * 257).save(ROOT / "deep.png")
    colour.save(ROOT / "turned.jpg", exif=turned)
    colour.save(ROOT / "progressive.jpg", progressive=True, comment=b"\xff\xd9")
    return sorted(ROOT.glob("*.*"))


def read(path):
    image = ImageOps.exif_transpose(Image.open(path))
    # Pillow would clip 16 bits, not scale them.
    return (Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if image.mode == "I;16" else image).convert(
        "RGB"
    )


def compare(name, paths, logits, names):
    got = command("classify", name, *paths)["results"]
    scores, order = logits.softmax(1).sort(descending=True)
    assert names is None or [own[0]["label"] for own in got] == [names[int(own[0])] for own in order], name
    agree(f"classify {name}", [[own["score"] for own in result] for result in got], scores, 1e-3)


def of_transformers(name, paths):
    model, processor = (
        kind.from_pretrained(name) for kind in (hf.AutoModelForImageClassification, hf.AutoImageProcessor)
    )
    logits = model(**processor([read(path) for path in paths], return_tensors="pt")).logits
    compare(name, paths, logits, model.config.id2label)


def of_timm(name, model, paths):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    compare(name, paths, model.eval()(torch.stack([transform(read(path)) for path in paths])), None)


def with_statistics(model):
    for own in model.modules():
        if isinstance(own, torch.nn.BatchNorm2d):
            own.running_mean.normal_(0, 0.2)
            own.running_var.uniform_(2, 5)
    return model


def write_model(name, config, processor):
    config.id2label = dict(enumerate("abcde"))
    model = with_statistics(randomised(lambda: hf.AutoModelForImageClassification.from_config(config), 0.1))
    model.save_pretrained(ROOT / name)
    processor.save_pretrained(ROOT / name)
    return model


def tiny_models():
    paths, cropping = write_images(), hf.ConvNextImageProcessor(size={"shortest_edge": 40}, crop_pct=0.8)
    write_model("vit", hf.ViTConfig(image_size=32, **VIT), hf.ViTImageProcessor(size={"height": 32, "width": 32}))
    write_model("bottleneck", hf.ResNetConfig(**RESNET), cropping)
    write_model("basic", hf.ResNetConfig(**RESNET, layer_type="basic", downsample_in_first_stage=True), cropping)
    for name in ("vit", "bottleneck", "basic"):
        of_transformers(ROOT / name, paths)

    processor = hf.MobileNetV2ImageProcessor(size={"shortest_edge": 45}, crop_size={"height": 32, "width": 32})
    model = write_model("export", hf.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1]), processor)
    refused("needs an ONNX export", "classify", ROOT / "export", paths[0])
    names = {"input_names": ["pixel_values"], "output_names": ["logits"], "dynamic_axes": {"pixel_values": {0: "n"}}}
    torch.onnx.export(model, (torch.zeros(1, 3, 32, 32),), ROOT / "export/model.onnx", dynamo=False, **names)
    of_transformers(ROOT / "export", paths)

    small = {"input_size": (3, 32, 32), "crop_pct": 0.9}
    model = with_statistics(randomised(lambda: timm.create_model("resnet18", pretrained_cfg_overlay=small), 0.01))
    timm.models.save_for_hf(model, ROOT / "timm", safe_serialization=True)
    of_timm(ROOT / "timm", model, paths)
    assert command("inspect", ROOT / "timm")["can_run"]

    (ROOT / "cut.png").write_bytes(paths[0].read_bytes()[:999])
    (ROOT / "cut.jpg").write_bytes((ROOT / "turned.jpg").read_bytes()[:-300])
    for name in ("cut.png", "cut.jpg", "missing.png", "vit/config.json"):
        refused(name, "classify", ROOT / "vit", ROOT / name)
    refused("`tilewright classify`", "embed", ROOT / "vit", "a")
    hf.ViTModel(hf.ViTConfig(**VIT)).save_pretrained(ROOT / "headless")
    processor.save_pretrained(ROOT / "headless")
    refused("a ViTModel is not supported: it takes images", "classify", ROOT / "headless", paths[0])


def pretrained_models():
    photos = distribution("scikit-image").locate_file("skimage/data")
    paths = [photos / "coffee.png", photos / "chelsea.png"]
    for name in ("microsoft/resnet-50", "google/vit-base-patch16-224"):
        of_transformers(name, paths)
    of_timm(name := "timm/resnet18.a1_in1k", timm.create_model(f"hf-hub:{name}", pretrained=True), paths)


if __name__ == "__main__":
    run(tiny_models, pretrained_models)
