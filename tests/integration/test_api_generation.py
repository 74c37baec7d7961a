"""What chat and completions answer, field by field."""

import itertools
import json
import math
import shutil

import pytest
from api_support import (
    BOS,
    CHAT,
    CHAT_ANSWER,
    COMPLETIONS,
    EOS,
    HELLO,
    IM_START,
    error_of,
    official_client,
    stream,
    write_scripted_model,
)
from harness import Server

CONTEXT = 512
SPECIAL = [BOS, IM_START, EOS]


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    folder = write_scripted_model(tmp_path_factory.mktemp("scripted"))
    with Server(folder, "--max-model-len", CONTEXT, "--served-model-name", "org/tiny") as server:
        yield server


@pytest.fixture(scope="module")
def noisy(tiny):
    """Random weights, for what depends on a real distribution."""
    with Server(tiny(), "--max-model-len", CONTEXT) as server:
        yield server


def choice(server, prompt, **settings):
    return server.complete(prompt, **settings)["choices"][0]


def ids(server, prompt="Hi", **settings):
    settings = {"max_tokens": 24, "ignore_eos": True} | settings
    return choice(server, prompt, return_token_ids=True, **settings)["token_ids"]


def texts(chunks):
    return [chunk["choices"][0]["text"] for chunk in chunks]


def test_the_official_client_gets_a_chat_answer(scripted):
    answer = official_client(scripted).chat.completions.create(model="any", messages=HELLO)
    prompt_tokens = scripted.post("/tokenize", messages=HELLO)["count"]

    assert answer.id.startswith("chatcmpl-")
    assert answer.model == "org/tiny"
    assert answer.choices[0].message.role == "assistant"
    assert answer.choices[0].message.content == CHAT_ANSWER
    assert answer.choices[0].finish_reason == "stop"
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (prompt_tokens, 9)
    assert answer.usage.total_tokens == prompt_tokens + 9


@pytest.mark.filterwarnings("ignore:deprecated")
def test_the_official_client_gets_a_completion(scripted):
    answer = official_client(scripted).completions.create(model="any", prompt="A", max_tokens=3)
    assert (answer.choices[0].text, answer.choices[0].finish_reason) == ("BCD", "length")


def test_the_official_client_puts_a_stream_together(scripted):
    chat = official_client(scripted).chat.completions
    usage = {"include_usage": True}

    with chat.stream(model="any", messages=HELLO, n=2, logprobs=True, stream_options=usage) as live:
        answer = live.get_final_completion()

    assert [c.message.content for c in answer.choices] == [CHAT_ANSWER] * 2
    assert [c.message.role for c in answer.choices] == ["assistant"] * 2
    assert [c.finish_reason for c in answer.choices] == ["stop"] * 2
    assert answer.usage.completion_tokens == 18


def test_a_character_split_over_tokens_is_streamed_whole(scripted):
    chunks = stream(scripted, CHAT, messages=HELLO)
    deltas = [chunk["choices"][0]["delta"]["content"] for chunk in chunks]
    finishes = [chunk["choices"][0]["finish_reason"] for chunk in chunks]

    assert [delta for delta in deltas if delta] == list(CHAT_ANSWER)
    assert finishes == [None] * (len(chunks) - 1) + ["stop"]
    assert len({chunk["id"] for chunk in chunks}) == 1


@pytest.mark.parametrize(
    ("prompt", "max_tokens", "text"),
    [("x", 9, "\ufffd'"), ("x", 1, "\ufffd"), ("\n", 5, "霓\ufffd"), ("e", 9, '"\\\x00\x1f')],
)
def test_any_bytes_come_back_as_valid_json(scripted, prompt, max_tokens, text):
    assert choice(scripted, prompt, max_tokens=max_tokens)["text"] == text
    chunks = stream(scripted, COMPLETIONS, prompt=prompt, max_tokens=max_tokens)
    assert "".join(texts(chunks)) == text


def test_sampled_bytes_decode_as_python_decodes_them(noisy):
    answer = noisy.complete(
        "Hi", temperature=3, max_tokens=100, n=16, seed=1, return_token_ids=True
    )

    for each in answer["choices"]:
        raw = bytes(token for token in each["token_ids"] if token < BOS)
        assert each["text"] == raw.decode(errors="replace")


@pytest.mark.parametrize(
    ("stop", "max_tokens", "text", "finish"),
    [
        ("GHI", 20, "BCDEF", "stop"),
        (["J", "EF"], 20, "BCD", "stop"),
        (["GHX"], 20, "BCDEFGHIJ", "stop"),
        (["GHI"], 7, "BCDEFGH", "length"),
        (["B"], 20, "", "stop"),
        (["AB", ""], 20, "BCDEFGHIJ", "stop"),
    ],
)
def test_no_part_of_a_stop_string_leaks_and_no_other_text_is_lost(
    scripted, stop, max_tokens, text, finish
):
    whole = choice(scripted, "A", stop=stop, max_tokens=max_tokens)
    chunks = stream(scripted, COMPLETIONS, prompt="A", stop=stop, max_tokens=max_tokens)

    assert (whole["text"], whole["finish_reason"]) == (text, finish)
    assert ("".join(texts(chunks)), chunks[-1]["choices"][0]["finish_reason"]) == (text, finish)


@pytest.mark.parametrize(("path", "body"), [(CHAT, {"messages": HELLO}), (COMPLETIONS, {})])
def test_usage_is_streamed_only_when_asked_for(scripted, path, body):
    body = {"prompt": "A"} | body
    for chunk in stream(scripted, path, **body):
        assert "usage" not in chunk and len(chunk["choices"]) == 1

    *chunks, last = stream(scripted, path, stream_options={"include_usage": True}, **body)
    assert all(chunk["usage"] is None and chunk["choices"] for chunk in chunks)
    assert last["choices"] == []
    assert last["usage"]["total_tokens"] == scripted.post(path, **body)["usage"]["total_tokens"]


def test_usage_counts_the_tokens_that_the_prefix_cache_had(scripted):
    first, again = (scripted.complete("c" * 400)["usage"] for _ in range(2))
    assert first["prompt_tokens_details"]["cached_tokens"] == 0
    assert 200 < again["prompt_tokens_details"]["cached_tokens"] <= 401


def test_every_prompt_has_exactly_one_bos(scripted):
    chat = scripted.post(CHAT, messages=HELLO, return_token_ids=True)
    assert chat["prompt_token_ids"][:2] == [BOS, IM_START]
    assert chat["choices"][0]["token_ids"] == [*CHAT_ANSWER.encode(), EOS]

    def prompt_ids(prompt, **settings):
        return choice(scripted, prompt, return_token_ids=True, **settings)["prompt_token_ids"]

    assert prompt_ids("A") == [BOS, 65]
    assert prompt_ids("A", add_special_tokens=False) == [65]
    assert prompt_ids([65]) == [65]


def test_stop_tokens_and_ignore_eos(scripted):
    stopped = choice(scripted, "A", stop_token_ids=[ord("E")])
    assert (stopped["text"], stopped["finish_reason"]) == ("BCD", "stop")
    assert ids(scripted, "I", max_tokens=4) == [ord("J"), EOS, EOS, EOS]


def test_generation_config_gives_end_tokens_and_sampling_defaults(tiny, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    config = {"eos_token_id": [EOS, 70], "do_sample": True, "top_k": 1}
    (folder / "generation_config.json").write_text(json.dumps(config))

    with Server(folder, "--max-model-len", CONTEXT) as server:
        for end in config["eos_token_id"]:
            assert ids(server, logit_bias={end: 100}, ignore_eos=False) == [end]
            assert ids(server, logit_bias={end: 100}) == [end] * 24

        assert ids(server, seed=1) == ids(server, temperature=0)
        assert ids(server, seed=1, top_k=-1) == ids(server, seed=1, top_k=0) != ids(server, seed=1)


def test_special_tokens_are_text_only_when_asked_for(scripted):
    assert choice(scripted, "q")["text"] == "r"
    assert choice(scripted, "q", skip_special_tokens=False)["text"] == "<|im_start|>r"


def test_max_tokens_has_defaults_and_is_clamped_to_the_context(scripted):
    def generated(path, **body):
        answer = scripted.post(path, ignore_eos=True, **body)
        assert answer["choices"][0]["finish_reason"] == "length"
        return answer["usage"]["completion_tokens"]

    left = CONTEXT - scripted.post("/tokenize", messages=HELLO)["count"]
    assert generated(COMPLETIONS, prompt="z") == 16
    assert generated(COMPLETIONS, prompt="z", max_tokens=32000) == CONTEXT - 2
    assert generated(CHAT, messages=HELLO) == left
    assert generated(CHAT, messages=HELLO, max_tokens=5) == 5
    assert generated(CHAT, messages=HELLO, max_tokens=5, max_completion_tokens=3) == 3


@pytest.mark.parametrize("streams", [False, True])
def test_an_overlong_prompt_is_refused_and_not_cut(scripted, streams):
    messages = [{"role": "user", "content": "a" * 2000}]
    length = scripted.post("/tokenize", messages=messages)["count"]
    error = error_of(scripted.http.post(CHAT, json={"messages": messages, "stream": streams}))

    assert error["code"] == "context_length_exceeded"
    assert error["message"].startswith(f"prompt is too long: {length} tokens > ")
    assert str(CONTEXT) in error["message"] and "--max-model-len" in error["message"]


def test_a_prompt_may_fill_the_context_only_to_be_scored(scripted):
    full = [ord("z")] * CONTEXT
    assert choice(scripted, full[1:])["text"] == "z"
    assert choice(scripted, full, echo=True, max_tokens=0)["text"] == "z" * CONTEXT

    error = error_of(scripted.http.post(COMPLETIONS, json={"prompt": full}))
    assert error["code"] == "context_length_exceeded"


def test_a_seed_repeats_and_no_seed_does_not(noisy):
    for seed in [0, -5, 2**63 - 1, 2**63 + 2**20, 2**64 - 1]:
        assert ids(noisy, seed=seed) == ids(noisy, seed=seed) != ids(noisy, seed=7)
    assert ids(noisy) != ids(noisy)
    assert ids(noisy, seed=-1) != ids(noisy, seed=-1)


@pytest.mark.parametrize("setting", [{"top_k": 1}, {"top_p": 0}, {"top_p": 1e-6}, {"min_p": 1}])
def test_each_filter_at_its_narrowest_is_greedy(noisy, setting):
    assert ids(noisy, seed=1, **setting) == ids(noisy, temperature=0) != ids(noisy, seed=1)


def test_each_penalty_counts_what_it_should(scripted):
    """After EOS every token but EOS has a logit of 0, so the biases set the margins."""

    def run(prompt=(EOS,), **penalty):
        bias = {EOS: -100, 200: 4, 201: 2.5}
        return ids(scripted, list(prompt), max_tokens=4, temperature=0, logit_bias=bias, **penalty)

    assert run() == [200] * 4
    assert run(presence_penalty=1) == [200] * 4
    assert run(presence_penalty=2) == [200, 201, 200, 200]
    assert run(frequency_penalty=1) == [200, 200, 201, 200]
    assert ids(scripted, "z", temperature=0, logit_bias={200: 20}, repetition_penalty=2)[0] == 200


def test_chat_logprobs(scripted):
    chat = official_client(scripted).chat.completions
    answer = chat.create(model="any", messages=HELLO, logprobs=True, top_logprobs=3, max_tokens=8)
    content = answer.choices[0].logprobs.content

    assert bytes(byte for entry in content for byte in entry.bytes) == CHAT_ANSWER.encode()
    assert (content[0].token, content[-1].token) == ("bytes:\\xe9", "!")

    for entry in content:
        best, *others = entry.top_logprobs
        assert (best.token, best.logprob, best.bytes) == (entry.token, entry.logprob, entry.bytes)
        assert entry.logprob == pytest.approx(0, abs=1e-5)
        assert [other.logprob for other in others] == pytest.approx([-4 * 72**0.5] * 2, abs=0.1)

    assert chat.create(model="any", messages=HELLO).choices[0].logprobs is None


def test_echo_scores_the_prompt_as_lm_eval_reads_it(scripted):
    prompt = [*b"ABCXE"]
    logprobs = choice(scripted, prompt, echo=True, max_tokens=1, logprobs=1)["logprobs"]
    chosen, top = logprobs["token_logprobs"], logprobs["top_logprobs"]

    assert logprobs["tokens"] == list("ABCXEF")
    assert chosen[0] is None and top[0] is None

    is_greedy = [chosen[i] == max(top[i].values()) for i in range(1, 6)]
    assert is_greedy == [True, True, False, False, True]
    assert list(top[3]) == ["D", "X"]


@pytest.mark.parametrize("adds_special", [True, False])
def test_an_echo_keeps_the_special_tokens_that_were_sent(scripted, adds_special):
    bos, start, end = (scripted.post("/detokenize", tokens=[n])["prompt"] for n in SPECIAL)
    prompt = f"{bos}{start}user{end}q"

    answer = choice(scripted, prompt, echo=True, add_special_tokens=adds_special)
    assert answer["text"] == prompt + "r"


def test_text_offsets_count_characters(scripted):
    answer = choice(scripted, "é霓A", echo=True, max_tokens=2, logprobs=0)
    assert answer["text"] == "é霓ABC"
    assert answer["logprobs"]["text_offset"] == [0, 0, 0, 1, 1, 1, 2, 3, 4]


def test_tokens_can_be_named_by_id(noisy):
    answer = choice(
        noisy, "Hi", logprobs=20, return_tokens_as_token_ids=True, return_token_ids=True
    )
    logprobs = answer["logprobs"]
    assert logprobs["tokens"] == [f"token_id:{token}" for token in answer["token_ids"]]

    for name, chosen, top in zip(
        logprobs["tokens"], logprobs["token_logprobs"], logprobs["top_logprobs"], strict=True
    ):
        assert top[name] == chosen and len(top) in (20, 21)
        assert sum(map(math.exp, top.values())) < 1


@pytest.mark.parametrize("max_tokens", [0, 60])
def test_a_stream_joins_to_the_whole_answer(noisy, max_tokens):
    body = {"prompt": ["é" * 150, "b"], "n": 2, "seed": 3, "max_tokens": max_tokens}
    body |= {"echo": True, "logprobs": 5, "return_token_ids": True, "stop": ["a", "bc"]}
    parts = [chunk["choices"][0] for chunk in stream(noisy, COMPLETIONS, **body)]

    for whole in noisy.post(COMPLETIONS, **body)["choices"]:
        own = [part for part in parts if part["index"] == whole["index"]]
        assert "".join(part["text"] for part in own) == whole["text"]
        assert [token for part in own for token in part["token_ids"]] == whole["token_ids"]
        assert own[0]["prompt_token_ids"] == whole["prompt_token_ids"]
        assert own[-1]["finish_reason"] == whole["finish_reason"]

        for key, values in whole["logprobs"].items():
            assert [value for part in own for value in part["logprobs"][key]] == values


def test_lists_of_prompts_and_n_give_choices_in_order(scripted, noisy):
    answer = scripted.complete(["A", "F", [*b"HI"]], n=2, max_tokens=2)
    assert [c["index"] for c in answer["choices"]] == list(range(6))
    assert [c["text"] for c in answer["choices"]] == ["BC", "BC", "GH", "GH", "J", "J"]
    assert (answer["usage"]["prompt_tokens"], answer["usage"]["completion_tokens"]) == (6, 12)

    listed = noisy.complete(["x", "Hi"], n=3, seed=5, ignore_eos=True, return_token_ids=True)
    samples = [c["token_ids"] for c in listed["choices"]]
    assert all(a != b for a, b in itertools.combinations(samples, 2))
    assert samples[3] == ids(noisy, "Hi", seed=5, max_tokens=16)


def test_a_model_without_a_tokenizer_serves_token_ids(tmp_path):
    folder = write_scripted_model(tmp_path)
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        (folder / name).unlink()

    with Server(folder, "--max-model-len", CONTEXT) as server:
        answer = choice(server, [65], max_tokens=2, logprobs=1, return_token_ids=True)
        assert (answer["text"], answer["token_ids"]) == ("", [66, 67])
        assert answer["logprobs"]["tokens"] == ["token_id:66", "token_id:67"]

        for path, body in [
            (COMPLETIONS, {"prompt": "A"}),
            (COMPLETIONS, {"prompt": [65], "stop": "B"}),
            (CHAT, {"messages": HELLO}),
            ("/tokenize", {"prompt": "A"}),
            ("/detokenize", {"tokens": [65]}),
        ]:
            assert "tokenizer.json" in error_of(server.http.post(path, json=body))["message"]
