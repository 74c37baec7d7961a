"""Where a template and its special tokens come from."""

import json

import pytest
from templating import Renderer, reference


@pytest.fixture
def render(tmp_path):
    """Takes the contents of each file by its role: bytes, text, or something to write as JSON."""

    def write(role, contents):
        if not isinstance(contents, bytes):
            contents = (contents if isinstance(contents, str) else json.dumps(contents)).encode()
        (tmp_path / role).write_bytes(contents)
        return tmp_path / role

    def run(request=None, **files):
        paths = {role: write(role, contents) for role, contents in files.items()}
        return renderer.load_and_render(paths, **(request or {}))

    with Renderer() as renderer:
        yield run


def test_the_first_source_wins_and_the_others_are_not_compiled(render):
    broken = {"chat_template": "{% broken"}
    assert render(override="a", jinja="{{", tokenizer_config=broken)["prompt"] == "a"
    assert render(jinja="b", tokenizer_config=broken)["prompt"] == "b"
    assert render(jinja="", tokenizer_config={"chat_template": "c"})["prompt"] == "c"


@pytest.mark.parametrize("files", [{}, {"tokenizer_config": {"chat_template": None}}])
def test_no_template_loads_but_does_not_render(render, files):
    reply = render(**files)
    assert reply["stage"] == "render"
    assert "--chat-template" in reply["error"]


@pytest.mark.parametrize("as_list", [True, False])
def test_named_templates(render, as_list):
    def config(**named):
        listed = [{"name": name, "template": source} for name, source in named.items()]
        return {"chat_template": listed if as_list else named}

    both = config(rag="{% broken", tool_use="tools", default="plain")
    assert render(tokenizer_config=both)["prompt"] == "plain"
    assert render({"tools": []}, tokenizer_config=both)["prompt"] == "tools"
    assert render({"tools": []}, tokenizer_config=config(default="plain"))["prompt"] == "plain"
    assert "without tools" in render(tokenizer_config=config(tool_use="tools"))["error"]
    assert "'default'" in render(tokenizer_config=config(rag="rag"))["error"]


def test_special_tokens(render):
    config = {
        "bos_token": None,
        "eos_token": {"__type": "AddedToken", "content": "<end>"},
        "image_token": "<image>",
        "add_bos_token": True,
        "extra_special_tokens": {"audio": "<audio>"},
    }
    files = {
        "jinja": "{{ [bos_token, eos_token, pad_token, image_token, audio, add_bos_token] }}",
        "tokenizer_config": config,
        "special_tokens_map": {"eos_token": "<other>", "pad_token": {"content": "<pad>"}},
    }
    assert render(**files) == {
        "prompt": "[Undefined, '<end>', '<pad>', '<image>', '<audio>', Undefined]",
        "eos_token": "<end>",
    }


def test_variables_replace_tokens_but_not_the_conversation(render):
    variables = {"eos_token": "mine", "messages": "mine", "tools": "mine", "documents": [1]}
    reply = render(
        {"variables": variables},
        jinja="{{ eos_token }} {{ messages }} {{ tools }} {{ documents }}",
        tokenizer_config={"eos_token": "<end>"},
    )
    assert reply["prompt"] == "mine [] None [1]"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_as_editors_save_them(render, mark, newline):
    source = "  {% if true %}\na\n{{ 'b\nc' }}\n{% endif %}\nd\n\n".replace("\n", newline)
    assert reference(source) == "a\nb\nc\nd\n"
    assert render(jinja=mark + source)["prompt"] == reference(source)

    config = mark + json.dumps({"chat_template": source}, indent=1).replace("\n", newline)
    assert render(tokenizer_config=config)["prompt"] == reference(source)


@pytest.mark.parametrize(
    ("role", "contents", "cause"),
    [
        ("override", "", "is empty"),
        ("override", "a\n{% if %}", "line 2: expected an expression"),
        ("jinja", "{{ 1 }}".encode("utf-16"), "it is in UTF-16; save it as UTF-8"),
        ("jinja", "a\n\né".encode("latin-1"), "line 3: this is not UTF-8"),
        ("jinja", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        ("tokenizer_config", '{"chat_template": "a', "invalid JSON"),
        ("tokenizer_config", [], "not an object"),
        ("tokenizer_config", {"chat_template": 5}, "neither a string nor a list"),
        ("special_tokens_map", "", "invalid JSON"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(render, tmp_path, role, contents, cause):
    reply = render(**{role: contents})
    assert reply["stage"] == "load"
    assert cause in reply["error"]
    assert str(tmp_path / role) in reply["error"]
