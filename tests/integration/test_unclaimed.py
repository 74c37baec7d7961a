"""Stored tensors that the config leaves out earn one warning, unless they are harmless."""

import numpy as np
import pytest
import tiny_catalog
import tiny_models
from harness import Server

LLAMA = tiny_models.CONFIGS["llama"]
ONE = np.ones(1, np.float32)


def warnings(folder):
    with Server(folder) as server:
        return [line for line in server.log.splitlines() if "stored tensors" in line]


@pytest.mark.parametrize("name", tiny_catalog.MODELS)
def test_every_family_and_format_claims_its_tensors(tiny, name):
    assert warnings(tiny(name)) == []


@pytest.mark.parametrize(
    ("stored", "declared", "count", "first"),
    [
        ({}, {"num_hidden_layers": 1}, 18, "model.layers.1.input_layernorm.weight"),
        (
            {},
            {"num_hidden_layers": 1, "num_nextn_predict_layers": 1},
            9,
            "model.layers.2.input_layernorm.weight",
        ),
        ({"tie_word_embeddings": False}, {"tie_word_embeddings": True}, 1, "lm_head.weight"),
        ({"attention_bias": True}, {}, 12, "model.layers.0.self_attn.k_proj.bias"),
    ],
)
def test_what_the_config_denies_is_named_and_counted(stored, declared, count, first, tmp_path):
    weights = tiny_models.random_weights(LLAMA | stored)
    (warning,) = warnings(tiny_models.write_model(tmp_path, LLAMA | declared, weights))

    assert f"without {count} of" in warning and f"'{first}'" in warning


def test_harmless_tensors_pass_in_silence(tmp_path):
    config = LLAMA | {"tie_word_embeddings": True, "num_nextn_predict_layers": 1}
    weights = tiny_models.random_weights(config)
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    weights["model.layers.0.mlp.shared_experts.up_proj.weight"] = np.ones((0, 4), np.float32)

    for name in ("rotary_emb.inv_freq", "q_proj.input_scale", "k_proj.k_scale", "v_scale"):
        weights[f"model.layers.0.self_attn.{name}"] = ONE
    for name in ("model.visual.norm.weight", "mtp.fc.weight", "model.layers.3.eh_proj.weight"):
        weights[name] = ONE

    assert warnings(tiny_models.write_model(tmp_path, config, weights)) == []
