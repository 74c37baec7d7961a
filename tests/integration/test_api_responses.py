"""What is particular to OpenAI's Responses API, and to Codex."""

import openai
import pytest
import speaker
from api_support import error_of, official_client
from harness import Server
from speaker import WEATHER_SCHEMA, named_events, write_speaker

RESPONSES = "/v1/responses"
CONTEXT = 4096
TOOL = {"type": "function", "name": "weather", "strict": False, "parameters": WEATHER_SCHEMA}
CODEX_TOOLS = [
    TOOL,
    {
        "type": "custom",
        "name": "apply_patch",
        "format": {"type": "grammar", "syntax": "lark", "definition": "start: patch"},
    },
    {
        "type": "namespace",
        "name": "mcp__docs",
        "description": "",
        "tools": [TOOL | {"name": "find"}],
    },
    {"type": "web_search"},
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = write_speaker(tmp_path_factory.mktemp("speaker"))
    with Server(folder, "--max-model-len", CONTEXT, "--threads", 1) as running:
        yield running


def events_of(server, **body):
    """Through the official client, which validates each."""
    stream = official_client(server).responses.create(model="any", stream=True, **body)
    events = [event.to_dict() for event in stream]
    assert [event["sequence_number"] for event in events] == [*range(len(events))]
    return events


def message(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def test_events_come_in_order_and_agree(server):
    events = events_of(server, input=speaker.CALLS, tools=[TOOL])
    names = [(e.get("output_index"), e["type"].removeprefix("response.")) for e in events]

    def item(index, *inner):
        return [(index, name) for name in ["output_item.added", *inner, "output_item.done"]]

    def part(kind):
        return "content_part.added", f"{kind}.delta", f"{kind}.done", "content_part.done"

    call = "function_call_arguments.delta", "function_call_arguments.done"
    assert list(dict.fromkeys(names)) == [
        (None, "created"),
        (None, "in_progress"),
        *item(0, *part("reasoning_text")),
        *item(1, *part("output_text")),
        *item(2, *call),
        *item(3, *call),
        (None, "completed"),
    ]

    response = events[-1]["response"]
    for index, final in enumerate(response["output"]):
        own = [event for event in events if event.get("output_index") == index]
        assert own[-1]["item"] == final
        assert {event.get("item_id") or event["item"]["id"] for event in own} == {final["id"]}

        text = "".join(event.get("delta", "") for event in own)
        if final["type"] == "function_call":
            assert text == own[-2]["arguments"] == final["arguments"]
        else:
            assert text == own[-3]["text"] == own[-2]["part"]["text"] == final["content"][0]["text"]
    assert response["usage"]["output_tokens_details"] == {"reasoning_tokens": 2}


def test_the_response_repeats_its_settings(server):
    settings = {"instructions": "é" * 1500, "temperature": 0.7, "metadata": {"k": "v" * 20000}}
    create = official_client(server).responses.create
    response = create(model="any", input=speaker.PLAIN, tools=[TOOL], **settings).to_dict()
    assert response.items() >= (settings | {"tools": [TOOL], "status": "completed"}).items()


def test_a_token_limit_makes_it_incomplete(server):
    last = events_of(server, input=speaker.ENDLESS, max_output_tokens=3)[-1]
    assert last["type"] == "response.incomplete"
    assert last["response"]["incomplete_details"] == {"reason": "max_output_tokens"}
    assert last["response"]["output"][0]["status"] == "incomplete"


def test_codexs_requests_work_and_hit_the_prefix_cache(server):
    def turn(history):
        events = events_of(
            server,
            instructions="You are Codex. " * 60,
            input=history,
            tools=CODEX_TOOLS,
            tool_choice="auto",
            parallel_tool_calls=True,
            reasoning={"effort": "medium", "summary": "auto"},
            store=False,
            include=["reasoning.encrypted_content"],
            prompt_cache_key="k",
            extra_body={"client_metadata": {"a": "b"}},
        )
        (item,) = [e["item"] for e in events if e["type"] == "response.output_item.done"]
        history.append(item)
        return item, events[-1]["response"]["usage"]

    history = [
        message("developer", "rules"),
        message("user", "cwd"),
        message("user", speaker.PATCHES),
    ]
    patch, first = turn(history)
    assert (patch["type"], patch["name"]) == ("custom_tool_call", "apply_patch")
    assert patch["input"] == speaker.PATCH

    history += [
        {"type": "custom_tool_call_output", "call_id": patch["call_id"], "output": "done"},
        message("developer", speaker.SEARCHES),
    ]
    search, second = turn(history)
    assert (search["namespace"], search["name"]) == ("mcp__docs", "find")
    assert second["input_tokens_details"]["cached_tokens"] >= first["input_tokens"] - 64

    output = [{"type": "input_text", "text": speaker.PLAIN}]
    history.append({"type": "function_call_output", "call_id": search["call_id"], "output": output})
    answer, third = turn(history)
    assert answer["content"][0]["text"] == "It is 21°C."
    assert third["input_tokens_details"]["cached_tokens"] >= second["input_tokens"] - 64


def test_an_overflow_is_told_as_codex_and_the_official_client_expect(server):
    body = {"input": "a" * CONTEXT}
    assert error_of(server.http.post(RESPONSES, json=body))["code"] == "context_length_exceeded"

    last = named_events(server.http.post(RESPONSES, json=body | {"stream": True}).content)[-1]
    assert last["type"] == "response.failed"
    assert last["response"]["error"]["code"] == "context_length_exceeded"

    with pytest.raises(openai.APIError, match="prompt is too long"):
        events_of(server, **body)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "'input_image'"),
        ({"input": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "'input_audio'"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "'item_reference'"),
        ({"input": [{"type": "function_call"}]}, "'call_id'"),
        ({"input": [7]}, "input[0]"),
        ({"input": []}, "'input'"),
        ({"previous_response_id": "resp_1"}, "'previous_response_id'"),
        ({"background": True}, "'background'"),
        ({"max_output_tokens": -1}, "'max_output_tokens'"),
        ({"tools": [{"type": "function"}]}, "tools[0]"),
        ({"tool_choice": {"type": "web_search"}}, "'web_search'"),
        ({"text": {"format": {"type": "json_schema"}}}, "'text.format'"),
    ],
)
def test_bad_requests_are_refused_by_name(server, body, words):
    assert words in error_of(server.http.post(RESPONSES, json={"input": "a"} | body))["message"]
