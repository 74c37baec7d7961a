"""Tiny mixtures of experts, whose routers never come near a tie.

Rounding that swapped two experts would move the answer far more than any fault that the tests look
for. So the first few dimensions of each token's embedding rank the experts, well apart; no layer
writes to them; and each router reads little else.
"""

import zlib
from pathlib import Path

import numpy as np
import tiny_formats
import tiny_models
from numpy.typing import NDArray
from tiny_models import Config, Weights, Writer, family

Floats = NDArray[np.float32]

EXPERTS = 7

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
}

# MXFP4 needs inputs in whole blocks.
ALIGNED = GPT_OSS | {
    "hidden_size": 96,
    "intermediate_size": 160,
    "layer_types": ["full_attention", "sliding_attention", "full_attention"],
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


def plain_writer(config: Config) -> Writer:
    return lambda folder, _: tiny_models.write_model(folder, config, random_weights(config))


def write_mxfp4(folder: Path, for_reference: bool) -> Path:
    return tiny_formats.write_quantized(
        folder, for_reference, ALIGNED, random_weights(ALIGNED), "mxfp4"
    )


MODELS = {name: plain_writer(config) for name, config in CONFIGS.items()}
MODELS["gpt-oss-mxfp4"] = write_mxfp4
