"""What the soak's clients ask: sound requests for every route, and those that must be refused."""

import json
import random
from typing import Any, NamedTuple

Json = dict[str, Any]

CONTEXT = 1024
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
WORDS = ["memory", "plan", "page", "snug", "café", "霓", "🙂", "\n"]
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 8}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}


class Request(NamedTuple):
    path: str
    body: bytes | None = None


def post(path: str, **body: Any) -> Request:
    return Request(path, json.dumps(body).encode())


def nested(depth: int) -> bytes:
    return b'{"a":' * depth + b"1" + b"}" * depth


def with_field(request: Request, name: str, value: bytes) -> Request:
    assert request.body
    return Request(request.path, b'%s, "%s": %s}' % (request.body[:-1], name.encode(), value))


def sound_requests(rng: random.Random) -> list[Request]:
    """Greedy or seeded, so that each has one right answer. Their prompts share a start."""
    prompt = "A start that is longer than one page. " + " ".join(rng.choices(WORDS, k=12))
    messages = [{"role": "user", "content": prompt}]
    greedy = {"temperature": 0, "stream": rng.random() < 0.5}
    short = greedy | {"max_tokens": rng.randint(1, 24)}
    wanted = {"type": "json_schema", "json_schema": {"name": "person", "schema": SCHEMA}}
    seed = rng.randrange(1 << 30)
    plain = post(COMPLETIONS, prompt=prompt, **short)

    return [
        plain,
        with_field(plain, "deep", nested(2000)),
        with_field(plain, "padding", b'"%s"' % (b"p" * rng.randint(1, 1_000_000))),
        post(COMPLETIONS, prompt=prompt, n=3, seed=seed, top_p=0.9, stop=["ab"]),
        post(COMPLETIONS, prompt=[rng.randrange(256) for _ in range(400)], logprobs=2, **short),
        post(COMPLETIONS, prompt="on", n=6, max_tokens=200, ignore_eos=True, seed=seed),
        post(CHAT, messages=messages, **short),
        post(CHAT, messages=messages, response_format=wanted, **short),
        post("/v1/responses", input=prompt, max_output_tokens=16, **greedy),
        post("/v1/messages", messages=messages, **short),
        post("/v1/messages/count_tokens", messages=messages),
        post("/v1/embeddings", input=rng.choices(WORDS, k=3), dimensions=32),
        post("/tokenize", messages=messages),
        post("/detokenize", tokens=[rng.randrange(256) for _ in range(200)]),
    ]


PAGES = [
    Request(path)
    for path in ["/", "/health", "/plan", "/metrics", "/v1/models", "/v1/models/writer"]
]

# Its answer is far larger than the sockets' buffers.
LARGE_ANSWER = post(
    COMPLETIONS, prompt="many words " * 50, echo=True, logprobs=20, max_tokens=1, temperature=0
)

ENDLESS = {"prompt": "on", "max_tokens": CONTEXT, "ignore_eos": True}


class Refused(NamedTuple):
    request: Request
    status: int
    cause: str


REFUSED = [
    Refused(Request(CHAT, b" " * 2_000_000), 413, "larger than"),
    Refused(Request(CHAT, b"[" * 500_000), 400, "depth"),
    Refused(Request("/v1/messages", nested(5000)), 400, "depth"),
    Refused(Request("/v1/responses", b'{"input": "cut'), 400, "invalid JSON"),
    Refused(Request("/tokenize", b"[" + b"{}," * 300_000 + b"{}]"), 400, "send less"),
    Refused(post(COMPLETIONS, prompt="too long " * 2000), 400, "too long"),
    Refused(post(COMPLETIONS, prompt="a", n=257), 400, "'n'"),
    Refused(post(COMPLETIONS, prompt="a", stop=["a"] * 65), 400, "'stop'"),
    Refused(post(COMPLETIONS, n=256, logprobs=20, **ENDLESS), 400, "split it"),
    Refused(post(CHAT, model="nobody", messages=[]), 404, "nobody"),
    Refused(Request("/nowhere"), 404, "no route"),
]
