"""Small seeded DeepSeek-V3 and GLM-5.2 checkpoints."""

import zlib
from typing import Any

import numpy as np
from tiny_formats import write_quantized
from tiny_models import Config, Weights, Writer, family, write_model

Shapes = dict[str, tuple[int, ...]]

COMMON: Config = {
    "num_attention_heads": 5,
    "num_key_value_heads": 5,
    "q_lora_rank": 44,
    "kv_lora_rank": 41,
    "qk_nope_head_dim": 19,
    "qk_rope_head_dim": 10,
    "v_head_dim": 22,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 27,
    "n_routed_experts": 12,
    "n_shared_experts": 1,
    "num_experts_per_tok": 3,
    "n_group": 1,
    "topk_group": 1,
    "routed_scaling_factor": 2.5,
    "norm_topk_prob": True,
    "scoring_func": "sigmoid",
    "topk_method": "noaux_tc",
}


def deepseek(**settings: Any) -> Config:
    return family("deepseek_v3", "DeepseekV3ForCausalLM", **(COMMON | settings))


CONFIGS: dict[str, Config] = {
    "deepseek": deepseek(
        n_group=4,
        topk_group=2,
        rope_theta=10000.0,
        rope_scaling={
            "type": "yarn",
            "factor": 8.0,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
            "original_max_position_embeddings": 256,
        },
    ),
    "glm": family(
        "glm_moe_dsa",
        "GlmMoeDsaForCausalLM",
        **COMMON,
        num_hidden_layers=4,
        head_dim=192,
        rope_parameters={"rope_type": "default", "rope_theta": 5000.0},
        index_n_heads=13,
        index_head_dim=18,
        index_topk=110,
        indexer_types=["full", "shared", "full", "shared"],
        layer_types=["deepseek_sparse_attention"] * 4,
        mlp_layer_types=["dense", "sparse", "sparse", "sparse"],
    ),
}

# The expansion has partial blocks both ways, and heads that start inside its panels.
FOR_FP8 = deepseek(
    num_hidden_layers=2,
    q_lora_rank=None,
    kv_lora_rank=137,
    rope_interleave=False,
    attention_bias=True,
    n_shared_experts=2,
    norm_topk_prob=False,
    routed_scaling_factor=0.8,
)
FOR_NVFP4 = deepseek(num_hidden_layers=2, kv_lora_rank=48, attention_bias=True)
GLM_FOR_NVFP4 = CONFIGS["glm"] | {"hidden_size": 80, "moe_intermediate_size": 48}


def attention_shapes(config: Config, layer: int) -> Shapes:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    query_rank, rank = config["q_lora_rank"], config["kv_lora_rank"]
    key, rope, value = config["qk_nope_head_dim"], config["qk_rope_head_dim"], config["v_head_dim"]

    shapes: Shapes = {
        "kv_a_proj_with_mqa.weight": (rank + rope, width),
        "kv_a_layernorm.weight": (rank,),
        "kv_b_proj.weight": (heads * (key + value), rank),
        "o_proj.weight": (width, heads * value),
    }
    if query_rank:
        shapes["q_a_proj.weight"] = (query_rank, width)
        shapes["q_a_layernorm.weight"] = (query_rank,)
        shapes["q_b_proj.weight"] = (heads * (key + rope), query_rank)
    else:
        shapes["q_proj.weight"] = (heads * (key + rope), width)

    for name in ("q_a_proj", "kv_a_proj_with_mqa", "o_proj"):
        if config.get("attention_bias") and f"{name}.weight" in shapes:
            shapes[f"{name}.bias"] = shapes[f"{name}.weight"][:1]

    if "indexer_types" in config and config["indexer_types"][layer] == "full":
        heads, dim = config["index_n_heads"], config["index_head_dim"]
        shapes["indexer.wq_b.weight"] = (heads * dim, query_rank)
        shapes["indexer.wk.weight"] = (dim, width)
        shapes["indexer.weights_proj.weight"] = (heads, width)
        shapes["indexer.k_norm.weight"] = shapes["indexer.k_norm.bias"] = (dim,)
    return shapes


def swiglu_shapes(prefix: str, width: int, inner: int) -> Shapes:
    return {
        f"{prefix}gate_proj.weight": (inner, width),
        f"{prefix}up_proj.weight": (inner, width),
        f"{prefix}down_proj.weight": (width, inner),
    }


def ffn_shapes(config: Config, layer: int) -> Shapes:
    width, inner = config["hidden_size"], config["moe_intermediate_size"]
    count = config["n_routed_experts"]
    kinds = config.get("mlp_layer_types")
    if kinds[layer] == "dense" if kinds else layer < config["first_k_dense_replace"]:
        return swiglu_shapes("", width, config["intermediate_size"])

    shapes = swiglu_shapes("shared_experts.", width, inner * config["n_shared_experts"])
    for expert in range(count):
        shapes |= swiglu_shapes(f"experts.{expert}.", width, inner)
    return shapes | {"gate.weight": (count, width), "gate.e_score_correction_bias": (count,)}


def tensor_shapes(config: Config) -> Shapes:
    width = config["hidden_size"]
    shapes: Shapes = {"model.norm.weight": (width,)}
    shapes["model.embed_tokens.weight"] = shapes["lm_head.weight"] = (config["vocab_size"], width)

    for layer in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{layer}."
        shapes[f"{prefix}input_layernorm.weight"] = (width,)
        shapes[f"{prefix}post_attention_layernorm.weight"] = (width,)
        shapes |= {f"{prefix}self_attn.{k}": v for k, v in attention_shapes(config, layer).items()}
        shapes |= {f"{prefix}mlp.{k}": v for k, v in ffn_shapes(config, layer).items()}
    return shapes


def steady_the_routing(weights: Weights, count: int) -> None:
    """Routers read only dimensions that no layer writes, and score each expert 0, 1/2 or 1 by the
    token's id. The biases then decide between equals, so that rounding never changes a choice."""
    embedding = weights["model.embed_tokens.weight"]
    embedding[:, :count] = np.random.RandomState(1).randint(-1, 2, (len(embedding), count)) / 2

    for name, values in weights.items():
        if "o_proj" in name or "down_proj" in name:
            values[:count] = 0
        elif name.endswith("mlp.gate.weight"):
            order = np.random.RandomState(zlib.crc32(name.encode())).permutation(count)
            values[:] = 128 * np.eye(*values.shape)[order]


def soften_attention(weights: Weights) -> None:
    """Rounding will swap positions at the edge of an indexer's choice. With flat and faint
    attention, a swap moves the logits no more than rounding does, and a wrong choice shows."""
    for name, values in weights.items():
        if "q_b_proj" in name:
            values *= 0.3
        elif "o_proj" in name:
            values *= 0.07


def random_weights(config: Config) -> Weights:
    weights = {}
    for name, shape in tensor_shapes(config).items():
        values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        if name.endswith("bias"):
            values = 0.3 * values
        elif "norm" in name:
            values = 1 + 0.2 * values
        else:
            values = values * (2 if shape[0] == config["vocab_size"] else 1) / shape[1] ** 0.5
        weights[name] = values.astype(np.float32)

    steady_the_routing(weights, config["n_routed_experts"])
    if "index_topk" in config:
        soften_attention(weights)
    return weights


def writer(config: Config) -> Writer:
    return lambda folder, _: write_model(folder, config, random_weights(config))


def quantized_writer(config: Config, form: str, chosen: str | None = None) -> Writer:
    return lambda folder, for_reference: write_quantized(
        folder, for_reference, config, random_weights(config), form, chosen
    )


MODELS = {name: writer(config) for name, config in CONFIGS.items()} | {
    "deepseek-block-fp8": quantized_writer(FOR_FP8, "block"),
    "deepseek-nvfp4": quantized_writer(FOR_NVFP4, "nvfp4", "kv_b_proj"),
    "glm-nvfp4": quantized_writer(GLM_FOR_NVFP4, "nvfp4", r"\.experts\."),
}
