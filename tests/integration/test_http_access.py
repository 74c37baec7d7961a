"""Web pages of other origins, rebound names, and TLS."""

import contextlib
import re
import resource
import socket
import ssl
from pathlib import Path

import httpx2
import openai
import pytest
from api_support import (
    CHAT_ANSWER,
    COMPLETIONS,
    HELLO,
    connect,
    error_of,
    head,
    receive,
    request_bytes,
    write_scripted_model,
)
from harness import MIB, Server, make_certificate, plan, snug

FLAGS = ["--max-model-len", 65536, "--max-num-seqs", 1, "--threads", 1]
PAGE = "http://localhost:3000"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("scripted"), max_position_embeddings=65536)


def post(server, **headers):
    """As a page may send it with no preflight."""
    headers["Content-Type"] = "text/plain"
    return server.http.post(COMPLETIONS, content=b'{"prompt": "H"}', headers=headers)


def preflight(server, origin):
    headers = {"Origin": origin, "Access-Control-Request-Headers": "authorization, x-stainless-os"}
    return server.http.options(COMPLETIONS, headers=headers)


def test_other_origins_and_rebound_names_are_kept_out(folder):
    with Server(folder, *FLAGS) as server:
        for origin in [PAGE, "null", "https://example.test", f"{server.url}0"]:
            for response in [post(server, Origin=origin), preflight(server, origin)]:
                assert error_of(response, 403)["code"] == "origin_not_allowed"
                assert "access-control-allow-origin" not in response.headers

        for name in ["example.test", "localhost.example.test", "127.0.0.1.example.test"]:
            host = f"{name}:{server.port}"
            rebound = post(server, Host=host, Origin=f"http://{host}")
            assert error_of(rebound, 403)["code"] == "host_not_allowed"
            assert server.http.get("/plan", headers={"Host": host}).status_code == 403
        assert "generated" not in server.log

        for host in [f"127.0.0.1:{server.port}", "LocalHost:9", "[::1]:9", "app.localhost"]:
            assert post(server, Host=host, Origin=f"http://{host}").status_code == 200


@pytest.mark.parametrize(
    "listed", [f"https://chat.test/, {PAGE}", f'["https://chat.test","{PAGE}"]']
)
def test_origins_can_be_allowed(folder, listed):
    with Server(folder, *FLAGS, "--allowed-origins", listed) as server:
        for origin in [PAGE, "https://chat.test"]:
            response = post(server, Origin=origin)
            assert response.status_code == 200
            assert response.headers["access-control-allow-origin"] == origin

        assert post(server, Host="chat.test").status_code == 200
        for origin in ["http://chat.test", "https://chat.test.example", "http://localhost:300"]:
            assert post(server, Origin=origin).status_code == 403


def test_a_preflight_needs_no_key_and_the_request_does(folder):
    with Server(folder, *FLAGS, "--allowed-origins", "*", "--api-key", "sesame") as server:
        asked = preflight(server, PAGE)
        assert asked.status_code == 204
        assert asked.headers["access-control-allow-headers"] == "authorization, x-stainless-os"

        refused = post(server, Origin=PAGE)
        assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, PAGE)
        assert post(server, Origin=PAGE, Authorization="Bearer sesame").status_code == 200


def test_behind_a_key_a_proxy_may_pass_on_any_name(folder):
    with Server(folder, *FLAGS, "--api-key", "sesame") as server:
        key = {"Authorization": "Bearer sesame"}
        assert post(server, Host="llm.example.test", **key).status_code == 200
        assert post(server, Origin=PAGE, **key).status_code == 403


@pytest.mark.parametrize("origin", ["localhost:3000", "http://a.test/app", "https://*.a.test"])
def test_what_is_no_origin_is_refused_at_the_start(folder, origin):
    result = snug("serve", folder, "--port", 0, "--allowed-origins", origin)
    assert result.returncode != 0 and f"'{origin}' in --allowed-origins" in result.stderr


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def secure(folder, pair):
    certificate, key = pair
    flags = ["--ssl-certfile", certificate, "--ssl-keyfile", key]

    with Server(folder, *FLAGS, *flags, wait=False) as server:
        server.trust = ssl.create_default_context(cafile=certificate)
        server.http.close()
        server.http = httpx2.Client(
            base_url=server.url, verify=server.trust, trust_env=False, timeout=300
        )
        server.wait_for(lambda: server.http.get("/health").status_code == 200)
        yield server


def connect_securely(server):
    connection = connect(server)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server.trust.wrap_socket(connection, server_hostname="127.0.0.1")


def test_tls_serves_the_official_client(secure):
    assert secure.url.startswith("https://")
    client = openai.OpenAI(base_url=f"{secure.url}/v1", api_key="none", http_client=secure.http)

    chunks = client.chat.completions.create(model="any", messages=HELLO, stream=True)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == CHAT_ANSWER
    assert secure.complete("H", padding="p" * MIB)["choices"][0]["text"] == "IJ"

    with connect(secure) as plain, contextlib.suppress(ConnectionResetError):
        plain.sendall(request_bytes(COMPLETIONS, prompt="H"))
        assert not plain.recv(100).startswith(b"HTTP")


def test_a_tls_client_that_leaves_cancels_its_generation(secure):
    with connect_securely(secure) as connection:
        connection.sendall(request_bytes(COMPLETIONS, prompt="z", max_tokens=60000, n=8))
        secure.post("/tokenize", prompt="a")

    assert secure.complete("H")["choices"][0]["text"] == "IJ"
    assert "disconnected" in secure.log


def test_files_that_cannot_serve_tls_are_named(folder, pair, tmp_path):
    certificate, key = pair
    _, other_key = make_certificate(tmp_path)

    for flags, words in [
        (["--ssl-keyfile", key], "needs its certificate"),
        (["--ssl-certfile", tmp_path / "missing.pem"], "missing.pem"),
        (["--ssl-certfile", certificate], "matching pair"),
        (["--ssl-certfile", certificate, "--ssl-keyfile", other_key], "matching pair"),
    ]:
        result = snug("serve", folder, *FLAGS, "--port", 0, *flags)
        assert result.returncode != 0 and words in result.stderr


def peak_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")
def test_the_plan_holds_every_tls_connection(secure, folder):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 1024), hard))
    filler = "X-Filler: " + "f" * 15000

    with contextlib.ExitStack() as stack:
        before = peak_bytes(secure)
        for _ in range(510):
            connection = stack.enter_context(connect_securely(secure))
            connection.sendall(head("/nowhere", filler, "Content-Length: 40000") + b" " * 40000)
            assert receive(connection).read()
            connection.sendall(head("/nowhere", filler, "Content-Length: 40000") + b" " * 30000)

        with_tls = secure.http.get("/plan").json()["devices"][0]["bytes"]["runtime"]
        without = plan(folder, *FLAGS)["devices"][0]["bytes"]["runtime"]
        assert peak_bytes(secure) - before <= with_tls - without
