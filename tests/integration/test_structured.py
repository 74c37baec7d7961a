"""Masks inside the engine: a tiny model with random weights writes under schemas."""

import json

from harness import Server
from schema_cases import CASES, validator
from test_same_answer import OVERSUBSCRIBED, answers, check_any_company

# Left alone, random weights would hardly ever close a string or a list.
CLOSING = {ord('"'): 4, ord("]"): 4, ord("}"): 3, ord(" "): -3, ord("\t"): -3}

# Nor would they write the marks that these formats need before their string may close.
FORMAT_MARKS = {"email": {ord("@"): 4, ord("."): 2}, "uri": {ord(":"): 5}}


def closing_bias(schema):
    bias = dict(CLOSING)
    for name, marks in FORMAT_MARKS.items():
        if f'"format": "{name}"' in json.dumps(schema):
            bias |= marks
    return bias


def request(schema, seed, **settings):
    return {
        "prompt": [65 + (seed + i) % 26 * (i > 40) for i in range(100)],
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
        "logit_bias": closing_bias(schema),
        "seed": seed,
        "max_tokens": 340,
        "temperature": 1,
    } | settings


def test_sampled_answers_pass_jsonschema(tiny):
    schemas = [schema for schema, _ in CASES.values()] * 5
    assert len(schemas) >= 200
    bodies = [request(schema, seed, max_tokens=1900) for seed, schema in enumerate(schemas)]

    with Server(tiny("qwen3"), "--max-model-len", 2000, "--threads", 1) as server:
        done, _ = answers(server, bodies, 8)

    for schema, (choice,) in zip(schemas, done, strict=True):
        assert choice["finish_reason"] == "stop", choice["text"]
        validator(schema).validate(json.loads(choice["text"]))


def test_masked_answers_are_the_same_in_any_company(tiny):
    names = ["pydantic", "zod", "long string", "overlap", "short email", "uri"]
    bodies = [request(CASES[name][0], seed, logprobs=1) for seed, name in enumerate(names)]
    crowded = ["--threads", 1, *OVERSUBSCRIBED[2:], "--speculative", "ngram"]
    check_any_company(tiny("qwen3"), bodies, [crowded])
