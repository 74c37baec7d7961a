"""A worker's tensors: from the head, from its cache and from its own copy."""

import json
import os
import resource
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny_catalog
import tiny_models
from gguf import GGMLQuantizationType as Type
from gguf_writing import BLOCK_TYPES, convert, encode_all, write
from harness import ROOT, driver

ALL = (0, 1000)
MIDDLE = (1, 2)
UP = "model.layers.1.mlp.up_proj.weight"
LLAMA = tiny_models.CONFIGS["llama"]
SMALLEST = tiny_models.llama(hidden_size=8, intermediate_size=8, num_attention_heads=2)

# Its feed-forward is read in several pieces, each of which takes several replies.
LONG = tiny_models.llama(hidden_size=512, intermediate_size=2600, head_dim=8, num_hidden_layers=2)


class Worker:
    def __init__(self, home):
        self.home = home
        self.cache = home / "snug" / "parcels"

    def run(self, model, layers, *own, env=None, under=(), **options):
        return subprocess.run(
            [*under, driver("carry_parcel"), model, *map(str, layers), *own],
            env=os.environ | {"XDG_CACHE_HOME": str(self.home)} | (env or {}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
            **options,
        )

    def load(self, *arguments, warning=None, **options):
        """Checks that the weights in memory are those that the files give, to the bit."""
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        assert result.stderr.count("warning") == (warning is not None), result.stderr
        assert (warning or "") in result.stderr

        tally = json.loads(result.stdout)
        assert tally["same"] and tally["stored"] > 0
        return tally

    def pieces(self):
        return sorted(self.cache.glob("*/*/*"))


@pytest.fixture
def worker(tmp_path):
    if subprocess.getoutput(f"stat -f -c %T {tmp_path}") == "tmpfs":
        pytest.skip("nothing is cached in memory; pass --basetemp a folder on a disk")
    return Worker(tmp_path / "the worker's caché")


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("long"), LONG)


def check_every_way(worker, model):
    for layers in [(0, 1), (1, 1000)]:
        first = worker.load(model, layers)
        assert first["streamed"] > 0 and first["streamed"] <= first["stored"] + 256

        again = worker.load(model, layers)
        assert (again["streamed"], again["cached"]) == (0, first["streamed"] + first["cached"])

    own = worker.load(model, ALL, model)
    assert own["own"] > 0 and (own["streamed"], own["cached"]) == (0, 0)


@pytest.mark.parametrize("name", tiny_catalog.MODELS)
def test_every_family_and_format(worker, tiny, name):
    check_every_way(worker, tiny(name))


@pytest.mark.parametrize("name", ["llama3", "qwen3.5-moe", "deepseek", "glm"])
def test_gguf_files_that_are_rearranged_as_they_are_read(worker, tiny, name, tmp_path):
    check_every_way(worker, write(tmp_path / "model.gguf", *convert(tiny(name))))


def test_every_type_of_gguf_block(worker, tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4}
    folder = tiny_models.write_model(tmp_path, tiny_models.llama(**sizes))
    metadata, tensors = convert(folder)

    kinds = [*BLOCK_TYPES, Type.F16, Type.BF16]
    matrices = [name for name, values in tensors.items() if values.ndim > 1]
    assert len(matrices) >= len(kinds)

    mixed = encode_all(tensors, lambda name: kinds[matrices.index(name) % len(kinds)])
    check_every_way(worker, write(tmp_path / "model.gguf", metadata, mixed))


def test_only_its_own_tensors_are_sent_and_only_once(worker, long):
    shapes = tiny_models.tensor_shapes(LONG)
    names = [name for name in shapes if "layers.0." in name or "embed_tokens" in name]
    own_bytes = sum(2 * shapes[name][0] * (shapes[name] + (1,))[1] for name in names)

    tally = worker.load(long, (0, 1))
    assert tally["streamed"] == own_bytes and tally["received"] < own_bytes * 1.001

    whole = worker.load(long, ALL)
    assert (whole["cached"], whole["streamed"]) == (own_bytes, whole["stored"] - own_bytes)


@pytest.mark.slow
def test_a_list_of_tensors_that_takes_several_replies(worker, tmp_path):
    config = SMALLEST | {"num_hidden_layers": 1000, "attention_bias": True, "mlp_bias": True}
    shapes = tiny_models.tensor_shapes(config)
    weights = {name: np.full(shapes[name], i, np.float32) for i, name in enumerate(shapes)}
    model = tiny_models.write_model(tmp_path, config, weights)

    assert worker.load(model, ALL, model)["received"] > 1 << 20
    assert worker.load(model, MIDDLE, model)["received"] < 1 << 12


def test_damaged_pieces_are_sent_again(worker, tiny, tmp_path):
    worker.load(tiny(), MIDDLE)
    flipped, cut, emptied, linked, piped, *rest = worker.pieces()
    swapped = [path for path in rest if path.stat().st_size == rest[-1].stat().st_size][-1]
    damaged = [flipped, cut, emptied, linked, piped, swapped]
    damaged_bytes = sum(int(path.name.rsplit("-", 1)[1]) for path in damaged)

    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 1
    swapped.write_bytes(cut.read_bytes())
    flipped.write_bytes(data)
    os.truncate(cut, cut.stat().st_size - 1)
    os.truncate(emptied, 0)
    piped.unlink()
    os.mkfifo(piped)

    bystander = tmp_path / "notes.txt"
    bystander.write_text("keep me")
    linked.unlink()
    linked.symlink_to(bystander)

    assert worker.load(tiny(), MIDDLE)["streamed"] == damaged_bytes
    assert worker.load(tiny(), MIDDLE)["streamed"] == 0
    assert bystander.read_text() == "keep me"


def test_a_piece_cannot_pass_for_another_of_its_size(worker, tiny):
    worker.load(tiny(), MIDDLE)
    one, other, *_ = [path for path in worker.pieces() if path.name.endswith(f"-{72 * 109 * 2}")]
    shutil.copy(one, other)
    assert worker.load(tiny(), MIDDLE)["streamed"] == 72 * 109 * 2


def test_a_killed_worker_goes_on_where_it_was(worker, long):
    kept = 0
    for request in (2, 9, 12):
        assert worker.run(long, ALL, env={"KILL_AT": str(request)}).returncode == -signal.SIGKILL
        assert len(worker.pieces()) >= kept
        kept = len(worker.pieces())

    tally = worker.load(long, ALL)
    assert tally["cached"] > 0 and tally["cached"] + tally["streamed"] == tally["stored"]


def test_workers_share_a_cache_at_the_same_time(worker, long):
    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(lambda _: worker.load(long, ALL), range(4)))) == 4
    assert worker.load(long, ALL)["streamed"] == 0


def test_a_limit_on_files_costs_only_the_cache(worker, long):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    tally = worker.load(long, ALL, preexec_fn=limit, warning="set XDG_CACHE_HOME")
    assert tally["streamed"] == tally["stored"]


def mounted(worker, *words):
    """A prefix for a command, which alone sees a file system at the worker's cache."""
    worker.home.mkdir(exist_ok=True)
    script = f'mount {" ".join(words)} "$XDG_CACHE_HOME" && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]

    env = os.environ | {"XDG_CACHE_HOME": str(worker.home)}
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], env=env).returncode != 0:
        pytest.skip("cannot mount a file system here")
    return prefix


def test_a_full_disk_costs_only_the_rest_of_the_cache(worker, long, tmp_path):
    image = tmp_path / "disk.img"
    if not shutil.which("mkfs.ext4"):
        pytest.skip("needs mkfs.ext4")
    subprocess.run(["mkfs.ext4", "-q", image, "8M"], check=True)
    under = mounted(worker, "-o", "loop", str(image))

    worker.load(long, ALL, under=under, warning="nearly full")
    again = worker.load(long, ALL, under=under, warning="nearly full")
    assert again["cached"] > 0 and again["streamed"] > 0


def test_nothing_is_cached_in_memory(worker, tiny):
    under = mounted(worker, "-t", "tmpfs", "none")
    worker.load(tiny(), ALL, under=under, warning="kept in memory")


def test_a_cache_that_cannot_be_made(worker, tiny):
    worker.home.write_text("a file")
    worker.load(tiny(), ALL, warning="cannot write")


def test_an_edit_on_the_head_outdates_the_cache(worker, long, tmp_path):
    model = shutil.copytree(long, tmp_path / "model")
    worker.load(model, ALL)

    with open(model / "model.safetensors", "r+b") as file:
        file.seek(-200_000, os.SEEK_END)
        file.write(b"\1\1")

    assert worker.load(model, ALL)["cached"] == 0
    assert len(list(worker.cache.glob("*/*"))) == 1, "the edit was meant to miss the samples"


def test_a_cache_of_version_1_opens(worker, tmp_path):
    model = tiny_models.write_model(tmp_path / "model", SMALLEST)
    os.utime(model / "model.safetensors", (1e9, 1e9))
    shutil.copytree(ROOT / "tests" / "data" / "parcels", worker.cache)

    tally = worker.load(model, MIDDLE)
    assert (tally["streamed"], tally["cached"]) == (0, tally["stored"])


def test_a_copy_in_other_shards_is_the_same_checkpoint(worker, tiny, tmp_path):
    reordered = dict(reversed(LLAMA.items()))
    copy = tiny_models.write_model(tmp_path / "copy", reordered, shards=3)

    tally = worker.load(tiny(), ALL, copy)
    assert tally["own"] == tally["stored"] and not worker.home.exists()


@pytest.mark.parametrize("change", ["a weight", "a setting", "the type", "the family"])
def test_a_different_checkpoint_is_refused(worker, tiny, change, tmp_path):
    weights = tiny_models.random_weights(LLAMA)
    weights[UP][50, 3] += change == "a weight"
    settings = {"a setting": {"rope_theta": 5e5}, "the type": {"torch_dtype": "float16"}}
    other = tiny_models.write_model(tmp_path / "other", LLAMA | settings.get(change, {}), weights)
    other = tiny("qwen3") if change == "the family" else other

    result = worker.run(tiny(), (0, 1), other)
    assert result.returncode == 2
    assert f"{other} is a different checkpoint from the head's {tiny()}" in result.stderr


@pytest.mark.parametrize("kind", ["safetensors", "gguf"])
def test_damaged_messages_are_refused_or_harmless(worker, tiny, kind, tmp_path):
    model = tiny("deepseek-block-fp8")
    if kind == "gguf":
        model = write(tmp_path / "model.gguf", *convert(tiny("deepseek")))

    # Without a cache, every load asks for the data.
    worker.home.write_text("")
    result = worker.run(model, MIDDLE, env={"GARBLE": "300"})
    assert result.returncode == 0, result.stderr[-3000:]

    for outcome in ["malformed summary", "malformed config", "malformed list", "does not exist"]:
        assert outcome in result.stdout
    assert "the head's model changed" in result.stdout
