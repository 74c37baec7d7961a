"""Valid inputs for each fuzz target, in the form that the top of its C file gives."""

import functools
import json
import tempfile
from pathlib import Path

import fuzz_bodies
import fuzz_messages
import gguf_writing
import schema_cases
import test_explain_input as pasted
import test_gguf_models
import test_grammar
import test_templates_language
import tiny_catalog
import tiny_models
import tokenizer_families
from gguf import GGMLQuantizationType, GGUFReader
from harness import ROOT

GGUF_MODELS = "llama3 mixtral smollm3 qwen2 qwen3-yarn gpt-oss qwen3.5-moe deepseek glm"
TEXT = "<s>It's 12345 Grüße ﬁ 中文 🙂\r\n  <think>a\u0301<|im_start|>"


def parts(*values):
    def spell(value):
        if isinstance(value, bytes):
            return value
        return (value if isinstance(value, str) else compact(value)).encode()

    return b"\x1e".join(map(spell, values))


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@functools.cache
def scratch():
    return tempfile.TemporaryDirectory()


@functools.cache
def tiny(name):
    return tiny_catalog.MODELS[name](Path(tempfile.mkdtemp(dir=scratch().name)), False)


def config_of(name):
    return json.loads((tiny(name) / "config.json").read_text())


def header_of(path):
    data = path.read_bytes()
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])


def safetensors():
    for name in tiny_catalog.MODELS:
        yield parts(config_of(name), "", header_of(tiny(name) / "model.safetensors"))

    sizes = {"hidden_size": 4, "intermediate_size": 3, "vocab_size": 2, "num_hidden_layers": 1}
    config = tiny_models.llama(num_attention_heads=2, eos_token_id=1, **sizes)
    with tempfile.TemporaryDirectory() as folder:
        whole = tiny_models.write_model(Path(folder, "whole"), config)
        yield parts(config, "", header_of(whole / "model.safetensors"))

        split = tiny_models.write_model(Path(folder, "split"), config, shards=2)
        headers = [header_of(path) for path in sorted(split.glob("*.safetensors"))]
    files = {name: f"{i}.safetensors" for i, header in enumerate(headers, 1) for name in header}
    yield parts(config, {"metadata": {"total_size": 1}, "weight_map": files}, *headers)


def gguf_heads(metadata, tensors, **options):
    with tempfile.TemporaryDirectory() as folder:
        gguf_writing.write(Path(folder, "model.gguf"), metadata, tensors, **options)
        paths = sorted(Path(folder).iterdir())
        return b"".join(path.read_bytes()[: GGUFReader(path).data_offset] for path in paths)


def gguf():
    for name in GGUF_MODELS.split():
        yield b"0" + gguf_heads(*gguf_writing.convert(tiny(name)))

    with tempfile.TemporaryDirectory() as folder:
        test_gguf_models.write_mixture(Path(folder), test_gguf_models.EXPRESSIBLE["qwen3-moe"])
        yield b"0" + gguf_heads(*gguf_writing.convert(Path(folder)))

    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}
    with tempfile.TemporaryDirectory() as folder:
        config = tiny_models.llama(num_attention_heads=4, **sizes)
        metadata, tensors = gguf_writing.convert(tiny_models.write_model(Path(folder), config))

    yield b"2" + gguf_heads(metadata, tensors, split_max_tensors=8)
    for kind in (GGMLQuantizationType.Q8_0, GGMLQuantizationType.Q4_K, GGMLQuantizationType.MXFP4):
        yield b"0" + gguf_heads(metadata, gguf_writing.encode_all(tensors, lambda _, k=kind: k))


COMMAND_LINES = [
    "plan m",
    "plan m --max-model-len 1K --max-num-seqs=4 --kv-cache-dtype fp8 --memory 1GiB --json",
    "plan m --on 2xH100:70GiB+L4 --pp 2",
    "plan m --on 2x2xA100-40GB --tp 2 --max-total-tokens 4096",
    "serve m --quantization int4 --port 0 --enforce-eager --gpu-memory-utilization 0.5 --threads 2",
    "run m hello --temperature 0.5 --max-num-batched-tokens 64 --memory 20MiB",
]


def configs():
    generation = {"eos_token_id": [1, 2], "temperature": 0.6, "top_p": 0.9, "top_k": 20}
    generation |= {"do_sample": True, "repetition_penalty": 1.1, "min_p": 0.1}

    for name in tiny_catalog.MODELS:
        yield parts(config_of(name), generation, "plan\nm")
    for line in COMMAND_LINES:
        yield parts(config_of("llama"), "", line.replace(" ", "\n"))

    stored = (ROOT / "tests/data/config/version-1.yaml").read_bytes()
    yield parts(config_of("llama"), "", "serve", stored)
    yield parts(config_of("llama"), "", "plan", "version: 1\nmodel: &m a\non: [L4, H100]\ntp: 1")


def small_tokenizer(name):
    """A family's first tokens, and the merges among them."""
    tokenizer = json.loads(tokenizer_families.family_json(name))
    model = tokenizer["model"]
    vocab = model["vocab"] = {token: i for token, i in model["vocab"].items() if i < 300}
    model["merges"] = [m for m in model["merges"] if all(t in vocab for t in (*m, "".join(m)))]

    fresh = iter(range(300, 400))
    ids = {}
    for token in tokenizer["added_tokens"]:
        text = token["content"]
        token["id"] = ids[text] = vocab[text] if text in vocab else next(fresh)
    for processor in tokenizer["post_processor"]["processors"]:
        for text, token in processor.get("special_tokens", {}).items():
            token["ids"] = [ids[text]]
    return tokenizer


def few_letters(tokenizer):
    """Short, so that most changes fall on its settings."""
    vocab = {"<unk>": 0, "<s>": 1, "a": 2, "b": 3, "ab": 4, "▁": 5, "Ġ": 6, "<0x0A>": 7}
    model = tokenizer["model"] | {"vocab": vocab, "merges": ["a b"], "unk_token": "<unk>"}
    first, second = tokenizer["added_tokens"][:2]
    edges = dict.fromkeys(["lstrip", "rstrip", "single_word", "normalized"], True)
    added = [first, second | edges | {"content": "<think>"}]
    return tokenizer | {"model": model, "added_tokens": added}


def tokenizers():
    for name in tokenizer_families.FAMILIES:
        yield parts(TEXT, few_letters(small_tokenizer(name)))

    for name, pre in (("qwen", "qwen2"), ("llama2", None)):
        yield parts(TEXT, small_tokenizer(name))
        yield parts(TEXT, gguf_heads(gguf_writing.vocabulary_of(small_tokenizer(name), pre), {}))


def templates():
    for case in test_templates_language.CASES.values():
        if not case.startswith("! "):
            yield parts(case.replace("¶", "\n"), test_templates_language.VARIABLES)

    yield parts("{{ text.replace('e', 'ee', 2) }}{{ text.isdecimal() }}{{ text is escaped }}")
    yield parts("{{ text.isnumeric() }}{{ text.isascii() }}{{ raise_exception(text) if not text }}")

    tokens = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "pad_token": None}
    named = [{"name": name, "template": "{{ tools }}"} for name in ("default", "tool_use")]
    yield parts(tiny_models.CHAT_TEMPLATE, "", tokens)
    yield parts("", "", tokens | {"chat_template": tiny_models.CHAT_TEMPLATE})
    yield parts("", {"tools": [{"a": 1}]}, tokens | {"chat_template": named})


def schemas():
    for schema, values in schema_cases.CASES.values():
        seeds = [b"0" + parts(schema, compact(value)[:-1]) for value in values[:2] or [""]]
        yield from (seed for seed in seeds if len(seed) <= 4096)  # Long ones slow the fuzzer.

    schema = schema_cases.record(a=schema_cases.INTEGER)
    for source, call in test_grammar.CALLS.items():
        for use in b"1234":
            yield bytes([use]) + parts(schema, call % '{"a": 1}', source)


def requests():
    for choices, *values in fuzz_bodies.requests():
        yield choices.encode() + parts(*values)


def cluster():
    yield from (b"0" + frames for frames in fuzz_messages.frames())
    yield from (b"3" + words for words in fuzz_messages.words())

    for name in ("llama", "mistral", "gpt-oss", "qwen3.5-text", "deepseek", "glm"):
        config = config_of(name)
        for layer in range(config["num_hidden_layers"]):
            steps = fuzz_messages.steps(config, layer)
            yield f"1{layer}".encode() + fuzz_messages.texts(compact(config)) + steps

    for name in ("llama", "llama-nvfp4", "deepseek-block-fp8"):
        header = header_of(tiny(name) / "model.safetensors")
        yield b"2" + fuzz_messages.parcel(compact(config_of(name)), header)


def logs():
    docker = f"docker run --gpus all -e A=1 -v a:b vllm/vllm-openai:v0.11.0 {pasted.COMMAND[11:]}"
    compose = pasted.COMPOSE.replace(":?say how much", ":-0.4")
    for hardware in "01239":
        for text in (pasted.COMMAND, pasted.VLLM_LOG, pasted.SGLANG_LOG, compose, docker):
            yield parts(hardware + "0" + text)

    yield parts("20" + docker.replace("all", "2"))
    yield parts("91" + docker.replace(" ", "\n"))
    for forms, text in (
        (pasted.SAVED, pasted.SGLANG_LOG),
        (pasted.LOGGED, pasted.SGLANG_LOG),
        (pasted.TYPED, pasted.COMMAND),
    ):
        for form in forms.values():
            yield b"90" + parts(form(text))
