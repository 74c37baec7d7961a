"""Shards that hold only vision towers or speculation layers are never downloaded, nor missed."""

import json
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import tiny_hybrid
import tiny_models
from harness import Server, plan, snug
from mock_hub import MockHub, files_in

NAME = "org/model"
INDEX = "model.safetensors.index.json"
TEXT, MIXED, VISION, SPECULATION = (f"model-0000{i}-of-00004.safetensors" for i in range(1, 5))


def write_shards(folder, weights, shard_of):
    (folder / "model.safetensors").unlink()
    weight_map = {name: shard_of(name) for name in weights}
    for shard in set(weight_map.values()):
        held = {name: weights[name] for name in weights if weight_map[name] == shard}
        tiny_models.write_safetensors(folder / shard, held, "bfloat16")
    (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    return files_in(folder)


def multimodal_shard(name):
    if name.startswith(("lm_head", "model.visual.merger")):
        return MIXED
    if name.startswith("model.visual."):
        return VISION
    return SPECULATION if name.startswith("mtp.") else TEXT


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    config = tiny_hybrid.CONFIGS["qwen3.5"]
    folder = tiny_hybrid.write_model(tmp_path_factory.mktemp("multimodal"), config)
    return write_shards(folder, tiny_hybrid.random_weights(config), multimodal_shard)


@pytest.fixture
def hub(tmp_path, files):
    with MockHub(tmp_path / "home") as hub:
        hub.publish(NAME, files)
        yield hub


def pull(hub):
    result = snug("pull", NAME, env=hub.env)
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip())


def shards_in(folder):
    return {path.name for path in folder.glob("*.safetensors")}


def tensor_bytes(files, shards):
    return sum(len(files[s]) - 8 - int.from_bytes(files[s][:8], "little") for s in shards)


def logprobs(model, **options):
    with Server(model, **options) as server:
        answer = server.complete("Hello there", max_tokens=0, echo=True, logprobs=0)
    return answer["choices"][0]["logprobs"]["token_logprobs"]


@pytest.mark.parametrize("lacks", [set(), {"X-Repo-Commit", "listing"}], ids=["hub", "mirror"])
def test_pull_leaves_out_unused_shards_and_takes_a_mixed_one_whole(hub, files, lacks):
    hub.lacks = lacks
    folder = pull(hub)

    assert shards_in(folder) == {TEXT, MIXED}
    assert (folder / MIXED).read_bytes() == files[MIXED]
    assert not hub.downloads(VISION) and not hub.downloads(SPECULATION)


def test_serve_leaves_them_out_and_the_copy_runs_offline_and_as_a_folder(hub, tiny):
    whole = logprobs(tiny("qwen3.5"))
    assert logprobs(NAME, env=hub.env) == whole
    assert not hub.downloads(VISION) and not hub.downloads(SPECULATION)

    assert logprobs(NAME, env=hub.env | {"HF_HUB_OFFLINE": "1"}) == whole
    assert logprobs(pull(hub)) == whole


def test_the_copy_counts_as_complete_when_the_hub_refuses(hub):
    folder = pull(hub)
    hub.spoil("config.json", on="HEAD", status=503)

    result = snug("pull", NAME, env=hub.env)
    assert (result.returncode, result.stdout.strip()) == (0, str(folder))
    assert "using the cached copy" in result.stderr


def test_a_plan_counts_every_header_it_can_read_and_loads_the_same(hub, files):
    folder = pull(hub)
    online, local = plan(NAME, env=hub.env), plan(folder)

    everything = tensor_bytes(files, [TEXT, MIXED, VISION, SPECULATION])
    assert online["models"][0]["checkpoint_bytes"] == everything
    assert local["models"][0]["checkpoint_bytes"] == tensor_bytes(files, [TEXT, MIXED])
    assert online["devices"][0]["bytes"]["weights"] == local["devices"][0]["bytes"]["weights"]


@pytest.mark.parametrize("shard", [TEXT, MIXED])
def test_a_needed_shard_is_still_missed(hub, shard):
    folder = pull(hub)
    (folder / shard).unlink()

    for model in (folder, NAME):
        result = snug("plan", model, env=hub.env | {"HF_HUB_OFFLINE": "1"})
        assert result.returncode == 1
        assert f"{shard}: this shard is missing" in result.stderr


def test_huggingface_hub_then_fetches_only_what_was_left_out(hub, files):
    folder = pull(hub)
    huggingface_hub.snapshot_download(NAME, cache_dir=hub.cache, endpoint=hub.url, token=False)

    assert files_in(folder) == files
    assert [len(hub.downloads(shard)) for shard in (TEXT, MIXED, VISION, SPECULATION)] == [1] * 4


def test_a_header_overrules_an_index_that_hides_a_needed_tensor(hub, files):
    index = json.loads(files[INDEX])
    del index["weight_map"]["lm_head.weight"]
    hub.publish(NAME, files | {INDEX: json.dumps(index).encode()})

    assert shards_in(pull(hub)) == {TEXT, MIXED}


def test_without_an_index_every_shard_comes(hub, files):
    hub.publish(NAME, {name: data for name, data in files.items() if name != INDEX})
    assert len(shards_in(pull(hub))) == 4


def test_an_unknown_family_comes_whole(hub, files):
    config = json.loads(files["config.json"]) | {"model_type": "unheard_of"}
    hub.publish(NAME, files | {"config.json": json.dumps(config).encode()})
    assert len(shards_in(pull(hub))) == 4


def test_layers_past_the_last_are_left_out(hub, tmp_path):
    config = tiny_models.CONFIGS["llama"]
    weights = tiny_models.random_weights(config)
    weights |= {f"model.layers.{n}.eh_proj.weight": np.ones((4, 4), np.float32) for n in (3, 10)}

    def shard_of(name):
        return f"layer-{name.split('.')[2]}.safetensors" if ".layers." in name else TEXT

    folder = tiny_models.write_model(tmp_path / "model", config)
    hub.publish(NAME, write_shards(folder, weights, shard_of))
    assert shards_in(pull(hub)) == {TEXT, *(f"layer-{n}.safetensors" for n in range(3))}
