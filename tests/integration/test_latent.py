"""What is particular to DeepSeek-V3 and GLM-5.2. test_models.py holds them to transformers."""

import json
import shutil

import numpy as np
import pytest
import tiny_latent
import tiny_models
from harness import Server, plan, shared, snug
from test_models import check_logprobs, reference, score

YARN = tiny_latent.CONFIGS["deepseek"]["rope_scaling"]
TOP_K = tiny_latent.CONFIGS["glm"]["index_topk"]


@pytest.fixture
def changed(tiny, tmp_path):
    """A tiny model's weights under another config."""

    def folder(name, change):
        copy = shutil.copytree(tiny(name), tmp_path / "model")
        config = json.loads((copy / "config.json").read_text())
        (copy / "config.json").write_text(json.dumps(config | change))
        return copy

    return folder


def scores(folder, name, *flags):
    with Server(folder, *flags) as server:
        return score(server, reference(name))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("deepseek", {"rope_interleave": False}),
        ("deepseek", {"rope_scaling": YARN | {"mscale": 0.8, "mscale_all_dim": 0.8}}),
        ("deepseek", {"topk_group": 3}),
        ("deepseek", {"routed_scaling_factor": 2.3}),
        ("glm", {"index_topk": TOP_K - 30}),
        ("glm", {"indexer_types": ["full", "shared", "shared", "shared"]}),
    ],
)
def test_the_tolerance_notices_a_small_change_of_config(changed, name, change):
    with Server(changed(name, change)) as server, pytest.raises(AssertionError):
        check_logprobs(server, reference(name))


@pytest.mark.parametrize(("part", "value"), [("k_norm.bias", 0), ("k_norm.weight", 1)])
def test_the_tolerance_notices_a_small_change_of_indexer(part, value, tmp_path):
    config = tiny_latent.CONFIGS["glm"]
    weights = tiny_latent.random_weights(config)
    weights[f"model.layers.0.self_attn.indexer.{part}"][:] = value

    folder = tiny_models.write_model(tmp_path, config, weights)
    with Server(folder) as server, pytest.raises(AssertionError):
        check_logprobs(server, reference("glm"))


def test_up_to_top_k_tokens_sparse_attention_is_dense_attention(tiny, changed):
    dense_config = {"model_type": "deepseek_v3", "architectures": None}
    dense = scores(changed("glm", dense_config), "glm")
    sparse = scores(tiny("glm"), "glm")

    assert np.array_equal(sparse[:TOP_K], dense[:TOP_K])
    assert sparse[TOP_K] != dense[TOP_K]


@pytest.mark.parametrize(
    "change",
    [
        {"index_topk_pattern": "FFFF"},
        {"indexer_types": None, "index_topk_pattern": "FSFS"},
        {"indexer_types": None, "index_topk_pattern": ["full", "shared", "full", "shared"]},
        {"indexer_types": None, "index_topk_freq": 2, "index_skip_topk_offset": 1},
        {"mlp_layer_types": None},
        {"first_k_dense_replace": 3},
    ],
)
def test_each_way_to_describe_the_layers_means_the_same(tiny, changed, change):
    assert np.array_equal(scores(changed("glm", change), "glm"), scores(tiny("glm"), "glm"))


@pytest.mark.parametrize("name", ["deepseek", "glm"])
def test_config_as_transformers_5_saves_it_means_the_same(tiny, changed, name):
    respelled = changed(name, {})
    (respelled / "config.json").write_text(json.dumps(reference(name)["config_as_saved"]))
    assert np.array_equal(scores(respelled, name), scores(tiny(name), name))


def test_an_fp8_cache_stays_close(tiny):
    error = np.abs(
        scores(tiny("glm"), "glm", "--kv-cache-dtype", "fp8") - scores(tiny("glm"), "glm")
    )
    assert 0 < error.mean() < reference("glm")["bf16_error_mean"]


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("deepseek", {"qk_rope_head_dim": 11}, "qk_rope_head_dim"),
        ("deepseek", {"kv_lora_rank": 2**20}, "kv_lora_rank"),
        ("deepseek", {"v_head_dim": 23}, "kv_b_proj"),
        ("deepseek", {"q_lora_rank": None}, "self_attn.q_proj"),
        ("deepseek", {"moe_layer_freq": 2}, "moe_layer_freq"),
        ("deepseek", {"scoring_func": "softmax"}, "scoring_func"),
        ("deepseek", {"rope_scaling": YARN | {"type": "linear"}}, "mscale_all_dim"),
        ("glm", {"q_lora_rank": None}, "q_lora_rank"),
        ("glm", {"index_head_dim": 8}, "index_head_dim"),
        ("glm", {"index_topk": 0}, "index_topk"),
        ("glm", {"indexer_types": ["shared", "full", "full", "full"]}, "first layer"),
        ("glm", {"indexer_types": ["full"]}, "all 4 layers"),
        ("glm", {"indexer_types": ["full", "half", "full", "full"]}, "half"),
        ("glm", {"indexer_types": ["full"] * 4}, "layers.1.self_attn.indexer.wq_b"),
        ("glm", {"indexer_types": None, "index_topk_pattern": "FSFX"}, "index_topk_pattern"),
        ("glm", {"layer_types": ["sliding_attention"] * 4}, "sliding_attention"),
        ("glm", {"indexer_rope_interleave": False}, "indexer_rope_interleave"),
        ("glm", {"mlp_bias": True}, "mlp_bias"),
    ],
)
def test_an_unknown_or_wrong_setting_is_refused_by_name(changed, name, change, named):
    result = snug("plan", changed(name, change))
    assert result.returncode == 1
    assert named in result.stderr


def planned_bytes(name, tokens, *flags):
    sizes = ["--max-model-len", tokens, "--max-total-tokens", tokens, "--max-num-seqs", 4]
    folder = shared(f"models/{name}")
    return plan(folder, *sizes, "--max-num-batched-tokens", 512, *flags)["devices"][0]["bytes"]


@pytest.mark.parametrize(("name", "size"), [("DeepSeek-V3", 70272), ("GLM-5.2-NVFP4", 95232)])
def test_the_cache_of_a_real_model_has_no_padding(name, size):
    assert planned_bytes(name, 4096)["kv_cache"] == 4096 * size
    assert planned_bytes(name, 4096, "--kv-cache-dtype", "fp8")["kv_cache"] == 4096 * size // 2


def test_scratch_grows_by_less_than_a_few_scores_for_each_token_of_context():
    short, long = (planned_bytes("GLM-5.2-NVFP4", tokens)["scratch"] for tokens in (2**12, 2**20))
    assert long - short < 16 * 2**20
