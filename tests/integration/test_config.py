"""The --config file."""

import json
import shlex

import pytest
from harness import MIB, ROOT, plan, snug

STORED = (ROOT / "tests/data/config/version-1.yaml").read_text(encoding="utf-8")


@pytest.fixture
def folder(tiny, tmp_path):
    (tmp_path / "chat").symlink_to(tiny("qwen3"))
    (tmp_path / "other").symlink_to(tiny("llama"))
    (tmp_path / "snug.yaml").write_text(STORED, encoding="utf-8")
    return tmp_path


def settings(result):
    keys = ["name", "max_model_len", "max_num_seqs", "kv_cache_dtype"]
    return [tuple(model[key] for key in keys) for model in result["models"]]


@pytest.mark.parametrize(
    "saved",
    [
        STORED.encode(),
        STORED.encode("utf-8-sig"),
        STORED.replace("\n", "\r\n").encode(),
        STORED.replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + STORED.encode("utf-16-be"),
        f"---\n{STORED.rstrip()}".encode(),
    ],
    ids=["plain", "bom", "crlf", "utf-16-le", "utf-16-be", "no-last-newline"],
)
def test_a_stored_version_1_file_however_it_was_saved(folder, saved):
    (folder / "snug.yaml").write_bytes(saved)
    result = plan("--config", "snug.yaml", cwd=folder)

    assert settings(result) == [
        ("Großes Modell", 1024, 4, "fp8"),
        ("small", 512, 4, "auto"),
        ("other", 512, 4, "auto"),
    ]
    assert result["models"][0]["kv_tokens"] == 4096
    assert result["devices"][0]["limit_bytes"] == 2048 * MIB


def test_the_command_line_comes_first(folder):
    flags = "--max-num-seqs 2 --max-model-len auto --kv-cache-dtype auto --memory 1GiB"
    result = plan(*flags.split(), "--config", "snug.yaml", cwd=folder)

    assert [model[1:] for model in settings(result)] == [(2048, 2, "auto")] * 3
    assert result["devices"][0]["limit_bytes"] == 1024 * MIB


def test_a_file_without_models_is_for_those_on_the_command_line(folder):
    (folder / "snug.yaml").write_text("version: 1\nmax-num-seqs: 3\non: [L4, L4]\n")
    given = plan("chat", "other", "--max-num-seqs", 3, "--on", "L4", "--on", "L4", cwd=folder)
    assert plan("chat", "other", "--config", "snug.yaml", cwd=folder) == given


def test_run_takes_the_file_of_a_server(folder):
    (folder / "snug.yaml").write_text("version: 1\nmodel: chat\nport: 9\n")
    flags = ["hello", "--temperature", 0, "--max-tokens", 8]
    from_file = snug("run", "--config", "snug.yaml", *flags, cwd=folder, errors="replace")
    assert from_file.returncode == 0, from_file.stderr
    assert from_file.stdout == snug("run", "chat", *flags, cwd=folder, errors="replace").stdout


@pytest.mark.parametrize(
    "entry",
    [
        "max-total-tokens: 100000000",
        "max-num-seqs: 60000",
        "max-num-seqs: 60000, max-total-tokens: 100000000",
        "max-model-len: 2K",
    ],
)
@pytest.mark.parametrize("memory", ["300MiB", "40MiB"])
def test_remedies_undo_what_the_file_asks(folder, entry, memory):
    text = f"version: 1\nmemory: {memory}\nmodels: [{{model: chat, {entry}}}, other]\n"
    (folder / "snug.yaml").write_text(text)
    result = plan("--config", "snug.yaml", cwd=folder)

    assert result["fits"] == (entry == "max-model-len: 2K" and memory == "300MiB")
    assert result["fits"] or result["remedies"]
    for remedy in result["remedies"]:
        assert snug("plan", *remedy["args"], cwd=folder).returncode == 0, remedy


def test_no_key_is_shown(folder):
    refused = snug("serve", "--config", "snug.yaml", "--memory", "40MiB", cwd=folder)
    assert refused.returncode == 3
    assert "for-the-server" not in refused.stderr and "the first" not in refused.stderr

    line = next(line for line in refused.stderr.splitlines() if "snug serve" in line)
    assert json.loads(snug("plan", *shlex.split(line)[2:], "--json", cwd=folder).stdout)["fits"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "one starts with 'version: 1'"),
        ("model: chat", "add the line 'version: 1'"),
        ("new-key: 1\nversion: 2", "snug.yaml:2: this snug reads only version 1"),
        ("version: 1", "name a model"),
        ("version: 1\nmemroy: 1G", "snug.yaml:2: there is no flag --memroy; did you mean --memory"),
        ("version: 1\nmemory: 6", "snug.yaml:2: --memory: "),
        ("version: 1\nport: 1\nport: 2", "snug.yaml:3: port is given twice"),
        ("version: 1\nport: [1, 2]", "takes one value"),
        ("version: 1\napi-key:", "needs a value"),
        ("version: 1\napi-key: null", "needs a value"),
        ("version: 1\njson: maybe", "true or false"),
        ("version: 1\nconfig: snug.yaml", "cannot name another"),
        ("version: 1\nnnodes: 2", "--nnodes is not supported"),
        ("version: 1\nmodels: chat", "models is a list"),
        ("version: 1\nmodels:\n\t- chat", "snug.yaml:3: not valid YAML"),
        (
            "version: 1\nmodels:\n- chat\n- max-num-seqs: 1",
            "snug.yaml:4: this entry names no model",
        ),
        ("version: 1\nmodels:\n- model: chat\n  port: 1", "snug.yaml:4: port is for the whole"),
        ("version: 1\nmodels: [chat, chat]", "two models are called chat"),
        ("version: 1\nmodels: [a, b, c, d, e, f, g, h, i]", "at most 8 models"),
        ("version: 1\nmodel: chat\nmodels: [other]", "both model and models"),
        ("version: 1\nmodels: &self [*self]", "takes one value"),
        ("version: 1\nmodel: chat\n---\nport: 1", "snug.yaml:4: a second document"),
        ("version: 1\nmodel: caf\xe9 au lait", "save the file as UTF-8"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(folder, text, message):
    (folder / "snug.yaml").write_bytes(text.encode("latin-1"))
    result = snug("plan", "--config", "snug.yaml", cwd=folder)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_models_are_named_in_one_place(folder):
    result = snug("plan", "other", "--config", "snug.yaml", cwd=folder)
    assert result.returncode == 2 and "add other there" in result.stderr
    assert "missing.yaml" in snug("plan", "--config", "missing.yaml", cwd=folder).stderr
