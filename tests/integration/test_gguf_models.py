"""Models in GGUF files, against transformers, their safetensors and the `gguf` package."""

import subprocess

import gguf
import numpy as np
import pytest
import tiny_experts
import tiny_hybrid
import tiny_latent
import tiny_models
from gguf import GGMLQuantizationType as Type
from gguf_writing import (
    BLOCK_TYPES,
    convert,
    decode_all,
    encode_all,
    read_folder,
    tensors_of,
    write,
)
from harness import Server, at_level, driver, plan
from test_embeddings import embed
from test_memory import PINNED, check_peak
from test_models import check_logprobs, reference, score
from test_same_answer import BATCHED, ODD_CHUNKS, answers, check_any_company, requests

CASE = reference("llama")

# Rows are whole blocks of every type.
WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 2}
WIDE_LLAMA = tiny_models.llama(**WIDE, num_attention_heads=4, tie_word_embeddings=True)

# Blocks multiply activations that are rounded to 8 bits, which costs twice what BF16 does.
BLOCK_ERROR = 0.05

# The catalog's models of these families have settings that GGUF has no key for.
EXPRESSIBLE = {
    "mixtral": tiny_experts.CONFIGS["mixtral"] | {"sliding_window": None},
    "qwen3-moe": tiny_experts.CONFIGS["qwen3-moe"]
    | {"norm_topk_prob": True, "decoder_sparse_step": 1, "mlp_only_layers": []},
    "gpt-oss": tiny_experts.GPT_OSS,
}


def scores(model, *flags):
    with Server(model, *flags) as server:
        assert "warning" not in server.log
        return score(server, CASE)


def write_mixture(folder, config):
    return tiny_experts.plain_writer(config)(folder, False)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("wide"), WIDE_LLAMA)


@pytest.mark.parametrize(
    "name",
    [
        *("llama", "llama3", "llama-biases-f32", "llama-linear", "smollm3", "qwen2", "qwen3"),
        *("qwen3-yarn", "qwen3.5", "qwen3.5-text", "qwen3.5-moe", "deepseek", "glm"),
    ],
)
def test_a_family_matches_transformers(tiny, name, tmp_path):
    with Server(write(tmp_path / "model.gguf", *convert(tiny(name)))) as server:
        assert "warning" not in server.log
        check_logprobs(server, reference(name))


@pytest.mark.parametrize("name", EXPRESSIBLE)
def test_a_mixture_matches_its_safetensors_to_the_bit(name, tmp_path):
    folder = write_mixture(tmp_path, EXPRESSIBLE[name] | {"torch_dtype": "float32"})
    assert np.array_equal(scores(write(tmp_path / "model.gguf", *convert(folder))), scores(folder))


@pytest.mark.parametrize("kind", [Type.F16, Type.BF16])
def test_16_bit_matrices(tiny, kind, tmp_path):
    name = {Type.F16: "llama-tied-f16", Type.BF16: "llama"}[kind]
    metadata, tensors = convert(tiny(name))
    path = write(tmp_path / "model.gguf", metadata, encode_all(tensors, lambda _: kind))
    assert np.array_equal(scores(path), scores(tiny(name)))


@pytest.mark.parametrize(
    ("name", "fused", "parts"),
    [
        ("llama-biases-f32", "attn_qkv.", ["attn_q.", "attn_k.", "attn_v."]),
        ("qwen3.5", "attn_qkv.", ["attn_q.", "attn_k.", "attn_v."]),
        ("qwen3.5", "attn_qkv_gate.", ["attn_qkv.", "attn_gate."]),
        ("qwen3.5", "ssm_beta_alpha.", ["ssm_beta.", "ssm_alpha."]),
        ("deepseek", "ffn_gate_up_exps.", ["ffn_gate_exps.", "ffn_up_exps."]),
    ],
)
def test_tensors_that_the_converter_fused(tiny, name, fused, parts, tmp_path):
    metadata, tensors = convert(tiny(name))
    firsts = [stored for stored in tensors if parts[0] in stored]
    assert firsts

    for first in firsts:
        stacked = [tensors.pop(first.replace(parts[0], part)) for part in parts]
        tensors[first.replace(parts[0], fused)] = np.concatenate(stacked, int("exps" in fused))

    with Server(write(tmp_path / "model.gguf", metadata, tensors)) as server:
        check_logprobs(server, reference(name))


def test_deepseek_from_before_its_expansion_was_split(tiny, tmp_path):
    metadata, tensors = convert(tiny("deepseek"))
    for side in ("key", "value"):
        key = f"deepseek2.attention.{side}_length"
        metadata[key] = metadata.pop(f"{key}_mla")

    for name, values in read_folder(tiny("deepseek"))[1].items():
        prefix = f"blk.{name.split('.')[2]}." if "kv_b_proj" in name else None
        if tensors.pop(f"{prefix}attn_k_b.weight", None) is not None:
            del tensors[f"{prefix}attn_v_b.weight"]
            tensors[f"{prefix}attn_kv_b.weight"] = values

    with Server(write(tmp_path / "model.gguf", metadata, tensors)) as server:
        check_logprobs(server, reference("deepseek"))


def test_a_speculation_layer_is_left_out(tiny, tmp_path):
    metadata, tensors = convert(tiny("glm"))
    metadata |= {"glm-dsa.block_count": 5, "glm-dsa.nextn_predict_layers": 1}
    tensors["blk.4.nextn.enorm.weight"] = tensors["output_norm.weight"]

    with Server(write(tmp_path / "model.gguf", metadata, tensors)) as server:
        assert "warning" not in server.log
        check_logprobs(server, reference("glm"))


def test_an_embedding_model_matches_transformers(tmp_path):
    folder = tiny_models.write_embedder(tmp_path)
    config, weights = read_folder(folder)
    tensors = tensors_of(config, {f"model.{name}": values for name, values in weights.items()})
    metadata = convert(tiny_models.write_model(tmp_path / "causal", config))[0]
    case = reference("embedder")

    path = write(tmp_path / "model.gguf", metadata | {"qwen3.pooling_type": 3}, tensors)
    with Server(path) as server:
        assert (embed(server, case["prompts"]) * case["embeddings"]).sum(axis=1).min() > 0.9999


@pytest.mark.parametrize("kind", BLOCK_TYPES, ids=lambda kind: kind.name)
def test_random_bytes_unpack_as_the_package_has_them(kind):
    size = gguf.GGML_QUANT_SIZES[kind][1]
    blocks = np.random.RandomState(0).randint(0, 256, (2000, size), np.uint8)
    if kind == Type.MXFP4:
        # snug takes the least scale, 2^-127, for zero, and the greatest is not a number.
        blocks = blocks[blocks[:, 0] % 255 != 0]
    output = subprocess.check_output([driver("unpack_blocks"), kind.name], input=blocks.tobytes())

    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, kind).ravel()
    is_finite = np.isfinite(expected)
    assert is_finite.mean() > 0.9
    assert np.array_equal(np.frombuffer(output, np.float32)[is_finite], expected[is_finite])


def check_blocks(folder, choose, tmp_path):
    """Against the numbers that the package reads from the same blocks."""
    metadata, tensors = convert(folder)
    encoded = encode_all(tensors, choose)
    ours = scores(write(tmp_path / "blocks.gguf", metadata, encoded))
    theirs = scores(write(tmp_path / "floats.gguf", metadata, decode_all(encoded)))
    assert np.abs(ours - theirs).mean() < BLOCK_ERROR


@pytest.mark.parametrize("kind", BLOCK_TYPES, ids=lambda kind: kind.name)
def test_every_matrix_in_one_type(wide, kind, tmp_path):
    check_blocks(wide, lambda _: kind, tmp_path)


def test_the_parts_of_one_matrix_in_different_types(wide, tmp_path):
    kinds = {
        "attn_q": Type.Q4_K,
        "attn_k": Type.BF16,
        "attn_v": Type.Q6_K,
        "ffn_gate": Type.IQ4_XS,
        "ffn_up": Type.Q5_0,
    }
    check_blocks(wide, lambda name: kinds.get(name.split(".")[-2], Type.Q8_0), tmp_path)


def test_experts_in_mxfp4(tmp_path):
    config = EXPRESSIBLE["gpt-oss"] | {"hidden_size": 96, "intermediate_size": 160}
    folder = write_mixture(tmp_path, config)
    check_blocks(folder, lambda name: Type.MXFP4 if "exps" in name else Type.F32, tmp_path)


def test_a_delta_net_whose_blocks_hold_several_heads(tmp_path):
    text = tiny_hybrid.CONFIGS["qwen3.5-text"] | WIDE
    text |= {"linear_num_value_heads": 4, "linear_value_head_dim": 64, "head_dim": 128}
    kinds = {"ssm_out": Type.Q4_K, "attn_qkv": Type.Q5_1, "ssm_alpha": Type.F16}

    folder = tiny_hybrid.write_model(tmp_path, text)
    check_blocks(folder, lambda name: kinds.get(name.split(".")[-2], Type.Q8_0), tmp_path)


def test_latent_attention_from_quantized_halves(tmp_path):
    config = tiny_latent.deepseek(kv_lora_rank=160, qk_nope_head_dim=32)
    kinds = {"attn_k_b": Type.Q5_0, "attn_v_b": Type.Q8_0}

    folder = tiny_latent.writer(config)(tmp_path, False)
    check_blocks(folder, lambda name: kinds.get(name.split(".")[-2], Type.F32), tmp_path)


def check_quantizing(folder, width, kind, tmp_path):
    """As close to the plain model as a file whose matrices the package rounded."""
    metadata, tensors = convert(folder)

    def choose(name):
        if tensors[name].shape[-1] % 32 != 0:
            return Type.BF16
        return kind if name.startswith("blk.") else Type.Q8_0

    path = write(tmp_path / "model.gguf", metadata, encode_all(tensors, choose))
    exact = scores(folder)

    error = np.abs(scores(folder, "--quantization", width) - exact).mean()
    assert 0 < error < 1.2 * np.abs(scores(path) - exact).mean()
    return path


@pytest.mark.parametrize(("width", "kind"), [("int8", Type.Q8_0), ("int4", Type.Q4_0)])
def test_quantizing_while_loading_is_as_good_and_as_small_as_a_file(wide, width, kind, tmp_path):
    path = check_quantizing(wide, width, kind, tmp_path)

    planned = [plan(wide, "--quantization", width), plan(path)]
    assert len({each["devices"][0]["bytes"]["weights"] for each in planned}) == 1


@pytest.mark.parametrize("family", ["gpt-oss", "deepseek", "qwen3.5"])
def test_int8_where_only_some_widths_are_whole_blocks(family, tmp_path):
    config, writer = {
        "gpt-oss": (tiny_experts.GPT_OSS | {"intermediate_size": 160}, tiny_experts.plain_writer),
        "deepseek": (tiny_latent.deepseek(kv_lora_rank=64), tiny_latent.writer),
        "qwen3.5": (tiny_hybrid.CONFIGS["qwen3.5-text"], tiny_hybrid.writer),
    }[family]
    folder = writer(config | {"hidden_size": 96})(tmp_path, False)
    check_quantizing(folder, "int8", Type.Q8_0, tmp_path)


MIXED_KINDS = {
    "attn_q": Type.Q4_K,
    "attn_k": Type.Q8_0,
    "attn_v": Type.Q6_K,
    "attn_output": Type.Q3_K,
    "ffn_gate": Type.IQ4_XS,
    "ffn_up": Type.Q5_1,
    "ffn_down": Type.Q2_K,
    "ffn_gate_inp": Type.F32,
    "ffn_gate_exps": Type.MXFP4,
    "ffn_up_exps": Type.MXFP4,
    "ffn_down_exps": Type.Q5_K,
}


@pytest.fixture(scope="module", params=["dense", "mixture"])
def mixed(request, wide, tmp_path_factory):
    """A file with codes of every width."""
    folder = tmp_path_factory.mktemp("mixed")
    sizes = WIDE | {"moe_intermediate_size": 256, "num_attention_heads": 4, "head_dim": 64}
    if request.param == "mixture":
        wide = write_mixture(folder, EXPRESSIBLE["qwen3-moe"] | sizes)

    metadata, tensors = convert(wide)
    encoded = encode_all(tensors, lambda name: MIXED_KINDS.get(name.split(".")[-2], Type.Q4_0))
    return write(folder / "model.gguf", metadata, encoded)


@pytest.mark.parametrize("level", ["avx2", None])
def test_blocks_give_the_same_bits_in_any_company(mixed, level):
    options = at_level(level) if level else {}
    check_any_company(mixed, requests(4), [BATCHED, ODD_CHUNKS], **options)


@pytest.mark.measures_memory
def test_no_peak_above_the_plan_while_serving_blocks(mixed):
    with Server(mixed, *PINNED) as server:
        answers(server, requests(8), 8)
        check_peak(server)


@pytest.mark.measures_memory
def test_no_peak_above_the_plan_while_quantizing(tmp_path):
    config = WIDE_LLAMA | {"vocab_size": 10000, "hidden_size": 512, "num_hidden_layers": 1}
    with Server(tiny_models.write_model(tmp_path, config), "--quantization", "int4", *PINNED) as s:
        check_peak(s)


@pytest.mark.measures_memory
def test_the_longest_header_stays_under_the_smallest_plan(tiny, tmp_path):
    metadata, tensors = convert(tiny())
    metadata["tokenizer.huggingface.json"] = "x" * 33_000_000
    smallest = ("--max-model-len", 32, "--max-total-tokens", 32, "--max-num-seqs", 1)

    with Server(write(tmp_path / "model.gguf", metadata, tensors), *smallest) as server:
        check_peak(server)
