"""Runs a plan's tensor-parallel ranks as processes, and writes models wide enough to share."""

import json
import os
import subprocess
from dataclasses import dataclass

import numpy as np
import tiny_experts
import tiny_formats
import tiny_hybrid
import tiny_latent
import tiny_models
from gguf import GGMLQuantizationType as Type
from gguf_writing import convert, encode_all, write
from harness import driver
from test_gguf_models import MIXED_KINDS

SIZES = ["--max-model-len", 448, "--max-num-seqs", 4, "--max-num-batched-tokens", 75]
TOKENS = np.random.RandomState(0).randint(0, 301, 90).tolist()


@dataclass
class Run:
    values: np.ndarray  # Logprobs, or from a model that embeds, the last hidden row.
    read: list[int]  # By rank, in bytes.
    summed: list[int]  # By rank, in floats.


def run(model, tp, *flags, pp=1, tokens=TOKENS, on="cpu:4GiB", env=None):
    command = [driver("run_ranks"), "plan", model, "--on", f"{tp * pp}x{on}", "--threads", 1]
    command += ["--tp", tp, "--pp", pp, *SIZES, *flags]
    result = subprocess.run(
        list(map(str, command)),
        input=np.array(tokens, np.uint32).tobytes(),
        env=os.environ | (env or {}),
        capture_output=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr.decode()

    ranks = [json.loads(line) for line in result.stdout.splitlines()]
    [values] = [rank["values"] for rank in ranks if rank["values"]]
    assert len(ranks) == tp * pp
    return Run(np.array(values), [r["read"] for r in ranks], [r["summed"] for r in ranks])


def tokens_of(case):
    return case["prompt"] + case["greedy"]


# The catalog's feed-forwards are too narrow to be cut. These end in part of a block, and their
# heads begin inside blocks and panels.
DENSE = tiny_models.llama(
    hidden_size=144,
    intermediate_size=400,
    head_dim=40,
    num_hidden_layers=2,
    attention_bias=True,
    mlp_bias=True,
)
LATENT = tiny_latent.deepseek(num_hidden_layers=2, intermediate_size=300, n_shared_experts=11)
HYBRID = tiny_hybrid.MOE_TEXT | {
    "architectures": ["Qwen3_5MoeForCausalLM"],
    "num_hidden_layers": 2,
    "linear_num_key_heads": 4,
    "linear_num_value_heads": 12,
    "shared_expert_intermediate_size": 270,
}

# Rows are whole blocks of every type.
IN_BLOCKS = {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 2}
DENSE_IN_BLOCKS = tiny_models.llama(**IN_BLOCKS, num_attention_heads=8, head_dim=64)
TILED = tiny_hybrid.CONFIGS["qwen3.5-text"] | IN_BLOCKS
TILED |= {"linear_num_key_heads": 6, "linear_num_value_heads": 12, "linear_value_head_dim": 128}
TILED |= {"head_dim": 128}


def safetensors(writer):
    return lambda folder: writer(folder, False)


def gguf_file(writer, choose):
    def write_file(folder):
        metadata, tensors = convert(writer(folder, False))
        encoded = encode_all(tensors, lambda name: choose(name.split(".")[-2]))
        return write(folder / "model.gguf", metadata, encoded)

    return write_file


FLOAT_FORMATS = sorted(set(tiny_formats.FORMATS) - {"mxfp4", "awq", "gptq"})

# These multiply activations as they are.
IN_FLOATS = {
    "dense": safetensors(tiny_models.plain_writer(DENSE)),
    "dense-f32": safetensors(tiny_models.plain_writer(DENSE | {"torch_dtype": "float32"})),
    **{form: safetensors(tiny_formats.dense_writer(DENSE, form)) for form in FLOAT_FORMATS},
    "latent": safetensors(tiny_latent.writer(LATENT)),
    "latent-fp8": safetensors(tiny_latent.quantized_writer(LATENT, "block")),
    "hybrid": safetensors(tiny_hybrid.writer(HYBRID)),
    "dense-gguf": gguf_file(tiny_models.plain_writer(DENSE), lambda _: Type.F16),
    "latent-gguf": gguf_file(tiny_latent.writer(LATENT), lambda _: Type.F32),
    "tiled-gguf": gguf_file(tiny_hybrid.writer(TILED), lambda _: Type.F16),
}

# These round them to 8 bits.
IN_INTEGERS = {
    "mixed-gguf": gguf_file(
        tiny_models.plain_writer(DENSE_IN_BLOCKS), lambda name: MIXED_KINDS.get(name, Type.Q4_0)
    ),
    "tiled-blocks": gguf_file(
        tiny_hybrid.writer(TILED), lambda name: Type.Q4_K if name == "ssm_out" else Type.Q8_0
    ),
    "experts-blocks": gguf_file(
        tiny_experts.plain_writer(tiny_experts.ALIGNED | {"layer_types": None}),
        lambda name: Type.MXFP4 if "exps" in name else Type.F32,
    ),
}
