"""Requests of any size, each large in one way. None reaches a limit at ten times its usual size."""

import json
import random
import string
from collections.abc import Callable
from typing import Any, NamedTuple

Json = dict[str, Any]

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
COUNT_TOKENS, RESPONSES = "/v1/messages/count_tokens", "/v1/responses"
SENTENCE = "The quick brown fox jumps over 13 lazy dogs. "


class Case(NamedTuple):
    name: str
    usual: int
    path: str
    body: Callable[[int], Json]


def text(name: str, make: Callable[[int], str], bytes_each: int = 1) -> Case:
    return Case(f"text: {name}", 96_000, "/tokenize", lambda n: {"prompt": make(n // bytes_each)})


def repeated(name: str, unit: str, bytes_each: int | None = None) -> Case:
    return text(name, lambda n: unit * n, bytes_each or len(unit.encode()))


def drawn(name: str, alphabet: str) -> Case:
    size = len(alphabet[0].encode())
    return text(name, lambda n: "".join(random.Random(1).choices(alphabet, k=n)), size)


TEXTS = [
    repeated("prose", SENTENCE),
    repeated("one letter", "a"),
    repeated("spaces", " "),
    repeated("spaces and line breaks", " \n", 3),
    repeated("one emoji", "🙂"),
    repeated("combining marks", "\u0301\u0323"),
    repeated("special tokens", "<|im_end|>"),
    repeated("unfinished special tokens", "<|im_end"),
    drawn("one long word", string.ascii_lowercase),
    drawn("digits", string.digits),
    drawn("Chinese", "".join(map(chr, range(0x4E00, 0x5600)))),
]


def said(role: str, content: Any = SENTENCE, **more: Any) -> Json:
    return {"role": role, "content": content, **more}


def call(number: int) -> Json:
    return {"id": f"call{number}", "function": {"name": "f", "arguments": '{"city": "Oslo"}'}}


def result(number: int) -> Json:
    return said("tool", "sunny", tool_call_id=f"call{number}")


def turns(count: int) -> list[Json]:
    return [said(("user", "assistant")[i % 2]) for i in range(count)]


def calls_in_turn(count: int) -> list[Json]:
    pairs = ([said("assistant", "", tool_calls=[call(i)]), result(i)] for i in range(count))
    return [said("user"), *(message for pair in pairs for message in pair)]


def calls_at_once(count: int) -> list[Json]:
    asked = said("assistant", "", tool_calls=[call(i) for i in range(count)])
    return [said("user"), asked, *(result(i) for i in reversed(range(count)))]


def blocks(count: int, kind: str) -> list[Json]:
    return [said("user"), said("assistant", [{"type": kind, kind: SENTENCE}] * count), said("user")]


def conversation(name: str, usual: int, path: str, make: Callable[[int], list[Json]]) -> Case:
    key = "input" if path == RESPONSES else "messages"
    return Case(name, usual, path, lambda n: {key: make(n)})


CONVERSATIONS = [
    conversation("messages", 500, "/tokenize", turns),
    conversation("messages, Anthropic's", 500, COUNT_TOKENS, turns),
    conversation("items in Responses", 500, RESPONSES, turns),
    conversation("system messages", 500, "/tokenize", lambda n: [said("system")] * n + turns(1)),
    conversation("text blocks", 500, COUNT_TOKENS, lambda n: blocks(n, "text")),
    conversation("thinking blocks", 500, COUNT_TOKENS, lambda n: blocks(n, "thinking")),
    conversation("tool calls, one a turn", 200, "/tokenize", calls_in_turn),
    conversation("tool calls in one turn", 200, "/tokenize", calls_at_once),
]


def record(count: int, value: Callable[[int], Json], **more: Any) -> Json:
    properties = {f"field_{i}": value(i) for i in range(count)}
    return {"type": "object", "properties": properties, "required": list(properties), **more}


def words(count: int) -> list[str]:
    return [f"word_{i}" for i in range(count)]


def tagged(word: str) -> Json:
    return record(1, lambda _: {"const": word})


def shared_enum(count: int) -> Json:
    definitions = {"$defs": {"word": {"enum": words(10 * count)}}}
    return record(count, lambda _: {"$ref": "#/$defs/word"}, **definitions)


def nested(depth: int) -> Json:
    return record(2, lambda i: nested(depth - 1) if i == 0 and depth > 1 else {"type": "null"})


def tools(count: int, parameters: Json, **more: Any) -> Json:
    function = {"description": SENTENCE, "parameters": parameters}
    listed = [{"type": "function", "function": function | {"name": name}} for name in words(count)]
    return {"messages": turns(1), "max_tokens": 1, "tools": listed, **more}


def schema(name: str, usual: int, make: Callable[[int], Json], tokens: int = 1) -> Case:
    def body(size: int) -> Json:
        wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": make(size)}}
        return {"prompt": "a", "max_tokens": tokens, "response_format": wanted}

    return Case(f"schema: {name}", usual, COMPLETIONS, body)


def pattern(expression: str) -> Json:
    return {"type": "string", "pattern": f"^{expression}$"}


FIVE_STRINGS = record(5, lambda _: {"type": "string"})

SCHEMAS = [
    Case("tools", 100, CHAT, lambda n: tools(n, FIVE_STRINGS)),
    Case(
        "tools, one required", 100, CHAT, lambda n: tools(n, FIVE_STRINGS, tool_choice="required")
    ),
    Case("parameters of one enum", 400, CHAT, lambda n: tools(1, shared_enum(n))),
    schema("properties", 400, lambda n: record(n, lambda _: {"type": "integer"})),
    schema("enum values", 1000, lambda n: {"enum": words(n)}),
    schema("properties of one enum", 100, shared_enum),
    schema("nesting", 6, nested),
    schema("anyOf", 25, lambda n: {"anyOf": list(map(tagged, words(n)))}),
    schema("oneOf", 25, lambda n: {"oneOf": list(map(tagged, words(n)))}),
    schema("patterns", 20, lambda n: record(n, lambda i: pattern(f"[a-z]+-{i}"))),
    schema("words in a pattern", 30, lambda n: pattern(f"({'|'.join(words(n))})")),
    schema("repeats in a pattern", 100, lambda n: pattern(f"[a-z]{{1,{n}}}")),
]


def generate(count: int, **more: Any) -> Json:
    return {"prompt": "a", "max_tokens": count, "ignore_eos": True, **more}


def under_pattern(count: int) -> Json:
    return schema("", 0, lambda n: pattern(f"[^x]{{{n}}}"), tokens=count).body(count)


def under_patterns(count: int) -> Json:
    choice = {"anyOf": [pattern(f"[^x]*x{i}") for i in range(count)]}
    return schema("", 0, lambda _: choice, tokens=16).body(count)


GENERATIONS = [
    Case("token ids in a prompt", 15_000, COMPLETIONS, lambda n: {"prompt": [300] * n}),
    Case("token ids to detokenize", 15_000, "/detokenize", lambda n: {"tokens": [300] * n}),
    Case("prompts", 25, COMPLETIONS, lambda n: generate(1, prompt=words(n))),
    Case("choices", 25, COMPLETIONS, lambda n: generate(1, n=n)),
    Case("stop strings", 6, COMPLETIONS, lambda n: generate(32, stop=["ab" * 500] * n)),
    Case("stop token ids", 100, COMPLETIONS, lambda n: generate(32, stop_token_ids=[0] * n)),
    Case(
        "logit biases",
        3000,
        COMPLETIONS,
        lambda n: generate(32, logit_bias=dict.fromkeys(range(n), 1)),
    ),
    Case(
        "streamed tokens",
        100,
        COMPLETIONS,
        lambda n: generate(n, stream=True, logprobs=5, frequency_penalty=1),
    ),
    Case("characters under a pattern", 100, COMPLETIONS, under_pattern),
    Case("patterns open at once", 10, COMPLETIONS, under_patterns),
    Case("unknown fields", 5000, "/tokenize", lambda n: dict.fromkeys([*words(n), "prompt"], "a")),
]

CASES = TEXTS + CONVERSATIONS + SCHEMAS + GENERATIONS


def asking(**fields: Any) -> bytes:
    return json.dumps({"prompt": "a", "max_tokens": 1} | fields).encode()


def under(wanted: Json) -> bytes:
    return json.dumps(schema("", 0, lambda _: wanted).body(0)).encode()


def shared_union(count: int) -> Json:
    """No tag tells its branches apart, and each property joins them with a bound of its own."""
    union = {"oneOf": [{"enum": [2 * i, 2 * i + 1]} for i in range(256)]}
    return record(count, lambda i: {"$ref": "#/$defs/u", "maximum": i}, **{"$defs": {"u": union}})


# Bodies for completions that are far past a limit.
REFUSALS = {
    "a body of 16 MiB": b" " * (16 << 20),
    "nesting of a million": b"[" * 1_000_000,
    "100,000 stop strings": asking(stop=["a"] * 100_000),
    "a billion choices": asking(n=10**9),
    "20,000 properties": under(record(20_000, lambda i: {"const": i})),
    "60,000 enum values": under({"enum": words(60_000)}),
    "30,000 alternatives": under({"oneOf": [{"const": word} for word in words(30_000)]}),
    "alternatives that multiply": under(shared_union(1000)),
    "a pattern whose states multiply": under(pattern(".*a.{30}")),
    "5,000 large patterns": under(record(5000, lambda i: pattern(f".*a.{{9}}{i}"))),
}
