"""snug against stored transformers outputs (tools/make_reference.py)."""

import json
import shutil

import numpy as np
import openai
import pytest
import tiny_catalog
import tiny_models
from harness import LEVELS, ROOT, Server, at_level, plan, snug

REAL_CASES = [f"real-{number}" for number in range(4)]

# One BF16 step at the size of these models' leading logits: closer than that is a tie.
NEAR_TIE = {"tiny": 2**-5, "real": 2**-3}


def reference(name):
    return json.loads((ROOT / "tests" / "data" / "reference" / f"{name}.json").read_text())


def score(server, case):
    answer = server.complete(case["prompt"] + case["greedy"], max_tokens=0, echo=True, logprobs=0)
    return np.array(answer["choices"][0]["logprobs"]["token_logprobs"][1:])


def check_logprobs(server, case):
    """No further from transformers in F32 than transformers in BF16 is."""
    error = np.abs(score(server, case) - case["logprobs"])
    assert error.max() <= case["bf16_error_max"]
    assert error.mean() <= case["bf16_error_mean"]


def check_greedy(server, case, near_tie):
    """The same tokens, up to the first near-tie."""
    answer = server.complete(
        case["prompt"],
        max_tokens=len(case["greedy"]),
        temperature=0,
        ignore_eos=True,
        return_token_ids=True,
    )
    tokens = answer["choices"][0]["token_ids"]
    for at, (got, wanted) in enumerate(zip(tokens, case["greedy"], strict=True)):
        if got != wanted:
            assert case["margins"][at] < near_tie
            return


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", tiny_catalog.MODELS)
def test_tiny_model_matches_transformers(tiny, name, level):
    with Server(tiny(name), **at_level(level)) as server:
        assert f"{level} kernels" in server.log
        check_logprobs(server, reference(name))
        check_greedy(server, reference(name), NEAR_TIE["tiny"])


@pytest.mark.parametrize("name", tiny_models.CONFIGS)
def test_config_as_transformers_5_saves_it_means_the_same(tiny, name, tmp_path):
    case = reference(name)
    respelled = shutil.copytree(tiny(name), tmp_path / "model")
    assert "rope_parameters" in case["config_as_saved"]
    (respelled / "config.json").write_text(json.dumps(case["config_as_saved"]))

    with Server(tiny(name)) as original, Server(respelled) as server:
        assert np.array_equal(score(server, case), score(original, case))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("llama3", {"rope_scaling": None}),
        ("llama", {"rope_theta": 11000.0}),
        ("mistral", {"sliding_window": 38}),
        ("smollm3", {"no_rope_layers": [1, 1, 1]}),
        ("qwen2-window", {"max_window_layers": 2}),
    ],
)
def test_the_tolerance_notices_a_small_change_of_model(name, change, tmp_path):
    folder = tiny_models.write_model(tmp_path, tiny_models.CONFIGS[name] | change)
    with Server(folder) as server, pytest.raises(AssertionError):
        check_logprobs(server, reference(name))


def test_shards_give_the_same_model(tiny, tmp_path):
    sharded = tiny_models.write_model(tmp_path, tiny_models.CONFIGS["qwen2"], shards=3)
    case = reference("qwen2")
    with Server(tiny("qwen2")) as whole, Server(sharded) as server:
        assert np.array_equal(score(server, case), score(whole, case))


def test_fused_tensors_may_have_different_types(tmp_path):
    config = tiny_models.CONFIGS["llama"]
    weights = tiny_models.random_weights(config)
    wide = {
        name: (weights.pop(name).view(np.uint32) & 0xFFFF0000).view(np.float32)
        for name in list(weights)
        if "k_proj" in name or "gate_proj" in name
    }
    tiny_models.write_model(tmp_path, config, weights)
    (tmp_path / "model.safetensors").rename(tmp_path / "narrow.safetensors")
    tiny_models.write_safetensors(tmp_path / "wide.safetensors", wide, "float32")
    files = dict.fromkeys(weights, "narrow.safetensors") | dict.fromkeys(wide, "wide.safetensors")
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))

    with Server(tmp_path) as server:
        check_logprobs(server, reference("llama"))


@pytest.mark.parametrize("stored", ["both", "head"])
def test_a_tied_head_is_counted_once_under_either_name(tiny, stored, tmp_path):
    config = tiny_models.CONFIGS["qwen3"]
    weights = tiny_models.random_weights(config)
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    if stored == "head":
        del weights["model.embed_tokens.weight"]
    tiny_models.write_model(tmp_path, config, weights)

    counted = [plan(model)["devices"][0]["bytes"]["weights"] for model in (tmp_path, tiny("qwen3"))]
    assert counted[0] == counted[1]
    with Server(tmp_path) as server:
        check_logprobs(server, reference("qwen3"))


def test_an_untied_head_that_is_missing_is_named(tmp_path):
    config = tiny_models.CONFIGS["qwen3"]
    untied = config | {"tie_word_embeddings": False}
    result = snug(
        "serve", tiny_models.write_model(tmp_path, untied, tiny_models.random_weights(config))
    )
    assert result.returncode == 1
    assert "lm_head.weight" in result.stderr and "tie_word_embeddings" in result.stderr


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"hidden_act": "gelu"}, "gelu"),
        ({"rope_scaling": {"rope_type": "longrope"}}, "longrope"),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "low_freq_factor"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"rope_parameters": {"full_attention": {"rope_theta": 5}}}, "each type of layer"),
        ({"rope_scaling": "yarn"}, "rope_scaling"),
        ({"layer_types": ["linear_attention"] * 3}, "linear_attention"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "bitsandbytes"),
        ({"num_key_value_heads": 4}, "num_key_value_heads"),
        ({"head_dim": 13}, "head_dim"),
        ({"hidden_size": "72"}, "hidden_size"),
        ({"hidden_size": 2**40}, "hidden_size"),
        ({"num_hidden_layers": 0}, "num_hidden_layers"),
        ({"num_hidden_layers": 4}, "model.layers.3.input_layernorm.weight"),
        ({"attention_bias": True}, "model.layers.0.self_attn.q_proj.bias"),
        ({"intermediate_size": 110}, "[109, 72]"),
    ],
)
def test_an_unknown_or_wrong_setting_is_refused_by_name(tiny, change, named, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    (folder / "config.json").write_text(json.dumps(tiny_models.CONFIGS["llama"] | change))

    result = snug("plan", folder)
    assert result.returncode == 1
    assert named in result.stderr


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model_type": "mamba", "architectures": ["MambaForCausalLM"]}, "MambaForCausalLM"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"model_type": None}, "model_type"),
    ],
)
def test_an_unknown_family_is_estimated_and_refused_by_name(tiny, change, named, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    (folder / "config.json").write_text(json.dumps(tiny_models.CONFIGS["llama"] | change))

    estimate = plan(folder)
    assert estimate["estimated"] and named in estimate["models"][0]["cannot_run"]
    assert "snug cannot run it" in snug("plan", folder).stdout
    for figure in ("checkpoint_bytes", "kv_bytes_per_token"):
        assert estimate["models"][0][figure] == plan(tiny())["models"][0][figure]

    result = snug("serve", folder, "--port", 0)
    assert result.returncode == 1
    assert named in result.stderr


@pytest.mark.slow
def test_real_model_matches_transformers(real_model):
    with Server(real_model) as server:
        for case in map(reference, REAL_CASES):
            assert server.post("/tokenize", messages=case["messages"])["tokens"] == case["prompt"]
            check_logprobs(server, case)
            check_greedy(server, case, NEAR_TIE["real"])


@pytest.mark.slow
def test_real_model_streams_a_sensible_answer_to_the_official_client(real_model):
    with Server(real_model) as server:
        chunks = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none").chat.completions.create(
            model="any",
            messages=[{"role": "user", "content": "What is the capital of France?"}],
            temperature=0,
            max_tokens=200,
            stream=True,
        )
        choices = [chunk.choices[0] for chunk in chunks]

    assert len(choices) > 3
    assert "Paris" in "".join(choice.delta.content or "" for choice in choices)
    assert choices[-1].finish_reason == "stop"
