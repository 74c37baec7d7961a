"""Ids and decoded text equal those of Hugging Face's `tokenizers`."""

import itertools
import json
import random
from pathlib import Path

import pytest
import tiny_models
from harness import REAL_MODEL
from huggingface_hub import hf_hub_download
from tokenizer_driver import ask, assert_same_decoding, assert_same_ids, encode_request
from tokenizer_families import FAMILIES, GPT2, LLAMA2, WORDS, family, family_json, random_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

RUNS = [" ", "\n", "a", "A", "7", "!", "<", "中", "🙂", "\U0001fa77", "\u0301\u0323", " \n"]
BEHAVIORS = ["isolated", "removed", "contiguous", "merged_with_previous", "merged_with_next"]
JIT = pytest.mark.parametrize("flags", [[], ["--no-jit"]], ids=["jit", "no-jit"])


def assert_same_pieces(pre_tokenizer, texts, flags=()):
    """Makes each right piece a token of its own, so that any wrong cut changes the ids."""
    pieces = {piece for text in texts for piece, _ in pre_tokenizer.pre_tokenize_str(text)}
    vocab = {piece: i for i, piece in enumerate(sorted(pieces | {"<unk>"}))}

    tokenizer = Tokenizer(models.BPE(vocab, [], unk_token="<unk>", ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.Fuse()
    assert_same_ids(tokenizer, texts, flags=flags)


@pytest.mark.parametrize("name", FAMILIES)
def test_family(name):
    assert_same_ids(family(name), random_texts(1000))
    assert_same_decoding(family(name), random_texts(100))


@JIT
@pytest.mark.parametrize("name", [name for name in FAMILIES if not name.startswith("llama2")])
def test_family_cuts_the_same_pieces(name, flags):
    assert_same_pieces(family(name).pre_tokenizer, random_texts(300), flags)


@pytest.mark.parametrize("name", FAMILIES)
def test_long_runs_fit_in_14_bytes_a_byte(name):
    texts = [run * 4100 + end for run in RUNS for end in ["", "x"]]
    assert_same_ids(family(name), texts, room_per_byte=14)


@JIT
@pytest.mark.parametrize("name", ["gpt-oss", "qwen", "llama2"])
def test_a_megabyte_of_one_character_hits_no_limit(name, flags):
    """Quadratic time would also run into the driver's timeout."""
    texts = [run * (2**20 // len(run.encode())) + "x" for run in [" ", "A", "\u0301\u0323"]]
    requests = [encode_request(text, False, room_per_byte=14) for text in texts]
    reference = family(name)
    answers = ask(family_json(name), reference.get_vocab_size(), requests, flags)

    for text, answer in zip(texts, answers, strict=True):
        assert "ids" in answer, answer
        assert len(reference.decode(answer["ids"])) == len(text)


@pytest.mark.parametrize("behavior", BEHAVIORS)
@pytest.mark.parametrize("invert", [False, True])
def test_split(behavior, invert):
    regexes = [r"\s", r"\p{L}+|\d", r"[aeo]*", r"(?=\p{Lu})", r"^.|.$", r"[]\x41\x{4e2d}]{1,2}?"]
    for pattern in [" ", ".", "ee", "", *map(Regex, regexes)]:
        assert_same_pieces(pre.Split(pattern, behavior, invert), random_texts(60))


@pytest.mark.parametrize(
    "pre_tokenizer",
    [
        *(pre.Punctuation(behavior) for behavior in BEHAVIORS),
        pre.Digits(individual_digits=False),
        pre.ByteLevel(add_prefix_space=True),
        pre.Sequence([pre.Digits(), pre.ByteLevel(add_prefix_space=True, use_regex=False)]),
        pre.Sequence([pre.Punctuation("contiguous"), GPT2, pre.Digits()]),
        pre.Sequence([pre.Split(" ", "removed"), pre.Metaspace(prepend_scheme="first")]),
        pre.Metaspace(replacement="_"),
    ],
    ids=str,
)
def test_pre_tokenizer(pre_tokenizer):
    assert_same_pieces(pre_tokenizer, random_texts(200))


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
@pytest.mark.parametrize("split", [False, True])
def test_metaspace(scheme, split):
    tokenizer = family("mistral-v3")
    tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme=scheme, split=split)
    assert_same_ids(tokenizer, random_texts(200))


@pytest.mark.parametrize("add_prefix_space", [False, True])
def test_metaspace_as_old_files_spell_it(add_prefix_space):
    tokenizer = family("mistral-v3")
    tokenizer.pre_tokenizer = pre.Metaspace("▁", "always" if add_prefix_space else "never")

    old = json.loads(tokenizer.to_str())
    old["pre_tokenizer"] = {"type": "Metaspace", "replacement": "▁", "str_rep": "▁"}
    old["pre_tokenizer"]["add_prefix_space"] = add_prefix_space
    assert_same_ids(tokenizer, random_texts(100), json.dumps(old))


@pytest.mark.parametrize("scheme", ["always", "never"])
def test_metaspace_decoder(scheme):
    vocab = {token: i for i, token in enumerate(["▁", "a", "b", "▁a", "▁ab"])}
    tokenizer = Tokenizer(models.BPE(vocab, [("▁", "a"), ("▁a", "b")]))
    tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme=scheme)
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
    assert_same_decoding(tokenizer, ["ab a", "  b ab ", "ba"])


@pytest.mark.parametrize(
    "normalizer",
    [
        norm.NFC(),
        norm.NFD(),
        norm.NFKC(),
        norm.NFKD(),
        norm.Lowercase(),
        norm.Strip(),
        norm.Strip(left=False),
        norm.Strip(right=False),
        norm.Prepend("ab"),
        norm.Replace("e", ""),
        norm.Replace(Regex(r"\s{2,}|\p{Lu}"), "_"),
        norm.Sequence([norm.Strip(), norm.Sequence([norm.NFKD(), norm.Lowercase()]), LLAMA2]),
    ],
    ids=str,
)
def test_normalizer(normalizer):
    tokenizer = family("mistral-v3")
    tokenizer.normalizer = normalizer
    assert_same_ids(tokenizer, random_texts(400))


@pytest.mark.parametrize("name", ["qwen", "llama2", "mistral-v3"])
@pytest.mark.parametrize("normalized", [False, True])
def test_added_tokens(name, normalized):
    contents = ["ab", "abc", "bca", "e\u0301", "中文", "<x>", "<x", "the"]
    flags = list(itertools.product([False, True], repeat=3))

    for shift in range(len(flags)):
        tokenizer = family(name)
        for content, (word, left, right) in zip(contents, flags[shift:] + flags, strict=False):
            options = {"single_word": word, "lstrip": left, "rstrip": right}
            tokenizer.add_tokens([AddedToken(content, normalized=normalized, **options)])
        assert_same_ids(tokenizer, random_texts(100, shift, WORDS + contents * 4))

    assert_same_decoding(tokenizer, contents)


def test_added_white_space_after_a_token_that_strips():
    tokenizer = family("gpt2")
    tokenizer.add_tokens([AddedToken("<x>", rstrip=True), "  ", "   ", "\n\n"])
    assert_same_ids(tokenizer, random_texts(300, words=["<x>", " ", "\n"]))


def test_thousands_of_added_tokens():
    tokenizer = family("llama3")
    contents = [f"<|reserved_special_token_{i}|>" for i in range(8000)]
    tokenizer.add_special_tokens(contents)
    assert_same_ids(tokenizer, random_texts(300, words=contents + [c[:-1] for c in contents]))


@pytest.mark.parametrize("unk_token", [None, "<unk>"])
@pytest.mark.parametrize("fuse_unk", [False, True])
@pytest.mark.parametrize("byte_fallback", [False, True])
def test_characters_without_a_token(unk_token, fuse_unk, byte_fallback):
    file = json.loads(family_json("llama2"))
    file["model"] |= {"unk_token": unk_token, "fuse_unk": fuse_unk, "byte_fallback": byte_fallback}
    for byte in ["<0xE0>", "<0xF0>"]:
        file["model"]["vocab"][f"no {byte}"] = file["model"]["vocab"].pop(byte)

    assert_same_ids(Tokenizer.from_str(json.dumps(file)), random_texts(200))


def test_merges_in_any_order_and_repeated():
    rng = random.Random(0)
    tokens = ["".join(t) for n in range(1, 7) for t in itertools.product("ab", repeat=n)]
    merges = [(a, b) for a in tokens for b in tokens if len(a + b) <= 6]
    texts = ["".join(rng.choices("aab", k=rng.randint(1, 300))) for _ in range(300)]

    file = json.loads(family_json("gpt2")) | {"added_tokens": []}
    file["model"]["vocab"] = {token: i for i, token in enumerate(tokens)}
    file["model"]["merges"] = rng.choices(merges, k=1000)
    assert_same_ids(Tokenizer.from_str(json.dumps(file)), texts, json.dumps(file))


def test_template_with_tokens_on_both_sides():
    tokenizer = family("gpt2")
    tokenizer.post_processor = processors.TemplateProcessing(
        single="two end $A end",
        special_tokens=[{"id": "two", "ids": [5, 6], "tokens": ["a", "b"]}, ("end", 7)],
    )
    assert_same_ids(tokenizer, ["", "", "hello", "hello"])


def test_tiny_model(tmp_path):
    tiny_models.write_tokenizer(tmp_path)
    contents = (tmp_path / "tokenizer.json").read_text()
    texts = random_texts(100, words=tiny_models.SPECIAL_TOKENS)
    assert_same_ids(Tokenizer.from_str(contents), texts, contents)


@pytest.mark.slow
def test_real_model():
    contents = Path(hf_hub_download(REAL_MODEL, "tokenizer.json")).read_text()
    reference = Tokenizer.from_str(contents)
    texts = [Path(__file__).read_text(), *random_texts(5000), *(run * 5000 for run in RUNS)]

    assert_same_ids(reference, texts, contents)
    assert_same_decoding(reference, texts)
