"""snug plan --on: its grammar, the GPU layout, and how layers are split."""

import json

import pytest
import tiny_models
from harness import MIB, Server, plan, snug

GIB = 1 << 30
WIDTH, FFN, VOCAB, LAYERS = 4096, 14336, 32000, 32

# 13.5 GiB in BF16, with 8 KV heads of 128.
CONFIG = tiny_models.llama(
    vocab_size=VOCAB,
    hidden_size=WIDTH,
    intermediate_size=FFN,
    num_hidden_layers=LAYERS,
    num_attention_heads=32,
    num_key_value_heads=8,
    max_position_embeddings=131072,
)
MATRIX_VALUES = LAYERS * WIDTH * (2 * WIDTH + 2 * 1024 + 3 * FFN)
MATRIX_ROWS = LAYERS * (3 * WIDTH + 2 * 1024 + 2 * FFN)
VOCABULARY_BYTES = 2 * VOCAB * WIDTH
NORM_BYTES = (2 * LAYERS + 1) * WIDTH * 4
KV_BYTES = LAYERS * 2 * 1024 * 2


def config_only(folder, **changes):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    return folder


@pytest.fixture
def model(tmp_path):
    return config_only(tmp_path / "model")


@pytest.fixture
def on(model):
    return lambda line: plan(model, "--on", *line.split())


def holders(result):
    return [device for device in result["devices"] if device["stages"]]


def layer_counts(result):
    return [d["stages"][0]["layers"][1] - d["stages"][0]["layers"][0] for d in holders(result)]


def summaries(result):
    assert all(snug("plan", *remedy["args"]).returncode == 0 for remedy in result["remedies"])
    return [remedy["summary"] for remedy in result["remedies"]]


L4 = 22565 * MIB


@pytest.mark.parametrize(
    ("specs", "devices"),
    [
        (["2xL4"], [("L4", 0, L4), ("L4", 0, L4), ("cpu", 0, None)]),
        (["2 X 1 x l-4"], [("L4", 0, L4), ("cpu", 0, None), ("L4", 1, L4), ("cpu", 1, None)]),
        (["rtx 4090:20GiB+cpu:32GB"], [("RTX4090", 0, 20 * GIB), ("cpu", 0, 32 * 10**9)]),
        (["gpu:1.5G+L4"], [("gpu", 0, 1536 * MIB), ("L4", 0, L4), ("cpu", 0, None)]),
        (["2xMac 64gb"], [("mac-64GB", 0, 48 * GIB), ("mac-64GB", 1, 48 * GIB)]),
        (["cpu:16GiB", "GB10:100G"], [("cpu", 0, 16 * GIB), ("GB10", 1, 100 * GIB)]),
    ],
)
def test_the_grammar(model, specs, devices):
    result = plan(model, *(word for spec in specs for word in ("--on", spec)))
    assert [(d["name"], d["machine"], d["limit_bytes"]) for d in result["devices"]] == devices


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan --on L5", "there is no device 'L5'; give one of RTX3090"),
        ("plan --on gpu", "gpu:16GiB"),
        ("plan --on L4:24", "add a unit"),
        ("plan --on L4:", "not a size"),
        ("plan --on L4+", "there is no device ''"),
        ("plan --on 8xL4:176GiB", "give what is free on each"),
        ("plan --on 0xL4", "1 or more"),
        ("plan --on 2x2x2xL4", "there is no device '2xL4'"),
        ("plan --on 99999999999x99999999999xL4", "over 256 devices"),
        ("plan --on L4+L4+L4+L4+L4", "at most 4 kinds"),
        ("plan --on mac-64GB+cpu:64GiB", "one memory"),
        ("plan --on 2xL4 --tp 2 --pp 2", "need 4 devices"),
        ("plan --on 33xL4 --tp 33", "only 32 attention heads"),
        ("plan --on 40xL4 --pp 33", "32 layers"),
        ("plan --on L4 --device cpu", "leave --device out"),
        ("plan --quantization int2", "int8|int4"),
        ("plan other --served-model-name one", "names one model"),
        ("serve --on L4", "does not take --on"),
        ("run --pp 2", "error: --pipeline-parallel-size needs 2 devices"),
        ("plan --on L4 --tp 2", "error: --tensor-parallel-size needs 2 devices"),
    ],
)
def test_wrong_usage_is_named(model, line, message):
    command, *rest = line.split()
    result = snug(command, model, *rest)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("changes", "flags", "bytes_per_32", "stated"),
    [
        ({}, [], 64, None),
        ({}, ["--quantization", "int8"], 34, "Q8_0"),
        ({}, ["--quantization", "int4"], 18, "Q4_0"),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, [], 34, "FP8 weights become"),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, [], 18, None),
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, [], 20, "Q4_1"),
    ],
)
def test_a_gpu_holds_weights_in_ggml_blocks(changes, flags, bytes_per_32, stated, tmp_path):
    folder = config_only(tmp_path / "model", quantization_config=changes or None)
    result = plan(folder, "--on", "L4", *flags)
    card, conversions = result["devices"][0], result["models"][0]["conversions"]

    vocabulary = VOCABULARY_BYTES // 64 * (34 if flags else 64)
    expected = MATRIX_VALUES // 32 * bytes_per_32 + 2 * vocabulary + NORM_BYTES
    if changes.get("quant_algo") == "NVFP4":
        expected += 4 * MATRIX_ROWS  # ggml's blocks have no room for the tensor's scale.
    assert card["bytes"]["weights"] == expected
    assert [stated in conversion for conversion in conversions] == ([True] if stated else [])
    assert card["bytes"]["runtime"] == card["driver_allowance_bytes"] == 512 * MIB


@pytest.mark.parametrize("spelling", ["fp8", "fp8_e4m3", "fp8_e5m2"])
@pytest.mark.parametrize(("device", "bytes_per_32"), [("L4", 34), ("cpu:32GiB", 32)])
def test_an_8_bit_cache(on, spelling, device, bytes_per_32):
    result = on(f"{device} --kv-cache-dtype {spelling}")
    [model] = result["models"]

    assert (model["kv_cache_dtype"], model["kv_bytes_per_token"]) == ("fp8", KV_BYTES // 2)
    values = model["kv_tokens"] * KV_BYTES // 2
    assert result["devices"][0]["bytes"]["kv_cache"] == values // 32 * bytes_per_32


def test_serve_takes_an_8_bit_cache(tiny):
    with Server(tiny(), "--kv-cache-dtype", "fp8") as server:
        assert server.http.get("/plan").json()["models"][0]["kv_cache_dtype"] == "fp8"
        answer = server.complete("Hi", max_tokens=5, ignore_eos=True)
    assert answer["usage"]["completion_tokens"] == 5


def test_a_gpu_is_filled_and_a_host_is_not(on):
    [card] = holders(on("L4"))

    # A GPU's pool grows by 256 tokens at a time.
    assert 0 <= card["limit_bytes"] - card["total_bytes"] < 257 * KV_BYTES
    assert on("cpu:64GiB")["models"][0]["kv_tokens"] == 2 * GIB // KV_BYTES


def test_like_cards_get_like_ranges_and_unlike_cards_do_not(on):
    assert layer_counts(on("4xL4")) == [8] * 4
    assert layer_counts(on("gpu:24GiB+gpu:8GiB")) in ([25, 7], [26, 6])


def test_ranks_stay_inside_a_machine_unless_they_cannot(on):
    assert on("2x2xL4")["models"][0]["tensor_parallel_size"] == 1

    inside = holders(on("2x3xL4 --tp 2"))
    assert [(d["machine"], d["stages"][0]["layers"]) for d in inside] == (
        [(0, [0, 16])] * 2 + [(1, [16, 32])] * 2
    )
    assert [device["machine"] for device in holders(on("2x2xL4 --tp 4"))] == [0, 0, 1, 1]


@pytest.mark.parametrize(("ranks", "heads_each"), [(4, 2), (16, 1)])
def test_a_rank_holds_at_least_one_kv_head(on, ranks, heads_each):
    result = on(f"{ranks}xL4 --tp {ranks}")
    cache = result["models"][0]["kv_tokens"] * KV_BYTES // 8 * heads_each
    assert [device["bytes"]["kv_cache"] for device in holders(result)] == [cache] * ranks


def test_a_shorter_pipeline_takes_the_largest_devices(on):
    chosen = holders(on("A10:8GiB+L4+gpu:4GiB+A40 --pp 2"))
    assert [device["name"] for device in chosen] == ["L4", "A40"]


def test_a_tied_head_is_held_at_both_ends_of_a_pipeline(tmp_path):
    tied = config_only(tmp_path / "tied", tie_word_embeddings=True)

    def weights(cards):
        return sum(device["bytes"]["weights"] for device in holders(plan(tied, "--on", cards)))

    assert weights("2xL4") - weights("L4") == VOCABULARY_BYTES


def test_a_cpu_takes_only_what_the_gpu_cannot(on):
    assert layer_counts(on("L4+cpu:64GiB")) == [32]
    assert not on("gpu:8GiB")["fits"]

    card, cpu = holders(on("gpu:8GiB+cpu:64GiB"))
    layer_bytes = (2 * MATRIX_VALUES + 2 * GIB) // LAYERS
    assert cpu["name"] == "cpu" and card["limit_bytes"] - card["total_bytes"] < layer_bytes


def test_a_host_that_is_too_small_is_named(on):
    assert "it is the host" in on("L4+cpu:64MiB")["reason"]


def test_models_share_one_budget_in_any_order(model, tmp_path):
    small = config_only(tmp_path / "small", num_hidden_layers=8)
    flags = ["--on", "A40", "--max-model-len", 8192, "--max-total-tokens", 8192]
    alone = [holders(plan(each, *flags))[0]["bytes"] for each in (model, small)]
    [both] = holders(plan(model, small, *flags))

    assert both["bytes"]["weights"] == sum(parts["weights"] for parts in alone)
    assert both["bytes"]["scratch"] == max(parts["scratch"] for parts in alone)

    forward, backward = (plan(*pair, "--on", "2xL4") for pair in [(model, small), (small, model)])
    assert forward["models"] == backward["models"][::-1]


def test_remedies_come_best_first(on):
    found = summaries(on("gpu:16GiB --max-model-len 20K"))
    assert [summary.split()[0] for summary in found] == ["shorten", "keep", "quantize", "add"]

    assert "let snug split the layers over the devices, as a pipeline" in summaries(
        on("2xgpu:10GiB --pp 1")
    )
    assert summaries(on("L4 --memory 12GiB"))[-1].startswith("allow")


def test_tensor_parallelism_is_a_remedy_where_layers_are_too_coarse(tmp_path):
    one_layer = config_only(tmp_path / "model", num_hidden_layers=1, intermediate_size=2**19)
    assert "share each layer between 2 devices" in summaries(plan(one_layer, "--on", "2xgpu:9GiB"))


def test_the_added_devices_are_the_fewest(on):
    result = on("2x3xgpu:2GiB")
    added = int(summaries(result)[-1].split()[1])

    assert added > 3
    assert not on(f"{6 + added - 1}xgpu:2GiB")["fits"]


def test_quantization_is_a_remedy_on_this_machine_too(model):
    assert "quantize the weights to int8" in summaries(plan(model, "--memory", "10GiB"))


def test_that_many_sequences_of_the_largest_context_fit(on):
    [model] = on("2xH100")["models"]
    context, count = model["largest_context"], model["largest_context_sequences"]

    assert context == 131072 and count > 1
    for sequences, fits in [(count, True), (count + 1, False)]:
        flags = f"--max-model-len {context} --max-total-tokens {sequences * context}"
        assert on(f"2xH100 {flags}")["fits"] == fits


def test_the_decode_ceiling_follows_the_bandwidth(on):
    def ceiling(line):
        return on(line)["models"][0]["decode_ceiling"]

    read = 2 * MATRIX_VALUES + VOCABULARY_BYTES + NORM_BYTES
    assert ceiling("L4") == ceiling("4xL4") == pytest.approx(300e9 / read)
    assert ceiling("4xL4 --tp 4") == pytest.approx(4 * 300e9 / read, rel=0.001)
    assert ceiling("gpu:24GiB") is None


def test_the_table_has_a_short_line_for_each_device(model):
    lines = snug("plan", model, "--on", "4x4xA40").stdout.splitlines()
    rows = [line for line in lines if " A40 " in line]
    assert len(rows) == 16 and all("#" in row and len(row) <= 100 for row in rows)
