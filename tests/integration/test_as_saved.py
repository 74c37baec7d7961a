"""Files and words as people save and paste them give the same result, or name the cause."""

import json
import shutil
import ssl
import unicodedata

import httpx2
import pytest
from harness import Server, make_certificate, snug

FLAGS = ["--max-model-len", 128, "--threads", 1]
PROMPT = ["Hé there", "--max-tokens", 8, "--seed", 1, *FLAGS]
TEMPLATE = "{% for message in messages %}\n«{{ message.content }}»\n{% endfor %}\n"
GENERATION = {"temperature": 0.6, "top_k": 5, "eos_token_id": [1, 2]}


@pytest.fixture
def model(tiny, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    (folder / "chat_template.jinja").write_text(TEMPLATE, encoding="utf-8")
    (folder / "generation_config.json").write_text(json.dumps(GENERATION, indent=2))
    return folder


def answer(*args, **options):
    result = snug("run", *args, *PROMPT, errors="backslashreplace", **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def as_windows_saves(path):
    text = path.read_text(encoding="utf-8")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


def test_a_model_whose_every_file_went_through_windows(model):
    expected = answer(model)
    for path in [*model.glob("*.json"), model / "chat_template.jinja"]:
        as_windows_saves(path)
    assert answer(model) == expected


def test_whole_numbers_written_with_a_point(model):
    expected = answer(model)
    for name in ["config.json", "generation_config.json"]:
        (model / name).write_text(
            json.dumps(json.loads((model / name).read_text(), parse_int=float))
        )
    assert answer(model) == expected


@pytest.mark.parametrize(
    "name", ["Zoë's files (copy 2)", unicodedata.normalize("NFD", "modèles"), "模型: 50% #1 [a]"]
)
def test_paths_with_spaces_and_accents(model, tmp_path, name):
    expected = answer(model)
    (tmp_path / name).mkdir()
    moved = model.rename(tmp_path / name / name)
    template = (moved / "chat_template.jinja").rename(tmp_path / name / f"{name}.jinja")
    env = {"HOME": str(tmp_path / name), "LC_ALL": "C"}
    assert answer(f"{moved}/", "--chat-template", template, env=env) == expected

    config = {"version": 1.0, "model": f"~/{name}", "chat-template": f"~/{name}.jinja"}
    (moved / "snug.yaml").write_text(json.dumps(config, ensure_ascii=False), encoding="utf-8")
    assert answer("--config", moved / "snug.yaml", env=env) == expected


def test_a_key_and_a_certificate_from_windows(tiny, tmp_path):
    certificate, key = make_certificate(tmp_path)
    trust = ssl.create_default_context(cafile=certificate)
    as_windows_saves(certificate)
    as_windows_saves(key)

    flags = ["--ssl-certfile", certificate, "--ssl-keyfile", key, *FLAGS]
    with (
        Server(tiny(), *flags, env={"SNUG_API_KEY": "secret\r\n"}, wait=False) as server,
        httpx2.Client(base_url=server.url, verify=trust, trust_env=False, timeout=300) as client,
    ):
        server.wait_for(lambda: client.get("/health").status_code == 200)
        for given, status in [("secret", 200), ("secre", 401), ("", 401)]:
            assert client.get("/v1/models", headers={"x-api-key": given}).status_code == status


def test_a_key_of_blanks_opens_nothing(tiny):
    with Server(tiny(), *FLAGS, "--api-key", " ") as server:
        assert server.http.get("/v1/models", headers={"x-api-key": ""}).status_code == 401


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```yaml\nversion: 1\n```\n", ":1: not valid YAML: the line is a Markdown code fence"),
        ("version: 1\nmodels:\n\t- a\n", ":3: not valid YAML: the line is indented with a tab"),
        ("version: 1\nport:\xa01\nmodel: a\n", ":2: not valid YAML: the line has a no-break space"),
        ("version: 1\n\xa0\xa0model: a\n", ":2: the line has a no-break space"),
        ("version: 1\nport:1\nmodel: a\n", ":2: not valid YAML: the colon needs a space"),
        ('version: 1\nmodel: "C:\\Users\\me"\n', ":2: not valid YAML: a backslash is special"),
    ],
)
def test_a_slip_in_a_config_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "snug.yaml").write_text(text, encoding="utf-8")
    result = snug("plan", "--config", tmp_path / "snug.yaml")
    assert result.returncode == 2 and message in result.stderr


@pytest.mark.parametrize(("key", "cause"), [("“secret”", "curly"), ("secret\xa0", "no-break")])
def test_what_came_with_a_pasted_value_is_warned_of(tiny, tmp_path, key, cause):
    (tmp_path / "snug.yaml").write_text(f"version: 1\napi-key: {key}\n", encoding="utf-8")
    result = snug("plan", tiny(), "--config", tmp_path / "snug.yaml")
    assert result.returncode == 0
    assert "snug.yaml:2: " in result.stderr and cause in result.stderr
    assert "secret" not in result.stderr


def test_a_tab_in_a_compose_file_is_named():
    result = snug("explain", "-", input="services:\n  chat:\n\timage: vllm/vllm-openai\n")
    assert "line 3 " in result.stderr and "indented with a tab" in result.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "it is empty"),
        ('{"a": 1,}', "a comma after the last member"),
        ('{"a": [1,]}', "a comma after the last item"),
        ("// mine\n{}", "no comments"),
        ("```json\n{}\n```", "code fence"),
        ("{'a': 1}", "double quotes"),
        ("{“a”: 1}", "curly quote"),
        ('{"a":\xa01}', "no-break space"),
    ],
)
def test_a_slip_in_json_is_named(tmp_path, text, cause):
    (tmp_path / "config.json").write_text(text, encoding="utf-8")
    result = snug("plan", tmp_path)
    assert result.returncode == 1
    assert "config.json" in result.stderr and cause in result.stderr


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("https://huggingface.co/org/name/tree/main", "name the model as org/name,"),
        ("hf.co/org/name-GGUF:Q4_K_M", "name the model as org/name-GGUF:Q4_K_M,"),
        ("~/models/chat", "write $HOME"),
        ("snug.yaml", "--config"),
    ],
)
def test_what_is_pasted_for_a_model(word, message):
    result = snug("plan", word, env={"HF_HUB_OFFLINE": "1"})
    assert result.returncode == 1 and message in result.stderr
