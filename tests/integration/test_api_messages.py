"""What is particular to Anthropic's Messages API, and to Claude Code."""

import anthropic
import pytest
import speaker
from harness import Server
from speaker import WEATHER_SCHEMA, anthropic_client, named_events, write_speaker

MESSAGES = "/v1/messages"
CONTEXT = 4096
TOOL = {"name": "weather", "description": "Tells it.", "input_schema": WEATHER_SCHEMA}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = write_speaker(tmp_path_factory.mktemp("speaker"))
    flags = ["--max-model-len", CONTEXT, "--served-model-name", "tiny", "--api-key", "sesame"]
    with Server(folder, *flags, "--threads", 1) as running:
        running.http.headers["Authorization"] = "Bearer sesame"
        yield running


@pytest.fixture
def client(server):
    return anthropic_client(server, "sesame")


def user(content):
    return {"role": "user", "content": content}


def ask(client, *messages, **settings):
    return client.messages.create(model="any", messages=messages, **{"max_tokens": 99} | settings)


def test_a_plain_call_returns_a_whole_message(client):
    message = ask(client, user(speaker.PLAIN)).to_dict()
    assert message.pop("id").startswith("msg_")
    assert message == {
        "type": "message",
        "role": "assistant",
        "model": "tiny",
        "content": [{"type": "text", "text": "It is 21°C."}],
        "stop_reason": "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": 20,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
            "output_tokens": 4,
        },
    }


def test_events_come_in_order(server):
    body = {"messages": [user(speaker.CALLS)], "tools": [TOOL], "stream": True}
    events = named_events(server.http.post(MESSAGES, json=body).content)

    def name(event):
        kind = event.get("delta", event.get("content_block", {})).get("type")
        return (event["index"], kind) if "index" in event else event["type"]

    assert list(dict.fromkeys(map(name, events))) == [
        "message_start",
        *[(0, kind) for kind in ["thinking", "thinking_delta", "signature_delta", None]],
        *[(1, kind) for kind in ["text", "text_delta", None]],
        *[(i, kind) for i in [2, 3] for kind in ["tool_use", "input_json_delta", None]],
        "message_delta",
        "message_stop",
    ]


def test_stop_reasons(client):
    stopped = ask(client, user(speaker.PLAIN), stop_sequences=["1°"])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "1°")
    assert stopped.content[0].text == "It is 2"

    assert ask(client, user(speaker.ENDLESS)).stop_reason == "max_tokens"
    filled = ask(client, user(speaker.ENDLESS.rjust(CONTEXT - 50)))
    assert filled.stop_reason == "model_context_window_exceeded"


def test_an_assistants_last_message_is_continued(client, server):
    history = [user(speaker.REASONS), {"role": "assistant", "content": speaker.PLAIN}]
    assert ask(client, *history).content[0].text == "It is 21°C."

    tokens = server.post("/tokenize", messages=history, continue_final_message=True)["tokens"]
    assert server.post("/detokenize", tokens=tokens)["prompt"].endswith("assistant\nA")

    history[1]["content"] = ""
    assert ask(client, *history).content[0].thinking == "Let me see."


def test_count_tokens_counts_what_a_call_would_read(client):
    body = {"model": "any", "system": "Be brief.", "messages": [user(speaker.PLAIN)]}
    with_tools = client.messages.count_tokens(tools=[TOOL], **body).input_tokens
    usage = client.messages.create(max_tokens=1, tools=[TOOL], **body).usage

    assert with_tools == usage.input_tokens + usage.cache_read_input_tokens
    assert with_tools > client.messages.count_tokens(**body).input_tokens
    assert client.messages.count_tokens(**body | {"system": "a" * 9999}).input_tokens > CONTEXT


def test_models(client):
    (listed,) = client.models.list()
    assert (listed.id, listed.max_input_tokens) == ("tiny", CONTEXT)
    assert client.models.retrieve("tiny") == listed


def as_claude_code(turn, messages):
    cached = {"cache_control": {"type": "ephemeral"}}
    return {
        "model": "claude-sonnet-4-5",
        "max_tokens": 32000,
        "stream": True,
        "system": [
            {"type": "text", "text": f"x-anthropic-billing-header: cc_version=2.1; cch={turn};"},
            {"type": "text", "text": "You are Claude Code. " * 50} | cached,
        ],
        "tools": [TOOL | {"defer_loading": True}, {"type": "web_search_20250305", "name": "s"}],
        "messages": messages,
        "metadata": {"user_id": "someone"},
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    }


def test_claude_codes_requests_work_and_hit_the_prefix_cache(server):
    def turn(number, messages):
        response = server.http.post(f"{MESSAGES}?beta=true", json=as_claude_code(number, messages))
        assert response.status_code == 200, response.text
        return named_events(response.content)[-2]

    first = [
        user([{"type": "text", "text": "task " * 100, "cache_control": {"type": "ephemeral"}}]),
        {"role": "system", "content": "reminder " * 50 + speaker.CALLS},
    ]
    began = turn(1, first)
    assert began["delta"]["stop_reason"] == "tool_use"

    said = [
        {"type": "redacted_thinking", "data": "x"},
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Oslo"}},
    ]
    found = [{"type": "text", "text": "cold"}, {"type": "tool_reference", "tool_name": "weather"}]
    first[0] = user("task " * 100)
    second = [
        {"role": "assistant", "content": said},
        user([{"type": "tool_result", "tool_use_id": "toolu_1", "content": found}]),
        {"role": "system", "content": [{"type": "text", "text": speaker.PLAIN}]},
    ]
    ended = turn(2, first + second)

    assert ended["delta"]["stop_reason"] == "end_turn"
    assert ended["usage"]["cache_read_input_tokens"] >= began["usage"]["input_tokens"] - 64 > 1500


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"messages": [user([IMAGE])]}, "messages[0]: content of type 'image'"),
        (
            {"messages": [user([{"type": "tool_result", "tool_use_id": "a", "content": [IMAGE]}])]},
            "'image'",
        ),
        ({"messages": [user([{"type": "document", "source": {"type": "url"}}])]}, "'document'"),
        ({"messages": [user("a" * CONTEXT)]}, f"prompt is too long: {CONTEXT + 19} tokens > "),
        ({"messages": []}, "'messages'"),
        ({"messages": [user(None)]}, "content"),
        ({"messages": [user([{"type": "tool_use"}])]}, "'id'"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "'role'"),
        ({"system": 1}, "'system'"),
        ({"stop_sequences": [1]}, "'stop_sequences'"),
        ({"max_tokens": 0}, "'max_tokens'"),
        ({"tools": [{}]}, "tools[0]"),
        ({"tool_choice": "auto"}, "'tool_choice'"),
        ({"tool_choice": {"type": "tool"}}, "'name'"),
        ({"thinking": True}, "'thinking'"),
        ({"mcp_servers": [{}]}, "'mcp_servers'"),
    ],
)
def test_bad_requests_are_refused_by_name_in_anthropics_shape(server, body, words):
    response = server.http.post(MESSAGES, json={"messages": [user("a")]} | body)
    assert response.status_code == 400

    error = response.json()
    assert words in error["error"].pop("message")
    assert error == {"type": "error", "error": {"type": "invalid_request_error"}}


def test_other_errors_have_anthropics_shape(server, client):
    with pytest.raises(anthropic.AuthenticationError) as wrong_key:
        ask(anthropic_client(server, "wrong"), user("a"))
    assert wrong_key.value.body["error"]["type"] == "authentication_error"

    with pytest.raises(anthropic.NotFoundError) as missing:
        client.models.retrieve("other")
    assert missing.value.body["type"] == "error"

    large = server.http.post(MESSAGES, content=b" " * (2 << 20))
    assert (large.status_code, large.json()["error"]["type"]) == (413, "request_too_large")
