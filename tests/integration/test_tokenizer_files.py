"""A tokenizer.json loads however it was saved, or is refused with the cause and the way out."""

import json

import pytest
from tokenizer_driver import ask, assert_same_ids, encode_request, run
from tokenizer_families import family, family_json, random_texts

VOCAB_SIZE = 2000


def changed(change, name="qwen"):
    file = json.loads(family_json(name))
    change(file)
    return json.dumps(file)


def with_section(key, value):
    return changed(lambda file: file.update({key: value}))


def with_model(**settings):
    return changed(lambda file: file["model"].update(settings))


def with_token(token, token_id=1900):
    return changed(lambda file: file["model"]["vocab"].update({token: token_id}))


def with_regex(regex):
    split = {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}
    return with_section("pre_tokenizer", split)


def assert_refused(contents, *parts, vocab_size=VOCAB_SIZE):
    result = run(contents, vocab_size)
    assert result.returncode == 1, result.stderr
    for part in ["tokenizer.json: ", "; ", *parts]:
        assert part in result.stderr


def merges_as_lines(file):
    file["model"]["merges"] = ["#version: 0.2", *map(" ".join, file["model"]["merges"])]
    del file["model"]["type"]
    return json.dumps(file)


@pytest.mark.parametrize("name", ["qwen", "llama2"])
@pytest.mark.parametrize(
    "save",
    [
        lambda file: json.dumps(file, indent=64),
        lambda file: json.dumps(file, sort_keys=True, ensure_ascii=False),
        lambda file: "\ufeff" + json.dumps(file, indent="\t").replace("\n", "\r\n") + "\r\n",
        lambda file: json.dumps(file).replace("/", "\\/"),
        merges_as_lines,
    ],
)
def test_ways_of_saving(name, save):
    assert_same_ids(family(name), random_texts(100), save(json.loads(family_json(name))))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        ("", "cut short"),
        ('{"model": {"vocab": {"a', "cut short"),
        ("<!DOCTYPE html>", "expected a JSON object at byte 0"),
        ("{}".encode("utf-16"), "UTF-16"),
        ("{} {}", "more after"),
        ('{"a": nope}', "invalid JSON"),
        ('{"a": "\\ud800"}', "surrogate"),
        ('{"a": ' + "[" * 100, "nested"),
        ('{"bos_token": "<s>"}', "no 'model'"),
        pytest.param('{"a": "' + "x" * 70000 + '"}', "right file", id="large"),
    ],
)
def test_broken_file(contents, cause):
    assert_refused(contents, cause)


def test_broken_model():
    assert_refused(with_model(vocab={}), "'vocab' is missing")
    assert_refused(with_model(vocab={"a": -1}), "whole number")
    assert_refused(with_model(vocab={"a": 2**32}), "too large")
    assert_refused(with_model(merges=[["a", "b", "c"]]), "merge 0", "not a pair")
    assert_refused(with_model(merges=["nosuch token"]), "merge 0", "nosuchtoken")
    assert_refused(with_token("again", 5), "two tokens have the id 5")
    assert_refused(with_section("added_tokens", [{"id": 3}]), "added token 0", "'content'")
    assert_refused(with_regex("(a"), "missing closing parenthesis")


def test_longest_token():
    (answer,) = ask(with_token("Ġ" * 2048), VOCAB_SIZE, [{"vocabulary": True}])
    assert answer["bytes"][1900] == "20" * 2048
    assert answer["bytes"][1901] == ""

    for token in ["a" * 2049, "中" * 683, "a" * 5000, "a" * 200_000]:
        assert_refused(with_token(token), "token 1900", "2048 bytes")


@pytest.mark.parametrize(
    ("key", "part", "name"),
    [
        ("normalizer", {"type": "Precompiled"}, "Precompiled"),
        ("normalizer", {"type": "Sequence", "normalizers": [{"type": "NFC"}] * 33}, "Sequence"),
        ("pre_tokenizer", {"type": "Whitespace"}, "Whitespace"),
        ("pre_tokenizer", {"type": "Punctuation", "behavior": "Sideways"}, "Sideways"),
        ("post_processor", {"type": "RobertaProcessing"}, "RobertaProcessing"),
        ("decoder", {"type": "WordPiece"}, "WordPiece"),
        ("decoder", {"type": "Strip", "content": " ", "start": 1, "stop": 0}, "Strip"),
        ("decoder", None, "null"),
        ("model", {"type": "Unigram", "vocab": [["a", -1.5]]}, "Unigram"),
        ("model", {"type": "BPE", "dropout": 0.1}, "dropout"),
        ("model", {"type": "BPE", "end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ("version", "2.0", "2.0"),
    ],
)
def test_unsupported_part_is_named(key, part, name):
    assert_refused(with_section(key, part), key, f"'{name}' is not supported")


@pytest.mark.parametrize(
    "syntax", [r"\h", r"\w", r"\b", r"\p{Han}", r"\xE9", "(?m:.)", "{1,3}+", "{2}?", "{,3}"]
)
def test_regex_that_the_libraries_read_differently(syntax):
    assert_refused(with_regex("a" + syntax), f"'{syntax}' is not supported")


def test_regex_with_set_operations():
    assert_refused(with_regex("[a-z&&[^b]]"), "'&&[^b]]' is not supported")
    assert_refused(with_regex("[a[bc]]"), "'[bc]]' is not supported")


@pytest.mark.parametrize("flags", [[], ["--no-jit"]])
def test_regex_that_gives_up_is_an_error_and_the_next_text_works(flags):
    requests = [encode_request("ab" * 100_000), encode_request("abab")]
    failed, passed = ask(with_regex("(?:a|b)+"), VOCAB_SIZE, requests, flags)
    assert "gave up" in failed["error"]
    assert passed["ids"]


def test_tokenizer_too_large_for_the_model():
    assert_refused(family_json("qwen"), "vocab_size", vocab_size=100)
    assert_refused(with_token("far", 4_000_000_000), "vocab_size")
    assert_refused(with_model(merges=[["a", "b"]] * 20_000), "vocab_size")


def test_id_past_the_models_vocabulary_fails_only_when_used():
    reference = family("qwen")
    last = reference.token_to_id("</think>")
    requests = [encode_request("<think>"), encode_request("</think>")]
    passed, failed = ask(family_json("qwen"), last, requests)

    assert passed["ids"] == [last - 1]
    assert f"token {last} ('</think>')" in failed["error"]
    assert not failed["no_room"]


@pytest.mark.parametrize("name", ["qwen", "llama2", "deepseek-v3"])
def test_any_workspace_gives_the_right_ids_or_no_room(name):
    reference = family(name)
    text = "Hello e\u0301\u0323 \U0001fa77<s> 中文 " + "a" * 40
    requests = [encode_request(text) | {"workspace": size} for size in range(1000)]
    answers = ask(family_json(name), VOCAB_SIZE, requests)

    assert answers[0]["no_room"]
    assert "ids" in answers[-1]
    for answer in answers:
        assert answer.get("no_room") or answer["ids"] == reference.encode(text).ids
