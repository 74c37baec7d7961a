"""Seeded random models, flags and devices: what must hold for every plan."""

import json
import random
import subprocess
from collections import Counter

import pytest
import tiny_catalog
from harness import MIB, driver, plan, snug

PAGE = 4096
WIDTHS = ["intermediate_size", "moe_intermediate_size", "shared_expert_intermediate_size"]
SIZE_FLAGS = {
    "--max-model-len": ("max_model_len", [96, 1024, 2048]),
    "--max-total-tokens": ("kv_tokens", [4096, 200000]),
    "--max-num-seqs": ("max_num_seqs", [1, 7, 300]),
    "--max-num-batched-tokens": ("max_num_batched_tokens", [5, 512, 4000]),
    "--tp": ("tensor_parallel_size", [1, 2, 2, 3]),
    "--pp": ("pipeline_parallel_size", [1, 2, 3]),
}

# The driver's regions in order: the part of the plan that each is in, and where it lies.
REGIONS = [
    ("weights", "device"),
    ("kv_cache", "device"),
    ("shared", "device"),
    ("weights", "host"),
    ("scratch", "host"),
    ("scratch", "front"),
    ("intake", "front"),
    ("requests", "front"),
]


def random_model(rng, tiny, folder):
    """A tiny model of any family: as it is stored, or as a config made deeper and wider."""
    source = tiny(rng.choice(sorted(tiny_catalog.MODELS)))
    config = json.loads((source / "config.json").read_text())
    text = config.get("text_config", config)
    if rng.random() < 0.25:
        folder.symlink_to(source)
        return folder, text["num_hidden_layers"]

    layers, times = text["num_hidden_layers"], rng.randint(1, 6)
    for key, value in text.items():
        if isinstance(value, list) and len(value) == layers and key.endswith(("types", "layers")):
            text[key] = value * times
    text["num_hidden_layers"] *= times
    text["vocab_size"] = rng.randrange(300, 200000)
    for key in WIDTHS:
        if text.get(key):
            text[key] = 128 * rng.randint(1, 500)

    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    return folder, text["num_hidden_layers"]


def random_machine(rng):
    def size():
        return f"{rng.randrange(600, 1500)}MiB"

    return rng.choice(
        [
            f"{rng.randint(1, 4)}xgpu:{size()}",
            f"2x{rng.randint(1, 3)}xL4:{size()}",
            f"A10:{size()}+2xgpu:{size()}",
            f"RTX4090:{size()}+cpu:{size()}",
            f"mac-16GB:{size()}",
            f"cpu:{size()}",
        ]
    )


def random_flags(rng):
    given = {flag: rng.choice(values) for flag, (_, values) in SIZE_FLAGS.items()}
    given |= {"--kv-cache-dtype": "fp8", "--quantization": rng.choice(["int8", "int4"])}
    given |= {"--memory": f"{rng.randrange(800, 1200)}MiB"}
    return {flag: value for flag, value in given.items() if rng.random() < 0.2}


def check_layers_are_covered_once(result, model, layer_count):
    held = Counter(
        tuple(stage["layers"])
        for device in result["devices"]
        for stage in device["stages"]
        if stage["model"] == model["name"]
    )
    assert [layer for span in sorted(held) for layer in range(*span)] == list(range(layer_count))
    assert set(held.values()) == {model["tensor_parallel_size"]}
    assert len(held) == model["pipeline_parallel_size"]


def check_equals_what_is_carved(result, stages):
    carved = [Counter() for _ in result["devices"]]
    fronts = set()

    for stage in stages:
        is_front = stage["regions"][-1] > 0 and stage["model"] not in fronts
        if is_front:
            fronts.add(stage["model"])

        for (part, place), used in zip(REGIONS, stage["regions"], strict=True):
            parts = carved[stage["device" if place == "device" else "host"]]
            size = -(-used // PAGE) * PAGE
            if place == "front" and not is_front:
                continue
            if part in ("shared", "intake"):
                parts[part] = max(parts[part], size)
            else:
                parts[part] += size

    for device, parts in zip(result["devices"], carved, strict=True):
        parts["scratch"] += parts["shared"]
        parts["requests"] += parts["intake"]
        for part in ("weights", "kv_cache", "scratch", "requests"):
            assert device["bytes"][part] == parts[part], part


@pytest.mark.parametrize("seed", range(3))
def test_a_plan_that_fits_is_within_limits_whole_and_what_is_carved(tiny, seed, tmp_path):
    rng = random.Random(seed)
    seen = Counter()

    for case in range(60):
        folders = [tmp_path / f"{case}-{i}" for i in range(rng.choice([1, 1, 2, 3]))]
        models = dict(random_model(rng, tiny, folder) for folder in folders)
        given = random_flags(rng)
        args = [*models, *(word for pair in given.items() for word in pair)]
        for _ in range(rng.randint(1, 3)):
            args += ["--on", random_machine(rng)]
        print("snug plan", *args)

        command = [driver("carve_plan"), "plan", *map(str, args)]
        run = subprocess.run(command, capture_output=True, text=True, timeout=60)
        if run.returncode == 2:
            assert "-parallel-size" in run.stderr or "--max-model-len" in run.stderr
            continue

        assert run.returncode == 0, run.stderr
        result, *stages = map(json.loads, run.stdout.splitlines())
        devices = result["devices"]

        limited = [device for device in devices if device["limit_bytes"] is not None]
        assert result["fits"] == all(d["total_bytes"] <= d["limit_bytes"] for d in limited)
        assert all(d["total_bytes"] == sum(d["bytes"].values()) for d in devices)
        assert all(device in limited for device in devices if device["stages"])
        if "--memory" in given:
            assert all(d["limit_bytes"] <= int(given["--memory"][:-3]) * MIB for d in limited)

        for model, layer_count in zip(result["models"], models.values(), strict=True):
            check_layers_are_covered_once(result, model, layer_count)
            assert model["kv_tokens"] >= model["max_model_len"]
            assert all(model[SIZE_FLAGS[f][0]] == given[f] for f in SIZE_FLAGS if f in given)

        if result["fits"]:
            check_equals_what_is_carved(result, stages)
            seen["pipelines"] += result["models"][0]["pipeline_parallel_size"] > 1
        for remedy in result["remedies"]:
            assert snug("plan", *remedy["args"]).returncode == 0, remedy

        seen["fits" if result["fits"] else "refused"] += 1
        seen["remedies"] += len(result["remedies"])

    assert min(seen[kind] for kind in ("fits", "refused", "pipelines", "remedies")) >= 3, seen


def test_the_largest_context_is_the_largest(tiny, tmp_path):
    rng = random.Random(7)
    bounded = 0

    for case in range(40):
        folder, _ = random_model(rng, tiny, tmp_path / str(case))
        if folder.is_symlink():
            continue
        config = json.loads((folder / "config.json").read_text())
        config.get("text_config", config)["max_position_embeddings"] = 1 << 22
        (folder / "config.json").write_text(json.dumps(config))

        args = [folder, "--on", random_machine(rng), "--on", random_machine(rng)]
        largest = plan(*args)["models"][0]["largest_context"]
        if largest == 0:
            continue

        assert plan(*args, "--max-model-len", largest)["fits"], args
        longer = snug("plan", *args, "--max-model-len", largest + 1)
        assert longer.returncode in (2, 3), args
        bounded += longer.returncode == 3

    assert bounded >= 5
