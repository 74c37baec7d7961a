"""Streams that have to wait, and a server that is told to stop."""

import contextlib
import json
import signal

import pytest
import speaker
from api_support import CHAT, error_of, parse_events, receive, send
from harness import Server
from speaker import named_events, write_speaker

MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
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
        content += response.readline()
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

    assert parse_events(chat.replace(b": keep-alive\n\n", b""))[-1] == "[DONE]"
    assert named_events(messages)[-1]["type"] == "message_stop"

    events = named_events(responses)
    assert [event["sequence_number"] for event in events] == [*range(len(events))]
    assert events[-1]["response"]["output"][0]["content"][0]["text"] == "It is 21°C."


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
