"""Routes, keys, uploads, listening and logging."""

import json
import shutil
import socket
import subprocess

import httpx2
import openai
import pytest
from api_support import (
    CHAT,
    COMPLETIONS,
    HELLO,
    connect,
    error_of,
    head,
    official_client,
    parse_events,
    receive,
    request_bytes,
    write_scripted_model,
)
from harness import MIB, SNUG, Server, driver, plan, snug

FLAGS = ["--max-model-len", 1024, "--max-num-seqs", 2, "--served-model-name", "org/tiny"]
BODY_BYTES_MAX = MIB + 16 * 1024
ROUTES = [
    ("POST", CHAT),
    ("POST", COMPLETIONS),
    ("POST", "/v1/responses"),
    ("POST", "/v1/embeddings"),
    ("POST", "/tokenize"),
    ("POST", "/detokenize"),
    ("GET", "/v1/models"),
    ("GET", "/plan"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("scripted"))


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder, *FLAGS) as running:
        yield running


def test_models(server):
    models = official_client(server).models
    (listed,) = models.list()

    assert (listed.id, listed.max_model_len) == ("org/tiny", 1024)
    assert models.retrieve("org/tiny") == listed
    assert server.http.get("/v1/models/org/tiny?client_version=1").json()["id"] == "org/tiny"
    with pytest.raises(openai.NotFoundError, match="'other'"):
        models.retrieve("other")


def test_the_running_plan_is_the_one_that_plan_prints(server, folder):
    running, planned = server.http.get("/plan").json(), plan(folder, *FLAGS)
    assert running["models"] == planned["models"]
    assert running["devices"][0]["bytes"] == planned["devices"][0]["bytes"]


def test_unknown_paths_and_wrong_methods(server):
    error = error_of(server.http.post("/chat/completions", json={"messages": HELLO}), 404)
    assert CHAT in error["message"]

    for method, path in ROUTES:
        response = server.http.request("GET" if method == "POST" else "POST", path)
        assert path in error_of(response, 405)["message"]
        assert method in response.headers["allow"]

    assert server.http.head("/health").status_code == 200


def test_while_loading_health_shows_progress_and_the_rest_says_to_retry():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([driver("loading_server")], **pipes) as process,
        httpx2.Client(base_url=process.stdout.readline().strip(), trust_env=False) as http,
    ):
        health = http.get("/health")
        assert health.status_code == 503
        assert health.json() == {
            "status": "loading",
            "stage": "reading weights",
            "done_bytes": 25,
            "total_bytes": 100,
        }

        for method, path in ROUTES:
            response = http.request(method, path, json={"prompt": "a" * MIB})
            assert error_of(response, 503)["code"] == "model_loading"
            assert int(response.headers["retry-after"]) > 0

    assert process.returncode == 0


def test_an_api_key_guards_all_but_health(folder):
    with Server(folder, *FLAGS, "--api-key", "sesame") as server:
        for method, path in [*ROUTES, ("GET", "/nowhere")]:
            assert error_of(server.http.request(method, path), 401)["code"] == "invalid_api_key"

        def status(name, value):
            return server.http.get("/plan", headers={name: value}).status_code

        for wrong in ["sesam", "sesamee", "Sesame", "sesame sesame"]:
            assert status("Authorization", f"Bearer {wrong}") == status("x-api-key", wrong) == 401
        assert status("Authorization", "sesame") == status("x-api-key", "") == 401
        assert status("Authorization", "bearer sesame") == status("X-Api-Key", "sesame") == 200

        assert official_client(server, "sesame").chat.completions.create(model="", messages=HELLO)
        with pytest.raises(openai.AuthenticationError):
            official_client(server, "wrong").models.list()
        assert "sesam" not in server.log


def padded(size):
    return b'{"prompt": "H"}'.ljust(size)


def in_chunks(data):
    return (data[at : at + 10_000] for at in range(0, len(data), 10_000))


@pytest.mark.parametrize("framing", [bytes, in_chunks])
def test_a_body_may_reach_the_limit_and_not_pass_it(server, framing):
    response = server.http.post(COMPLETIONS, content=framing(padded(BODY_BYTES_MAX)))
    assert response.json()["choices"][0]["text"] == "IJ"

    for size in [BODY_BYTES_MAX + 1, 8 * MIB]:
        response = server.http.post(COMPLETIONS, content=framing(padded(size)))
        assert f"{BODY_BYTES_MAX:,}" in error_of(response, 413)["message"]


def test_expect_continue_is_answered_before_the_body_is_sent(server):
    with connect(server) as connection:
        connection.sendall(head(COMPLETIONS, "Expect: 100-continue", "Content-Length: 100"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(padded(100))
        assert json.load(receive(connection))["choices"][0]["text"] == "IJ"

    for headers in [
        ["Expect: 100-continue", f"Content-Length: {2 * MIB}"],
        [f"Content-Length: {2**50}"],
    ]:
        with connect(server) as connection:
            connection.sendall(head(COMPLETIONS, *headers))
            assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_compressed_body_is_refused_by_name(server):
    response = server.http.post(COMPLETIONS, content=b"x", headers={"Content-Encoding": "gzip"})
    assert "gzip" in error_of(response, 415)["message"]


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def test_pipelined_requests_are_answered_in_order(server):
    last = request_bytes(COMPLETIONS, prompt="H").replace(b"Host:", b"Connection: close\r\nHost:")

    with connect(server) as connection:
        connection.sendall(request_bytes(COMPLETIONS, prompt="F") + request_bytes("/no") + last)
        answers = read_all(connection)

    assert answers.index(b'"GHIJ"') < answers.index(b"not_found") < answers.index(b'"IJ"')


def test_a_proxy_that_speaks_http_1_0_gets_the_stream(server):
    request = request_bytes(COMPLETIONS, prompt="z", max_tokens=300, stream=True)

    with connect(server) as connection:
        connection.sendall(request.replace(b"HTTP/1.1", b"HTTP/1.0"))
        *chunks, last = parse_events(read_all(connection).split(b"\r\n\r\n", 1)[1])

    assert "".join(json.loads(chunk)["choices"][0]["text"] for chunk in chunks) == "z" * 300
    assert last == "[DONE]"


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (head(COMPLETIONS, "Content-Length: many"), b"400"),
        (head(COMPLETIONS, "Transfer-Encoding: chunked") + b"1\r\n{\r\nnonsense\r\n", b"400"),
        (head(COMPLETIONS, "no colon"), b"400"),
    ],
    ids=["length", "chunk", "header"],
)
def test_broken_http_is_refused_and_the_server_goes_on(server, sent, status):
    with connect(server) as connection:
        connection.sendall(sent)
        assert connection.recv(100).split()[1] == status
    assert server.complete("H")["choices"][0]["text"] == "IJ"


def test_a_request_is_one_log_line_without_its_content(folder):
    with Server(folder, *FLAGS) as server:
        server.post(f"{COMPLETIONS}?secret", prompt="secret A", max_tokens=4)
        server.http.post(COMPLETIONS, content=b'{"prompt": secret')
        server.wait_for(lambda: " 400" in server.log)

        served, refused = (line for line in server.log.splitlines() if "POST" in line)
        assert f"POST {COMPLETIONS} 200" in served and "9 prompt tokens, 4 generated" in served
        assert f"POST {COMPLETIONS} 400" in refused
        assert "secret" not in server.log and "BCDE" not in server.log
        assert "warning" not in server.log


def test_a_port_in_use_names_the_way_out(server, folder):
    result = snug("serve", folder, "--port", server.port)
    assert result.returncode == 1
    assert f"port {server.port}" in result.stderr and "--port" in result.stderr


def serve_without_a_network(folder, host):
    """The command for a server in a network namespace of its own, which nothing can reach."""
    unshare = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("needs network namespaces")
    return [*unshare, SNUG, "serve", folder, "--host", host]


@pytest.mark.parametrize("host", ["no such host", "::1"])
def test_a_host_that_is_not_this_machine_names_the_way_out(folder, host):
    command = serve_without_a_network(folder, host)
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)

    assert result.returncode == 1
    assert host in result.stderr and "--host" in result.stderr


@pytest.mark.parametrize("host", ["::1", "[::1]"])
def test_ipv6(folder, host):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")

    with Server(folder, *FLAGS, "--host", host) as server:
        assert server.url.startswith("http://[::1]:")
        assert server.complete("H")["choices"][0]["text"] == "IJ"
        assert "warning" not in server.log


@pytest.mark.parametrize("key", [[], ["--api-key", "sesame"]])
def test_listening_beyond_loopback_warns_unless_there_is_a_key(folder, key):
    command = [*serve_without_a_network(folder, "0.0.0.0"), *key]

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        log = ""
        while "ready" not in log and (line := process.stderr.readline()):
            log += line
        process.terminate()

    assert "http://0.0.0.0:8000" in log
    assert ("pass --api-key" in log) == (not key)
