"""Small seeded checkpoints of every family, with awkward sizes. Needs only numpy."""

import json
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Config = dict[str, Any]
Weights = dict[str, NDArray[np.float32]]

# Writes a checkpoint into a folder. Asked for the reference, it may write the same numbers in
# another form, such as dequantized, that transformers can load.
Writer = Callable[[Path, bool], Path]

BASE: Config = {
    "vocab_size": 301,
    "hidden_size": 72,
    "intermediate_size": 109,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": False,
    "bos_token_id": 256,
    "eos_token_id": 258,
    "pad_token_id": None,
    "torch_dtype": "bfloat16",
}


def family(model_type: str, architecture: str, **settings: Any) -> Config:
    return BASE | {"model_type": model_type, "architectures": [architecture]} | settings


def llama(**settings: Any) -> Config:
    return family("llama", "LlamaForCausalLM", **settings)


CONFIGS: dict[str, Config] = {
    "llama": llama(rope_theta=10000.0),
    "llama-tied-f16": llama(tie_word_embeddings=True, torch_dtype="float16", num_key_value_heads=6),
    "llama-biases-f32": llama(attention_bias=True, mlp_bias=True, torch_dtype="float32"),
    "llama-linear": llama(rope_scaling={"type": "linear", "factor": 4.0}, num_key_value_heads=1),
    "llama-dynamic": llama(rope_scaling={"rope_type": "dynamic", "factor": 2.0}),
    "llama3": llama(
        head_dim=64,
        rope_theta=500000.0,
        rope_scaling={
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 256,
        },
    ),
    "mistral": family("mistral", "MistralForCausalLM", sliding_window=37, head_dim=20),
    "smollm3": family(
        "smollm3", "SmolLM3ForCausalLM", no_rope_layers=[1, 0, 1], tie_word_embeddings=True
    ),
    "qwen2": family("qwen2", "Qwen2ForCausalLM", sliding_window=16, use_sliding_window=False),
    "qwen2-window": family(
        "qwen2", "Qwen2ForCausalLM", sliding_window=50, use_sliding_window=True, max_window_layers=1
    ),
    "qwen3": family("qwen3", "Qwen3ForCausalLM", head_dim=48, tie_word_embeddings=True),
    "qwen3-yarn": family(
        "qwen3",
        "Qwen3ForCausalLM",
        head_dim=32,
        layer_types=["full_attention"] * 3,
        rope_parameters={
            "rope_type": "yarn",
            "rope_theta": 100000.0,
            "factor": 4.0,
            "original_max_position_embeddings": 512,
        },
    ),
}

SPECIAL_TOKENS = ["<|begin|>", "<|im_start|>", "<|im_end|>"]
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def tensor_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    width, ffn = config["hidden_size"], config["intermediate_size"]
    head_dim = config.get("head_dim", width // config["num_attention_heads"])
    q, kv = config["num_attention_heads"] * head_dim, config["num_key_value_heads"] * head_dim
    attention_bias, mlp_bias = config.get("attention_bias"), config.get("mlp_bias")
    qkv_bias = attention_bias or config["model_type"] == "qwen2"

    linears = [
        ("self_attn.q_proj", q, width, qkv_bias),
        ("self_attn.k_proj", kv, width, qkv_bias),
        ("self_attn.v_proj", kv, width, qkv_bias),
        ("self_attn.o_proj", width, q, attention_bias),
        ("mlp.gate_proj", ffn, width, mlp_bias),
        ("mlp.up_proj", ffn, width, mlp_bias),
        ("mlp.down_proj", width, ffn, mlp_bias),
    ]
    norms = {"input_layernorm": width, "post_attention_layernorm": width}
    if config["model_type"] == "qwen3":
        norms |= {"self_attn.q_norm": head_dim, "self_attn.k_norm": head_dim}

    shapes: dict[str, tuple[int, ...]] = {
        "model.embed_tokens.weight": (config["vocab_size"], width),
        "model.norm.weight": (width,),
    }
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], width)
    for layer in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{layer}"
        shapes |= {f"{prefix}.{name}.weight": (size,) for name, size in norms.items()}
        for name, outputs, inputs, has_bias in linears:
            shapes[f"{prefix}.{name}.weight"] = (outputs, inputs)
            if has_bias:
                shapes[f"{prefix}.{name}.bias"] = (outputs,)
    return shapes


def random_weights(config: Config) -> Weights:
    """RandomState's stream is frozen, so stored outputs stay valid across numpy versions."""
    weights = {}
    for name, shape in tensor_shapes(config).items():
        values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        if "norm" in name:
            values = 1 + 0.2 * values
        elif "bias" in name:
            values = 0.3 * values
        else:
            values = values * (2 if shape[0] == config["vocab_size"] else 1) / shape[1] ** 0.5
        weights[name] = values.astype(np.float32)
    return weights


def encode(values: NDArray[np.float32], dtype: str) -> tuple[str, bytes]:
    if dtype == "bfloat16":
        return "BF16", (values.view(np.uint32) >> 16).astype("<u2").tobytes()
    if dtype == "float16":
        return "F16", values.astype("<f2").tobytes()
    return "F32", values.astype("<f4").tobytes()


def write_safetensors(path: Path, weights: Weights, dtype: str) -> None:
    header: Config = {"__metadata__": {"format": "pt"}}
    data = bytearray()
    for name, values in sorted(weights.items()):
        stored_as, raw = encode(values, dtype)
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": stored_as, "shape": values.shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_shards(folder: Path, weights: Weights, dtype: str, count: int) -> None:
    weight_map: dict[str, str] = {}
    for shard in range(count):
        file = f"model-{shard + 1:05}-of-{count:05}.safetensors"
        names = sorted(weights)[shard::count]
        write_safetensors(folder / file, {name: weights[name] for name in names}, dtype)
        weight_map |= dict.fromkeys(names, file)
    index = {"metadata": {}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def write_tokenizer(folder: Path) -> None:
    """Ids 0 to 255 are the bytes, then come the special tokens. Raw prompts get a BOS."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    vocab = {chr(byte if byte in printable else next(spare)): byte for byte in range(256)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    bos = SPECIAL_TOKENS[0]
    single = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]

    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": 256 + i, "content": content, "special": True} | flags
            for i, content in enumerate(SPECIAL_TOKENS)
        ],
        "pre_tokenizer": byte_level,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {bos: {"id": bos, "ids": [256], "tokens": [bos]}},
        },
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    }
    settings = {"bos_token": bos, "eos_token": SPECIAL_TOKENS[2], "chat_template": CHAT_TEMPLATE}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def write_model(
    folder: Path, config: Config, weights: Weights | None = None, shards: int = 1
) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    write_tokenizer(folder)

    weights = random_weights(config) if weights is None else weights
    if shards == 1:
        write_safetensors(folder / "model.safetensors", weights, config["torch_dtype"])
    else:
        write_shards(folder, weights, config["torch_dtype"], shards)
    return folder


def write_embedder(folder: Path) -> Path:
    """As Qwen3-Embedding is published: a language model's config over a base model's tensors."""
    config = CONFIGS["qwen3"] | {"hidden_size": 800}
    weights = {name.removeprefix("model."): w for name, w in random_weights(config).items()}
    return write_model(folder, config, weights)


def plain_writer(config: Config) -> Writer:
    return lambda folder, _: write_model(folder, config)


MODELS = {name: plain_writer(config) for name, config in CONFIGS.items()}
