"""Lays tiny models out as llama.cpp does, with the names and the writer of the `gguf` package."""

import json
import re
import zlib

import gguf
import numpy as np
import tiny_models
from gguf import GGMLQuantizationType as Type

ARCHITECTURES = {
    "llama": "llama",
    "mixtral": "llama",
    "smollm3": "smollm3",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3_moe": "qwen3moe",
    "gpt_oss": "gpt-oss",
    "qwen3_5_text": "qwen35",
    "qwen3_5_moe_text": "qwen35moe",
    "deepseek_v3": "deepseek2",
    "glm_moe_dsa": "glm-dsa",
}

KEYS = {
    "num_hidden_layers": "block_count",
    "max_position_embeddings": "context_length",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "sliding_window": "attention.sliding_window",
    "rope_theta": "rope.freq_base",
    "num_local_experts": "expert_count",
    "num_experts": "expert_count",
    "n_routed_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "shared_expert_intermediate_size": "expert_shared_feed_forward_length",
    "n_shared_experts": "expert_shared_count",
    "n_group": "expert_group_count",
    "topk_group": "expert_group_used_count",
    "routed_scaling_factor": "expert_weights_scale",
    "norm_topk_prob": "expert_weights_norm",
    "first_k_dense_replace": "leading_dense_block_count",
    "q_lora_rank": "attention.q_lora_rank",
    "kv_lora_rank": "attention.kv_lora_rank",
    "v_head_dim": "attention.value_length_mla",
    "qk_rope_head_dim": "rope.dimension_count",
    "index_n_heads": "attention.indexer.head_count",
    "index_head_dim": "attention.indexer.key_length",
    "index_topk": "attention.indexer.top_k",
    "full_attention_interval": "full_attention_interval",
    "linear_conv_kernel_dim": "ssm.conv_kernel",
    "linear_key_head_dim": "ssm.state_size",
    "linear_num_key_heads": "ssm.group_count",
    "linear_num_value_heads": "ssm.time_step_rank",
}

# The converter writes what transformers assumes.
USUAL_THETA = {"smollm3": 2e6, "mixtral": 1e6, "gpt_oss": 1.5e5}

# For the types that the package cannot round to: where a block's half floats are, and values for
# them that centre random codes on zero.
HALF_FLOATS = {
    Type.Q2_K: (80, [1, 1.5]),
    Type.Q3_K: (108, [1]),
    Type.Q4_K: (0, [1, 7.5]),
    Type.Q5_K: (0, [1, 15.5]),
    Type.Q6_K: (208, [1]),
    Type.IQ4_NL: (0, [1]),
    Type.IQ4_XS: (0, [1]),
}
BLOCK_TYPES = [Type.Q8_0, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.MXFP4, *HALF_FLOATS]


def read_folder(folder):
    """The text model's config and weights."""
    config = json.loads((folder / "config.json").read_text())
    data = (folder / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")

    weights = {}
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__" and not name.startswith(("model.visual.", "mtp.")):
            first, end = entry["data_offsets"]
            raw = np.frombuffer(data[start + first : start + end], np.uint8)
            values = gguf.dequantize(raw, Type[entry["dtype"]]).reshape(entry["shape"])
            weights[name.replace("language_model.", "")] = values
    return config.get("text_config", config), weights


def rope_of(config):
    rope = {"rope_theta": config.get("rope_theta", USUAL_THETA.get(config["model_type"]))}
    rope |= config.get("rope_scaling") or config.get("rope_parameters") or {}
    return rope | {"rope_type": rope.get("rope_type", rope.get("type"))}


def settings_of(config):
    rope = rope_of(config)
    settings = {KEYS[key]: value for key, value in (config | rope).items() if key in KEYS}

    if rope["rope_type"] in ("linear", "yarn"):
        settings["rope.scaling.type"] = rope["rope_type"]
        settings["rope.scaling.factor"] = rope["factor"]
        original = rope.get("original_max_position_embeddings")
        settings["rope.scaling.original_context_length"] = original
    if "mscale_all_dim" in rope:
        settings["rope.scaling.yarn_log_multiplier"] = 0.1 * rope["mscale_all_dim"]
    if "no_rope_layers" in config:
        settings["attention.rope_pattern"] = [bool(flag) for flag in config["no_rope_layers"]]
    if config["model_type"] == "gpt_oss":
        settings["expert_feed_forward_length"] = config["intermediate_size"]

    if "kv_lora_rank" in config:
        rope_dim = config["qk_rope_head_dim"]
        settings["attention.key_length"] = config["kv_lora_rank"] + rope_dim
        settings["attention.key_length_mla"] = config["qk_nope_head_dim"] + rope_dim
        settings["attention.head_count_kv"] = 1
        settings["expert_gating_func"] = 2
    if "indexer_types" in config:
        settings["attention.indexer.types"] = [kind == "full" for kind in config["indexer_types"]]

    if heads := config.get("linear_num_value_heads"):
        settings["ssm.inner_size"] = heads * config["linear_value_head_dim"]
        settings["rope.dimension_count"] = int(config["head_dim"] * rope["partial_rotary_factor"])
        kinds = config.get("layer_types", [])
        settings["attention.recurrent_layers"] = [k == "linear_attention" for k in kinds] or None
    return settings


def llama3_divisors(config):
    rope, dim = rope_of(config), config["head_dim"]
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    frequencies = rope["rope_theta"] ** -(np.arange(0, dim, 2) / dim)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32)


def swap(values, outer, inner, size):
    """Transposes each grid of `outer` by `inner` runs of `size` rows."""
    grids = values.reshape(-1, outer, inner, size, *values.shape[1:])
    return grids.swapaxes(1, 2).reshape(values.shape)


def tile_value_heads(name, values, config):
    keys, heads = config["linear_num_key_heads"], config["linear_num_value_heads"]
    dim = config["linear_value_head_dim"]

    if "out_proj" in name:
        return swap(values.T, keys, heads // keys, dim).T
    size = 1 if len(values) == heads else dim
    first = len(values) - heads * size
    return np.concatenate([values[:first], swap(values[first:], keys, heads // keys, size)])


def rearrange(name, values, config):
    """Yields the tensors that one becomes, by names that the package can map."""
    architecture = ARCHITECTURES[config["model_type"]]

    if architecture in ("llama", "smollm3") and re.search(r"[qk]_proj", name):
        dim = config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])
        values = swap(values, 2, dim // 2, 1)

    if architecture.startswith("qwen35") and "linear_attn.norm" not in name:
        values = tile_value_heads(name, values, config) if "linear_attn" in name else values
        values = values + 1 if name.endswith("norm.weight") else values
        values = -np.exp(values) if name.endswith("A_log") else values.squeeze()

    name = name.replace("dt_bias", "dt_proj.bias").replace("sinks", "sinks.weight")
    name = name.replace("_proj_bias", "_proj.bias").replace("correction_bias", "correction.bias")
    if name.endswith("_proj"):
        name += ".weight"
        values = values.swapaxes(1, 2) if architecture == "gpt-oss" else values

    if "gate_up_proj" in name:
        halves = [values[:, ::2], values[:, 1::2]]
        halves = halves if architecture == "gpt-oss" else np.split(values, 2, axis=1)
        yield from zip([name.replace("_up", ""), name.replace("gate_", "")], halves, strict=True)
    elif "kv_b_proj" in name:
        heads = values.reshape(config["num_attention_heads"], -1, values.shape[1])
        keys, values = np.split(heads, [config["qk_nope_head_dim"]], axis=1)
        yield name.replace("kv_b", "k_b"), keys.swapaxes(1, 2)
        yield name.replace("kv_b", "v_b"), values
    else:
        yield name, values


def stack_experts(weights):
    stacks = {}
    for name in sorted(weights, key=lambda name: (len(name), name)):
        stacked = re.sub(r"experts\.\d+\.", "experts.", name)
        stacked = re.sub(
            r"model\.(.*)block_sparse_moe\.experts", r"\1feed_forward.experts", stacked
        )
        stacks.setdefault(stacked, []).append(weights[name])
    return {name: each[0] if name in weights else np.stack(each) for name, each in stacks.items()}


def tensors_of(config, weights):
    architectures = {name: number for number, name in gguf.MODEL_ARCH_NAMES.items()}
    layers = config["num_hidden_layers"]
    mapping = gguf.TensorNameMap(architectures[ARCHITECTURES[config["model_type"]]], layers)

    tensors = {}
    for stacked, stack in stack_experts(weights).items():
        if (layer := re.search(r"layers\.(\d+)", stacked)) and int(layer[1]) >= layers:
            continue
        for name, values in rearrange(stacked, stack, config):
            mapped = mapping.get_name(name, try_suffixes=(".weight", ".bias"))
            assert mapped, name
            tensors[mapped] = np.ascontiguousarray(values, np.float32)

    if rope_of(config)["rope_type"] == "llama3":
        tensors["rope_freqs.weight"] = llama3_divisors(config)
    return tensors


def vocabulary_of(tokenizer, pre, size=0):
    """From the contents of a tokenizer.json. Without `pre` it is written as SentencePiece's."""
    ids = tokenizer["model"]["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    types = [gguf.TokenType.NORMAL] * len(tokens) + [gguf.TokenType.UNUSED] * (size - len(tokens))
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = gguf.TokenType["CONTROL" if added["special"] else "USER_DEFINED"]

    entries = {
        "model": "gpt2" if pre else "llama",
        "pre": pre or "default",
        "tokens": tokens + [f"[PAD{i}]" for i in range(len(tokens), size)],
        "token_type": [int(kind) for kind in types],
        "merges": [" ".join(pair) for pair in tokenizer["model"]["merges"] if pre] or None,
        "scores": None if pre else [-float(i) for i in range(len(types))],
    }
    return {f"tokenizer.ggml.{key}": value for key, value in entries.items()}


def convert(folder):
    """The metadata and the tensors of a tiny model, to change at will and then write."""
    config, weights = read_folder(folder)
    architecture = ARCHITECTURES[config["model_type"]]
    tokenizer = json.loads((folder / "tokenizer.json").read_text())

    metadata = {f"{architecture}.{key}": value for key, value in settings_of(config).items()}
    metadata |= vocabulary_of(tokenizer, "gpt-2", config["vocab_size"]) | {
        "general.architecture": architecture,
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.ggml.add_bos_token": True,
        "tokenizer.chat_template": tiny_models.CHAT_TEMPLATE,
    }
    return metadata, tensors_of(config, weights)


def encode(name, values, kind):
    """Rounded where the package can, and otherwise random blocks of the same spread."""
    if kind not in HALF_FLOATS:
        return gguf.quantize(values, kind)

    weights, size = gguf.GGML_QUANT_SIZES[kind]
    random = np.random.RandomState(zlib.crc32(name.encode()))
    blocks = random.randint(0, 256, (values.size // weights, size), np.uint8)

    start, centred = HALF_FLOATS[kind]
    halves = blocks[:, start : start + 2 * len(centred)].view(np.float16)
    halves[:] = centred
    halves[:] = np.array(centred) * values.std() / gguf.dequantize(blocks, kind).std()
    return blocks.reshape(*values.shape[:-1], -1)


def is_quantizable(name, values):
    return values.ndim > 1 and not re.search("gate_inp|conv1d|bias", name)


def encode_all(tensors, choose):
    """Gives each matrix the type `choose(name)`, as (type, bytes)."""
    return {
        name: (choose(name), encode(name, values, choose(name)))
        if is_quantizable(name, values)
        else values
        for name, values in tensors.items()
    }


def decode_all(tensors):
    return {
        name: gguf.dequantize(tensor[1], tensor[0]) if isinstance(tensor, tuple) else tensor
        for name, tensor in tensors.items()
    }


def write(path, metadata, tensors, **options):
    """A value of None leaves its key out."""
    writer = gguf.GGUFWriter(path, metadata.get("general.architecture", "llama"), **options)
    for key, value in metadata.items():
        if key == "general.alignment":
            writer.add_custom_alignment(value)
        elif key != "general.architecture" and value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))

    for name, tensor in tensors.items():
        kind, data = tensor if isinstance(tensor, tuple) else (None, tensor)
        writer.add_tensor(name, data, raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
