"""Text, reasoning, tools and JSON, alike in all three APIs, streamed and not."""

import json

import anthropic
import openai
import pytest
import speaker
from api_clients import CLIENTS, Said
from api_support import CHAT, EOS, HELLO, stream
from harness import Server, shared
from speaker import CITIES, WEATHER_SCHEMA, write_speaker

REFUSED = (openai.BadRequestError, anthropic.BadRequestError)
ANSWER = Said("It is 21°C.")
TOOL = {"type": "function", "function": {"name": "weather"}}

# Random weights would otherwise go on calling until the context is full.
BRIEF = {"extra_body": {"seed": 1, "logit_bias": {EOS: 100}}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = write_speaker(tmp_path_factory.mktemp("speaker"))
    with Server(folder, "--max-model-len", 4096, "--threads", 1) as running:
        yield running


@pytest.fixture(scope="module")
def babbler(tiny, tmp_path_factory):
    """Random weights, so only a constraint gives its output any form."""
    template = tmp_path_factory.mktemp("babbler") / "template.jinja"
    template.write_text(speaker.TEMPLATE)
    with Server(tiny(), "--chat-template", template, "--threads", 1) as running:
        yield running


@pytest.fixture(
    params=[(kind, s) for kind in CLIENTS for s in [False, True]],
    ids=lambda p: f"{p[0].__name__}-{p[1]}",
)
def connect(request):
    kind, streams = request.param
    return lambda server, **options: kind(server, streams, **options)


def test_text_and_reasoning(server, connect):
    client = connect(server, tools=[])
    assert client.say(speaker.PLAIN) == ANSWER
    assert client.say(speaker.REASONS) == Said("Four!!", "Let me see.")
    assert client.say(speaker.REASONS, **client.NO_THINKING) == Said()


def test_a_whole_tool_round_trip_hits_the_prefix_cache(server, connect):
    client = connect(server)
    calls = [("weather", city) for city in CITIES]

    assert client.say(speaker.CALLS) == Said("Looking.", "I need both.", calls, "calls")
    first_prompt, _ = client.tokens

    assert client.answer_calls("21 " + speaker.PLAIN) == ANSWER
    assert client.tokens[1] >= first_prompt - 64


def test_the_apis_give_the_template_the_same_history(server):
    lengths = set()
    for kind in CLIENTS:
        client = kind(server, False)
        client.say(speaker.CALLS)
        before, _ = client.tokens
        client.answer_calls(speaker.PLAIN)
        lengths.add(client.tokens[0] - before)
    assert len(lengths) == 1


def test_what_is_no_whole_call_comes_back_as_text(server, connect):
    client = connect(server)
    assert client.say(speaker.MALFORMED) == Said("".join(speaker.REPLIES[speaker.MALFORMED]))

    cut = client.say(speaker.CALLS, **{client.LIMIT: 4})
    assert (cut.calls, cut.ending) == ([], "length")
    assert cut.text.endswith('"arguments": {"city"')

    assert "<tool_call>" in connect(server, tools=[]).say(speaker.CALLS).text


def test_one_token_may_hold_several_items(server, connect):
    assert connect(server).say(speaker.MIXED) == Said("onetwo", "", [("weather", {})], "calls")


def test_a_call_may_be_longer_than_any_buffer(server, connect):
    city = "".join(f"{index:02}" + "\n" * 1000 for index in range(20))
    assert connect(server).say(speaker.LONG).calls == [("weather", {"city": city})]


def test_parallel_calls_can_be_turned_off(server, connect):
    client = connect(server)
    assert client.say(speaker.CALLS, **client.ONE_CALL).calls == [("weather", CITIES[0])]


def test_a_schema_is_enforced(babbler, connect):
    client = connect(babbler, tools=[])
    client.settings |= BRIEF
    said = client.say("hi", **client.formatted(WEATHER_SCHEMA), **client.NO_THINKING)
    assert json.loads(said.text) in [{"city": "Zürich"}, {"city": "Oslo"}]

    with pytest.raises(REFUSED, match="dependentSchemas"):
        client.say("hi", **client.formatted({"dependentSchemas": {"a": {"required": ["b"]}}}))


def test_a_call_can_be_forced(babbler, connect):
    client = connect(babbler, tools=["weather", "time"])
    client.settings |= BRIEF

    said = client.say("hi", tool_choice=client.REQUIRED, **client.NO_THINKING)
    assert said.calls and said.text == ""

    said = client.say("hi", tool_choice=client.named("time"), **client.NO_THINKING)
    assert said.ending == "calls"
    assert said.calls in [[("time", {"city": city})] for city in ["Zürich", "Oslo"]]

    with pytest.raises(REFUSED, match="'other'"):
        client.say("hi", tool_choice=client.named("other"))
    with pytest.raises(REFUSED, match="tool_choice"):
        connect(babbler, tools=[]).say("hi", tool_choice=client.REQUIRED)


def test_a_strict_tool_is_enforced_when_the_model_chooses_to_call(server, connect):
    client = connect(server)
    (tool,) = client.settings["tools"]
    tool.get("function", tool)["strict"] = True
    assert client.say(speaker.PLAIN) == ANSWER

    # Left alone, its second call is for a city that the schema lacks.
    said = client.say(speaker.CALLS, extra_body={"seed": 1, "logit_bias": {EOS: 20}})
    assert (said.text, said.calls[0]) == ("Looking.", ("weather", CITIES[0]))
    assert len(said.calls) > 1
    assert all(arguments in [{"city": "Zürich"}, {"city": "Oslo"}] for _, arguments in said.calls)


@pytest.mark.parametrize("name", ["the weather", 'a"b', "", "a" * 257], ids=range(4))
def test_a_tool_whose_calls_could_not_be_read_is_refused(server, connect, name):
    with pytest.raises(REFUSED, match="a tool cannot be named"):
        connect(server, tools=[name]).say("hi")


def test_a_template_that_drops_the_tools_is_pointed_out(server, tmp_path):
    body = {"messages": HELLO, "tools": [TOOL], "max_tokens": 1}
    server.post(CHAT, **body)
    assert "leaves out the request's tools" not in server.log

    folder = write_speaker(tmp_path, template="{{ messages[0].content }}")
    with Server(folder, "--max-model-len", 256, "--threads", 1) as plain:
        plain.post(CHAT, **body)
        assert "leaves out the request's tools" in plain.log


def test_a_continued_message_keeps_the_line_break_that_comes_next(tmp_path):
    folder = write_speaker(tmp_path, {":": ["\n1.", " Mars"]})
    messages = [*HELLO, {"role": "assistant", "content": "Planets:"}]

    with Server(folder, "--max-model-len", 256, "--threads", 1) as server:
        answer = server.post("/v1/messages", messages=messages, max_tokens=9)
    assert answer["content"][0]["text"] == "\n1. Mars"


def test_json_object_and_completions(babbler):
    closing = {str(ord(mark)): 8 for mark in '"}]'}
    answer = babbler.post(
        CHAT,
        messages=[{"role": "user", "content": "hi"}],
        response_format={"type": "json_object"},
        reasoning_effort="none",
        logit_bias=closing,
        n=4,
        seed=1,
    )
    assert all(isinstance(json.loads(c["message"]["content"]), dict) for c in answer["choices"])

    wanted = {"type": "json_schema", "json_schema": {"schema": WEATHER_SCHEMA}}
    (choice,) = babbler.complete("a", response_format=wanted, max_tokens=999, seed=1)["choices"]
    assert list(json.loads(choice["text"])) == ["city"]


def test_chat_chunks_keep_their_tokens_and_count_them(server):
    chunks = stream(
        server,
        CHAT,
        messages=[{"role": "user", "content": speaker.CALLS}],
        tools=[TOOL],
        n=2,
        logprobs=True,
        stream_options={"continuous_usage_stats": True},
    )
    per_choice = len(speaker.REPLIES[speaker.CALLS]) + 1
    assert [c["usage"]["completion_tokens"] for c in chunks] == [*range(1, 2 * per_choice + 1)]
    assert chunks[-1]["usage"]["completion_tokens_details"] == {"reasoning_tokens": 4}

    for index in range(2):
        own = [c["choices"][0] for c in chunks if c["choices"][0]["index"] == index]
        assert [len(c["logprobs"]["content"]) for c in own] == [1] * per_choice
        assert [c["finish_reason"] for c in own] == [None] * (per_choice - 1) + ["tool_calls"]
        assert [t["index"] for c in own for t in c["delta"].get("tool_calls", [])] == [0, 1]


def test_min_tokens_puts_the_end_off(server):
    body = {"messages": [{"role": "user", "content": speaker.PLAIN}], "temperature": 0}
    assert server.post(CHAT, **body)["usage"]["completion_tokens"] == 4
    assert server.post(CHAT, min_tokens=9, **body)["usage"]["completion_tokens"] > 9


ARGUMENTS = '{"city": "Oslo"}'

# The last byte of each template's prompt, a reply with a call, and its special tokens.
FAMILIES = {
    "Qwen3.5-4B": (
        "\n",
        ["hm\n", "</think>", "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n"]
        + ["</parameter>\n</function>\n</tool_call>"],
        [],
    ),
    "openai-gpt-oss-120b": (
        "t",
        ["<|channel|>", "analysis<|message|>hm", "<|end|>", "<|start|>"]
        + ["assistant<|channel|>commentary to=functions.weather <|constrain|>json<|message|>"]
        + [ARGUMENTS, "<|call|>", "invented"],
        ["<|channel|>", "<|end|>", "<|start|>", "<|call|>"],
    ),
    "Mistral-Small-3.2-24B-Instruct-2506": (
        "]",
        ["[TOOL_CALLS]", "weather[CALL_ID]abcdefghi", "[ARGS]", ARGUMENTS],
        ["[TOOL_CALLS]", "[ARGS]"],
    ),
    "meta-llama-Llama-3.1-8B-Instruct": (
        "\n",
        ["<|python_tag|>", f'{{"name": "weather", "parameters": {ARGUMENTS}}}'],
        ["<|python_tag|>"],
    ),
    "GLM-4.7-Flash": (
        ">",
        ["hm</think><tool_call>weather<arg_key>city</arg_key>", "<arg_value>Oslo</arg_value>"]
        + ["</tool_call>"],
        [],
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_real_templates_take_a_round_trip_and_an_agents_history(tmp_path, family):
    cue, reply, special = FAMILIES[family]
    template = shared(f"templates/{family}.jinja").read_text()
    folder = write_speaker(tmp_path, {cue: reply}, template, special)

    with Server(folder, "--max-model-len", 8192, "--threads", 1) as server:
        for kind in CLIENTS:
            client = kind(server, True)
            said = client.say("go")
            assert (said.text, said.calls) == ("", [("weather", {"city": "Oslo"})])
            assert said.reasoning == ("hm" if "hm" in "".join(reply) else "")

            before, _ = client.tokens
            client.answer_calls("cold")
            assert client.tokens[0] > before

        calls = [
            {"id": f"toolu_{i}", "function": {"name": "weather", "arguments": f'{{"city":"@{i}"}}'}}
            for i in range(2)
        ]
        history = [
            {"role": "system", "content": "@rules"},
            {"role": "developer", "content": "@more"},
            {"role": "user", "content": "@go"},
            {"role": "assistant", "content": "on it", "reasoning": "hm", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "toolu_0", "content": "@cold"},
            {"role": "tool", "tool_call_id": "toolu_1", "content": "@warm"},
            {"role": "system", "content": "@late"},
        ]
        if "Mistral" in family:
            del history[3]["content"]
        tokens = server.post("/tokenize", messages=history, tools=[TOOL])["tokens"]
        prompt = server.post("/detokenize", tokens=tokens)["prompt"]

    marks = ["@rules", "@more", "@go", "@0", "@1", "@warm", "@late"]
    assert sorted(marks, key=prompt.index) == marks and "@cold" in prompt
