"""The driver that bench/quality.py reads must give the distributions that the server uses."""

import subprocess

import numpy as np
import pytest
import tiny_models
from harness import Server, driver


@pytest.mark.parametrize("length", [64, 65, 70])
def test_driver_writes_the_logits_that_the_server_scores_with(tiny, length):
    model = tiny(next(iter(tiny_models.CONFIGS)))
    prompts = np.random.default_rng(length).integers(100, size=(2, length), dtype=np.int32)

    command = [driver("write_logits"), "bench", model, "--prompt-tokens", str(length)]
    output = subprocess.run(command, input=prompts.tobytes(), capture_output=True, check=True)
    logits = np.frombuffer(output.stdout, np.float32).reshape(len(prompts), length - 1, -1)
    logprobs = logits - np.logaddexp.reduce(logits.astype(np.float64), axis=2, keepdims=True)

    with Server(model) as server:
        for prompt, rows in zip(prompts, logprobs, strict=True):
            answer = server.complete(prompt.tolist(), max_tokens=0, echo=True, logprobs=0)
            served = answer["choices"][0]["logprobs"]["token_logprobs"][1:]
            assert rows[np.arange(length - 1), prompt[1:]] == pytest.approx(served, abs=1e-4)
