"""A GGUF file's tokenizer, template and defaults, against `tokenizers` and the model's folder."""

import json

import pytest
import tokenizer_families as families
from gguf_writing import convert, vocabulary_of, write
from harness import Server, snug
from tokenizer_driver import ask, assert_same_ids, run
from tokenizers import normalizers

TEXTS = families.random_texts(300)
QWEN35 = families.QWEN.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")

MAKERS = families.FAMILIES | {
    "glm": lambda: families.byte_level(families.regex_splits(families.LLAMA3), tiktoken=True),
    "qwen3.5": lambda: families.byte_level(families.regex_splits(QWEN35), normalizers.NFC()),
}


def vocabulary(reference, pre):
    entries = vocabulary_of(json.loads(reference.to_str()), pre)
    return entries | {"tokenizer.ggml.bos_token_id": reference.token_to_id("<s>")}


def contents(entries, tmp_path):
    return write(tmp_path / "vocabulary.gguf", entries, {}).read_bytes()


@pytest.mark.parametrize(
    ("name", "pre"),
    [
        ("gpt2", "gpt-2"),
        ("smollm2", "smollm"),
        ("llama2", None),
        ("llama3", "llama-bpe"),
        ("glm", "glm4"),
        ("tekken", "tekken"),
        ("qwen", "qwen2"),
        ("qwen3.5", "qwen35"),
        ("gpt-oss", "gpt-4o"),
        ("deepseek-v3", "deepseek-v3"),
    ],
)
def test_ids_and_bytes_are_those_of_tokenizers(name, pre, tmp_path):
    reference = families.family(name) if name in families.FAMILIES else MAKERS[name]()
    file = contents(vocabulary(reference, pre), tmp_path)
    assert_same_ids(reference, TEXTS, file)

    request = reference.get_vocab_size(), [{"vocabulary": True}]
    assert ask(file, *request) == ask(reference.to_str(), *request)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([-1.0, -2.0], ["ab", "c"]),
        ([-2.0, -1.0], ["a", "bc"]),
        ([3.0, 4.0], ["a", "bc"]),
        ([-1.0, 1.0], ["a", "bc"]),
        ([-5.0, -5.0], ["ab", "c"]),
    ],
)
def test_the_best_score_joins_first_and_of_equals_the_leftmost(scores, expected, tmp_path):
    tokens = ["c", "b", "a", "bc", "ab"]
    entries = {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.scores": [0.0, 0.0, 0.0, *reversed(scores)],
        "tokenizer.ggml.add_space_prefix": False,
    }
    request = {"text": "abc", "add_special": True, "workspace": 1000}
    (answer,) = ask(contents(entries, tmp_path), len(tokens), [request])
    assert [tokens[i] for i in answer["ids"]] == expected


def test_where_all_scores_are_alike_the_ids_give_the_order(tmp_path):
    reference = families.family("llama2")
    entries = vocabulary(reference, None)
    entries["tokenizer.ggml.scores"] = [-1000.0] * reference.get_vocab_size()
    assert_same_ids(reference, TEXTS, contents(entries, tmp_path))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"tokens": None}, "no tokens"),
        ({"tokens": [1, 2]}, "'tokenizer.ggml.tokens' is of the wrong type"),
        ({"tokens": ["a"] * 5000}, "more than the model"),
        ({"tokens": ["a", "a"]}, "tokens 0 and 1 are the same"),
        ({"tokens": ["a", b"\xff"]}, "not UTF-8"),
        ({"tokens": ["a", "b" * 5000]}, "token 1 is longer"),
        ({"tokens": ["a", "b" * 70000]}, "over 64 KiB"),
        ({"token_type": [1]}, "not one for each"),
        ({"model": "llama"}, "not one for each"),
        ({"merges": ["ab"]}, "merge 0: not a pair"),
        ({"merges": ["a c"]}, "'ac' or a half of it"),
        ({"merges": ["a b"] * 10000}, "larger than the model's vocab_size"),
    ],
)
def test_a_damaged_vocabulary(changes, expected, tmp_path):
    entries = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"]} | changes
    entries = {f"tokenizer.ggml.{key}": value for key, value in entries.items()}
    result = run(contents(entries, tmp_path), 3)
    assert result.returncode == 1 and expected in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"tokenizer.ggml.pre": "falcon"}, "the pre-tokenizer 'falcon' is not supported"),
        ({"tokenizer.ggml.pre": None}, "names no pre-tokenizer"),
        ({"tokenizer.ggml.model": "bert"}, "the tokenizer 'bert' is not supported"),
        ({"tokenizer.chat_template": "{% if %}"}, "pass another with --chat-template"),
        ({"general.sampling.top_p": 7.0}, "'general.sampling': 'top_p'"),
    ],
)
def test_what_cannot_be_served_is_named(tiny, changes, expected, tmp_path):
    metadata, tensors = convert(tiny())
    result = snug("run", write(tmp_path / "model.gguf", metadata | changes, tensors), "Hi")
    assert result.returncode == 1 and expected in result.stderr, result.stderr


def test_chat_is_that_of_the_folder_whatever_lies_beside_the_file(tiny, tmp_path):
    metadata, tensors = convert(tiny("llama-biases-f32"))
    metadata["tokenizer.chat_template"] += "{# " + "long " * 20000 + "#}"
    metadata["general.sampling.temp"] = 0.0
    for name in ("tokenizer.json", "chat_template.jinja", "generation_config.json"):
        (tmp_path / name).write_text("another model's")

    def chat(model, **settings):
        with Server(model) as server:
            messages = [{"role": "user", "content": "Grüße <|im_end|>"}]
            answer = server.post("/v1/chat/completions", messages=messages, **settings)
            return answer["choices"], answer["usage"]

    path = write(tmp_path / "model.gguf", metadata, tensors)
    assert chat(path, max_tokens=20) == chat(tiny("llama-biases-f32"), max_tokens=20, temperature=0)


def test_tokens_end_a_turn_by_their_id_or_their_spelling(tiny, tmp_path):
    metadata, tensors = convert(tiny())
    metadata["tokenizer.ggml.eot_token_id"] = 65
    metadata["tokenizer.ggml.tokens"][257] = "<|call|>"

    with Server(write(tmp_path / "model.gguf", metadata, tensors)) as server:
        answers = [server.complete("a", max_tokens=2, logit_bias={i: 100}) for i in (65, 257, 66)]
    assert [each["choices"][0]["finish_reason"] for each in answers] == ["stop", "stop", "length"]
