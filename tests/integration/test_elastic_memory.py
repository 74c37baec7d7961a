"""Workers under unequal real memory limits serve a model that none of them could hold."""

import contextlib
import math
import re

import pytest
import tiny_models
from elastic_support import SIZES, Cluster
from harness import MIB, Server
from namespaces import Lan
from test_memory import memory_cgroup, status_bytes
from test_same_answer import answers, requests

pytestmark = [pytest.mark.measures_memory, pytest.mark.slow]

LAYERS = 12
CONFIG = tiny_models.llama(
    hidden_size=768, intermediate_size=4096, num_hidden_layers=LAYERS, vocab_size=4096
)
LIMITS = [150 * MIB, 190 * MIB, 230 * MIB]


def tensor_bytes(layers):
    def layer_of(name):
        numbered = re.search(r"layers\.(\d+)", name)
        return int(numbered[1]) if numbered else 0 if "embed_tokens" in name else LAYERS - 1

    shapes = tiny_models.tensor_shapes(CONFIG)
    return sum(2 * math.prod(shapes[name]) for name in shapes if layer_of(name) in range(*layers))


def join_under(cluster, host, enter_cgroup, **options):
    def enter():
        host.enter()
        enter_cgroup()

    return cluster.join(preexec_fn=enter, **options)


def check_memory(running, device, limit):
    peak = status_bytes(running, "VmHWM") + status_bytes(running, "VmPTE")
    total = device["total_bytes"]
    print(f"limit {limit / MIB:.0f} MiB, plan {total / MIB:.1f}, peak {peak / MIB:.1f}")

    assert peak <= total <= device["limit_bytes"] <= limit

    # A head allows for the links of every machine that could join.
    unused_links = 0 if device["stages"] else device["link_allowance_bytes"]
    assert total - unused_links - peak <= 48 * MIB


def check_traffic(worker, received):
    """`received` has every header, the handshake and the heartbeats too."""
    own = tensor_bytes(worker.layers)
    print(f"layers {worker.layers}: {own} bytes of tensors, and {received / own - 1:.3%} more")
    assert own <= received <= 1.01 * own


def test_three_workers_serve_a_model_that_none_could_hold(tmp_path):
    model = tiny_models.write_model(tmp_path / "model", CONFIG)
    assert tensor_bytes((0, LAYERS)) > max(LIMITS)

    bodies = [body | {"max_tokens": 8} for body in requests(8)]
    with Server(model, *SIZES) as server:
        alone, _ = answers(server, bodies, len(bodies))

    with Lan() as lan, contextlib.ExitStack() as stack:
        own, hosts = lan.host(), [lan.host() for _ in LIMITS]
        cgroups = [stack.enter_context(memory_cgroup(limit)) for limit in LIMITS]
        stack.enter_context(own.inside())
        cluster = stack.enter_context(Cluster(model, tmp_path, listen=own.address))

        workers = [join_under(cluster, *place) for place in zip(hosts, cgroups, strict=True)]
        cluster.wait_until_serving()
        assert sorted(worker.layers for worker in workers) == cluster.stages()

        for worker, host in zip(workers, hosts, strict=True):
            check_traffic(worker, host.received_bytes())
        assert answers(cluster.head, bodies, len(bodies))[0] == alone

        devices = {device["address"]: device for device in cluster.plan()["devices"]}
        for worker, host, limit in zip(workers, hosts, LIMITS, strict=True):
            check_memory(worker, devices[host.address], limit)
        head = cluster.plan()["devices"][0]
        check_memory(cluster.head, head, head["limit_bytes"])

        # Its cache now fills its cgroup, as page cache that must not be taken for used memory.
        workers[1].kill()
        before = hosts[1].received_bytes()
        again = join_under(cluster, hosts[1], cgroups[1], folder=workers[1].folder)
        again.wait_for("serving layers")
        cluster.wait_until_serving()

        assert hosts[1].received_bytes() - before < 0.01 * tensor_bytes(again.layers)
        assert answers(cluster.head, bodies[:2], 2)[0] == alone[:2]
        check_memory(again, devices[hosts[1].address], LIMITS[1])
