"""The ways in which the soak's clients behave. Each visit returns its outcome, or raises."""

import contextlib
import http.client
import json
import random
import socket
import struct
import time
from collections.abc import Callable, Iterator
from typing import Any

import soak_requests
from soak_requests import COMPLETIONS, ENDLESS, LARGE_ANSWER, PAGES, REFUSED, Request, post

PATIENCE_SECONDS = 600

# The server may cut a client that falls this far behind while others wait for its memory.
SLOW_UPLOAD_SECONDS, SLOW_READER_SECONDS = 3, 5

# What an answer says, in any of the APIs, without its ids, times and counts of cached tokens.
CONTENT_KEYS = {"text", "content", "delta", "prompt", "tokens", "token_logprobs", "embedding"}


class WrongAnswer(Exception):
    pass


def content_of(value: Any, is_content: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            if key != "top_logprobs":
                yield from content_of(member, key in CONTENT_KEYS)
    elif isinstance(value, list):
        for item in value:
            yield from content_of(item, is_content)
    elif is_content:
        yield str(value)


def read_content(response: http.client.HTTPResponse, start: bytes = b"") -> str:
    body = start + response.read()
    if response.status != 200:
        raise WrongAnswer(f"{response.status} {body[:300]!r}")

    if response.headers["Content-Type"] == "text/event-stream":
        lines = [line[6:] for line in body.splitlines() if line.startswith(b"data: {")]
        return "".join(content_of([json.loads(line) for line in lines]))

    answer = json.loads(body)
    return str(answer.get("input_tokens", "")) + "".join(content_of(answer))


def check_refusal(response: http.client.HTTPResponse, status: int, cause: str) -> str:
    body = response.read()
    if response.status != status or cause not in json.loads(body)["error"]["message"]:
        raise WrongAnswer(f"{response.status} {body[:300]!r}, and not {status} with {cause!r}")
    return f"refused with {status}"


def wire_bytes(request: Request) -> bytes:
    method, body = "POST" if request.body else "GET", request.body or b""
    head = f"{method} {request.path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


def receive(connection: socket.socket) -> http.client.HTTPResponse:
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


class Clients:
    """Learns the right answers from the server at rest, and then holds it to them."""

    def __init__(self, port: int, rng: random.Random) -> None:
        self.port = port
        self.sound = [request for _ in range(8) for request in soak_requests.sound_requests(rng)]
        self.answers = {}

        for request in [*self.sound, LARGE_ANSWER]:
            with self.send(wire_bytes(request)) as connection:
                self.answers[request] = read_content(receive(connection))

        self.shares: dict[Callable[[random.Random], str], int] = {
            self.ask: 60,
            self.look: 10,
            self.ask_wrongly: 12,
            self.leave_in_upload: 4,
            self.leave_in_queue: 5,
            self.leave_in_stream: 5,
            self.upload_slowly: 3,
            self.read_slowly: 3,
        }

    def visit(self, rng: random.Random) -> str:
        return rng.choices(list(self.shares), list(self.shares.values()))[0](rng)

    def send(self, data: bytes) -> socket.socket:
        connection = socket.socket()
        connection.settimeout(PATIENCE_SECONDS)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)
        connection.connect(("127.0.0.1", self.port))
        connection.sendall(data)
        return connection

    def check(
        self, request: Request, response: http.client.HTTPResponse, start: bytes = b""
    ) -> None:
        found, expected = read_content(response, start), self.answers[request]
        if found != expected:
            raise WrongAnswer(f"{request.path} gave {found[:200]!r}, at rest {expected[:200]!r}")

    def ask(self, rng: random.Random) -> str:
        request = rng.choice(self.sound)
        with self.send(wire_bytes(request)) as connection:
            self.check(request, receive(connection))
        return "answered"

    def look(self, rng: random.Random) -> str:
        page = rng.choice(PAGES)
        with self.send(wire_bytes(page)) as connection:
            response = receive(connection)
            if response.status != 200 or not response.read():
                raise WrongAnswer(f"{page.path} gave {response.status}")
        return "answered"

    def ask_wrongly(self, rng: random.Random) -> str:
        request, status, cause = rng.choice(REFUSED)
        with self.send(wire_bytes(request)) as connection:
            return check_refusal(receive(connection), status, cause)

    @contextlib.contextmanager
    def leaving(self, data: bytes, rng: random.Random) -> Iterator[socket.socket]:
        """Half of the clients close their connection, and half reset it."""
        with self.send(data) as connection:
            linger = struct.pack("ii", rng.randrange(2), 0)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            yield connection

    def leave_in_upload(self, rng: random.Random) -> str:
        data = wire_bytes(rng.choice(self.sound))
        with self.leaving(data[: rng.randrange(len(data))], rng):
            return "left by the client"

    def leave_in_queue(self, rng: random.Random) -> str:
        with self.leaving(wire_bytes(post(COMPLETIONS, n=2, **ENDLESS)), rng):
            time.sleep(rng.uniform(0, 0.05))
            return "left by the client"

    def leave_in_stream(self, rng: random.Random) -> str:
        with self.leaving(wire_bytes(post(COMPLETIONS, stream=True, **ENDLESS)), rng) as connection:
            with receive(connection) as response:
                if response.status != 200 or not response.read(300):
                    raise WrongAnswer(f"a stream began with {response.status}")
            return "left by the client"

    def upload_slowly(self, rng: random.Random) -> str:
        request, began = rng.choice(self.sound), time.monotonic()
        data = wire_bytes(request)

        with self.send(data[:-10]) as connection:
            time.sleep(rng.uniform(0, 1.5 * SLOW_UPLOAD_SECONDS))
            connection.sendall(data[-10:])
            was_slow = time.monotonic() - began >= SLOW_UPLOAD_SECONDS

            response = receive(connection)
            if was_slow and response.status == 408:
                return check_refusal(response, 408, "too slowly")
            self.check(request, response)
        return "answered"

    def read_slowly(self, rng: random.Random) -> str:
        with self.send(wire_bytes(LARGE_ANSWER)) as connection:
            response, began = receive(connection), time.monotonic()
            pause, start = rng.uniform(0, 1.5 * SLOW_READER_SECONDS) / 8, b""
            try:
                for _ in range(8):
                    time.sleep(pause)
                    start += response.read(1024)
                self.check(LARGE_ANSWER, response, start)
            except (http.client.IncompleteRead, ConnectionResetError):
                if time.monotonic() - began < SLOW_READER_SECONDS:
                    raise
                return "cut for reading slowly"
        return "answered"
