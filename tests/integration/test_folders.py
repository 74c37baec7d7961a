"""Checkpoints in folders, against the safetensors library and as they get damaged."""

import json
import os
import resource
import shutil
import subprocess

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from harness import driver

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1234\n"


def list_tensors(model, **options):
    command = [driver("list_tensors"), model, "--read"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def tensors_in(folder, **options):
    result = list_tensors(folder, **options)
    assert result.returncode == 0, result.stderr
    return {line.pop("name"): line for line in map(json.loads, result.stdout.splitlines())}


def reference_tensors(*paths):
    return {
        name: {"dtype": tensor["dtype"], "shape": tensor["shape"], "hex": tensor["data"].hex()}
        for path in paths
        for name, tensor in safetensors.deserialize(path.read_bytes())
    }


def refusal(model):
    result = list_tensors(model)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    return result.stderr


def save(path, *names):
    tensors = {name: np.arange(len(name) * 6, dtype=np.float32).reshape(-1, 3) for name in names}
    safetensors.numpy.save_file(tensors, path)
    return path


def write_index(folder, shards):
    weight_map = {f"tensor{i}": shard for i, shard in enumerate(shards)}
    index = {"metadata": {"total_size": 1}, "weight_map": weight_map}
    (folder / INDEX).write_text(json.dumps(index))


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "my modèle"
    path.mkdir()
    (path / "config.json").write_text("{}")
    return path


def test_tensors_equal_those_of_the_library(folder):
    random = np.random.default_rng(0)
    dtypes = ["f2", "f4", "f8", "c8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
    shapes = [(), (0,), (3, 0, 2), (1001,), (2, 3, 1, 2, 1, 2)]
    tensors = {
        f'é "{dtype}"\\\t{shape}': np.array(random.random(shape) * 100).astype(dtype)
        for dtype in dtypes
        for shape in shapes
    }
    safetensors.numpy.save_file(tensors, folder / WEIGHTS, {"note": '{"nested": ["}"]}'})
    assert tensors_in(folder) == reference_tensors(folder / WEIGHTS)


def test_hundreds_of_shards_need_few_descriptors(folder):
    shards = [save(folder / f"part-{i}.safetensors", f"a{i}", f"b{i}") for i in range(300)]
    write_index(folder, [shard.name for shard in shards] * 2)

    def limit_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))

    assert tensors_in(folder, preexec_fn=limit_descriptors) == reference_tensors(*shards)


def test_standard_names_come_first(folder):
    assert tensors_in(folder) == {}

    save(folder / "consolidated.safetensors", "other")
    assert list(tensors_in(folder)) == ["other"]

    save(folder / "model-1.safetensors", "first")
    save(folder / "model-2.safetensors", "second")
    assert list(tensors_in(folder)) == ["first", "second"]

    write_index(folder, ["model-2.safetensors"])
    assert list(tensors_in(folder)) == ["second"]

    save(folder / WEIGHTS, "single")
    assert list(tensors_in(folder)) == ["single"]


def test_json_as_windows_saves_it(folder):
    save(folder / "a.safetensors", "a")
    index = json.dumps({"weight_map": {"a": "a.safetensors"}}, indent=2)
    for name, text in ((INDEX, index), ("config.json", "{\n}")):
        (folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert list(tensors_in(folder)) == ["a"]

    (folder / INDEX).write_text(index, encoding="utf-16")
    assert "save it as UTF-8" in refusal(folder)


@pytest.mark.parametrize(
    ("name", "contents", "expected"),
    [
        (WEIGHTS, POINTER, "git lfs pull"),
        (INDEX, POINTER, "git lfs pull"),
        ("config.json", POINTER, "git lfs pull"),
        (WEIGHTS, "", "cut short"),
        (WEIGHTS, "<!DOCTYPE html><title>Sign in</title>", "not a safetensors file"),
        (INDEX, '{"weight_map": {"a": 1}}', "corrupt"),
        (INDEX, "{}", "no 'weight_map'"),
        ("config.json", '{"a": }', "invalid JSON at line 1"),
        ("config.json", "[]", "not an object"),
        ("pytorch_model.bin", "PK", "save_pretrained"),
        ("model-q4.gguf", "GGUF", "ends inside its header"),
    ],
)
def test_wrong_contents(folder, name, contents, expected):
    (folder / name).write_text(contents)
    message = refusal(folder)
    assert name in message and expected in message


def test_a_cut_shard_and_a_missing_one_are_named(folder):
    shards = [save(folder / f"{name}.safetensors", name) for name in "ab"]
    write_index(folder, [shard.name for shard in shards])

    os.truncate(shards[1], shards[1].stat().st_size - 1)
    assert f"{shards[1]}: it is cut short" in refusal(folder)
    shards[1].unlink()
    assert f"{shards[1]}: this shard is missing" in refusal(folder)
    shards[1].symlink_to("../blobs/gone")
    assert "a link to a file that is gone" in refusal(folder)


def test_a_tensor_in_two_shards(folder):
    write_index(folder, [save(folder / f"{name}.safetensors", "x").name for name in "ab"])
    assert "'x' is in both a.safetensors and b.safetensors" in refusal(folder)


def test_shard_names_stay_inside_the_folder(folder):
    outside = save(folder.parent / "outside.safetensors", "x")
    for name in ("../outside.safetensors", str(outside), "a/../../outside.safetensors", ""):
        write_index(folder, [name])
        assert "does not stay inside" in refusal(folder)


def test_paths_that_are_not_a_model_folder(folder):
    assert f"such as {folder}\n" in refusal(save(folder / WEIGHTS, "x"))
    assert "does not exist" in refusal(folder / "typo")
    assert "org/name" in refusal("no-such-model")
    assert "has no config.json" in refusal(folder.parent)
    assert "not a GGUF file" in refusal(shutil.copy(folder / WEIGHTS, folder / "m.gguf"))

    (folder / WEIGHTS).unlink()
    os.mkfifo(folder / WEIGHTS)
    assert "not a regular file" in refusal(folder)
