"""Weight formats: every spelling, their sizes in plans, and what is refused.
test_models.py holds the tiny models in these formats to transformers."""

import json

import numpy as np
import pytest
import tiny_experts
import tiny_models
from harness import Server, at_level, plan, shared, snug
from tiny_formats import (
    ALIGNED,
    BLOCK_FP8,
    FORMATS,
    LINEARS,
    RAGGED,
    compressed_tensors,
    dense_writer,
    flatten,
    floats,
    quantize_all,
    write_quantized,
    write_stored,
)

PROMPT = list(range(40, 60))
UP = "model.layers.0.mlp.up_proj"

# Large enough that padding and records are nothing beside the weights.
WIDE = tiny_models.llama(
    vocab_size=320, hidden_size=768, intermediate_size=1024, num_hidden_layers=1
)

# Its feed-forward is read in several pieces, which end inside a block.
LONG = tiny_models.llama(hidden_size=1100, intermediate_size=2100, num_hidden_layers=1, head_dim=8)


def score(folder):
    """At a level that keeps activations in F32, so that only the order of sums can differ."""
    with Server(folder, **at_level("reference")) as server:
        answer = server.complete(PROMPT, max_tokens=0, echo=True, logprobs=0)
    return np.array(answer["choices"][0]["logprobs"]["token_logprobs"][1:])


def weight_bytes(folder, *flags):
    return plan(folder, *flags)["devices"][0]["bytes"]["weights"]


def config_only(folder, config):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(
    ("form", "config"),
    [
        ("fbgemm", ALIGNED),
        ("block", LONG),
        ("block-bf16", ALIGNED),
        ("ct-tensor", RAGGED),
        ("ct-channel", RAGGED),
        ("ct-block", RAGGED),
        ("nvfp4", ALIGNED),
        ("ct-nvfp4", ALIGNED),
    ],
)
def test_a_format_means_what_it_dequantizes_to(form, config, tmp_path):
    write = dense_writer(config, form, f"{LINEARS}|embed_tokens|lm_head")
    stored, twin = write(tmp_path / "stored", False), write(tmp_path / "twin", True)
    assert np.abs(score(stored) - score(twin)).max() < 0.01


def test_stacked_experts_are_the_same_in_mxfp4_and_transposed_in_several_pieces(tmp_path):
    sizes = {"hidden_size": 544, "intermediate_size": 512, "num_hidden_layers": 1}
    config = tiny_experts.GPT_OSS | sizes
    weights = tiny_experts.random_weights(config)

    stored = write_quantized(tmp_path / "stored", False, config, weights, "mxfp4")
    twin = write_quantized(tmp_path / "twin", True, config, weights, "mxfp4")
    assert np.abs(score(stored) - score(twin)).max() < 0.01


@pytest.mark.parametrize("form", ["fbgemm", "block-bf16", "nvfp4", "awq", "gptq"])
def test_weights_are_planned_at_their_stored_size_with_or_without_headers(form, tmp_path):
    folder = dense_writer(WIDE, form)(tmp_path / "stored", False)
    stored = (folder / "model.safetensors").stat().st_size
    assert weight_bytes(folder) == pytest.approx(stored, rel=0.01)

    estimated = config_only(tmp_path / "config", json.loads((folder / "config.json").read_text()))
    assert weight_bytes(estimated) == weight_bytes(folder)


@pytest.mark.parametrize("form", ["awq", "gptq"])
def test_awq_and_gptq_are_refused_by_serve(form, tmp_path):
    result = snug("serve", dense_writer(WIDE, form)(tmp_path, False), "--port", 0)
    assert result.returncode == 1
    assert form.upper() in result.stderr


@pytest.mark.parametrize(
    ("key", "pattern", "plain_layers"),
    [
        ("modules_to_not_convert", "model.layers.1.mlp.down_proj", 1),
        ("modules_to_not_convert", "model.layers.*.mlp.down_proj", 12),
        ("modules_to_not_convert", "down_proj", 12),
        ("modules_to_not_convert", "mlp.down", 0),
        ("exclude_modules", "model.layers.1*.down_proj", 3),
        ("ignore", "model.layers.1.mlp.down*", 1),
        ("ignore", r"re:.*\.\d\.mlp\.down_proj$", 10),
        ("ignore", "re:down_proj", 0),
    ],
)
def test_an_estimate_follows_the_ignore_lists(key, pattern, plain_layers, tmp_path):
    config = WIDE | {"num_hidden_layers": 12}
    whole, partly = (
        weight_bytes(config_only(tmp_path / name, config | {"quantization_config": settings}))
        for name, settings in [("whole", BLOCK_FP8), ("partly", BLOCK_FP8 | {key: [pattern]})]
    )
    assert round((partly - whole) / (768 * 1024)) == plain_layers


@pytest.mark.parametrize(
    ("model", "stored"),
    [
        ("gpt-oss-20b", 13_761_264_768),
        ("Qwen3.5-27B-FP8", 29_468_020_224),
        ("GLM-5.2-NVFP4", 464_795_267_072 - 19_905_841_664),
        ("Meta-Llama-3.1-405B-Instruct-FP8", 487_229_259_776),
    ],
)
def test_real_configs_alone_give_nearly_the_stored_size(model, stored):
    assert weight_bytes(shared(f"models/{model}")) == pytest.approx(stored, rel=0.005)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"quant_method": "quark"}, "quark"),
        ({"group_size": 64, "bits": 4}, "quant_method"),
        ("fp8", "quant_method"),
        (BLOCK_FP8 | {"weight_block_size": [64, 128]}, "weight_block_size"),
        (BLOCK_FP8 | {"fmt": "e5m2"}, "e5m2"),
        (BLOCK_FP8 | {"ignore": "lm_head"}, "ignore"),
        (BLOCK_FP8 | {"modules_to_not_convert": [3]}, "modules_to_not_convert"),
        (BLOCK_FP8 | {"ignore": ["re:(mlp"]}, "re:(mlp"),
        ({"quant_method": "modelopt", "quant_algo": "W4A8_AWQ"}, "W4A8_AWQ"),
        (compressed_tensors(type="int", num_bits=4, strategy="group"), "4-bit int"),
        (compressed_tensors(strategy="channel", symmetric=False), "asymmetric"),
        (compressed_tensors(strategy="block"), "block_structure"),
        (compressed_tensors() | {"transform_config": {"config_groups": {}}}, "transform_config"),
        (compressed_tensors() | {"sparsity_config": {"format": "sparse-24"}}, "sparse-24"),
        ({"quant_method": "gptq", "bits": 3}, "3 bits"),
        ({"quant_method": "awq", "version": "gemv"}, "gemv"),
        ({"quant_method": "awq", "group_size": 0}, "group_size"),
    ],
)
def test_an_unknown_method_or_setting_is_refused_by_name(settings, named, tmp_path):
    result = snug("plan", config_only(tmp_path / "model", WIDE | {"quantization_config": settings}))
    assert result.returncode == 1
    assert named in result.stderr


def zeros(dtype, *shape):
    return dtype, np.zeros(shape, {"F32": "<f4", "I32": "<i4"}.get(dtype, np.uint8))


@pytest.mark.parametrize(
    ("form", "change", "named"),
    [
        ("fbgemm", {"weight_scale": None}, "weight_scale"),
        ("fbgemm", {"weight_scale": zeros("F32", 175, 1)}, "[175, 1]"),
        ("fbgemm", {"weight": zeros("F8_E5M2", 176, 144)}, "F8_E5M2"),
        ("fbgemm", {"weight": floats(np.zeros((176, 144)), "BF16")}, "different formats"),
        ("block", {"weight_scale_inv": zeros("F32", 1, 2)}, "[2, 2]"),
        ("block", {"weight_scale_inv": zeros("F8_E8M0", 2, 2)}, "F8_E8M0"),
        ("block", {"weight": zeros("F8_E4M3", 144, 176)}, "[176, 144]"),
        ("nvfp4", {"weight_scale_2": None}, "weight_scale_2"),
        ("nvfp4", {"weight_scale_2": zeros("F32", 0)}, "weight_scale_2"),
        ("nvfp4", {"weight_scale": zeros("U8", 176, 9)}, "F8_E4M3"),
        ("nvfp4", {"weight": zeros("U8", 176, 144)}, "[176, 72]"),
        ("nvfp4", {"pre_quant_scale": zeros("F32", 144)}, "pre_quant_scale"),
        ("ct-nvfp4", {"weight_packed": zeros("I32", 176, 18)}, "I32"),
        ("ct-nvfp4", {"weight_global_scale": None}, "weight_global_scale"),
        ("awq", {"qzeros": None}, "qzeros"),
        ("gptq", {"qweight": zeros("I32", 768, 128)}, "[96, 1024]"),
    ],
)
def test_a_wrong_tensor_is_named(form, change, named, tmp_path):
    config = WIDE if form in ("awq", "gptq") else ALIGNED
    stored = flatten(quantize_all(tiny_models.random_weights(config), FORMATS[form], r"mlp\."))
    stored |= {f"{UP}.{name}": tensor for name, tensor in change.items()}

    config = config | {"quantization_config": FORMATS[form].settings}
    result = snug("plan", write_stored(tmp_path, config, {k: v for k, v in stored.items() if v}))
    assert result.returncode == 1
    assert UP in result.stderr and named in result.stderr


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"_scales": None}, "_scales' is missing"),
        ({"_scales": zeros("U8", 7, 64, 2)}, "[7, 64, 1]"),
        ({"_blocks": zeros("U8", 6, 64, 1, 16)}, "[7, 64, 1, 16]"),
        ({"_blocks": None, "": zeros("F8_E4M3", 7, 32, 64)}, "F8_E4M3"),
        ({"_bias": zeros("F32", 64)}, "_bias"),
    ],
)
def test_a_wrong_stack_of_experts_is_named(change, named, tmp_path):
    down = "model.layers.1.mlp.experts.down_proj"
    config = tiny_experts.GPT_OSS | {"hidden_size": 64, "intermediate_size": 32}
    stored = flatten(quantize_all(tiny_experts.random_weights(config), FORMATS["mxfp4"]))
    stored |= {down + suffix: tensor for suffix, tensor in change.items()}

    result = snug("plan", write_stored(tmp_path, config, {k: v for k, v in stored.items() if v}))
    assert result.returncode == 1
    assert down in result.stderr and named in result.stderr


def test_fp4_with_a_partial_group_is_refused(tmp_path):
    stored = flatten(quantize_all(tiny_models.random_weights(RAGGED), FORMATS["fbgemm"]))
    stored[f"{UP}.weight"] = zeros("U8", 141, 69)

    result = snug("plan", write_stored(tmp_path, RAGGED, stored))
    assert result.returncode == 1
    assert UP in result.stderr and "multiple of 16" in result.stderr
