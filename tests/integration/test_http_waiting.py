"""Streams that have to wait, and a server that is told to stop."""

import contextlib
import json
import signal

import pytest
import speaker
from api_support import CHAT, connect, error_of, parse_events, receive, request_bytes, send
from harness import Server, at_level
from speaker import named_events, write_speaker
from test_http_load import wait_until_submitted

MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
COMMENT = b": keep-alive\n\n"
ONE_AT_A_TIME = ["--max-model-len", 65536, "--max-num-seqs", 1, "--threads", 1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_speaker(tmp_path_factory.mktemp("speaker"))


def open_stream(server, path, cue, **settings):
    messages = [{"role": "user", "content": cue}]
    with send(server, path, messages=messages, input=cue, stream=True, **settings) as connection:
        return receive(connection)


@contextlib.contextmanager
def engine_held(server):
    """Minutes of work, so that later requests wait until the block is left."""
    with contextlib.closing(open_stream(server, CHAT, speaker.ENDLESS, n=8)):
        yield


def read_until(response, mark, times=1):
    content = b""
    while content.count(mark) < times:
        line = response.readline()
        assert line, content
        content += line
    return content


@pytest.mark.slow
def test_a_stream_that_waits_is_kept_alive_in_its_own_way(folder):
    with Server(folder, *ONE_AT_A_TIME) as server:
        with engine_held(server):
            streams = [open_stream(server, p, speaker.PLAIN) for p in [CHAT, MESSAGES, RESPONSES]]
            starts = [
                read_until(streams[0], b": keep-alive"),
                read_until(streams[1], b"event: ping"),
                read_until(streams[2], b"event: response.in_progress", times=2),
            ]
        chat, messages, responses = (a + b.read() for a, b in zip(starts, streams, strict=True))

    assert parse_events(chat.replace(COMMENT, b""))[-1] == "[DONE]"
    assert named_events(messages)[-1]["type"] == "message_stop"

    events = named_events(responses)
    assert [event["sequence_number"] for event in events] == [*range(len(events))]
    assert events[-1]["response"]["output"][0]["content"][0]["text"] == "It is 21°C."


@pytest.mark.slow
def test_a_stream_that_waits_for_its_memory_is_kept_alive(folder):
    large = {"logprobs": True, "top_logprobs": 20, "max_tokens": 60000}
    endless = [{"role": "user", "content": speaker.ENDLESS}]

    with Server(folder, *ONE_AT_A_TIME) as server:
        # Not a stream, which would be dropped for going unread.
        with send(server, CHAT, messages=endless, **large):
            wait_until_submitted(server)
            second = open_stream(server, CHAT, speaker.PLAIN, **large)
            behind = open_stream(server, MESSAGES, speaker.PLAIN)

            # With its memory, it would have begun with message_start.
            assert behind.read(len(COMMENT)) == COMMENT
        chat, messages = (stream.read().replace(COMMENT, b"") for stream in [second, behind])

    assert parse_events(chat)[-1] == "[DONE]"
    assert named_events(messages)[-1]["type"] == "message_stop"


@pytest.mark.slow
def test_a_long_prefill_is_kept_alive_and_is_not_idleness(real_model):
    flags = ["--max-model-len", 8192, "--max-num-batched-tokens", 16, "--idle-timeout", 2]

    # These kernels take minutes over the prompt.
    with (
        Server(real_model, *flags, "--threads", 1, **at_level("reference")) as server,
        contextlib.closing(open_stream(server, CHAT, "word " * 8000)) as stream,
    ):
        assert stream.read(2 * len(COMMENT)) == 2 * COMMENT


def test_a_silent_client_is_closed(folder):
    with (
        Server(folder, "--max-model-len", 256, "--idle-timeout", 1) as server,
        connect(server) as silent,
        connect(server) as stalled,
    ):
        stalled.sendall(request_bytes(CHAT, messages=[])[:-1])
        for connection in [silent, stalled]:
            connection.settimeout(30)
            assert connection.recv(1) == b""


def test_sigterm_lets_requests_finish_and_turns_new_ones_away(folder):
    with Server(folder, *ONE_AT_A_TIME, "--shutdown-timeout", 600) as server:
        with engine_held(server):
            waiting = open_stream(server, MESSAGES, speaker.PLAIN)
            server.process.terminate()
            server.wait_for(lambda: server.http.get("/health").status_code == 503)

            assert server.http.get("/health").json() == {"status": "stopping"}
            assert error_of(server.http.post(CHAT, json={}), 503)["code"] == "server_stopping"

        assert named_events(waiting.read())[-2]["delta"]["stop_reason"] == "end_turn"
        assert server.process.wait(60) == 0


def test_an_interrupt_breaks_streams_off_in_each_apis_shape(folder):
    with Server(folder, *ONE_AT_A_TIME, "--shutdown-timeout", 600) as server, engine_held(server):
        streams = [open_stream(server, p, speaker.PLAIN) for p in [CHAT, MESSAGES, RESPONSES]]
        server.process.send_signal(signal.SIGINT)
        chat, messages, responses = (stream.read() for stream in streams)
        assert server.process.wait(60) == 0

    assert json.loads(parse_events(chat)[-1])["error"]["code"] == "server_stopping"
    assert named_events(messages)[-1]["error"]["type"] == "overloaded_error"
    assert [e["type"] for e in named_events(responses)[-2:]] == ["error", "response.failed"]
