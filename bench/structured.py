"""Checks structured output on a real model, and measures what its masks cost.

    .venv/bin/python bench/structured.py MODEL [--count 200] [--streams 16]

Each batch runs under its schemas, and then freely for as many tokens. The cost is the server's CPU
time on one thread (Linux only), less that of the prompts, so other work hardly disturbs it.
"""

import argparse
import json
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jsonschema import Draft202012Validator
from served import Served

Json = dict[str, Any]


def record(**properties: Any) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def string(**keywords: Any) -> Json:
    return {"type": "string", **keywords}


def number(low: float, high: float, kind: str = "number") -> Json:
    return {"type": kind, "minimum": low, "maximum": high}


def array(items: Json, least: int, most: int) -> Json:
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


# Every string is bounded, as a small model may go on in an open one until the context is full.
TASKS = {
    "a person": record(
        name=string(maxLength=60), age=number(0, 120, "integer"), married={"type": "boolean"}
    ),
    "a review": record(mood={"enum": ["good", "bad"]}, summary=string(maxLength=80)),
    "a list of fruit": array(string(minLength=2, maxLength=20), 2, 5),
    "a place": record(city=string(maxLength=30), lat=number(-90, 90), lon=number(-180, 180)),
    "a meeting": record(day=string(format="date"), host=string(format="email", maxLength=40)),
    "a product": record(code=string(pattern="^[A-Z]{3}-[0-9]{4}$"), price=number(0.01, 999.99)),
    "a book": record(title=string(pattern="^[A-Za-z ]+$", maxLength=40), year={"type": "integer"}),
    "a shape": {
        "oneOf": [
            record(kind={"const": "circle"}, radius=number(0, 10)),
            record(kind={"const": "box"}, sides=array(number(1, 9, "integer"), 2, 3)),
        ]
    },
    "a line": record(start={"$ref": "#/$defs/x"}, end={"$ref": "#/$defs/x"})
    | {"$defs": {"x": {"anyOf": [record(x=number(0, 99, "integer")), {"type": "null"}]}}},
    "an order": record(items=array(record(name=string(maxLength=16), count=number(1, 9)), 1, 2)),
}


class Server(Served):
    def chat(self, body: Json) -> Any:
        request = urllib.request.Request(
            f"{self.url}/v1/chat/completions",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    def run(self, bodies: list[Json]) -> tuple[list[Any], float]:
        start = self.cpu_seconds()
        with ThreadPoolExecutor(len(bodies)) as pool:
            answers = list(pool.map(self.chat, bodies))
        return answers, self.cpu_seconds() - start


def task(seed: int) -> tuple[Json, Json]:
    """The request without its format, and the schema."""
    subject, schema = list(TASKS.items())[seed % len(TASKS)]
    messages = [
        {"role": "system", "content": "JSON."},
        {"role": "user", "content": f"Invent {subject}."},
    ]
    return {"messages": messages, "seed": seed, "temperature": 0.7, "top_p": 0.9}, schema


def constrained(body: Json, schema: Json) -> Json:
    json_schema = {"name": "answer", "schema": schema}
    return body | {"response_format": {"type": "json_schema", "json_schema": json_schema}}


def is_valid(answer: Any, schema: Json) -> bool:
    choice = answer["choices"][0]
    checker = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    text = choice["message"]["content"]
    if choice["finish_reason"] == "stop" and checker.is_valid(json.loads(text)):
        return True
    print(f"not valid ({choice['finish_reason']}): {text!r}", file=sys.stderr)
    return False


def measure(server: Server, count: int, streams: int) -> bool:
    valid = tokens = 0
    masked = free = 0.0

    # The first request with a schema indexes the vocabulary.
    server.run([constrained(*task(0)) | {"max_tokens": 1}])

    for first in range(0, count, streams):
        tasks = [task(seed) for seed in range(first, min(first + streams, count))]
        _, prompt_seconds = server.run([body | {"max_tokens": 1} for body, _ in tasks])

        answers, seconds = server.run([constrained(*each) for each in tasks])
        masked += seconds - prompt_seconds
        valid += sum(is_valid(a, schema) for a, (_, schema) in zip(answers, tasks, strict=True))

        lengths = [answer["usage"]["completion_tokens"] for answer in answers]
        limits = [{"max_tokens": length, "ignore_eos": True} for length in lengths]
        _, seconds = server.run([b | limit for (b, _), limit in zip(tasks, limits, strict=True)])
        free += seconds - prompt_seconds
        tokens += sum(lengths) - len(lengths)

    print(f"{valid} of {count} valid; {tokens} tokens in batches of {streams}")
    print(f"free {tokens / free:.1f} and masked {tokens / masked:.1f} tokens a CPU second")
    print(f"cost {1 - free / masked:.1%}; the run took {server.cpu_seconds():.0f} CPU seconds")
    return valid == count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--streams", type=int, default=16)
    args = parser.parse_args()

    server = Server(args.model, "--max-model-len", 1024, "--max-num-seqs", args.streams)
    try:
        return 0 if measure(server, args.count, args.streams) else 1
    finally:
        server.stop()


if __name__ == "__main__":
    sys.exit(main())
