"""Valid messages of a cluster, as src/cluster writes them."""

import hmac
import re
import struct

from harness import ROOT

HELLO, REFUSAL, DISMISSAL, PING, ORDER, ANSWER, STEP, PONG, READY, ROOM, ASK, OUTPUT = range(12)
DRAWS, IS_MASKED, WANTS_LOGPROBS = 1, 2, 8
PAGE_TOKENS = 32

MESSAGE_H = (ROOT / "src/cluster/elastic/link/message.h").read_text()
VERSION = int(re.search(r"#define PROTOCOL_VERSION (\d+)", MESSAGE_H)[1])


def u32(*values):
    return struct.pack(f"<{len(values)}I", *values)


def u64(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def f32(*values):
    return struct.pack(f"<{len(values)}f", *values)


def texts(*values):
    raw = [value.encode() if isinstance(value, str) else value for value in values]
    return b"".join(u32(len(value)) + value for value in raw)


def lease(first, end):
    return u32(first, end) + u64(1, 4096) + u32(512, 1024, 4, 64, 0, 0, 0, 0)


def hello(kind, mebibytes, held):
    room = u32(kind, 2) + u64(mebibytes << 20, 1 << 30) + f32(1e9)
    return u32(HELLO, VERSION) + u64(7) + texts("host", "CPU") + room + lease(*held)


def frames():
    yield texts(hello(0, 200, (0, 2)), hello(1, 2000, (0, 0)), hello(0, 250, (2, 6)))
    yield texts(hello(0, 100, (0, 0)))
    yield texts(u32(ORDER, 1) + lease(1, 3), u32(READY, 1), u32(ROOM, 1) + u64(1, 2))
    yield texts(
        u32(PING) + u64(1) + u32(5), u32(PONG) + u64(1) + u32(5), u32(REFUSAL) + texts("no")
    )
    yield texts(*(u32(kind) + u64(2) + texts("ab") for kind in (ANSWER, STEP, OUTPUT)))

    for question, rest in enumerate([u64(0) + u32(0), u64(1) + u32(8), u32(0, 6), u64(4) + u32(8)]):
        yield texts(u32(ASK) + texts(u32(question) + u64(0) + u32(0) + rest))


def steps(config, first_layer):
    """Two rows of a prompt and a later one of a stream, and then their results."""
    config = config.get("text_config", config)
    position = PAGE_TOKENS + 1
    spans = u32(2) + u32(2, 0, 0, 0) + u32(1, position, 1, 1, 2)
    batch = spans + u32(5, 6, 7) + u32(2) + u32(1, 2, 0) + u32(1, 1, 3)

    sampling = f32(0.7) + u32(5) + f32(0.9, 0.1, 1.1, 0, 0) + u64(1) + u32(1, 3) + f32(-1)
    mask = b"\x0f" * (-(-config["vocab_size"] // 64) * 8)
    scored = u32(0, WANTS_LOGPROBS, 1, 2, 6)
    drawn = u32(2, DRAWS | IS_MASKED, 0, 2, 0) + sampling + u32(*[1] * (position + 1)) + mask

    width = config["hidden_size"]
    shares = first_layer and config.get("indexer_types", ["full"] * 9)[first_layer] != "full"
    selected = min(config["index_topk"], 2 * PAGE_TOKENS) if shares else 0
    passed = u32(width) + f32(*[1] * 3 * width) + u32(selected) + f32(*[0] * 3 * selected)

    step = batch + u32(2) + scored + drawn + (passed if first_layer else b"")
    return texts(step, u32(2, 6) + f32(-1) + u32(6) + f32(-1) + u32(1))


def parcel(config_text, header):
    """The summary, the config and the tensors that the first layer needs."""
    names = sorted(name for name in header if "layers.0." in name or "embed_tokens" in name)
    listed = b""
    for index, name in enumerate(names):
        shape = header[name]["shape"]
        listed += u32(index) + texts(name, header[name]["dtype"]) + u32(len(shape)) + u64(*shape)

    summary = bytes(32) + u32(0, len(config_text)) + texts("model")
    return texts(summary, config_text, listed, "")


def words():
    secret = bytes(range(16))
    yield texts("10.0.0.1:5000", "")
    yield texts("[fe80::1]:80", (secret + hmac.digest(secret, b"snug check", "sha256")[:2]).hex())
