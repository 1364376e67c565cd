"""Random bytes in each packed format, beside what the gguf and ml_dtypes packages make of them."""

import gguf
import ml_dtypes
import numpy as np
import torch
from safetensors.torch import save_file

BLOCKS = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
BLOCKS += ["MXFP4", "NVFP4"]
BLOCKS += ["IQ4_NL", "IQ4_XS", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S", "IQ1_M", "TQ1_0", "TQ2_0"]
# Enough to reach all but a few of a codebook's 2,048 points.
SHAPE = (149, 768)


def tame_blocks(kind, rng):
    """Random blocks whose largest value is near 1, so that each counts in a product."""
    (length, size), kept = gguf.GGML_QUANT_SIZES[kind], []
    while sum(map(len, kept)) * length < np.prod(SHAPE):
        blocks = rng.integers(0, 256, (4096, size), np.uint8)
        with np.errstate(all="ignore"):
            largest = np.abs(gguf.dequantize(blocks, kind)).max(1)
        kept.append(blocks[(largest > 0.1) & (largest < 8)])
    return np.concatenate(kept)[: np.prod(SHAPE) // length].reshape(SHAPE[0], -1)


def write_formats(folder):
    """Each tensor NAME has its values in NAME.values. floats.KIND is floats, as gguf packs them."""
    rng, out = np.random.default_rng(0), gguf.GGUFWriter(folder / "formats.gguf", "none")
    for name in BLOCKS:
        kind = gguf.GGMLQuantizationType[name]
        blocks = tame_blocks(kind, rng)
        out.add_tensor(name, blocks, raw_dtype=kind)
        out.add_tensor(f"{name}.values", gguf.dequantize(blocks, kind))
    out.add_tensor("floats", floats := rng.normal(size=SHAPE).astype("f4"))
    for kind in (gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.Q4_0):
        out.add_tensor(f"floats.{kind.name}", gguf.quantize(floats, kind), raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()

    tensors = {}
    for name in ("float8_e4m3fn", "float8_e5m2"):
        every = np.arange(256, dtype=np.uint8)
        finite = every[np.isfinite(every.view(getattr(ml_dtypes, name)))]
        for label, codes in ((name, rng.choice(finite, SHAPE)), (f"{name}.every", every)):
            tensors[label] = torch.from_numpy(codes.copy()).view(getattr(torch, name))
            tensors[f"{label}.values"] = torch.from_numpy(codes.view(getattr(ml_dtypes, name)).astype("f4"))
    save_file(tensors, folder / "formats.safetensors")
