"""Workers that lend a GPU."""

import pytest
from elastic_support import Cluster
from gpu_support import DEVICE, PLUGIN, SMALL, check_close, needs_a_device, stand_in_card
from test_models import reference, score

pytestmark = needs_a_device

LLAMA = reference("llama")
SIZES = [*SMALL, "--max-total-tokens", 8192]


def check_logprobs(cluster):
    cluster.wait_until_serving()
    check_close(score(cluster.head, LLAMA), LLAMA["logprobs"], LLAMA)


def test_a_device_takes_over_from_a_cpu(tiny, tmp_path):
    with Cluster(tiny(), tmp_path, sizes=SIZES) as cluster:
        memory = cluster.memory_for(0.75)
        workers = [cluster.join(memory=memory) for _ in range(2)]
        cluster.wait_until_serving()

        lent = cluster.join("--device", DEVICE, env=PLUGIN)
        lent.wait_for("standing by")
        workers[0].kill()
        lent.wait_for("serving layers")

        check_logprobs(cluster)
        assert len(cluster.stages()) == 2


@pytest.mark.parametrize("is_the_heads", [False, True])
def test_a_card_and_its_host_are_both_in_the_plan(tiny, tmp_path, is_the_heads):
    card = stand_in_card(tmp_path)
    with Cluster(tiny(), tmp_path, sizes=SIZES, env=card, lends=is_the_heads) as cluster:
        if not is_the_heads:
            cluster.join(env=card)
        check_logprobs(cluster)

        lent, host = cluster.plan()["devices"][-2:]
        assert (lent["name"], host["name"]) == ("Card0", "cpu")
        assert lent["machine"] == host["machine"] == (0 if is_the_heads else 1)
        assert lent["stages"] and lent["bytes"]["kv_cache"] > 0 and lent["driver_allowance_bytes"]
        assert not host["stages"] and host["link_allowance_bytes"] > 0
