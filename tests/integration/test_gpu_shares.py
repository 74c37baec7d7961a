"""Tensor-parallel ranks on the device that SNUG_TEST_DEVICE names, which they all share."""

import pytest
import tiny_catalog
from gpu_support import DEVICE, EIGHT_BIT_FACTOR, PLUGIN, check_close, needs_a_device
from share_support import DENSE_IN_BLOCKS, IN_FLOATS, IN_INTEGERS, run, tokens_of
from test_gpu import LLAMA, OTHERS, is_rounded_to_8_bits
from test_models import reference
from tiny_models import write_model

pytestmark = needs_a_device


def run_on(device, model, tp, *flags, **options):
    env = PLUGIN | {"SNUG_TEST_DEVICE": device}
    return run(model, tp, *flags, on="gpu:4GiB", env=env, **options).values


def check_matches_transformers(device, model, name, tp, pp=1):
    case = reference(name)
    got = run_on(device, model, tp, pp=pp, tokens=tokens_of(case))
    check_close(got, case["logprobs"], case, EIGHT_BIT_FACTOR if is_rounded_to_8_bits(name) else 1)


@pytest.mark.parametrize("name", tiny_catalog.MODELS)
def test_every_family_and_format(tiny, name):
    check_matches_transformers(OTHERS, tiny(name), name, 3)


@pytest.mark.parametrize("name", ["llama", "mixtral", "qwen3.5-moe", "glm"])
@pytest.mark.parametrize(("tp", "pp"), [(2, 2), (4, 1)])
def test_pipelines_and_ranks_that_lack_a_share(tiny, name, tp, pp):
    check_matches_transformers(OTHERS, tiny(name), name, tp, pp)


@pytest.mark.parametrize("name", IN_FLOATS | IN_INTEGERS)
def test_wide_layers_agree_with_one_process(name, tmp_path):
    model = (IN_FLOATS | IN_INTEGERS)[name](tmp_path)
    check_close(run_on(OTHERS, model, 3), run_on(OTHERS, model, 1), LLAMA, EIGHT_BIT_FACTOR)


def test_quantizing_while_loading(tmp_path):
    model = write_model(tmp_path, DENSE_IN_BLOCKS | {"head_dim": 20})
    shared, alone = (run_on(OTHERS, model, tp, "--quantization=int4") for tp in (2, 1))
    check_close(shared, alone, LLAMA, EIGHT_BIT_FACTOR)


def test_a_mixture_on_the_device_itself(tiny):
    """The self-test has the ops that only ranks use, so one model is enough for a slow device."""
    check_matches_transformers(DEVICE, tiny("mixtral"), "mixtral", 2)
