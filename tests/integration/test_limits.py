"""Each limit in docs/limits.md can be reached, and one step past it is refused by name.
The size of a body is in test_http.py, and connections and the queue in test_http_load.py."""

import json

import pytest
import tiny_models
from api_support import CHAT, COMPLETIONS, HELLO, connect, error_of, head
from harness import Server
from schema_cases import record, string


@pytest.fixture(scope="module")
def server(tiny, tmp_path_factory):
    embedder = tiny_models.write_embedder(tmp_path_factory.mktemp("embedder"))
    with Server(tiny(), embedder, "--max-model-len", 256, "--max-num-seqs", 256) as running:
        yield running


def asking(**fields):
    return COMPLETIONS, json.dumps({"prompt": "a", "max_tokens": 1} | fields)


def nested_body(depth):
    arrays = depth - 1
    return "/tokenize", '{"prompt": "a", "x": ' + "[" * arrays + "]" * arrays + "}"


def under(schema):
    return asking(response_format={"type": "json_schema", "json_schema": {"schema": schema}})


def wrapped(depth, wrap):
    schema = {"type": "null"}
    for _ in range(depth):
        schema = wrap(schema)
    return under(schema)


def tagged_union(count):
    return under({"oneOf": [record(kind={"const": str(i)}) for i in range(count)]})


def tool_named(length):
    tools = [{"type": "function", "function": {"name": "f" * length}}]
    return CHAT, json.dumps({"messages": HELLO, "max_tokens": 1, "tools": tools})


def embedding(count):
    return "/v1/embeddings", json.dumps({"input": [[1]] * count, "dimensions": 1})


LIMITS = {
    "nesting": (2048, nested_body, "depth"),
    "stop strings": (64, lambda n: asking(stop=["ab"] * n), "64 at most"),
    "bytes of a stop string": (1024, lambda n: asking(stop="a" * n), "1024"),
    "stop token ids": (1024, lambda n: asking(stop_token_ids=[1] * n), "1024"),
    "choices": (256, lambda n: asking(n=n), "256"),
    "prompts": (256, lambda n: asking(prompt=["a"] * n), "256"),
    "top logprobs": (20, lambda n: asking(logprobs=n), "20"),
    "embedding inputs": (2048, embedding, "2048"),
    "a tool's name": (256, tool_named, "1 to 256"),
    "alternatives": (256, tagged_union, "over 256 alternatives"),
    "required nesting": (64, lambda n: wrapped(n, lambda inner: record(a=inner)), "64 levels"),
    "schema depth": (
        95,
        lambda n: wrapped(n, lambda inner: {"type": "array", "items": inner}),
        "96 levels",
    ),
    "joined schemas": (16, lambda n: under({"allOf": [{"minimum": 1}] * n}), "too many"),
    "groups": (32, lambda n: under(string(pattern="(" * n + "a" + ")" * n)), '"pattern"'),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_can_be_reached_and_not_passed(server, name):
    limit, make, cause = LIMITS[name]

    path, body = make(limit)
    response = server.http.post(path, content=body)
    assert response.status_code == 200, response.text

    path, body = make(limit + 1)
    assert cause in error_of(server.http.post(path, content=body))["message"]


@pytest.mark.parametrize(
    ("served", "refused", "make"),
    [
        (5000, 9000, lambda n: {"properties": {str(i): {"const": i} for i in range(n)}}),
        (20_000, 40_000, lambda n: {"enum": [f"word{i}" for i in range(n)]}),
        (1000, 5000, lambda n: string(pattern=f"^a{{{n}}}$")),
    ],
    ids=["properties", "enum values", "repeats"],
)
def test_large_schemas(server, served, refused, make):
    path, body = under(make(served))
    assert server.http.post(path, content=body).status_code == 200

    path, body = under(make(refused))
    assert "too large" in error_of(server.http.post(path, content=body))["message"]


@pytest.mark.parametrize(("size", "status"), [(16_000, b"200"), (30_000, b"431")])
def test_headers(server, size, status):
    body = b'{"prompt": "a"}'
    with connect(server) as connection:
        connection.sendall(
            head("/tokenize", f"Content-Length: {len(body)}", "Cookie-Jar: " + "a" * size) + body
        )
        assert connection.recv(100).split()[1] == status


def test_a_huge_body_is_refused_before_any_of_it_is_sent(server):
    with connect(server) as connection:
        connection.sendall(head(CHAT, f"Content-Length: {1 << 40}"))
        assert connection.recv(100).split()[1] == b"413"


def test_thousands_of_joined_parts_fit_in_memory(tiny, tmp_path):
    """Joined one at a time, they would need memory in the square of their number."""
    template = tmp_path / "first_system_only.jinja"
    template.write_text(
        "{% for m in messages if m.role != 'system' %}"
        "{{ m.reasoning_content }}{{ m.content }}{% endfor %}"
    )
    thoughts = {"role": "assistant", "content": [{"type": "thinking", "thinking": "§"}] * 5000}
    reminders = [{"role": "system", "content": "§"}] * 5000

    with Server(tiny(), "--chat-template", template, "--max-model-len", 256) as server:
        counted = server.post("/v1/messages/count_tokens", messages=[*HELLO, thoughts, *HELLO])
        assert counted["input_tokens"] == len(("hi" + "\n".join("§" * 5000) + "hi").encode())

        tokens = server.post("/tokenize", messages=HELLO + reminders)["tokens"]
        assert server.post("/detokenize", tokens=tokens)["prompt"] == "hi" + "\n\n§" * 5000
