"""Small tokenizers in the configurations that real models ship, and text to try them on."""

import functools
import json
import random

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"

LLAMA3 = rf"{CONTRACTIONS}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n]*|{SPACES}"
QWEN = LLAMA3.replace("{1,3}", "")
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SYMBOLS}[\r\n/]*|{SPACES}"
GPT_OSS = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?"
    rf"|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n/]*|{SPACES}"
)
DEEPSEEK = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{SPACES}",
]

SPECIAL = ["<s>", "</s>", "<|im_start|>", "<|im", "[INST]", "<｜User｜>"]
ORDINARY = ["<think>", "</think>"]

ALPHABETS = [
    "etaoinshr",
    "abcABCST'",
    "0123456789",
    "     \t",
    " \r\n\n",
    "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~",
    "éèüßİıſǅÅÅﬁ²½Ⅷ",
    "aeo\u0301\u0308\u0323\u0327\u0345",
    "приветМИР",
    "ΣσςάλφαΩ",
    "السلام٠١٢\u064e\u0651",
    "שלום\u05b8\u05bc",
    "नमस्ते१२\u093c\u0958",
    "สวัสดี",
    "中文字符日本語。，",
    "ひらがなカタｶﾞ\u3099ー",
    "한국어\u1100\u1161\u11a8\u11a7",
    "🙂👍🏽\u200d\ufe0f🇫🇷\U0001fa77\U0001fae9",
    "\x00\x1c\x7f\x85\xa0\xad\u180e\u2028\u3000\ufeff\ufffd▁Ġ",
]
WORDS = ["'s", "'LL", "'ve", " the", "Hello", "<0x41>", "<unk>", *SPECIAL, *ORDINARY]


def random_text(rng, words=WORDS):
    def run():
        kind = rng.random()
        if kind < 0.2:
            return rng.choice(words)
        if kind < 0.25:
            return rng.choice(rng.choice(ALPHABETS)) * rng.randint(2, 70)
        return "".join(rng.choices(rng.choice(ALPHABETS), k=rng.randint(1, 7)))

    return "".join(run() + rng.choice(["", " "]) for _ in range(rng.randint(0, 12)))


def random_texts(count, seed=0, words=WORDS):
    rng = random.Random(seed)
    return [random_text(rng, words) for _ in range(count)]


def train(normalizer, pre_tokenizer, **options):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(vocab_size=1500, show_progress=False, **options)
    tokenizer.train_from_iterator(random_texts(1000, seed=1), trainer)

    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def every_split(vocab):
    """The merges that a converter makes from tiktoken's or SentencePiece's ranked tokens."""
    return [
        (token[:cut], token[cut:])
        for token in sorted(vocab, key=vocab.get)
        for cut in range(1, len(token))
        if token[:cut] in vocab and token[cut:] in vocab
    ]


def finish(tokenizer, bos, normalized=False):
    tokenizer.add_special_tokens([AddedToken(token, normalized=normalized) for token in SPECIAL])
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in ORDINARY])

    parts = [processors.ByteLevel()]
    if bos:
        ids = [("<s>", tokenizer.token_to_id("<s>"))]
        parts.append(processors.TemplateProcessing(single="<s> $A", special_tokens=ids))
    tokenizer.post_processor = processors.Sequence(parts)
    return tokenizer


def regex_splits(*patterns):
    splits = [pre.Split(Regex(pattern), "isolated") for pattern in patterns]
    return pre.Sequence([*splits, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def byte_level(pre_tokenizer, normalizer=None, tiktoken=False, bos=False):
    vocab, merges = train(normalizer, pre_tokenizer, initial_alphabet=pre.ByteLevel.alphabet())
    merges = every_split(vocab) if tiktoken else merges

    tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=tiktoken))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    return finish(tokenizer, bos)


def sentencepiece(normalizer=None, pre_tokenizer=None, normalized=False):
    # Characters beyond the limit fall back on bytes.
    learned, _ = train(None, pre.Metaspace(), limit_alphabet=120)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens += [*sorted(learned, key=learned.get), *("▁" * n for n in range(2, 17))]
    vocab = {token: i for i, token in enumerate(dict.fromkeys(tokens))}

    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    tokenizer = Tokenizer(models.BPE(vocab, every_split(vocab), **options))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    return finish(tokenizer, bos=True, normalized=normalized)


GPT2 = pre.ByteLevel(add_prefix_space=False)
LLAMA2 = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])

# Mistral v1 is configured as Llama 2 is, and SmolLM3 and GLM as Llama 3 is, without its BOS.
FAMILIES = {
    "gpt2": lambda: byte_level(GPT2),
    "smollm2": lambda: byte_level(pre.Sequence([pre.Digits(individual_digits=True), GPT2])),
    "llama2": lambda: sentencepiece(LLAMA2),
    "llama2-legacy": lambda: sentencepiece(LLAMA2, normalized=True),
    "llama3": lambda: byte_level(regex_splits(LLAMA3), tiktoken=True, bos=True),
    "mistral-v3": lambda: sentencepiece(None, pre.Metaspace(prepend_scheme="first", split=False)),
    "tekken": lambda: byte_level(regex_splits(TEKKEN), tiktoken=True, bos=True),
    "qwen": lambda: byte_level(regex_splits(QWEN), norm.NFC()),
    "gpt-oss": lambda: byte_level(regex_splits(GPT_OSS), tiktoken=True),
    "deepseek-v3": lambda: byte_level(regex_splits(*DEEPSEEK), norm.Sequence([])),
}


@functools.cache
def family_json(name):
    return FAMILIES[name]().to_str()


def family(name):
    """A fresh copy, to change at will."""
    return Tokenizer.from_str(family_json(name))
