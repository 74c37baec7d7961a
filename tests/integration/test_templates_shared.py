"""Real models' chat templates, byte for byte against jinja2."""

import itertools
import json
import random

import pytest
from harness import MIB, shared
from templating import Renderer, reference

TEXTS = [
    "Hello!",
    "",
    "  padded \n\n",
    "\u3000naïve 日本語 🙂 ß İ\u00a0",
    "quotes \" ' \\ <b>&amp;</b> {{ x }} {% y %} \x00\x1f\x7f\r\n",
    "<think>\nhmm\n</think>\n\nSo, yes.",
    "<|channel>thought\nhmm<channel|>Sure. /no_think",
    "<tool_response>\n42\n</tool_response>",
]

PROPERTIES = {
    "city": {"type": "string", "description": "Where, e.g. \"Zürich\" <or> 'Oslo'"},
    "unit": {"type": "string", "enum": ["°C", "°F"], "default": "°C"},
    "Days": {"type": "integer", "minimum": 1, "maximum": 1e21, "nullable": True},
    "margin": {"type": ["number", "null"], "default": 0.1},
    "tags": {"type": "array", "items": {"type": "string"}},
    "anything": {"type": "array"},
    "either": {"oneOf": [{"type": "string", "description": "a"}, {"type": "boolean"}]},
    "items": {
        "type": "array",
        "items": {"type": "object", "properties": {"id": {"type": "number"}}, "required": ["id"]},
    },
    "nested": {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]},
}

ARGUMENTS = [{}, {"city": "Zürich <&>", "Days": 3}, {"a": [1.0, None, {"b": True}], "c": -2.5e-7}]

VARIABLES = [
    {},
    {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
    {"enable_thinking": False, "clear_thinking": False, "date_string": "1 Jan 2030"},
    {"builtin_tools": ["browser", "python", "code_interpreter"], "model_identity": "I am."},
    {"tools_in_user_message": False, "add_vision_id": True},
]


def make_tool(name, properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:2]}
    function = {"name": name, "description": "Looks — it — up.", "parameters": parameters}
    return {"type": "function", "function": function}


def tool_turns(arguments, count=1):
    ids = [f"call{number:05}" for number in range(count)]
    function = {"name": "look_up", "arguments": arguments}
    calls = [{"id": call_id, "type": "function", "function": function} for call_id in ids]
    results = [{"role": "tool", "tool_call_id": call_id, "content": "42"} for call_id in ids]
    return [{"role": "assistant", "content": "", "tool_calls": calls}, *results]


def random_content(rng):
    if rng.random() < 0.92:
        return rng.choice(TEXTS)
    parts = [{"type": "text", "text": rng.choice(TEXTS)} for _ in range(2)]
    return rng.choice([None, parts, parts[:1], [*parts, {"type": "image"}]])


def random_messages(rng):
    messages = []
    if rng.random() < 0.5:
        messages.append({"role": "system", "content": random_content(rng)})

    for _ in range(rng.randint(1, 3)):
        messages.append({"role": "user", "content": random_content(rng)})
        if rng.random() < 0.3:
            arguments = rng.choice(ARGUMENTS)
            messages += tool_turns(
                rng.choice([arguments, json.dumps(arguments)]), rng.randint(1, 2)
            )

        messages.append({"role": "assistant", "content": random_content(rng)})
        if rng.random() < 0.3:
            messages[-1] |= {"reasoning_content": "\nwhy?\n", "thinking": "why?"}

    if rng.random() < 0.1:
        stray = {"role": rng.choice(["system", "developer", "user"]), "content": "stray"}
        messages.insert(rng.randrange(len(messages)), stray)
    return messages[: len(messages) - rng.choice([0, 1, 1, 2])]


def random_request(rng):
    names = rng.sample(list(PROPERTIES), rng.randint(0, len(PROPERTIES)))
    tools = [make_tool("look_up", {name: PROPERTIES[name] for name in names}), make_tool("b", {})]
    return {
        "messages": random_messages(rng),
        "tools": rng.choice([None, None, [], tools[:1], tools]),
        "add_generation_prompt": rng.random() < 0.7,
        "variables": rng.choice(VARIABLES),
    }


@pytest.fixture(scope="module")
def sources():
    found = {path.name: path.read_text() for path in sorted(shared("templates").glob("*.jinja"))}
    assert found
    return found


def test_every_template_renders_and_raises_as_jinja2_does(sources):
    with Renderer() as renderer:
        for name, source in sources.items():
            rng = random.Random(name)
            results = [renderer.check(source, **random_request(rng)) for _ in range(80)]
            assert sum(isinstance(result, str) for result in results) >= 20, name


def chat(turns, text):
    roles = itertools.islice(itertools.cycle(["user", "assistant"]), turns)
    return [{"role": role, "content": text} for role in roles]


def agent_run(calls):
    turns = [turn for _ in range(calls) for turn in tool_turns(ARGUMENTS[1])]
    return [*chat(1, "Go."), *turns]


@pytest.mark.parametrize(
    "messages",
    [
        chat(1, "A long line of text, naïvely.\n" * 35_000),
        [{"role": "system", "content": "Be brief. " * 100_000}, *chat(1, "Hi")],
        chat(501, "<think>Well.</think> Some words. " * 60),
        agent_run(200),
    ],
    ids=["one message", "system prompt", "many messages", "many calls"],
)
def test_a_large_body_renders_in_a_few_times_its_size(sources, messages):
    with Renderer() as renderer:
        for name, source in sources.items():
            expected = reference(source, messages)
            reply = renderer.render(source, messages=messages, workspace_bytes=9 * MIB)
            same = reply.get("prompt") == (expected if isinstance(expected, str) else None)
            assert same, (name, reply.get("error"))


def test_tens_of_thousands_of_messages_stay_within_the_bounds(sources):
    """Work that grew with the square of their number would be over the limit on steps."""
    messages = chat(20_001, "marker")
    with Renderer() as renderer:
        for name, source in sources.items():
            reply = renderer.render(source, messages=messages, workspace_bytes=6 * MIB)
            assert reply.get("prompt", "").count("marker") == len(messages), (name, reply)
