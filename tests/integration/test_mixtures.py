"""What is particular to mixtures of experts. test_models.py holds them to transformers."""

import json
import shutil

import numpy as np
import pytest
import tiny_experts
import tiny_models
from harness import Server, snug
from test_models import check_logprobs, reference, score
from tiny_experts import CONFIGS, EXPERTS


def with_config(model, config, folder):
    copy = shutil.copytree(model, folder / "model")
    (copy / "config.json").write_text(json.dumps(config))
    return copy


def with_change(model, change, folder):
    return with_config(model, json.loads((model / "config.json").read_text()) | change, folder)


def assert_same_scores(name, one, other):
    with Server(one) as first, Server(other) as second:
        assert np.array_equal(score(first, reference(name)), score(second, reference(name)))


@pytest.mark.parametrize("name", ["qwen3-moe", "mixtral", "gpt-oss"])
def test_config_as_transformers_5_saves_it_means_the_same(tiny, name, tmp_path):
    respelled = with_config(tiny(name), reference(name)["config_as_saved"], tmp_path)
    assert_same_scores(name, tiny(name), respelled)


def take_stack(weights, module, projection):
    return np.stack([weights.pop(f"{module}.{i}.{projection}.weight") for i in range(EXPERTS)])


@pytest.mark.parametrize(
    ("name", "projections"),
    [("qwen3-moe", ["gate_proj", "up_proj", "down_proj"]), ("mixtral", ["w1", "w3", "w2"])],
)
def test_stacked_experts_give_the_same_model(tiny, name, projections, tmp_path):
    separate = tiny_experts.random_weights(CONFIGS[name])
    weights = {key.replace("block_sparse_moe", "mlp"): w for key, w in separate.items()}

    for router in [key for key in weights if key.endswith("mlp.gate.weight")]:
        module = router.replace("gate.weight", "experts")
        gate, up, down = (take_stack(weights, module, part) for part in projections)
        weights[f"{module}.gate_up_proj"] = np.concatenate([gate, up], axis=1)
        weights[f"{module}.down_proj"] = down

    assert_same_scores(name, tiny(name), tiny_models.write_model(tmp_path, CONFIGS[name], weights))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("qwen3-moe", {"norm_topk_prob": True}),
        ("qwen3-moe", {"num_experts_per_tok": 4}),
        ("qwen3-moe", {"use_sliding_window": True, "sliding_window": 280}),
        ("mixtral", {"sliding_window": 46}),
        ("gpt-oss", {"swiglu_limit": 1.6}),
        ("gpt-oss", {"swiglu_alpha": 1.702}),
        ("gpt-oss", {"rope_scaling": CONFIGS["gpt-oss"]["rope_scaling"] | {"truncate": True}}),
    ],
)
def test_the_tolerance_notices_a_small_change_of_config(tiny, name, change, tmp_path):
    folder = with_change(tiny(name), change, tmp_path)
    with Server(folder) as server, pytest.raises(AssertionError):
        check_logprobs(server, reference(name))


@pytest.mark.parametrize("tensor", ["sinks", "router.bias", "gate_up_proj_bias", "down_proj_bias"])
def test_the_tolerance_notices_a_tensor_that_is_left_out(tensor, tmp_path):
    weights = tiny_experts.random_weights(CONFIGS["gpt-oss"])
    weights |= {name: w * 0 for name, w in weights.items() if name.endswith(tensor)}

    folder = tiny_models.write_model(tmp_path, CONFIGS["gpt-oss"], weights)
    with Server(folder) as server, pytest.raises(AssertionError):
        check_logprobs(server, reference("gpt-oss"))


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("qwen3-moe", {"num_experts_per_tok": 8}, "'num_experts_per_tok' (8)"),
        ("qwen3-moe", {"num_experts_per_tok": 0}, "num_experts_per_tok"),
        ("qwen3-moe", {"num_experts": 10**6}, "num_experts"),
        ("qwen3-moe", {"num_experts": 8}, "model.layers.1.mlp.gate.weight"),
        ("qwen3-moe", {"decoder_sparse_step": 0}, "decoder_sparse_step"),
        ("qwen3-moe", {"mlp_only_layers": 3}, "mlp_only_layers"),
        ("qwen3-moe", {"mlp_only_layers": ["3"]}, "mlp_only_layers"),
        ("qwen3-moe", {"mlp_only_layers": [99]}, "model.layers.3.mlp.gate.weight"),
        ("qwen3-moe", {"moe_intermediate_size": 38}, "experts.0.gate_proj.weight"),
        ("mixtral", {"num_local_experts": 1}, "'num_local_experts' (1)"),
        ("mixtral", {"num_local_experts": 4096, "num_hidden_layers": 1024}, "4194304 experts"),
        ("mixtral", {"hidden_act": "gelu"}, "gelu"),
        ("gpt-oss", {"swiglu_limit": 0}, "swiglu_limit"),
        ("gpt-oss", {"rope_scaling": None}, "rope_scaling"),
        ("gpt-oss", {"intermediate_size": 110}, "mlp.experts.gate_up_proj"),
        ("gpt-oss-mxfp4", {"intermediate_size": 128}, "mlp.experts.gate_up_proj_"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(tiny, name, change, named, tmp_path):
    result = snug("plan", with_change(tiny(name), change, tmp_path))
    assert result.returncode == 1
    assert named in result.stderr


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"n_group": 7}, "'n_group' (7) must divide"),
        ({"n_routed_experts": 8}, "groups of two or more"),
        ({"topk_group": 9}, "'topk_group' (9) must be at most"),
        ({"n_routed_experts": 16, "topk_group": 3}, "keeps fewer experts"),
        ({"topk_method": "greedy"}, "'topk_method' is 'greedy'"),
        ({"routed_scaling_factor": -1}, "routed_scaling_factor"),
        ({"n_shared_experts": 2**20}, "n_shared_experts"),
    ],
)
def test_sigmoid_routing_that_cannot_work_is_refused_by_name(change, named, tmp_path):
    routing = {"n_routed_experts": 256, "num_experts_per_tok": 8, "n_group": 8, "topk_group": 4}
    config = tiny_models.family("deepseek_v3", "DeepseekV3ForCausalLM", **routing)
    (tmp_path / "config.json").write_text(json.dumps(config | change))

    result = snug("plan", tmp_path)
    assert result.returncode == 1
    assert named in result.stderr
