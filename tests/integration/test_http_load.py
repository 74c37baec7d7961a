"""Many clients, slow clients, clients that leave, and stopping among them."""

import contextlib
import json
import resource
import select
from concurrent.futures import ThreadPoolExecutor

import pytest
from api_support import (
    COMPLETIONS,
    connect,
    head,
    parse_events,
    receive,
    request_bytes,
    send,
    write_scripted_model,
)
from harness import MIB, Server

QUEUE, CONNECTIONS = 384, 512

# Minutes of work, so a test that waited for one to finish would time out.
ENDLESS = {"prompt": "z", "max_tokens": 60000, "n": 8}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("scripted"), max_position_embeddings=65536)


@pytest.fixture
def small(folder):
    """Room for four large bodies and some thirty small requests."""
    with Server(folder, "--max-model-len", 2048, "--max-num-seqs", 2, "--threads", 1) as server:
        yield server


@pytest.fixture
def narrow(folder):
    """Runs one request at a time, so one that was not cancelled blocks the next."""
    with Server(folder, "--max-model-len", 65536, "--max-num-seqs", 1, "--threads", 1) as server:
        yield server


@pytest.fixture
def hold():
    """Keeps a connection open until the test ends."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 1024), hard))
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


def answer_text(connection):
    with connection:
        response = receive(connection)
        body = response.read()

    assert response.status == 200, body
    if response.headers["content-type"] == "application/json":
        return json.loads(body)["choices"][0]["text"]
    return "".join(json.loads(event)["choices"][0]["text"] for event in parse_events(body)[:-1])


def assert_serves(server, **extra):
    assert answer_text(send(server, COMPLETIONS, prompt="H", **extra)) == "IJ"


def catch_up(server):
    """Connections are accepted in order, so what was sent on earlier ones has now been read."""
    with connect(server) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert receive(connection).status == 200


def wait_until_submitted(server):
    """Bodies are read in order, so the earlier ones are with the engine once this is answered."""
    catch_up(server)
    server.post("/tokenize", prompt="a")


def begin_endless_stream(server):
    connection = send(server, COMPLETIONS, stream=True, **ENDLESS)
    while b"data: " not in connection.recv(4096):
        pass
    return connection


def test_256_clients_that_each_fit_alone_all_finish(small):
    kinds = [
        {},
        {"stream": True},
        {"padding": "p" * MIB},
        {"stream": True, "logprobs": 20, "n": 1, "padding": "p" * 100_000},
        {"max_tokens": 2000, "logprobs": 20},
    ]

    def ask(index):
        prompt = "ABCDEFGHI"[index % 9]
        return prompt + answer_text(send(small, COMPLETIONS, prompt=prompt, **kinds[index % 5]))

    with ThreadPoolExecutor(256) as pool:
        answers = list(pool.map(ask, range(256)))
    assert answers == ["ABCDEFGHIJ"[index % 9 :] for index in range(256)]


@pytest.mark.parametrize("streams", [True, False])
def test_a_client_that_leaves_cancels_its_generation(narrow, streams):
    with send(narrow, COMPLETIONS, stream=streams, **ENDLESS):
        wait_until_submitted(narrow)

    assert_serves(narrow)
    assert "disconnected" in narrow.log


@pytest.mark.parametrize("streams", [True, False])
def test_clients_that_leave_while_queued_are_dropped_at_once(narrow, streams):
    with begin_endless_stream(narrow):
        # Enough to wait for the engine, for request memory and for the workspace.
        waiting = [send(narrow, COMPLETIONS, stream=streams, **ENDLESS) for _ in range(20)]
        catch_up(narrow)

        for connection in reversed(waiting):
            connection.close()
        narrow.wait_for(lambda: narrow.log.count("disconnected") == 20, seconds=30)

    assert_serves(narrow)


def test_a_client_that_leaves_behind_unread_input_is_noticed(narrow):
    with send(narrow, COMPLETIONS, **ENDLESS) as connection:
        wait_until_submitted(narrow)
        connection.sendall(b"\r\n")
        catch_up(narrow)

    assert_serves(narrow)


def test_abandoned_uploads_give_their_memory_back(small):
    for _ in range(20):
        with connect(small) as connection:
            connection.sendall(head(COMPLETIONS, f"Content-Length: {MIB}") + b"{")

    assert_serves(small, padding="p" * MIB)
    assert "slow_upload" not in small.log


def test_clients_beyond_the_queue_are_told_to_retry(narrow, hold):
    extra = CONNECTIONS + 100 - QUEUE
    clients = [hold(send(narrow, COMPLETIONS, **ENDLESS)) for _ in range(QUEUE + extra)]
    narrow.wait_for(lambda: narrow.log.count("429 queue_full") == extra, seconds=30)

    refused, _, _ = select.select(clients, [], [], 0)
    assert len(refused) == extra
    for connection in refused:
        response = receive(connection)
        assert (response.status, response.headers["retry-after"]) == (429, "1")
        assert json.load(response)["error"]["type"] == "rate_limit_error"
    assert narrow.http.get("/health").status_code == 200

    for connection in clients:
        connection.close()
    narrow.wait_for(lambda: narrow.log.count("disconnected") == QUEUE, seconds=30)
    assert_serves(narrow)


def test_stalled_uploads_make_way_for_those_that_wait(small, hold):
    request = request_bytes(COMPLETIONS, prompt="H", padding="p" * MIB)
    stalled = [hold(connect(small)) for _ in range(4)]
    for connection in stalled:
        connection.sendall(request[:-1])

    assert_serves(small, padding="p" * MIB)

    for connection in stalled:
        connection.sendall(request[-1:])
    statuses = {receive(connection).status for connection in stalled}
    assert 408 in statuses and statuses <= {200, 408}


def test_headers_with_no_body_behind_them_hold_nothing(small, hold):
    for _ in range(QUEUE + 10):
        hold(connect(small)).sendall(head(COMPLETIONS, f"Content-Length: {MIB}"))

    assert_serves(small, padding="p" * MIB)
    assert "slow_upload" not in small.log


def test_idle_connections_make_way_for_new_ones(small, hold):
    for _ in range(CONNECTIONS):
        hold(connect(small))

    connection = send(small, COMPLETIONS, prompt="H")
    connection.settimeout(30)  # Under the idle time-out, which would also make room.
    assert answer_text(connection) == "IJ"


def test_a_reader_that_stalls_is_cut_only_when_its_memory_is_needed(small, hold):
    large = {"prompt": "z" * 2000, "echo": True, "logprobs": 20, "max_tokens": 0}

    patient = hold(send(small, COMPLETIONS, n=3, **large))
    response = receive(patient)
    assert_serves(small)
    assert len(json.load(response)["choices"]) == 3

    receive(hold(send(small, COMPLETIONS, n=3, **large)))
    waiting = send(small, COMPLETIONS, n=3, **large)
    waiting.settimeout(30)
    assert answer_text(waiting) == large["prompt"]
    assert small.log.count("disconnected") == 1


def test_stopping_answers_every_request_in_flight(folder, hold):
    flags = ["--max-model-len", 65536, "--max-num-seqs", 1, "--threads", 1]
    with Server(folder, *flags, "--shutdown-timeout", 1) as server:
        streaming = receive(hold(send(server, COMPLETIONS, stream=True, **ENDLESS)))
        waiting = [hold(send(server, COMPLETIONS, **ENDLESS)) for _ in range(20)]
        hold(connect(server)).sendall(head(COMPLETIONS, "Content-Length: 100") + b"{")
        catch_up(server)

        server.process.terminate()
        last = json.loads(parse_events(streaming.read())[-1])
        assert last["error"]["code"] == "server_stopping"
        assert [receive(connection).status for connection in waiting] == [503] * 20
        assert server.process.wait(30) == 0
