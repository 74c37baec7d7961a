"""What the chat template is given, as /tokenize and /detokenize show it."""

import json

import pytest
import tokenizers
from api_support import BOS, CHAT, HELLO, error_of, official_client, write_scripted_model
from harness import Server, shared

TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}

# Shows its input as JSON. In the "strict" mode it wants arguments as a string, as DeepSeek's does.
TEMPLATE = """
{%- if mode == "strict" %}{{ "call:" + messages[1].tool_calls[0].function.arguments }}
{%- elif mode == "raise" %}{{ raise_exception("roles must alternate") }}
{%- else %}{{ [messages, tools or none, add_generation_prompt, mode or none] | tojson }}
{%- endif %}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("scripted"))


@pytest.fixture(scope="module")
def server(folder):
    (folder / "show.jinja").write_text(TEMPLATE)
    with Server(folder, "--chat-template", folder / "show.jinja") as running:
        yield running


def rendered(server, messages, **settings):
    tokens = server.post("/tokenize", messages=messages, **settings)["tokens"]
    return server.post("/detokenize", tokens=tokens)["prompt"]


def given(server, messages, **settings):
    values = json.loads(rendered(server, messages, **settings))
    return dict(zip(["messages", "tools", "add_generation_prompt", "mode"], values, strict=True))


def tool_history(arguments):
    function = {"name": "f", "arguments": arguments}
    call = {"id": "call00001", "type": "function", "function": function}
    return [
        {"role": "user", "content": "go"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call00001", "content": "ok"},
    ]


@pytest.mark.parametrize("text", ["", "plain", "霓🙂 <|im_end|>\x00\n", "long " * 20000], ids=len)
def test_tokenize_and_detokenize_agree_with_tokenizers(server, folder, text):
    reference = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokens = reference.encode(text).ids

    assert server.post("/tokenize", prompt=text) == {
        "count": len(tokens),
        "max_model_len": 2048,
        "tokens": tokens,
        "token_strs": None,
    }
    assert server.post("/tokenize", prompt=text, add_special_tokens=False)["tokens"] == tokens[1:]

    for part in [tokens, tokens[:3], []]:
        expected = reference.decode(part, skip_special_tokens=False)
        assert server.post("/detokenize", tokens=part) == {"prompt": expected}


def test_tokenize_names_tokens(server):
    def names(text, **settings):
        answer = server.post("/tokenize", prompt=text, return_token_strs=True, **settings)
        return answer["token_strs"]

    assert names("aé") == ["<|begin|>", "a", "bytes:\\xc3", "bytes:\\xa9"]
    assert names("", add_special_tokens=False) == []


def test_a_lone_surrogate_from_javascript_is_read_as_a_replacement(server):
    response = server.http.post("/tokenize", content=b'{"prompt": "\\ud83d"}')
    assert response.json()["tokens"] == [BOS, *"\ufffd".encode()]


def test_a_developer_is_the_system_and_parts_are_joined(server):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    messages = [{"role": "developer", "content": "rules"}, {"role": "user", "content": parts}]

    assert given(server, messages)["messages"] == [
        {"role": "system", "content": "rules"},
        {"role": "user", "content": "one\ntwo"},
    ]


def test_tools_and_switches_reach_the_template(server):
    plain = {"messages": HELLO, "tools": None, "add_generation_prompt": True, "mode": None}
    assert given(server, HELLO) == given(server, HELLO, tools=[]) == plain
    assert given(server, HELLO, tools=[TOOL], tool_choice="none") == plain
    assert given(server, HELLO, tools=[TOOL], tool_choice="auto")["tools"] == [TOOL]
    assert given(server, HELLO, add_generation_prompt=False)["add_generation_prompt"] is False
    assert given(server, HELLO, chat_template_kwargs={"mode": [1]})["mode"] == [1]
    assert server.post("/tokenize", messages=HELLO, add_special_tokens=True)["tokens"][0] == BOS


def test_chat_runs_the_prompt_that_tokenize_shows(server):
    body = {"messages": tool_history('{"x":"a"}'), "tools": [TOOL]}
    answer = server.post(CHAT, return_token_ids=True, **body)
    assert answer["prompt_token_ids"] == server.post("/tokenize", **body)["tokens"]


def test_null_content_is_accepted_beside_tool_calls(server):
    assert given(server, tool_history("{}"))["messages"][1]["content"] == ""


def test_the_servers_own_message_is_valid_input(server):
    answer = official_client(server).chat.completions.create(model="any", messages=HELLO)
    message = answer.choices[0].message.model_dump()
    assert None in message.values()

    for sent in [message, message | {"tool_calls": []}]:
        assert given(server, [sent])["messages"] == [{"role": "assistant", "content": ""}]


@pytest.mark.parametrize(
    ("sent", "seen"),
    [('{"x":"a"}', {"x": "a"}), ({"x": 1}, {"x": 1}), ("", {}), ('{"x":', '{"x":'), ("7", "7")],
)
def test_tool_arguments_are_not_encoded_twice(server, sent, seen):
    call = given(server, tool_history(sent))["messages"][1]["tool_calls"][0]
    assert call["function"]["arguments"] == seen


def test_a_template_that_wants_arguments_as_a_string_gets_one(server):
    strict = {"mode": "strict"}
    assert rendered(server, tool_history('{"x":1}'), chat_template_kwargs=strict) == 'call:{"x":1}'


def test_a_templates_complaint_reaches_the_client(server):
    body = {"messages": tool_history("{}"), "chat_template_kwargs": {"mode": "raise"}}
    assert "roles must alternate" in error_of(server.http.post(CHAT, json=body))["message"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Qwen-Qwen3-0.6B", '"arguments": {"x": "a"}'),
        ("meta-llama-Llama-3.1-8B-Instruct", '"parameters": {"x": "a"}'),
        ("Qwen3-Coder", "<parameter=x>\na\n</parameter>"),
        ("trl-deepseekv3", '{"x":"a"}'),
    ],
)
def test_real_templates_show_tool_arguments_once(folder, name, arguments):
    with Server(folder, "--chat-template", shared(f"templates/{name}.jinja")) as server:
        assert rendered(server, tool_history('{"x":"a"}')).count(arguments) == 1


def test_a_model_without_a_template_says_how_to_give_one(tmp_path):
    folder = write_scripted_model(tmp_path)
    (folder / "tokenizer_config.json").unlink()

    with Server(folder) as server:
        error = error_of(server.http.post(CHAT, json={"messages": HELLO}))
        assert "--chat-template" in error["message"]
        assert server.complete("H")["choices"][0]["text"] == "IJ"


@pytest.mark.parametrize("name", ["reasoning_content", "thinking", "reasoning"])
def test_past_reasoning_reaches_the_template_under_the_names_it_reads(tiny, name, tmp_path):
    template = tmp_path / "reasoning.jinja"
    template.write_text("{{ messages[0].reasoning_content }}|{{ messages[0].thinking }}")

    with Server(tiny(), "--chat-template", template) as server:
        answer = server.post("/tokenize", messages=[{"role": "assistant", name: "hm"}])
    assert bytes(answer["tokens"]) == b"hm|hm"
