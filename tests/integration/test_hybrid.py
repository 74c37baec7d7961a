"""Qwen3.5: its spellings, its refusals, and the prefix cache over its fixed states."""

import json
import random

import numpy as np
import pytest
import tiny_hybrid
from harness import Server, plan, snug
from test_models import check_logprobs, reference, score

PAGE = 32


def changed(name, **settings):
    config = tiny_hybrid.CONFIGS[name]
    if "text_config" in config:
        return config | {"text_config": config["text_config"] | settings}
    return config | settings


def weights_of(name):
    return tiny_hybrid.random_weights(tiny_hybrid.CONFIGS[name])


def check_same_model(tiny, name, folder):
    with Server(tiny(name)) as original, Server(folder) as server:
        assert np.array_equal(score(server, reference(name)), score(original, reference(name)))


@pytest.mark.parametrize("name", tiny_hybrid.CONFIGS)
def test_config_as_transformers_saves_it_means_the_same(tiny, name, tmp_path):
    tiny_hybrid.write_model(tmp_path, reference(name)["config_as_saved"], weights_of(name))
    check_same_model(tiny, name, tmp_path)


@pytest.mark.parametrize("name", ["qwen3.5", "qwen3.5-moe"])
@pytest.mark.parametrize("respelled", ["config", "tensors"])
def test_either_spelling_of_the_config_goes_with_either_of_the_tensors(
    tiny, name, respelled, tmp_path
):
    config, weights = tiny_hybrid.CONFIGS[name], weights_of(name)
    if respelled == "config":
        config = config["text_config"]
    else:
        weights = {key.replace("language_model.", ""): value for key, value in weights.items()}

    check_same_model(tiny, name, tiny_hybrid.write_model(tmp_path, config, weights))


@pytest.mark.parametrize(
    ("outer", "inner", "is_tied"), [(True, False, True), (False, True, False), (None, True, True)]
)
def test_the_outer_config_has_the_last_word_on_a_tied_head(outer, inner, is_tied, tmp_path):
    config = changed("qwen3.5", tie_word_embeddings=inner) | {"tie_word_embeddings": outer}
    weights = weights_of("qwen3.5")
    del weights["lm_head.weight"]

    result = snug("plan", tiny_hybrid.write_model(tmp_path, config, weights))
    assert (result.returncode == 0) == is_tied
    assert ("lm_head.weight" in result.stderr) != is_tied


def test_the_dtype_of_a_lone_config_is_read_from_its_text_config(tmp_path):
    def stored_bytes(dtype):
        (tmp_path / "config.json").write_text(json.dumps(changed("qwen3.5", dtype=dtype)))
        return plan(tmp_path)["models"][0]["checkpoint_bytes"]

    assert stored_bytes("float32") == 2 * stored_bytes("bfloat16")


def test_the_end_token_is_read_from_the_text_config(tmp_path):
    case = reference("qwen3.5")
    tiny_hybrid.write_model(tmp_path, changed("qwen3.5", eos_token_id=case["greedy"][0]))

    with Server(tmp_path) as server:
        answer = server.complete(case["prompt"], max_tokens=5, temperature=0)
    assert answer["choices"][0]["finish_reason"] == "stop"
    assert answer["usage"]["completion_tokens"] == 1


@pytest.mark.parametrize(
    ("name", "tensor", "change"),
    [
        ("qwen3.5", "A_log", lambda rates: rates + 0.3),
        ("qwen3.5", "dt_bias", lambda biases: -biases),
        ("qwen3.5-text", "conv1d.weight", lambda taps: taps * np.float32([0.9, 1, 1])),
        ("qwen3.5-moe", "shared_expert_gate.weight", lambda gate: gate * 0.7),
    ],
)
def test_the_tolerance_notices_a_small_change_of_model(name, tensor, change, tmp_path):
    weights = {k: change(v) if k.endswith(tensor) else v for k, v in weights_of(name).items()}
    tiny_hybrid.write_model(tmp_path, tiny_hybrid.CONFIGS[name], weights)

    with Server(tmp_path) as server, pytest.raises(AssertionError):
        check_logprobs(server, reference(name))


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("qwen3.5", {"layer_types": ["sliding_attention"] * 3}, "sliding_attention"),
        ("qwen3.5", {"layer_types": ["linear_attention"]}, "layer_types"),
        ("qwen3.5", {"layer_types": ["linear_attention"] * 3}, "layers.2.linear_attn"),
        ("qwen3.5", {"attn_output_gate": False}, "attn_output_gate"),
        ("qwen3.5", {"output_gate_type": "sigmoid"}, "output_gate_type"),
        ("qwen3.5", {"linear_num_value_heads": 5}, "linear_num_value_heads"),
        ("qwen3.5", {"linear_key_head_dim": 0}, "linear_key_head_dim"),
        ("qwen3.5", {"linear_conv_kernel_dim": 5}, "conv1d.weight"),
        ("qwen3.5", {"hidden_size": None}, "text_config: 'hidden_size'"),
        ("qwen3.5-text", {"full_attention_interval": 0}, "full_attention_interval"),
        ("qwen3.5-moe", {"mlp_only_layers": [0]}, "mlp_only_layers"),
        ("qwen3.5-moe", {"norm_topk_prob": False}, "norm_topk_prob"),
    ],
)
def test_an_unknown_or_wrong_setting_is_refused_by_name(name, change, named, tmp_path):
    folder = tiny_hybrid.write_model(tmp_path, changed(name, **change), weights_of(name))
    result = snug("plan", folder)
    assert result.returncode == 1
    assert named in result.stderr


def ask(server, prompt):
    """The choice, and the prompt tokens that came from the cache."""
    answer = server.complete(
        prompt, max_tokens=70, temperature=0, logprobs=3, ignore_eos=True, return_token_ids=True
    )
    return answer["choices"][0], answer["usage"]["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize("interval", [2, 4], ids=["hybrid", "no attention at all"])
def test_a_repeat_and_a_next_turn_hit_the_cache_and_change_nothing(interval, tmp_path):
    tiny_hybrid.write_model(tmp_path, changed("qwen3.5-text", full_attention_interval=interval))
    prompt = random.Random(3).choices(range(256), k=3 * PAGE + 5)

    with Server(tmp_path) as server:
        first, cached = ask(server, prompt)
        assert cached == 0
        assert ask(server, prompt) == (first, 3 * PAGE)

        next_turn = prompt + first["token_ids"] + prompt[:20]
        warm, cached = ask(server, next_turn)
        assert cached == 5 * PAGE

    with Server(tmp_path) as server:
        assert ask(server, next_turn) == (warm, 0)
