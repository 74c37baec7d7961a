"""Writes tests/data/reference/: what transformers computes for the tiny models and the real one.

Needs torch and transformers, which the tests themselves do not:

    python tools/make_reference.py [NAME...]

Each model is run in F32 for the answers, and again in BF16 to record how far transformers' own
rounding moves them. That distance is the tolerance that the tests hold snug to.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tiny_catalog
import tiny_models
import torch
import transformers

OUT = Path(__file__).resolve().parents[1] / "tests" / "data" / "reference"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = [
    "What is the capital of France, and what is it known for?",
    "Write a Python function that reverses a string.",
    "Translate 'good morning' into German, then explain the café sign «Grüß Gott» 🙂",
    "Summarize this list: " + ", ".join(f"item {i} costs {i * 7 % 31} coins" for i in range(40)),
]

# Past one block of attention, and past every window.
TINY_PROMPT_TOKENS = 290


def load(model: str | Path, dtype: Any) -> Any:
    """The default way to run experts cannot take awkward widths."""
    return transformers.AutoModelForCausalLM.from_pretrained(
        model, dtype=dtype, experts_implementation="eager"
    ).eval()


def all_logprobs(model: Any, tokens: list[int]) -> Any:
    """Row i is the distribution of token i + 1."""
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].float().log_softmax(-1)


def rounded(values: Any) -> list[float]:
    return [round(value, 5) for value in values.tolist()]


def run_case(exact: Any, narrow: Any, prompt: list[int], count: int) -> dict[str, Any]:
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(all_logprobs(exact, tokens)[-1].argmax()))

    logprobs = all_logprobs(exact, tokens[:-1])
    chosen = (torch.arange(len(tokens) - 1), torch.tensor(tokens[1:]))
    rounding = (all_logprobs(narrow, tokens[:-1])[chosen] - logprobs[chosen]).abs()
    best = logprobs[len(prompt) - 1 :].topk(2).values

    return {
        "prompt": prompt,
        "greedy": tokens[len(prompt) :],
        "margins": rounded(best[:, 0] - best[:, 1]),
        "logprobs": rounded(logprobs[chosen]),
        "bf16_error_max": round(rounding.max().item(), 5),
        "bf16_error_mean": round(rounding.mean().item(), 5),
    }


def write(name: str, contents: dict[str, Any]) -> None:
    versions = {"transformers": transformers.__version__, "torch": torch.__version__}
    lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in (versions | contents).items()]
    (OUT / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_tiny(name: str) -> None:
    prompt = np.random.RandomState(7).randint(
        tiny_models.BASE["vocab_size"], size=TINY_PROMPT_TOKENS
    )

    with tempfile.TemporaryDirectory() as scratch:
        folder = tiny_catalog.MODELS[name](Path(scratch), True)
        exact, narrow = load(folder, torch.float32), load(folder, torch.bfloat16)
        case = run_case(exact, narrow, prompt.tolist(), 24)
        respelled = json.loads(transformers.AutoConfig.from_pretrained(folder).to_json_string())

    write(name, case | {"config_as_saved": respelled})


def write_embedder() -> None:
    prompts = [np.random.RandomState(count).randint(256, size=count).tolist() for count in (1, 290)]

    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        folder = tiny_models.write_embedder(Path(scratch))
        model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
        hidden = [model(torch.tensor([prompt])).last_hidden_state[0, -1] for prompt in prompts]

    write("embedder", {"prompts": prompts, "embeddings": [rounded(h / h.norm()) for h in hidden]})


def write_real() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(REAL_MODEL)
    exact, narrow = load(REAL_MODEL, torch.float32), load(REAL_MODEL, torch.bfloat16)

    for number, question in enumerate(QUESTIONS):
        messages = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        case = run_case(exact, narrow, prompt, 40)
        write(f"real-{number}", {"model": REAL_MODEL, "messages": messages} | case)


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[1:] or [*tiny_catalog.MODELS, "embedder", "real"]:
        if wanted == "real":
            write_real()
        elif wanted == "embedder":
            write_embedder()
        else:
            write_tiny(wanted)
