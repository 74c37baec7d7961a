"""snug check --self-test, on the device that SNUG_TEST_DEVICE names and on ggml's CPU device."""

import json

import pytest
from gpu_support import DEVICE, PLUGIN, needs_a_device
from harness import snug

pytestmark = needs_a_device


@pytest.mark.parametrize("device", dict.fromkeys([DEVICE, "ggml-cpu"]))
def test_every_op_agrees_with_the_reference(device):
    result = snug("check", "--self-test", "--json", "--device", device, env=PLUGIN)
    assert result.returncode == 0, result.stderr

    [ops] = [
        each["self_test"] for each in json.loads(result.stdout)["devices"] if "self_test" in each
    ]
    assert len(ops) > 30
    assert [op for op in ops if op["verdict"] != "agrees"] == []
