"""Tiny mixtures of experts, whose routers never come near a tie.

Rounding that swapped two experts would move the answer far more than any fault that the tests look
for. So the first few dimensions of each token's embedding rank the experts, well apart; no layer
writes to them; and each router reads little else.
"""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import tiny_models
from numpy.typing import NDArray
from tiny_models import Config, Weights, Writer, family

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]

EXPERTS = 7
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)

GPT_OSS = family(
    "gpt_oss",
    "GptOssForCausalLM",
    num_local_experts=EXPERTS,
    num_experts_per_tok=4,
    head_dim=20,
    attention_bias=True,
    sliding_window=41,
    rope_scaling={
        "rope_type": "yarn",
        "factor": 32.0,
        "beta_fast": 32.0,
        "beta_slow": 1.0,
        "truncate": False,
        "original_max_position_embeddings": 64,
    },
)

CONFIGS: dict[str, Config] = {
    "qwen3-moe": family(
        "qwen3_moe",
        "Qwen3MoeForCausalLM",
        num_hidden_layers=6,
        decoder_sparse_step=2,
        mlp_only_layers=[3],
        num_experts=EXPERTS,
        num_experts_per_tok=3,
        moe_intermediate_size=37,
        norm_topk_prob=False,
        head_dim=24,
    ),
    "mixtral": family(
        "mixtral",
        "MixtralForCausalLM",
        num_local_experts=EXPERTS,
        num_experts_per_tok=2,
        sliding_window=45,
    ),
    "gpt-oss": GPT_OSS | {"swiglu_limit": 1.5, "swiglu_alpha": 1.4},
    "gpt-oss-mxfp4": GPT_OSS
    | {
        "hidden_size": 96,
        "intermediate_size": 160,
        "layer_types": ["full_attention", "sliding_attention", "full_attention"],
        "quantization_config": {
            "quant_method": "mxfp4",
            "modules_to_not_convert": [
                "model.layers.*.self_attn",
                "model.layers.*.mlp.router",
                "model.embed_tokens",
                "lm_head",
            ],
        },
    },
}


def generator(name: str) -> np.random.RandomState:
    return np.random.RandomState(zlib.crc32(name.encode()))


def normal(name: str, shape: tuple[int, ...], deviation: float) -> Floats:
    return (generator(name).standard_normal(shape) * deviation).astype(np.float32)


def router(name: str, width: int) -> Floats:
    """Each layer gives the ranks to the experts in an order of its own."""
    matrix = normal(name, (EXPERTS, width), 0.02 / width**0.5)
    matrix[np.arange(EXPERTS), generator(name).permutation(EXPERTS)] = 1.5
    return matrix


def separate_experts(module: str, names: list[str], width: int, inner: int) -> Weights:
    """`names` are those of the gate, up and down projections."""
    weights = {f"{module}.gate.weight": router(module, width)}
    shapes = [(inner, width), (inner, width), (width, inner)]

    for expert in range(EXPERTS):
        for name, shape in zip(names, shapes, strict=True):
            full_name = f"{module}.experts.{expert}.{name}.weight"
            weights[full_name] = normal(full_name, shape, shape[1] ** -0.5)
    return weights


def gpt_oss_layer(prefix: str, config: Config) -> Weights:
    width, inner = config["hidden_size"], config["intermediate_size"]
    specs: dict[str, tuple[tuple[int, ...], float]] = {
        "self_attn.sinks": ((config["num_attention_heads"],), 3),
        "mlp.router.bias": ((EXPERTS,), 0.04),
        "mlp.experts.gate_up_proj": ((EXPERTS, width, 2 * inner), width**-0.5),
        "mlp.experts.gate_up_proj_bias": ((EXPERTS, 2 * inner), 0.3),
        "mlp.experts.down_proj": ((EXPERTS, inner, width), inner**-0.5),
        "mlp.experts.down_proj_bias": ((EXPERTS, width), 0.3),
    }
    weights = {prefix + name: normal(prefix + name, *spec) for name, spec in specs.items()}
    return weights | {f"{prefix}mlp.router.weight": router(prefix, width)}


def sparse_layer(layer: int, config: Config) -> Weights:
    """What stands in for a layer's dense feed-forward, if anything does."""
    prefix, width = f"model.layers.{layer}.", config["hidden_size"]

    if config["model_type"] == "gpt_oss":
        return gpt_oss_layer(prefix, config)
    if config["model_type"] == "mixtral":
        inner = config["intermediate_size"]
        return separate_experts(f"{prefix}block_sparse_moe", ["w1", "w3", "w2"], width, inner)
    if (layer + 1) % config["decoder_sparse_step"] or layer in config["mlp_only_layers"]:
        return {}

    names = ["gate_proj", "up_proj", "down_proj"]
    return separate_experts(f"{prefix}mlp", names, width, config["moe_intermediate_size"])


def reserve_ranks(weights: Weights) -> None:
    ranks = np.linspace(-1.5, 1.5, EXPERTS)
    shuffler = generator("ranks")
    for embedding in weights["model.embed_tokens.weight"]:
        embedding[:EXPERTS] = shuffler.permutation(ranks)

    for name, values in weights.items():
        if "post_attention_layernorm" in name:
            values[:EXPERTS] = 1
        elif name.endswith(("o_proj.weight", "down_proj.weight", "w2.weight")):
            values[:EXPERTS] = 0
        elif name.endswith(("o_proj.bias", "experts.down_proj", "experts.down_proj_bias")):
            values[..., :EXPERTS] = 0


def random_weights(config: Config) -> Weights:
    dense_type = "qwen3" if config["model_type"] == "qwen3_moe" else "llama"
    weights = tiny_models.random_weights(config | {"model_type": dense_type})

    for layer in range(config["num_hidden_layers"]):
        if experts := sparse_layer(layer, config):
            dense = f"model.layers.{layer}.mlp."
            weights = {name: w for name, w in weights.items() if not name.startswith(dense)}
            weights |= experts

    reserve_ranks(weights)
    return weights


def quantize(stack: Floats) -> tuple[Bytes, Bytes, Floats]:
    """MXFP4's blocks and scales for a stack of [experts, inputs, outputs], and what they hold."""
    rows = stack.transpose(0, 2, 1)
    blocks = rows.reshape(*rows.shape[:2], -1, 32)

    exponents = np.frexp(np.abs(blocks).max(-1))[1] - 3
    scales = np.ldexp(np.float32(1), exponents)[..., None]
    codes = np.abs((blocks / scales)[..., None] - E2M1).argmin(-1).astype(np.uint8)

    packed = (codes[..., 0::2] | codes[..., 1::2] << 4).astype(np.uint8)
    held = (E2M1[codes] * scales).reshape(rows.shape).transpose(0, 2, 1)
    return packed, (exponents + 127).astype(np.uint8), np.ascontiguousarray(held)


def append_bytes(path: Path, tensors: dict[str, Bytes]) -> None:
    """Adds U8 tensors to a safetensors file."""
    contents = path.read_bytes()
    data_start = 8 + struct.unpack_from("<Q", contents)[0]
    header, data = json.loads(contents[8:data_start]), contents[data_start:]

    for name, values in tensors.items():
        offsets = [len(data), len(data) + values.size]
        header[name] = {"dtype": "U8", "shape": values.shape, "data_offsets": offsets}
        data += values.tobytes()

    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_mxfp4(folder: Path, config: Config, dequantized: bool) -> Path:
    weights = random_weights(config)
    packed: dict[str, Bytes] = {}
    held: Weights = {}

    for name in [name for name in weights if name.endswith("_proj")]:
        packed[f"{name}_blocks"], packed[f"{name}_scales"], held[name] = quantize(weights.pop(name))

    if dequantized:
        plain = {key: value for key, value in config.items() if key != "quantization_config"}
        return tiny_models.write_model(folder, plain, weights | held)

    tiny_models.write_model(folder, config, weights)
    append_bytes(folder / "model.safetensors", packed)
    return folder


def writer(config: Config) -> Writer:
    if "quantization_config" in config:
        return lambda folder, for_reference: write_mxfp4(folder, config, for_reference)
    return lambda folder, _: tiny_models.write_model(folder, config, random_weights(config))


MODELS: dict[str, Writer] = {name: writer(config) for name, config in CONFIGS.items()}
