"""Cluster keys, how a head keeps its own, and the beacon. Datagrams stay inside namespaces."""

import contextlib
import hashlib
import hmac
import os
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import ROOT, driver
from namespaces import SUBNET, Lan

BEACON_PORT = 28471
SAMPLE = ROOT / "tests" / "data" / "cluster-key-version-1.key"


def derive(secret, label):
    return hmac.digest(secret, label.encode(), "sha256")


def spell(secret):
    return "snug1-" + (secret + derive(secret, "snug check")[:2]).hex()


SECRET = bytes(range(16))
KEY, OTHER_KEY = spell(SECRET), spell(bytes(16))


def use_key(*words, home=None, host=None):
    command = [driver("use_key"), *map(str, words)]
    return subprocess.run(
        host.command(*command) if host else command,
        env=os.environ | {"XDG_STATE_HOME": str(home)},
        capture_output=True,
        text=True,
        timeout=120,
    )


def recall(home, address="0.0.0.0:7000"):
    result = use_key("recall", address, home=home)
    assert result.returncode == 0, result.stderr
    key, path = result.stdout.split("\n")[:2]
    return key, Path(path)


@pytest.mark.parametrize("text", [KEY, f" {KEY}\r\n", "snug1-" + KEY[6:].upper()])
def test_a_key_is_read_as_it_is_pasted(text):
    key, head, workers = use_key("parse", text).stdout.split()
    assert key == KEY and head != workers

    # Every release must come to the same public keys.
    assert (head[:16], workers[:16]) == ("b6092667a8d5e1d8", "2a9cb88a42f0249b")


def test_a_passphrase_stands_for_a_key():
    secret = hashlib.pbkdf2_hmac("sha256", "côté jardin".encode(), b"snug1 passphrase", 200_000, 16)
    assert use_key("parse", "côté jardin").stdout.split()[0] == spell(secret)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (KEY[:-1], "36 hex digits"),
        (KEY + "00", "36 hex digits"),
        (KEY[:10] + "  " + KEY[12:], "36 hex digits"),
        (KEY[:10] + "g" + KEY[11:], "36 hex digits"),
        (KEY[:10] + "f" + KEY[11:], "a wrong digit"),
        ("hunter2", "too short"),
    ],
)
def test_a_slip_is_named_without_the_key(text, cause):
    result = use_key("parse", text)
    assert result.returncode == 1 and cause in result.stderr and text[-6:] not in result.stderr


def test_a_head_keeps_a_private_key_for_each_address(tmp_path):
    key, path = recall(tmp_path)
    assert re.fullmatch("snug1-[0-9a-f]{36}", key)
    assert path.stat().st_mode & 0o777 == 0o600 and path.parent.stat().st_mode & 0o777 == 0o700
    assert recall(tmp_path) == (key, path)

    other_key, other_path = recall(tmp_path, "../../[::1]:7000")
    assert other_key != key and sorted(path.parent.iterdir()) == sorted([path, other_path])


def test_heads_that_start_together_agree(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(recall, [tmp_path] * 8))) == 1


@pytest.mark.parametrize("saved", [bytes, lambda b: b"\xef\xbb\xbf" + b.replace(b"\n", b"\r\n")])
def test_a_key_file_of_version_1_opens_and_is_made_private(tmp_path, saved):
    _, path = recall(tmp_path)
    path.write_bytes(saved(SAMPLE.read_bytes()))
    path.chmod(0o644)

    assert recall(tmp_path)[0] == KEY
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("version 1", "version 12", "a later release"), ("0a0b", "0a0c", "damaged")]
    + [("snug1", "snugl", "damaged"), ("\n", "", "damaged")],
)
def test_a_key_file_that_cannot_be_read_is_left_alone(tmp_path, old, new, cause):
    _, path = recall(tmp_path)
    path.write_text(text := SAMPLE.read_text().replace(old, new))

    result = use_key("recall", "0.0.0.0:7000", home=tmp_path)
    assert result.returncode == 1 and cause in result.stderr and str(path) in result.stderr
    assert path.read_text() == text


def test_a_head_that_cannot_store_its_key_says_so(tmp_path):
    home = shutil.copy(SAMPLE, tmp_path / "a file")
    result = use_key("recall", "0.0.0.0:7000", home=home)
    assert result.returncode == 0 and "will change when this head restarts" in result.stderr


@pytest.fixture(scope="module")
def hosts():
    with Lan() as lan:
        yield lan.host(), lan.host()


@contextlib.contextmanager
def beacon(host, key, address, port):
    command = host.command(driver("use_key"), "answer", key, address, port)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process.stdout.readline() == b"listening\n"


def test_each_worker_finds_the_head_that_has_its_key(hosts):
    head, worker = hosts
    with beacon(head, KEY, "0.0.0.0", 7000), beacon(head, OTHER_KEY, head.address, 65535):
        assert use_key("find", KEY, 60, host=worker).stdout == f"{head.address}:7000\n"
        assert use_key("find", KEY, 60, host=head).stdout == f"{head.address}:7000\n"
        assert use_key("find", OTHER_KEY, 60, host=worker).stdout == f"{head.address}:65535\n"

        stranger = use_key("find", spell(b"x" * 16), 0.2, host=worker)
        assert stranger.returncode == 1 and "no head with this key" in stranger.stderr


@pytest.mark.parametrize("address", ["127.0.0.1", "127.8.0.1", "::1"])
def test_a_head_on_loopback_has_no_beacon(hosts, address):
    with beacon(hosts[0], KEY, address, 7000) as is_listening:
        assert not is_listening


def datagram(mark, nonce, port=0, secret=SECRET):
    body = mark + b"\0" + nonce + bytes(4) + port.to_bytes(2, "big")
    return body + hmac.digest(derive(secret, "snug beacon"), body, "sha256")[:16]


def udp_socket(host):
    with host.inside():
        opened = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    opened.settimeout(60)
    return opened


def test_a_head_answers_nothing_but_a_signed_call(hosts):
    head, worker = hosts
    call = datagram(b"snug1 ?", b"a" * 8)
    ignored = [b"", call[:-1], call + b"\0", bytes(1400), datagram(b"snug1 !", b"a" * 8)]
    ignored.append(datagram(b"snug1 ?", b"a" * 8, secret=bytes(16)))

    with beacon(head, KEY, "0.0.0.0", 7000), udp_socket(worker) as caller:
        for message in [*ignored, datagram(b"snug1 ?", b"the last")]:
            caller.sendto(message, (head.address, BEACON_PORT))
        assert caller.recv(2000) == datagram(b"snug1 !", b"the last", 7000)


def test_a_worker_takes_only_a_signed_answer_to_its_own_call(hosts):
    head, worker = hosts
    with udp_socket(head) as listener, ThreadPoolExecutor(1) as pool:
        listener.bind((f"{SUBNET}.255", BEACON_PORT))
        found = pool.submit(use_key, "find", KEY, 60, host=worker)
        call, caller = listener.recvfrom(2000)

        nonce = call[8:16]
        stale, forged = datagram(b"snug1 !", bytes(8), 1), datagram(b"snug1 !", nonce, 2, bytes(16))
        for message in [call, stale, forged, datagram(b"snug1 !", nonce, 7000)]:
            listener.sendto(message, caller)
        assert found.result().stdout == f"{head.address}:7000\n"
