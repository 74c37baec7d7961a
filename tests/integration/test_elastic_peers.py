"""Peers that are not what they should be, played by pyzmq against our own processes."""

import contextlib
import hmac
import select
import socket
import struct
from concurrent.futures import ThreadPoolExecutor, wait
from enum import IntEnum

import pytest
import tiny_models
import zmq
from elastic_support import Cluster, Worker
from zmq.utils import z85

VERSION = 1
STRANGERS_MAX = 64
KEY = "snug1-000102030405060708090a0b0c0d0e0f"
KEY += hmac.digest(bytes(range(16)), b"snug check", "sha256")[:2].hex()
NO_LEASE = bytes(56)

# Each frame is within the cap, and `cut_short` keeps the last ones from arriving.
ENDLESS_FRAMES = [bytes(60_000)] * 100
CUT_BYTES = 4 << 20

Kind = IntEnum(
    "Kind",
    "HELLO REFUSAL DISMISSAL PING ORDER ANSWER STEP PONG READY ROOM ASK OUTPUT FAREWELL",
    start=0,
)


def key_pair(key, label):
    secret = z85.encode(hmac.digest(bytes.fromhex(key[6:38]), label, "sha256"))
    return zmq.curve_public(secret), secret


def text(content):
    return struct.pack("<I", len(content)) + content


def message(kind, *fields):
    return struct.pack("<I", kind) + b"".join(fields)


def hello(host=b"mock", memory=1 << 30):
    lender = struct.pack("<IIQQf", 0, 1, memory, memory, 1e12)
    return message(
        Kind.HELLO, struct.pack("<IQ", VERSION, 7), text(host), text(b"cpu"), lender, NO_LEASE
    )


def piece(kind, content, whole=None):
    return message(kind, struct.pack("<Q", len(content) if whole is None else whole), text(content))


@contextlib.contextmanager
def opened(kind):
    with zmq.Context() as context, context.socket(kind) as peer:
        peer.linger, peer.rcvtimeo, peer.reconnect_ivl = 0, 120_000, 3_600_000
        yield peer


@contextlib.contextmanager
def mock_worker(cluster, address=None):
    with opened(zmq.DEALER) as peer:
        peer.curve_serverkey = key_pair(cluster.key, b"snug head")[0]
        peer.curve_publickey, peer.curve_secretkey = key_pair(cluster.key, b"snug workers")
        peer.connect(f"tcp://{address or cluster.address}")
        yield peer


@contextlib.contextmanager
def cut_short(address):
    """Gives an address that leads to this one. What comes after CUT_BYTES is thrown away."""
    host, port = address.split(":")

    def forward(listener):
        with (
            listener.accept()[0] as near,
            socket.create_connection((host, int(port))) as far,
            contextlib.suppress(ConnectionError),
        ):
            passed = 0
            while ready := select.select([near, far], [], [], 120)[0]:
                data = ready[0].recv(1 << 16)
                if not data:
                    return
                if passed < CUT_BYTES:
                    (far if ready[0] is near else near).sendall(data)
                passed += len(data)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(120)
        forwarding = pool.submit(forward, listener)
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        forwarding.result()


def hear(peer, wanted):
    """The fields of the next message of that kind. It answers pings meanwhile."""
    while True:
        frame = peer.recv()
        kind = struct.unpack_from("<I", frame)[0]
        if kind == wanted:
            return frame[4:]

        assert kind not in (Kind.REFUSAL, Kind.DISMISSAL), frame
        if kind == Kind.PING:
            peer.send(message(Kind.PONG, frame[4:12], bytes(4)))


def hear_order_for_layers(peer):
    while True:
        order = hear(peer, Kind.ORDER)
        if struct.unpack_from("<I", order, 8)[0] > 0:
            return order[:4]


def check_serves(cluster):
    cluster.wait_until_serving()
    assert cluster.head.complete("Hello", max_tokens=3)["usage"]["completion_tokens"] == 3


@pytest.fixture(scope="module")
def serving(tiny, tmp_path_factory):
    with Cluster(tiny(), tmp_path_factory.mktemp("serving")) as cluster:
        cluster.join()
        cluster.wait_until_serving()
        yield cluster

        check_serves(cluster)
        assert cluster.metric("snug:pipeline_losses_total") == 0


def test_a_wrong_key_is_refused(serving):
    worker = serving.join("--cluster-key", KEY)
    assert worker.wait() == 1 and "refused the cluster key" in worker.log
    serving.wait_for(lambda: "does not have this cluster's key" in serving.head.log)


@pytest.mark.parametrize("knows_the_heads_public_key", [False, True])
def test_a_peer_without_the_key_gets_nothing(serving, knows_the_heads_public_key):
    with opened(zmq.DEALER) as peer:
        if knows_the_heads_public_key:
            peer.curve_serverkey = key_pair(serving.key, b"snug head")[0]
            peer.curve_publickey, peer.curve_secretkey = zmq.curve_keypair()

        with peer.get_monitor_socket(zmq.EVENT_DISCONNECTED) as watch:
            peer.connect(f"tcp://{serving.address}")
            peer.send(hello(b"intruder"))
            assert watch.poll(120_000) and not peer.poll(0)
            peer.disable_monitor()
    assert "intruder" not in serving.head.log


def test_another_protocol_version_is_refused(serving):
    with mock_worker(serving) as peer:
        peer.send(message(Kind.HELLO, struct.pack("<I", VERSION + 1), b"a later layout"))
        reason = hear(peer, Kind.REFUSAL)[4:].decode()

    assert f"version {VERSION + 1} of the cluster protocol" in reason
    assert f"the head version {VERSION}" in reason and reason in serving.head.log


def test_a_different_checkpoint_is_refused_and_a_copy_is_read(serving, tiny, tmp_path):
    config = tiny_models.CONFIGS["llama"]
    tuned = {name: weights * 1.01 for name, weights in tiny_models.random_weights(config).items()}
    other = tiny_models.write_model(tmp_path / "tuned", config, tuned)

    worker = serving.join("--model", other)
    assert worker.wait() == 2 and str(other) in worker.log
    serving.wait_for(lambda: str(other) in serving.head.log)

    with Cluster(tiny(), tmp_path) as cluster:
        worker = cluster.join(
            "--model", tiny_models.write_model(tmp_path / "copy", config, shards=2)
        )
        check_serves(cluster)
        assert "0 B came from the head, 0 B from the cache" in worker.log


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        ([b""], "no known kind"),
        ([message(99)], "no known kind"),
        ([message(Kind.PONG)], "cut short"),
        ([message(Kind.READY, bytes(5))], "malformed"),
        ([message(Kind.READY, bytes(4)), b"second frame"], "no known kind"),
        ([piece(Kind.STEP, b"x")], "not for a head"),
        ([hello()], "not for a head"),
        ([message(Kind.ASK, text(bytes(33)))], "malformed"),
        ([message(Kind.ASK, text(b"?"))], "dropped this machine"),
    ],
)
def test_a_bad_message_drops_only_its_sender(serving, frames, reason):
    with mock_worker(serving) as peer:
        peer.send(hello())
        hear(peer, Kind.ORDER)
        peer.send_multipart(frames)
        assert reason in hear(peer, Kind.DISMISSAL)[4:].decode()


def test_an_oversized_frame_ends_its_connection(serving):
    with mock_worker(serving) as peer, peer.get_monitor_socket(zmq.EVENT_DISCONNECTED) as watch:
        peer.send(bytes(1 << 20))
        assert watch.poll(120_000) and not peer.poll(0)
        peer.disable_monitor()


def test_a_message_that_does_not_end_ends_its_connection(serving):
    with (
        cut_short(serving.address) as address,
        mock_worker(serving, address) as peer,
        peer.get_monitor_socket(zmq.EVENT_DISCONNECTED) as watch,
    ):
        peer.send_multipart(ENDLESS_FRAMES)
        assert watch.poll(60_000)
        peer.disable_monitor()

    serving.wait_for(lambda: "message does not end" in serving.head.log)


def test_a_peers_name_stays_text(serving):
    with mock_worker(serving) as peer:
        peer.send(hello(b'\x1b[2J"<b>\xff', memory=(1 << 64) - 2))
        hear(peer, Kind.ORDER)
        serving.wait_for(
            lambda: '?[2J"<b>?' in [device["hostname"] for device in serving.plan()["devices"]]
        )
    assert "\x1b" not in serving.head.log


def test_connections_that_never_shake_hands_are_capped(serving):
    def is_closed(connection):
        while select.select([connection], [], [], 0)[0]:
            if not connection.recv(4096):
                return True
        return False

    with contextlib.ExitStack() as closing:
        idle = [
            closing.enter_context(socket.create_connection(("127.0.0.1", serving.port)))
            for _ in range(STRANGERS_MAX + 20)
        ]
        serving.wait_for(lambda: is_closed(idle[-1]))
        assert not is_closed(idle[0]), "only the handshake's time limit closed it"


def test_a_slow_load_or_step_is_no_freeze_and_a_bad_output_is_a_loss(tiny, tmp_path):
    def stall(peer):
        """For twice the head's patience."""
        for _ in range(16):
            peer.send(message(Kind.PONG, hear(peer, Kind.PING)[:8], struct.pack("<I", 40)))

    with (
        Cluster(tiny(), tmp_path, "--cluster-timeout", 2) as cluster,
        mock_worker(cluster) as peer,
        ThreadPoolExecutor(1) as pool,
    ):
        peer.send(hello())
        order = hear_order_for_layers(peer)
        stall(peer)
        assert "loading their layers: 40%" in cluster.head.http.get("/health").text

        peer.send(message(Kind.READY, order))
        cluster.wait_until_serving()
        answer = pool.submit(cluster.head.complete, "Hello", max_tokens=3, ignore_eos=True)
        hear(peer, Kind.STEP)
        stall(peer)

        peer.send(piece(Kind.OUTPUT, struct.pack("<II", 1, 1 << 30)))
        assert b"outside the vocabulary" in hear(peer, Kind.DISMISSAL)
        cluster.join()
        assert answer.result()["usage"]["completion_tokens"] == 3


def test_a_worker_whose_step_hangs_is_sent_away(tiny, tmp_path):
    with (
        Cluster(tiny(), tmp_path, "--cluster-stall-timeout", 3, "--shutdown-timeout", 0) as cluster,
        mock_worker(cluster) as peer,
    ):
        peer.send(hello())
        peer.send(message(Kind.READY, hear_order_for_layers(peer)))
        cluster.wait_until_serving()

        body = {"prompt": "Hello", "stream": True}
        with cluster.head.http.stream("POST", "/v1/completions", json=body):
            assert b"its step got nowhere in 3 s" in hear(peer, Kind.REFUSAL)
        assert cluster.wait_for_workers(0)["missing_bytes"]


@pytest.mark.slow
def test_a_worker_that_fails_at_every_load_keeps_no_request_for_ever(tiny, tmp_path):
    with ThreadPoolExecutor(1) as pool, Cluster(tiny(), tmp_path) as cluster:
        with mock_worker(cluster) as peer:
            peer.send(hello())
            peer.send(message(Kind.READY, hear_order_for_layers(peer)))
            cluster.wait_until_serving()
            answer = pool.submit(cluster.head.http.post, "/v1/completions", json={"prompt": "Hi"})
            hear(peer, Kind.STEP)

        def fail_a_load():
            wait([answer], timeout=5)
            with mock_worker(cluster) as peer:
                peer.send(hello())
                hear_order_for_layers(peer)
            return answer.done()

        cluster.wait_for(fail_a_load)
        assert answer.result().status_code == 503 and "is missing" in answer.result().text


def test_a_worker_whose_memory_has_gone_is_planned_around(tiny, tmp_path):
    with Cluster(tiny(), tmp_path) as cluster, mock_worker(cluster) as peer:
        peer.send(hello())
        peer.send(message(Kind.ROOM, hear_order_for_layers(peer), struct.pack("<QQ", 1, 1)))
        cluster.wait_for(lambda: "could not hold its layers" in cluster.head.log)

        cluster.join()
        check_serves(cluster)


@contextlib.contextmanager
def mock_head():
    with opened(zmq.ROUTER) as head:
        head.curve_server, head.curve_secretkey = True, key_pair(KEY, b"snug head")[1]
        yield head, f"127.0.0.1:{head.bind_to_random_port('tcp://127.0.0.1')}"


def check_leaves(folder, head, address, frames, reason):
    worker = Worker(folder, address, "--cluster-key", KEY, "--threads", 1)
    try:
        route, greeting = head.recv_multipart()
        assert greeting.startswith(message(Kind.HELLO, struct.pack("<I", VERSION)))
        head.send_multipart([route, *frames])
        assert worker.wait() == 1 and reason in worker.log
    finally:
        worker.kill()


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (message(Kind.REFUSAL, text(b"another version")), "refused this machine: another version"),
        (message(99), "no known kind"),
        (message(Kind.ORDER, struct.pack("<III", 1, 0, 2), bytes(48)), "malformed"),
        (piece(Kind.STEP, b"x", whole=1 << 60), "before there was room"),
        (piece(Kind.ANSWER, b"x"), "no question"),
    ],
)
def test_a_worker_leaves_a_head_that_refuses_it_or_breaks_the_protocol(tmp_path, frame, reason):
    with mock_head() as (head, address):
        check_leaves(tmp_path, head, address, [frame], reason)


def test_a_worker_leaves_a_head_whose_message_does_not_end(tmp_path):
    with mock_head() as (head, direct), cut_short(direct) as address:
        check_leaves(tmp_path, head, address, ENDLESS_FRAMES, "message does not end")
