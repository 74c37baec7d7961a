"""Our libraries and those of `tokenizers` know different versions of Unicode.

These sweeps cover every character that its regular expressions know, less private use.
"""

import functools

import pytest
from tokenizer_driver import assert_same_ids
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre


@functools.cache
def characters():
    """Long runs of ideographs and syllables are sampled."""
    codes = [*range(0xD800), *range(0xE000, 0x110000)]
    known = norm.Replace(Regex(r"[\p{Cn}\p{Co}]+"), "").normalize_str("".join(map(chr, codes)))
    others = set(norm.Replace(Regex(r"[\p{Han}가-힣]+"), "").normalize_str(known))
    compatible = {c for c in known if "\u2e80" <= c <= "\u33ff" or "\uf900" <= c <= "\ufaff"}
    return sorted(others | compatible | set(known[::37]))


def sweep(tokenizer, template):
    probes = [template.format(c) for c in characters()]
    assert_same_ids(tokenizer, ["".join(probes[i : i + 20]) for i in range(0, len(probes), 20)])


def bytes_only(normalizer=None):
    """Its ids spell out the normalized text."""
    vocab = {c: i for i, c in enumerate(sorted(pre.ByteLevel.alphabet()))}
    tokenizer = Tokenizer(models.BPE(vocab, []))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def test_categories():
    categories = ["Lu", "Ll", "Lt", "Lm", "Lo", "M", "N", "P", "S"]
    classes = [r"\s", r"\d", *(rf"\p{{{name}}}" for name in categories)]
    labels = [norm.Replace(Regex(name), chr(0xE000 + i)) for i, name in enumerate(classes)]
    sweep(bytes_only(norm.Sequence(labels)), "{}")


def test_contractions_ignore_case():
    sweep(bytes_only(norm.Replace(Regex("(?i:'s|'t|'re|'ve|'m|'ll|'d)"), "_")), "'{}")


@pytest.mark.parametrize("form", [norm.NFC(), norm.NFKD()], ids=str)
def test_normal_form(form):
    sweep(bytes_only(form), "가{0}\u0323 ")


def test_word_characters_and_white_space_beside_added_tokens():
    tokenizer = bytes_only()
    tokenizer.add_tokens([AddedToken("<>", single_word=True, rstrip=True)])
    sweep(tokenizer, "<>{}.")
