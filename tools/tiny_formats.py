"""Tiny checkpoints in every weight format. Needs only numpy.

`write_quantized` writes any model's weights in a format. For the reference it writes a twin in F32,
which `dequantize` works out from the stored tensors alone.
"""

import json
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tiny_models
from numpy.typing import NDArray
from tiny_models import Config, Weights, Writer

Array = NDArray[Any]

# By name: the type as safetensors spells it, and the bits.
Stored = dict[str, tuple[str, Array]]

BLOCK = 128
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
E4M3 = np.array(
    [m / 512 for m in range(8)]
    + [(8 + m) * 2.0 ** (e - 10) for e in range(1, 16) for m in range(8)]
)[:-1]

LINEARS = r"layers\..*(_proj|_proj_with_mqa|_proj_qkv|_proj_z|\.w[123])\.weight$"
STACKS = r"experts\.(gate_up|down)_proj$"


def nearest(values: Array, magnitudes: Array) -> Array:
    """Sign-and-magnitude codes."""
    index = np.searchsorted((magnitudes[1:] + magnitudes[:-1]) / 2, np.abs(values))
    sign = 1 << (len(magnitudes) - 1).bit_length()
    return np.asarray(index + sign * (values < 0), np.uint8)


def floats(values: Any, dtype: str) -> tuple[str, Array]:
    exact = np.asarray(values, "<f4")
    if dtype == "BF16":
        return dtype, np.asarray(exact.view("<u4") >> 16, "<u2")
    return dtype, exact.astype("<f2") if dtype == "F16" else exact


def read(tensor: tuple[str, Array]) -> Array:
    dtype, bits = tensor
    if dtype == "BF16":
        return np.asarray(bits.astype("<u4") << 16).view("<f4").astype(float)
    if dtype == "F8_E4M3":
        return np.asarray(np.where(bits < 128, 1, -1) * E4M3[bits & 127])
    return bits.astype(float)


def group_peaks(values: Array, group: int) -> Array:
    return np.asarray(np.abs(values).reshape(*values.shape[:-1], -1, group).max(-1))


def pack_e2m1(values: Array) -> Array:
    codes = nearest(values, E2M1)
    return np.asarray(codes[..., ::2] | codes[..., 1::2] << 4)


def unpack_e2m1(packed: Array) -> Array:
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)
    return np.asarray(np.concatenate([E2M1, -E2M1])[codes])


Quantizer = Callable[[str, Array], Stored]


def fp8(strategy: str, scale_name: str, scale_dtype: str) -> Quantizer:
    def quantize(name: str, values: Array) -> Stored:
        rows, columns = values.shape
        height, width = {
            "tensor": (rows, columns),
            "channel": (1, columns),
            "block": (BLOCK, BLOCK),
        }[strategy]
        peaks = np.maximum.reduceat(np.abs(values), range(0, rows, height), 0)
        peaks = np.maximum.reduceat(peaks, range(0, columns, width), 1)

        # Uneven headroom sets the scales well apart, so that using a neighbour's shows.
        scales = peaks / E4M3[-1] * np.random.RandomState(rows).uniform(1, 4, peaks.shape)
        stored = floats(scales[0] if strategy == "tensor" else scales, scale_dtype)
        spread = np.kron(read(stored).reshape(peaks.shape), np.ones((height, width)))
        return {
            name: ("F8_E4M3", nearest(values / spread[:rows, :columns], E4M3)),
            name.removesuffix("weight") + scale_name: stored,
        }

    return quantize


def nvfp4(spelling: str) -> Quantizer:
    def quantize(name: str, values: Array) -> Stored:
        whole = np.abs(values).max() / (E2M1[-1] * E4M3[-1])
        scales = "F8_E4M3", nearest(group_peaks(values, 16) / E2M1[-1] / whole, E4M3).clip(1)
        codes = "U8", pack_e2m1(values / (read(scales) * whole).repeat(16, -1))
        module = name.removesuffix("weight")

        if spelling == "modelopt":
            named = {"weight": codes, "weight_scale_2": floats(whole, "F32")}
            named["input_scale"] = floats(0.37, "F32")
        else:
            named = {"weight_packed": codes, "weight_global_scale": floats([1 / whole], "F32")}
        return {module + key: part for key, part in (named | {"weight_scale": scales}).items()}

    return quantize


def mxfp4(name: str, values: Array) -> Stored:
    """From experts stacked as [count, inputs, outputs]."""
    upright = values.swapaxes(1, 2)
    exponents = np.ceil(np.log2(group_peaks(upright, 32).clip(2**-100) / E2M1[-1]))
    codes = pack_e2m1(upright / np.exp2(exponents).repeat(32, -1))
    return {
        f"{name}_blocks": ("U8", codes.reshape(*exponents.shape, 16)),
        f"{name}_scales": ("U8", (exponents + 127).astype(np.uint8)),
    }


def int4(method: str, group: int) -> Quantizer:
    """Only the tensors' shapes, as these formats are planned and never computed with."""

    def quantize(name: str, values: Array) -> Stored:
        rows, columns = values.shape
        words = (columns, rows // 8) if method == "awq" else (columns // 8, rows)
        named: Stored = {
            "qweight": ("I32", np.zeros(words, "<i4")),
            "qzeros": ("I32", np.zeros((columns // group, rows // 8), "<i4")),
            "scales": floats(np.ones((columns // group, rows)), "F16"),
        }
        if method == "gptq":
            named["g_idx"] = ("I32", np.arange(columns, dtype="<i4") // group)
        return {name.removesuffix("weight") + key: part for key, part in named.items()}

    return quantize


def dequantize(name: str, stored: Stored) -> Array:
    """The weights that one matrix's tensors stand for."""
    if f"{name}_blocks" in stored:
        groups = unpack_e2m1(stored[f"{name}_blocks"][1])
        groups = groups * np.exp2(read(stored[f"{name}_scales"]) - 127)[..., None]
        return np.asarray(groups).reshape(*groups.shape[:2], -1).swapaxes(1, 2)

    parts = {key.rpartition(".")[2]: part for key, part in stored.items()}
    codes = parts.get("weight") or parts["weight_packed"]
    scales = read(parts.get("weight_scale") or parts["weight_scale_inv"])

    if codes[0] == "U8":
        values = unpack_e2m1(codes[1]) * scales.repeat(16, -1)
        if "weight_scale_2" in parts:
            return np.asarray(values * read(parts["weight_scale_2"]))
        return np.asarray(values / read(parts["weight_global_scale"]))

    if scales.ndim == 2 and len(scales) < len(codes[1]):
        rows, columns = np.indices(codes[1].shape)
        scales = scales[rows // BLOCK, columns // BLOCK]
    return np.asarray(read(codes) * scales)


@dataclass(frozen=True)
class Format:
    settings: Config
    quantize: Quantizer
    chosen: str = LINEARS


def compressed_tensors(**scheme: Any) -> Config:
    weights = {"type": "float", "num_bits": 8, "symmetric": True} | scheme
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "config_groups": groups, "ignore": ["lm_head"]}


BLOCK_FP8 = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [BLOCK, BLOCK]}

FORMATS = {
    "fbgemm": Format({"quant_method": "fbgemm_fp8"}, fp8("channel", "weight_scale", "F32")),
    "block": Format(BLOCK_FP8, fp8("block", "weight_scale_inv", "F32")),
    "block-bf16": Format(BLOCK_FP8, fp8("block", "weight_scale_inv", "BF16")),
    "ct-tensor": Format(
        compressed_tensors(strategy="tensor"), fp8("tensor", "weight_scale", "BF16")
    ),
    "ct-channel": Format(
        compressed_tensors(strategy="channel"), fp8("channel", "weight_scale", "F16")
    ),
    "ct-block": Format(
        compressed_tensors(strategy="block", block_structure=[BLOCK, BLOCK]),
        fp8("block", "weight_scale", "BF16"),
    ),
    "nvfp4": Format({"quant_method": "modelopt", "quant_algo": "NVFP4"}, nvfp4("modelopt")),
    "ct-nvfp4": Format(
        compressed_tensors(num_bits=4, strategy="tensor_group", group_size=16),
        nvfp4("compressed-tensors"),
    ),
    "mxfp4": Format({"quant_method": "mxfp4"}, mxfp4, STACKS),
    "awq": Format({"quant_method": "awq", "bits": 4, "group_size": 64}, int4("awq", 64)),
    "gptq": Format({"quant_method": "gptq", "bits": 4, "group_size": 64}, int4("gptq", 64)),
}


def quantize_all(weights: Weights, form: Format, chosen: str | None = None) -> dict[str, Stored]:
    """Each weight's tensors: quantized where `chosen` is found in its name, and else BF16."""
    return {
        name: form.quantize(name, values)
        if re.search(chosen or form.chosen, name)
        else {name: floats(values, "BF16")}
        for name, values in weights.items()
    }


def flatten(quantized: dict[str, Stored]) -> Stored:
    return {name: part for parts in quantized.values() for name, part in parts.items()}


def write_stored(folder: Path, config: Config, stored: Stored) -> Path:
    header: Config = {"__metadata__": {"format": "pt"}}
    data = bytearray()
    for name, (dtype, bits) in sorted(stored.items()):
        offsets = [len(data), len(data) + bits.nbytes]
        header[name] = {"dtype": dtype, "shape": bits.shape, "data_offsets": offsets}
        data += bits.tobytes()

    text = json.dumps(header).encode()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    tiny_models.write_tokenizer(folder)
    return folder


def write_quantized(
    folder: Path,
    for_reference: bool,
    config: Config,
    weights: Weights,
    form: str,
    chosen: str | None = None,
) -> Path:
    quantized = quantize_all(weights, FORMATS[form], chosen)
    if not for_reference:
        settings = {"quantization_config": FORMATS[form].settings}
        return write_stored(folder, config | settings, flatten(quantized))

    twin = {
        name: floats(dequantize(name, parts) if len(parts) > 1 else read(parts[name]), "F32")
        for name, parts in quantized.items()
    }
    return write_stored(folder, config | {"torch_dtype": "float32"}, twin)


def dense_writer(config: Config, form: str, chosen: str | None = None) -> Writer:
    return lambda folder, for_reference: write_quantized(
        folder, for_reference, config, tiny_models.random_weights(config), form, chosen
    )


# Blocks are partial both ways, a depth is odd, and queries, keys and values meet inside a panel.
RAGGED = tiny_models.llama(
    hidden_size=138, intermediate_size=141, head_dim=26, num_hidden_layers=2, attention_bias=True
)

# FP4 needs inputs in whole groups.
ALIGNED = tiny_models.CONFIGS["qwen3"] | {
    "hidden_size": 144,
    "intermediate_size": 176,
    "num_hidden_layers": 2,
}
WITH_EMBEDDING = f"{LINEARS}|embed_tokens"

MODELS = {
    "llama-fbgemm": dense_writer(RAGGED, "fbgemm", r"mlp\.|lm_head"),
    "llama-block-fp8": dense_writer(RAGGED, "block"),
    "qwen3-tensor-fp8": dense_writer(ALIGNED, "ct-tensor", WITH_EMBEDDING),
    "llama-nvfp4": dense_writer(RAGGED | {"hidden_size": 144}, "nvfp4", r"(q|k|v|gate|up)_proj\.w"),
}
