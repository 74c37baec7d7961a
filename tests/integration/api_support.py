"""A model whose words are known beforehand, and clients that show what is on the wire."""

import http.client
import itertools
import json
import socket

import numpy as np
import openai
import tiny_models

BOS, IM_START, EOS = 256, 257, 258
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
HELLO = [{"role": "user", "content": "hi"}]
CHAT_ANSWER = "霓🙂!"

# Each token is followed by the next in its line, and any other token by EOS.
SCRIPT = [
    [*b"\n", *CHAT_ANSWER.encode(), EOS],
    [*b"ABCDEFGHIJ", EOS],
    [*b"x", 0xE2, *b"'", EOS],
    [*b"q", IM_START, *b"r", EOS],
    [*b'e"\\\x00\x1f', EOS],
    [*b"zz"],
]


def write_reciting_model(folder, config, lines):
    """The layers add nothing, so the head maps each token's own direction to its successor."""
    weights = {
        name: np.full(shape, "norm" in name, np.float32)
        for name, shape in tiny_models.tensor_shapes(config).items()
    }
    embedding, head = weights["model.embed_tokens.weight"], weights["lm_head.weight"]
    embedding[:, 0] = 1
    head[EOS, 0] = 4

    pairs = [pair for line in lines for pair in itertools.pairwise(line)]
    for direction, (token, successor) in enumerate(pairs, start=1):
        embedding[token] = np.eye(config["hidden_size"])[direction]
        head[successor, direction] = 4
    return tiny_models.write_model(folder, config, weights)


def write_scripted_model(folder, **settings):
    return write_reciting_model(folder, tiny_models.CONFIGS["llama"] | settings, SCRIPT)


def official_client(server, api_key="none"):
    return openai.OpenAI(
        base_url=f"{server.url}/v1",
        api_key=api_key,
        max_retries=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


def parse_events(text):
    """The data of each server-sent event, checking the framing and that it is UTF-8."""
    *events, rest = text.decode().split("\n\n")
    assert rest == ""
    assert all(event.startswith("data: ") and "\n" not in event for event in events)
    return [event.removeprefix("data: ") for event in events]


def stream(server, path, **body):
    response = server.http.post(path, json=body | {"stream": True})
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == "text/event-stream"

    *chunks, last = parse_events(response.content)
    assert last == "[DONE]"
    return [json.loads(chunk) for chunk in chunks]


def error_of(response, status=400):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/json"

    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return error


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def head(path, *headers):
    return "\r\n".join([f"POST {path} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def request_bytes(path, **body):
    data = json.dumps(body).encode()
    return head(path, f"Content-Length: {len(data)}") + data


def send(server, path, **body):
    connection = connect(server)
    connection.sendall(request_bytes(path, **body))
    return connection


def receive(connection):
    """The response with its head read, and its body not yet."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response
