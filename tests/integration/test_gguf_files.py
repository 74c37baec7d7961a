"""Choosing GGUF files in folders and on a mock Hub, and refusing damaged ones."""

import json
import random
import shutil
import struct
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from gguf_writing import convert, write
from harness import Server, snug
from mock_hub import MockHub
from test_hub import NAME, planned_bytes, pull, start_pull
from test_hub import refusal as hub_refusal
from test_models import check_logprobs, reference

TAGGED = ["m-BF16", "m-F16", "m-Q4_K_M", "m-Q4_K_S", "m-Q2_K", "m-UD-Q2_K", "m.q8_0", "m-Q5_0-imat"]


@pytest.fixture
def llama(tiny):
    return convert(tiny())


@pytest.fixture
def path(llama, tmp_path):
    return write(tmp_path / "model.gguf", *llama)


@pytest.fixture
def parts(llama, tmp_path):
    (tmp_path / "Q8_0").mkdir()
    write(tmp_path / "Q8_0" / "m-Q8_0.gguf", *llama, split_max_tensors=12, small_first_shard=True)
    return sorted((tmp_path / "Q8_0").iterdir())


@pytest.fixture
def hub(tmp_path):
    with MockHub(tmp_path / "home") as hub:
        yield hub


def refusal(model):
    result = snug("plan", model)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    return result.stderr


def chosen(model):
    result = snug("pull", model)
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip())


def tensor_bytes(path):
    return sum(tensor.n_bytes for tensor in gguf.GGUFReader(path).tensors)


def test_a_plan_counts_the_tensors_bytes(path):
    planned = json.loads(snug("plan", path, "--json").stdout)
    assert planned["models"][0]["checkpoint_bytes"] == tensor_bytes(path)


def test_a_file_is_known_by_its_start_and_a_folder_by_its_only_model(path, tiny):
    blob = shutil.copy(path, path.with_name("sha256-0123"))
    assert chosen(blob) == blob

    for other in ("mmproj-F16.gguf", "imatrix.gguf"):
        shutil.copy(path, path.with_name(other))
    assert chosen(path.parent) == path

    shutil.copy(tiny() / "config.json", path.parent)
    assert chosen(path.parent) == path

    shutil.copy(tiny() / "model.safetensors", path.parent)
    assert chosen(path.parent) == path.parent
    assert chosen(f"{path.parent}:model") == path


def test_tags(path):
    for stem in TAGGED:
        shutil.copy(path, path.with_name(f"{stem}.gguf"))
    path.unlink()
    folder = path.parent

    for tag, stem in [
        *(("q4_k_m", "m-Q4_K_M"), ("F16", "m-F16"), ("Q8_0", "m.q8_0"), ("UD-Q2_K", "m-UD-Q2_K")),
        *(("m-Q2_K", "m-Q2_K"), ("Q5_0", "m-Q5_0-imat"), ("m-BF16.gguf", "m-BF16")),
    ]:
        assert chosen(f"{folder}:{tag}").stem == stem

    assert "has 8 GGUF models" in refusal(folder)
    assert "no GGUF model is tagged 'Q4_K'" in refusal(f"{folder}:Q4_K")
    assert refusal(f"{folder}:Q2_K").endswith("':': m-Q2_K, UD-Q2_K\n")
    assert "no such file" in refusal(f"{folder}:other.gguf")
    assert "cannot pick" in refusal(f"{folder}:../m-F16.gguf")

    offered = refusal(folder).rsplit(": ", 1)[1].strip().split(", ")
    assert sorted(chosen(f"{folder}:{tag}").stem for tag in offered) == sorted(TAGGED)


def test_a_split_model_opens_from_any_part(parts):
    assert len(parts) == 4
    assert chosen(parts[2]) == chosen(parts[0].parent) == chosen(parts[0].parents[1]) == parts[0]
    with Server(parts[0]) as server:
        check_logprobs(server, reference("llama"))


def test_parts_that_are_missing_or_misnamed(parts):
    assert "part 1 of 4" in refusal(shutil.copy(parts[0], parts[0].with_name("alone.gguf")))

    shutil.copy(parts[1], parts[2])
    assert f"{parts[2]}: it is part 2 of 4" in refusal(parts[0])
    parts[2].unlink()
    assert f"{parts[2]}: this part is missing" in refusal(parts[0])


def test_another_alignment(llama, tmp_path):
    metadata, tensors = llama
    with Server(write(tmp_path / "m.gguf", metadata | {"general.alignment": 512}, tensors)) as s:
        check_logprobs(s, reference("llama"))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"general.architecture": "gemma3"}, "the architecture 'gemma3' is not supported"),
        ({"llama.block_count": None}, "'llama.block_count' is missing"),
        ({"llama.attention.head_count": [6, 6, 6]}, "head_count' must be one whole number"),
        ({"llama.embedding_length": -1}, "embedding_length' must be one whole number"),
        ({"llama.block_count": 2**31 - 1}, "its metadata: 'num_hidden_layers'"),
        ({"llama.block_count": 4}, "'model.layers.3.input_layernorm.weight' is missing"),
        ({"llama.feed_forward_length": 110}, "its metadata implies [110, 72]"),
        ({"llama.attention.key_length": 10}, "not whole heads"),
        ({"llama.rope.dimension_count": 6}, "'partial_rotary_factor'"),
        ({"llama.rope.scaling.type": "longrope"}, "'longrope' is not supported"),
        ({"llama.rope.freq_base": float("nan")}, "'rope_theta'"),
        ({"llama.pooling_type": 1}, "'llama.pooling_type' is not that of the last token"),
        ({"llama.attention.causal": False}, "'is_causal'"),
    ],
)
def test_settings_that_are_refused(llama, changes, expected, tmp_path):
    metadata, tensors = llama
    assert expected in refusal(write(tmp_path / "model.gguf", metadata | changes, tensors))


def test_deepseek_v2_is_refused(tiny, tmp_path):
    metadata, tensors = convert(tiny("deepseek"))
    metadata["deepseek2.expert_gating_func"] = 1
    assert "DeepSeek-V2" in refusal(write(tmp_path / "model.gguf", metadata, tensors))


def blank(kind, *shape):
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    return kind, np.zeros((*shape[:-1], shape[-1] // weights * size), np.uint8)


@pytest.mark.parametrize(
    ("name", "tensor", "expected"),
    [
        ("blk.0.ffn_up.weight", blank(Type.IQ2_XXS, 2, 256), "up.weight': it is IQ2_XXS, which"),
        ("blk.0.ffn_up.weight", blank(Type.TQ1_0, 2, 256), "it is TQ1_0, which is not supported"),
        ("blk.0.ffn_up.scale", np.ones(1, np.float32), "does not know what it is for"),
        ("blk.0.attn_norm.weight", blank(Type.Q8_0, 64), "is Q8_0, and snug reads BF16, F16"),
        ("blk.0.ffn_up_exps.weight", np.ones((2, 2, 2), np.float32), "'expert_count'"),
        ("blk.0.attn_qkv.weight", np.ones((2, 72), np.float32), "too few rows"),
        ("token_embd.weight", None, "not a whole model"),
    ],
)
def test_tensors_that_are_refused(llama, name, tensor, expected, tmp_path):
    metadata, tensors = llama
    tensors = {key: value for key, value in (tensors | {name: tensor}).items() if value is not None}
    assert expected in refusal(write(tmp_path / "model.gguf", metadata, tensors))


NORM = b"blk.1.attn_norm.weight"
TOKENS = b"tokenizer.ggml.tokens"


@pytest.mark.parametrize(
    ("after", "skipped", "patch", "expected"),
    [
        (b"", 0, b"GGML", "not a GGUF file"),
        (b"", 4, struct.pack("<I", 1), "version is neither 2 nor 3"),
        (b"", 4, struct.pack(">I", 3), "big-endian"),
        (b"", 8, struct.pack("<Q", 2**63), "more settings or tensors"),
        (b"", 16, struct.pack("<Q", 2**32), "more settings or tensors"),
        (b"", 24, struct.pack("<Q", 2**64 - 1), "over 32 MiB"),
        (TOKENS, 0, struct.pack("<I", 13), "unknown type"),
        (TOKENS, 4, struct.pack("<I", 9), "array of arrays"),
        (TOKENS, 8, struct.pack("<Q", 2**61), "over 32 MiB"),
        (TOKENS, 8, struct.pack("<Q", 2**20), "ends inside its header"),
        (b"tokenizer.ggml.eos", -3, b"b", "'tokenizer.ggml.bos_token_id' twice"),
        (NORM, -18, b"0", "lists the tensor 'blk.0.attn_norm.weight' twice"),
        (NORM, -1, b"\x1b", "is not text"),
        (NORM, 0, struct.pack("<I", 5), "1 to 4 dimensions"),
        (NORM, 4, struct.pack("<Q", 0), "empty or too large"),
        (NORM, 4, struct.pack("<Q", 2**62), "empty or too large"),
        (NORM, 4, struct.pack("<Q", 2**61), "cut short"),
        (NORM, 12, struct.pack("<I", 1000), "type 1000"),
        (NORM, 12, struct.pack("<I", Type.Q4_K), "not whole blocks of Q4_K"),
        (NORM, 16, struct.pack("<Q", 0), "overlaps"),
        (NORM, 16, struct.pack("<Q", 2**20 + 1), "misaligned"),
        (NORM, 16, struct.pack("<Q", 2**64 - 32), "cut short"),
    ],
)
def test_a_damaged_header(path, after, skipped, patch, expected):
    data = bytearray(path.read_bytes())
    at = data.index(after) + len(after) + skipped
    data[at : at + len(patch)] = patch
    path.write_bytes(data)

    message = refusal(path)
    assert str(path) in message and expected in message


def test_a_file_cut_anywhere(path):
    data = path.read_bytes()
    head = gguf.GGUFReader(path).data_offset

    for length in [*range(0, 30, 3), *range(30, head, 499), head, len(data) - 32]:
        path.write_bytes(data[:length])
        assert "download or convert the file again" in refusal(path)


@pytest.mark.parametrize("name", ["llama3", "qwen3.5-moe", "glm"])
def test_random_damage_never_crashes(tiny, name, tmp_path):
    path = write(tmp_path / "model.gguf", *convert(tiny(name)))
    data, head = path.read_bytes(), gguf.GGUFReader(path).data_offset
    places = [*range(data.index(TOKENS)), *range(data.index(b"tokenizer.chat_template"), head)]
    rng = random.Random(name)

    with path.open("r+b", buffering=0) as file:
        for at in rng.sample(places, 60):
            file.seek(0)
            file.write(data[:at] + bytes([rng.choice([0, 1, 2, 0x7F, 0xFF])]) + data[at + 1 : head])
            assert snug("plan", path, errors="replace").returncode in (0, 1, 3), at


@pytest.mark.parametrize("lacks", [set(), {"ranges"}])
def test_a_plan_reads_only_the_header_from_the_hub(hub, llama, lacks, tmp_path):
    metadata, tensors = llama
    metadata |= {"general.description": "a" * 100_000, "general.license": "b" * 1_200_000}
    tensors["blk.9.padding"] = np.zeros(5_000_000, np.float32)
    path = write(tmp_path / "m.gguf", metadata, tensors)
    hub.publish(
        NAME, {"m-Q4_K_M.gguf": path.read_bytes(), "m-Q8_0.gguf": b"", "config.json": b"{}"}
    )
    hub.lacks = lacks

    assert planned_bytes(hub, f"{NAME}:Q4_K_M") == tensor_bytes(path)
    assert not hub.cache.exists()
    if not lacks:
        assert sum(request.sent for request in hub.requests) < path.stat().st_size / 4


def test_a_pull_takes_one_model_and_shares_the_cache(hub, path, parts):
    files = {f"Q8_0/{part.name}": part.read_bytes() for part in parts}
    hub.publish(NAME, files | {"m-Q4_K_M.gguf": path.read_bytes(), "mmproj-Q8_0.gguf": b"x"})
    assert hub_refusal(hub).endswith("to its name: Q8_0, Q4_K_M\n")
    assert "no GGUF model is tagged 'Q5_K_M'" in hub_refusal(hub, f"{NAME}:Q5_K_M")

    first = pull(hub, f"{NAME}:Q8_0")
    assert {file.name for file in first.parents[1].rglob("*.gguf")} == {p.name for p in parts}
    assert str(first) == huggingface_hub.try_to_load_from_cache(NAME, min(files), hub.cache)

    offline = {"HF_HUB_OFFLINE": "1"}
    assert f"snug pull {NAME}:Q4_K_M" in hub_refusal(hub, f"{NAME}:Q4_K_M", **offline)
    with Server(f"{NAME}:Q8_0", env=hub.env | offline) as server:
        check_logprobs(server, reference("llama"))


def test_tags_with_revisions_and_without_a_listing(hub, path):
    hub.publish(NAME, {"m-Q8_0.gguf": path.read_bytes()}, revision="old")
    hub.publish(NAME, {"m-F16.gguf": path.read_bytes(), "config.json": b"{}"})

    assert pull(hub).name == "m-F16.gguf"
    assert pull(hub, f"{NAME}:Q8_0@old") == pull(hub, f"{NAME}@old:Q8_0")

    hub.lacks = {"listing"}
    shutil.rmtree(hub.cache)
    assert "a file's whole name" in hub_refusal(hub, f"{NAME}:F16")
    assert pull(hub, f"{NAME}:m-F16.gguf").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda data: data.replace(b"gpt-2", b"qwen2"), "changed on the server"),
        (lambda data: data[:-64], "cut short"),
    ],
    ids=["header", "length"],
)
def test_a_file_that_changes_after_its_header_was_read_is_refused(hub, path, change, expected):
    hub.lacks = {"X-Repo-Commit"}
    hub.publish(NAME, {path.name: path.read_bytes()})
    held = hub.spoil(path.name, on="range", pause_after=0)

    with start_pull(hub) as process:
        assert held.paused.wait(30)
        hub.publish(NAME, {path.name: change(path.read_bytes())})
        held.resume.set()
        assert expected in process.communicate()[1]
