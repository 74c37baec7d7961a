"""Tiny Qwen3.5 checkpoints, dense and MoE, in the multimodal spelling and the text-only one."""

import json
import zlib
from pathlib import Path

import numpy as np
import tiny_models
from tiny_models import Config, Weights, Writer

Shapes = dict[str, tuple[int, ...]]

TEXT: Config = {key: value for key, value in tiny_models.BASE.items() if key != "torch_dtype"} | {
    "dtype": "bfloat16",
    "head_dim": 24,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 20,
    "linear_value_head_dim": 22,
    "linear_conv_kernel_dim": 4,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 10000.0,
        "partial_rotary_factor": 0.5,
        "mrope_interleaved": True,
        "mrope_section": [2, 2, 2],
    },
}

MOE_TEXT: Config = {key: value for key, value in TEXT.items() if key != "intermediate_size"} | {
    "model_type": "qwen3_5_moe_text",
    "full_attention_interval": 2,
    "num_experts": 5,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 40,
    "shared_expert_intermediate_size": 41,
}

VISION: Config = {"depth": 1, "hidden_size": 16, "num_heads": 2, "out_hidden_size": 72}


def multimodal(model_type: str, architecture: str, text: Config) -> Config:
    return {
        "model_type": model_type,
        "architectures": [architecture],
        "text_config": text | {"model_type": f"{model_type}_text"},
        "vision_config": VISION,
        "tie_word_embeddings": text["tie_word_embeddings"],
    }


CONFIGS: dict[str, Config] = {
    "qwen3.5": multimodal(
        "qwen3_5",
        "Qwen3_5ForConditionalGeneration",
        TEXT | {"layer_types": ["linear_attention", "linear_attention", "full_attention"]},
    ),
    "qwen3.5-text": TEXT
    | {
        "model_type": "qwen3_5_text",
        "architectures": ["Qwen3_5ForCausalLM"],
        "full_attention_interval": 2,
        "tie_word_embeddings": True,
        "linear_num_value_heads": 2,
        "linear_value_head_dim": 48,
        "linear_conv_kernel_dim": 3,
    },
    "qwen3.5-moe": multimodal("qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", MOE_TEXT),
}


def is_linear(text: Config, layer: int) -> bool:
    if "layer_types" in text:
        return bool(text["layer_types"][layer] == "linear_attention")
    return bool((layer + 1) % text["full_attention_interval"])


def delta_net_shapes(text: Config) -> Shapes:
    width, heads = text["hidden_size"], text["linear_num_value_heads"]
    values = heads * text["linear_value_head_dim"]
    channels = 2 * text["linear_num_key_heads"] * text["linear_key_head_dim"] + values
    return {
        "linear_attn.in_proj_qkv.weight": (channels, width),
        "linear_attn.in_proj_z.weight": (values, width),
        "linear_attn.in_proj_a.weight": (heads, width),
        "linear_attn.in_proj_b.weight": (heads, width),
        "linear_attn.conv1d.weight": (channels, 1, text["linear_conv_kernel_dim"]),
        "linear_attn.A_log": (heads,),
        "linear_attn.dt_bias": (heads,),
        "linear_attn.norm.weight": (text["linear_value_head_dim"],),
        "linear_attn.out_proj.weight": (width, values),
    }


def attention_shapes(text: Config) -> Shapes:
    width, dim = text["hidden_size"], text["head_dim"]
    q, kv = text["num_attention_heads"] * dim, text["num_key_value_heads"] * dim
    return {
        "self_attn.q_proj.weight": (2 * q, width),
        "self_attn.k_proj.weight": (kv, width),
        "self_attn.v_proj.weight": (kv, width),
        "self_attn.o_proj.weight": (width, q),
        "self_attn.q_norm.weight": (dim,),
        "self_attn.k_norm.weight": (dim,),
    }


def swiglu_shapes(name: str, width: int, inner: int) -> Shapes:
    return {
        f"{name}.gate_proj.weight": (inner, width),
        f"{name}.up_proj.weight": (inner, width),
        f"{name}.down_proj.weight": (width, inner),
    }


def ffn_shapes(text: Config) -> Shapes:
    width = text["hidden_size"]
    if "num_experts" not in text:
        return swiglu_shapes("mlp", width, text["intermediate_size"])

    count, inner = text["num_experts"], text["moe_intermediate_size"]
    return swiglu_shapes("mlp.shared_expert", width, text["shared_expert_intermediate_size"]) | {
        "mlp.gate.weight": (count, width),
        "mlp.shared_expert_gate.weight": (1, width),
        "mlp.experts.gate_up_proj": (count, 2 * inner, width),
        "mlp.experts.down_proj": (count, width, inner),
    }


def tensor_shapes(config: Config) -> Shapes:
    text = config.get("text_config", config)
    prefix = "model.language_model" if "text_config" in config else "model"
    width, vocabulary = text["hidden_size"], (text["vocab_size"], text["hidden_size"])

    shapes: Shapes = {
        f"{prefix}.embed_tokens.weight": vocabulary,
        f"{prefix}.norm.weight": (width,),
    }
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = vocabulary
    if "text_config" in config:
        shapes["model.visual.merger.linear_fc2.weight"] = (width, 64)
        shapes["model.visual.patch_embed.proj.weight"] = (16, 3, 2, 16, 16)
        shapes["mtp.fc.weight"] = (width, 2 * width)
        shapes["mtp.layers.0.input_layernorm.weight"] = (width,)

    for layer in range(text["num_hidden_layers"]):
        parts = delta_net_shapes(text) if is_linear(text, layer) else attention_shapes(text)
        parts |= ffn_shapes(text)
        parts |= {"input_layernorm.weight": (width,), "post_attention_layernorm.weight": (width,)}
        shapes |= {f"{prefix}.layers.{layer}.{name}": shape for name, shape in parts.items()}
    return shapes


def random_weights(config: Config) -> Weights:
    weights = {}
    for name, shape in tensor_shapes(config).items():
        values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        if name.endswith("A_log"):
            # From heads that remember the whole prompt to heads that forget in a token.
            values = np.linspace(-6, 0, shape[0]) + 0.2 * values
        elif name.endswith("linear_attn.norm.weight"):
            values = 1 + 0.2 * values
        elif len(shape) == 1:
            values = 0.2 * values
        elif name.endswith("mlp.gate.weight"):
            # A sharp router gives little weight to the expert that rounding may swap for another.
            values = 3 * values / shape[-1] ** 0.5
        else:
            values = values * (2 if "embed" in name or "lm_head" in name else 1) / shape[-1] ** 0.5
        weights[name] = values.astype(np.float32)
    return weights


def write_model(folder: Path, config: Config, weights: Weights | None = None) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    tiny_models.write_tokenizer(folder)

    weights = random_weights(config) if weights is None else weights
    tiny_models.write_safetensors(folder / "model.safetensors", weights, "bfloat16")
    return folder


def writer(config: Config) -> Writer:
    return lambda folder, _: write_model(folder, config)


MODELS = {name: writer(config) for name, config in CONFIGS.items()}
