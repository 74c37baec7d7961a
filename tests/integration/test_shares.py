"""Tensor-parallel ranks on the CPU, against transformers and against one process."""

import json
import random
import re

import gguf
import numpy as np
import pytest
import tiny_catalog
import tiny_experts
import tiny_formats
import tiny_models
from gguf import GGMLQuantizationType as Type
from gguf_writing import BLOCK_TYPES, convert, write
from harness import Server, plan, snug
from share_support import (
    DENSE_IN_BLOCKS,
    FLOAT_FORMATS,
    IN_FLOATS,
    IN_INTEGERS,
    TOKENS,
    gguf_file,
    run,
    tokens_of,
)
from test_gguf_models import BLOCK_ERROR
from test_models import reference, score

# Sums in another order move some rounded values by one step. With activations in F32 only the cache
# is rounded, and with them in BF16 the ranks must still be closer than transformers is in BF16.
F32_ERROR = 0.001
BF16_ERROR = reference("llama")["bf16_error_mean"] / 2

every_size = pytest.mark.parametrize(
    "tp", [pytest.param(2, marks=pytest.mark.slow), 3, pytest.param(4, marks=pytest.mark.slow)]
)


def check_agrees(model, tolerance, *flags, sizes=(2, 3, 4), env=None):
    alone = run(model, 1, *flags, env=env).values
    for tp in sizes:
        assert np.abs(run(model, tp, *flags, env=env).values - alone).mean() < tolerance, tp


def check_matches_transformers(model, case, tp, pp=1):
    got = run(model, tp, pp=pp, tokens=tokens_of(case)).values
    error = np.abs(got - case["logprobs"])
    assert error.max() <= case["bf16_error_max"]
    assert error.mean() <= case["bf16_error_mean"]
    return got


def test_one_rank_of_the_driver_is_the_server(tiny):
    case = reference("llama")
    with Server(tiny()) as server:
        served = score(server, case)
    assert run(tiny(), 1, tokens=tokens_of(case)).values == pytest.approx(served, abs=1e-5)


@every_size
@pytest.mark.parametrize("name", tiny_catalog.MODELS)
def test_every_family_and_format_matches_transformers(tiny, name, tp):
    check_matches_transformers(tiny(name), reference(name), tp)


@pytest.mark.slow
@pytest.mark.parametrize("name", tiny_catalog.MODELS)
def test_a_pipeline_of_groups_changes_no_bit(tiny, name):
    assert np.array_equal(run(tiny(name), 2, pp=2).values, run(tiny(name), 2).values)


@pytest.mark.parametrize("name", ["llama3", "qwen3.5-moe", "deepseek", "glm"])
def test_a_gguf_file_matches_transformers(tiny, name, tmp_path):
    model = write(tmp_path / "model.gguf", *convert(tiny(name)))
    check_matches_transformers(model, reference(name), 3)


@pytest.mark.slow
@pytest.mark.parametrize(("tp", "pp"), [(2, 1), (3, 2), (4, 1)])
def test_a_real_model_matches_transformers(real_model, tp, pp):
    check_matches_transformers(real_model, reference("real-0"), tp, pp)


def test_a_rank_without_heads_passes_on_the_same_selection(tiny):
    """The driver compares what the ranks pass on. Five heads leave the fourth rank none."""
    check_matches_transformers(tiny("glm"), reference("glm"), 4, 4)


def test_an_embedding_matches_transformers(tmp_path):
    case = reference("embedder")
    hidden = run(tiny_models.write_embedder(tmp_path), 3, pp=2, tokens=case["prompts"][0]).values
    assert hidden / np.linalg.norm(hidden) @ case["embeddings"][0] > 0.9999


@pytest.mark.parametrize("name", IN_FLOATS)
def test_wide_layers_agree_with_one_process(name, tmp_path):
    check_agrees(IN_FLOATS[name](tmp_path), BF16_ERROR)


@pytest.mark.slow
@pytest.mark.parametrize("name", IN_FLOATS)
def test_wide_layers_agree_closely_with_activations_in_f32(name, tmp_path):
    env = {"SNUG_CPU_KERNELS": "reference"}
    check_agrees(IN_FLOATS[name](tmp_path), F32_ERROR, sizes=[3], env=env)


@pytest.mark.parametrize("name", IN_INTEGERS)
def test_wide_layers_in_blocks_agree_with_one_process(name, tmp_path):
    check_agrees(IN_INTEGERS[name](tmp_path), BLOCK_ERROR)


@pytest.mark.slow
@pytest.mark.parametrize("kind", BLOCK_TYPES, ids=lambda kind: kind.name)
def test_every_type_of_block(kind, tmp_path):
    model = gguf_file(tiny_models.plain_writer(DENSE_IN_BLOCKS), lambda _: kind)(tmp_path)
    check_agrees(model, BLOCK_ERROR)


@pytest.mark.parametrize("flag", ["--quantization=int8", "--quantization=int4"])
def test_quantizing_while_loading(flag, tmp_path):
    config = DENSE_IN_BLOCKS | {"head_dim": 20}
    check_agrees(tiny_models.write_model(tmp_path, config), BLOCK_ERROR, flag)


def test_an_8_bit_cache(tiny):
    check_agrees(tiny("qwen2-window"), BLOCK_ERROR, "--kv-cache-dtype=fp8", sizes=[3])


# Halves of everything are whole blocks.
EVEN = {"hidden_size": 256, "intermediate_size": 512, "head_dim": 128, "vocab_size": 302}
EVEN |= {"num_attention_heads": 4, "num_hidden_layers": 2}
EVEN_DENSE = tiny_models.llama(**EVEN)

# Reading the count adds to it.
COUNT_BYTES = 200


def stored_sizes(model):
    if model.suffix == ".gguf":
        return {tensor.name: tensor.n_bytes for tensor in gguf.GGUFReader(model).tensors}

    data = (model / "model.safetensors").read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    header.pop("__metadata__", None)
    return {name: np.diff(entry["data_offsets"])[0] for name, entry in header.items()}


def check_read(model, tp, fraction):
    """`fraction(name, rank)` is how much of a tensor the rank needs."""
    read = run(model, tp).read
    if not any(read):
        pytest.skip("this system does not count the bytes that a process reads")

    for rank, got in enumerate(read):
        needed = sum(size * fraction(name, rank) for name, size in stored_sizes(model).items())
        assert needed <= got <= needed + COUNT_BYTES


@pytest.mark.parametrize("form", ["plain", "block", "ct-nvfp4", "gguf"])
def test_a_rank_reads_its_half_of_each_matrix(form, tmp_path):
    if form == "gguf":
        model = gguf_file(tiny_models.plain_writer(EVEN_DENSE), lambda _: Type.Q4_K)(tmp_path)
    elif form == "plain":
        model = tiny_models.write_model(tmp_path, EVEN_DENSE)
    else:
        model = tiny_formats.dense_writer(EVEN_DENSE, form)(tmp_path, False)

    def fraction(name, _):
        if "input_global_scale" in name:
            return 0
        return 1 if re.search("norm|global_scale", name) else 1 / 2

    check_read(model, 2, fraction)


def test_a_rank_reads_its_own_experts_and_a_whole_kv_head(tmp_path):
    config = tiny_experts.CONFIGS["mixtral"] | {"num_attention_heads": 4, "vocab_size": 304}
    model = tiny_experts.plain_writer(config)(tmp_path, False)

    def fraction(name, rank):
        if expert := re.search(r"experts\.(\d+)", name):
            return int(expert[1]) // 2 == rank
        if re.search("[kv]_proj", name):
            return 1 / 2
        return 1 if re.search(r"norm|gate\.", name) else 1 / 4

    check_read(model, 4, fraction)


def test_ranks_sum_a_row_twice_in_a_layer_and_once_for_the_embedding(tiny):
    width, padded_width = 72, 112  # In a layer, the CPU's rows are summed where they lie.
    assert run(tiny(), 2).summed == [len(TOKENS) * (padded_width * 2 * 3 + width)] * 2


def test_the_plan_counts_each_ranks_own_share(tmp_path):
    """Eight KV heads go to three ranks as three, three and two."""
    config = tiny_models.llama(num_attention_heads=8, num_key_value_heads=8, head_dim=64)
    result = plan(tiny_models.write_model(tmp_path, config), "--on", "3xcpu:4GiB", "--tp", 3)

    head = result["models"][0]["kv_tokens"] * 3 * 2 * 64 * 2
    caches = [device["bytes"]["kv_cache"] for device in result["devices"]]
    assert caches == [3 * head, 3 * head, 2 * head]


@pytest.mark.parametrize("form", ["awq", "gptq"])
def test_formats_that_are_only_planned_are_halved_too(form, tmp_path):
    model = tiny_formats.dense_writer(EVEN_DENSE | {"vocab_size": 320}, form)(tmp_path, False)

    def weights(tp):
        return plan(model, "--on", f"{tp}xL4", "--tp", tp)["devices"][0]["bytes"]["weights"]

    assert weights(2) == pytest.approx(weights(1) / 2, rel=0.02)


def test_more_ranks_than_heads_are_refused(tiny):
    result = snug("plan", tiny(), "--on", "7xL4", "--tp", 7)
    assert result.returncode == 2
    assert "only 6 attention heads" in result.stderr and "pass 6 or less" in result.stderr


def random_config(rng):
    kv_heads, group = rng.randint(1, 5), rng.randint(2, 3)
    return tiny_models.llama(
        num_hidden_layers=1,
        hidden_size=rng.choice([64, 144]),
        num_key_value_heads=kv_heads,
        num_attention_heads=kv_heads * group,
        head_dim=rng.choice([16, 48, 80]),
        intermediate_size=16 * rng.randint(1, 50),
        attention_bias=rng.random() < 0.5,
        tie_word_embeddings=rng.random() < 0.5,
    )


@pytest.mark.parametrize("seed", range(8))
def test_any_number_of_ranks_up_to_the_heads(seed, tmp_path):
    rng = random.Random(seed)
    config = random_config(rng)
    model = tiny_formats.dense_writer(config, rng.choice(FLOAT_FORMATS))(tmp_path, False)
    check_agrees(model, BF16_ERROR, sizes=[rng.randint(2, config["num_attention_heads"])])


def test_a_later_rank_may_hold_more_than_the_first(tmp_path):
    """The second of three begins and ends inside a block."""
    config = tiny_models.llama(hidden_size=768, head_dim=48, num_key_value_heads=3)
    config |= {"intermediate_size": 384, "vocab_size": 300}
    model = tiny_formats.dense_writer(config, "block")(tmp_path, False)

    result = plan(model, "--on", "3xL4", "--tp", 3)
    first, second, _ = (d["bytes"]["weights"] for d in result["devices"] if d["stages"])
    assert second > first
