"""Bad input gets an error that names its cause, and the server goes on."""

import copy
import json
import random

import pytest
import tiny_models
from api_support import CHAT, COMPLETIONS, HELLO, error_of, write_scripted_model
from harness import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = write_scripted_model(tmp_path_factory.mktemp("scripted"))
    with Server(folder, "--max-num-seqs", 2) as running:
        yield running
        assert running.complete("H")["choices"][0]["text"] == "IJ"


def complaint(server, path, **body):
    error = error_of(server.http.post(path, json=body))
    assert error["type"] == "invalid_request_error"
    return error["message"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b'{"prompt": "a",}', "line 1, column 16"),
        (b'{"prompt": "\xff"}', "invalid JSON"),
        (b"[1]", "must be a JSON object"),
        (b"prompt=a", "invalid JSON"),
        ('{"prompt": "a"}'.encode("utf-16"), "UTF-8"),
        (b"[" * 100_000, "depth"),
        (b'{"x": [' + b"{}," * 340_000 + b"{}]}", "send less"),
    ],
    ids=lambda value: repr(value[:16]),
)
def test_a_body_that_cannot_be_read(server, body, cause):
    assert cause in error_of(server.http.post(COMPLETIONS, content=body))["message"]


WRONG_VALUES = {
    "temperature": [-1, "hot"],
    "top_p": [1.5],
    "top_k": [-2, 1.5],
    "min_p": [2],
    "presence_penalty": [3],
    "frequency_penalty": [-3],
    "repetition_penalty": [0],
    "seed": ["1", 1.5, 2**70],
    "logit_bias": [[1], {"301": 1}, {"-1": 1}, {"a": 1}, {"": 1}, {"1": 101}, {"1": "a"}],
    "stop": [1, [1], ["a"] * 65, "a" * 1025],
    "stop_token_ids": [1, [301], [1] * 1025],
    "max_tokens": [0, -1, "5", 2**40],
    "max_completion_tokens": [0],
    "n": [0, 257],
    "stream": ["yes"],
    "stream_options": [True],
    "ignore_eos": [1],
    "skip_special_tokens": ["no"],
    "add_special_tokens": [0],
    "return_token_ids": [1],
    "logprobs": [21],
}

UNSUPPORTED_VALUES = {
    "response_format": [{"type": "regex"}, {"type": "json_schema", "json_schema": {}}],
    "modalities": [["text", "audio"]],
    "audio": [{"voice": "alloy"}],
    "functions": [[{"name": "f"}]],
    "suffix": ["end"],
    "best_of": [2],
    "min_tokens": [-1],
    "prompt_logprobs": [0, 5],
    "guided_json": [{"type": "object"}],
    "truncate_prompt_tokens": [5],
}


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
@pytest.mark.parametrize(("field", "values"), (WRONG_VALUES | UNSUPPORTED_VALUES).items())
def test_a_wrong_or_unsupported_field_is_refused_by_name(server, path, field, values):
    for value in values:
        assert f"'{field}'" in complaint(server, path, prompt="a", messages=HELLO, **{field: value})


def test_weights_that_give_nan_are_named_once_and_the_server_goes_on(tmp_path):
    config = tiny_models.CONFIGS["llama"]
    weights = tiny_models.random_weights(config)
    weights["model.embed_tokens.weight"][ord("!"), 5] = float("nan")

    with Server(tiny_models.write_model(tmp_path, config, weights), "--max-model-len", 64) as nan:
        sound = {"prompt": "a", "temperature": 0, "max_tokens": 2, "logprobs": 1}
        before = nan.complete(**sound)["choices"]
        assert "corrupt" not in nan.log

        nan.complete("!", max_tokens=40)
        assert nan.log.count("probably corrupt") == 1
        assert nan.complete(**sound)["choices"] == before


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
def test_nulls_harmless_values_and_unknown_fields_are_ignored(server, path):
    harmless = {
        "response_format": {"type": "text"},
        "tool_choice": "auto",
        "modalities": ["text"],
        "suffix": "",
        "best_of": 1,
        "min_tokens": 0,
        "continue_final_message": False,
        "model": "gpt-4o",
        "user": "someone",
        "made_up": {"a": [1]},
    }
    body = {"prompt": "A", "messages": HELLO}
    expected = server.post(path, **body)["choices"]

    for extra in [harmless, dict.fromkeys(WRONG_VALUES | UNSUPPORTED_VALUES)]:
        assert server.post(path, **body, **extra)["choices"] == expected


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        (None, "'prompt' must be"),
        (7, "'prompt' must be"),
        ([], "empty"),
        ([[1], []], "empty"),
        ([1, 301], "item 1 of 'prompt' must be a token id, a whole number from 0 to 300"),
        ([-1], "token id"),
        ([1.5], "token id"),
        (["a", 1], "prompt[1]"),
        (["a"] * 257, "256 at most"),
        ("a" * 1_000_000, "1000001 tokens"),
        ([1] * 330_000, "330000 tokens"),
    ],
    ids=lambda value: repr(value)[:16],
)
def test_a_bad_prompt(server, prompt, cause):
    assert cause in complaint(server, COMPLETIONS, prompt=prompt)


def said(content):
    return [{"role": "user", "content": content}]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"messages": None}, "'messages'"),
        ({"messages": []}, "at least one"),
        ({"messages": [*HELLO, "hi"]}, "messages[1]"),
        ({"messages": [{"content": "hi"}]}, "'role'"),
        ({"messages": [{"role": "wizard", "content": "hi"}]}, "'wizard'"),
        ({"messages": said(7)}, "'content'"),
        ({"messages": said([{"text": "hi"}])}, "'type'"),
        ({"messages": said([{"type": "text"}])}, "'text'"),
        ({"messages": said([{"type": "image_url", "image_url": {}}])}, "'image_url' is not supp"),
        ({"messages": said([{"type": "input_audio"}])}, "'input_audio' is not supported"),
        ({"messages": [{"role": "assistant", "tool_calls": [1]}]}, "'tool_calls'"),
        ({"messages": said("a" * 1_000_000)}, "prompt is too long"),
        ({"tools": {}}, "'tools'"),
        ({"tools": [{"type": "web_search"}]}, "'tools'"),
        ({"chat_template_kwargs": []}, "'chat_template_kwargs'"),
        ({"top_logprobs": 2}, "needs 'logprobs'"),
        ({"echo": True}, "'echo'"),
    ],
)
def test_a_bad_conversation(server, body, cause):
    assert cause in complaint(server, CHAT, **{"messages": HELLO} | body)


def test_bad_input_to_the_token_routes(server):
    assert "'prompt'" in complaint(server, "/tokenize", prompt=[1])
    assert "'tokens'" in complaint(server, "/detokenize")
    assert "from 0 to 300" in complaint(server, "/detokenize", tokens=[301])


def test_what_could_never_fit_is_refused_and_not_queued(server):
    body = {"prompt": "a", "max_tokens": 2000, "logprobs": 20, "n": 200}
    assert error_of(server.http.post(COMPLETIONS, json=body))["code"] == "request_too_large"
    assert "400 choices" in complaint(server, COMPLETIONS, prompt=["a", "b"], n=200)


def places(value):
    """Every container and key inside a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_any_value_in_any_place_gets_an_answer_or_a_400(server):
    call = {"id": "c", "function": {"name": "f", "arguments": '{"x": [1]}'}}
    valid = {
        "prompt": ["a", [1, 2]],
        "tokens": [1, 2],
        "messages": [
            *said([{"type": "text", "text": "a"}]),
            {"role": "tool", "tool_calls": [call]},
        ],
        "tools": [{"function": {"name": "f"}}],
        "chat_template_kwargs": {"a": 1},
        "stream_options": {"include_usage": True},
        "logit_bias": {"1": 1},
        "stop": ["a"],
        "stop_token_ids": [1],
        "max_tokens": 2,
        **dict.fromkeys(["n", "logprobs", "top_logprobs", "echo", "seed", "top_k", "temperature"]),
    }
    values = [None, True, False, 0, 1, -1, 2, 0.5, 1e300, "", "a\x00", [], [[]], [None], {}]
    chance = random.Random(1)
    statuses = set()

    for _ in range(600):
        body = copy.deepcopy(valid)
        for container, key in chance.sample(list(places(body)), 2):
            container[key] = chance.choice(values)

        path = chance.choice([CHAT, COMPLETIONS, "/tokenize", "/detokenize"])
        response = server.http.post(path, json=body)
        assert json.loads(response.content.decode())
        statuses.add(response.status_code)

    assert statuses == {200, 400}
