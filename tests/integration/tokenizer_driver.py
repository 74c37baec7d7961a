"""Runs snug's tokenizer through tests/drivers/text/tokenize.c, and holds it to `tokenizers`."""

import json
import subprocess
import tempfile
from pathlib import Path

from harness import driver
from tokenizers import Tokenizer


def run(contents, vocab_size, requests=(), flags=()):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tokenizer.json")
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return subprocess.run(
            [driver("tokenize"), path, str(vocab_size), *flags],
            input="".join(json.dumps(request) + "\n" for request in requests),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
        )


def ask(contents, vocab_size, requests, flags=()):
    result = run(contents, vocab_size, requests, flags)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def encode_request(text, add_special=True, room_per_byte=200):
    workspace = room_per_byte * len(text.encode()) + 256
    return {"text": text, "add_special": add_special, "workspace": workspace}


def assert_same_ids(reference, texts, contents=None, flags=(), **options):
    """`contents` is the file that snug reads, if not the one that `reference` writes."""
    written = reference.to_str()
    reference = Tokenizer.from_str(written)
    requests = [encode_request(text, i % 2 == 0, **options) for i, text in enumerate(texts)]
    answers = ask(contents or written, reference.get_vocab_size(), requests, flags)

    for request, answer in zip(requests, answers, strict=True):
        expected = reference.encode(request["text"], add_special_tokens=request["add_special"]).ids
        same = answer == {"ids": expected, "mallocs": 0}
        assert same, f"{request['text'][:300]!a}\n{expected[:200]}\n{str(answer)[:1000]}"


def assert_same_decoding(reference, texts):
    (ours,) = ask(reference.to_str(), reference.get_vocab_size(), [{"vocabulary": True}])
    pieces = [bytes.fromhex(piece) for piece in ours["bytes"]]

    added = reference.get_added_tokens_decoder()
    assert ours["special"] == sorted(i for i, token in added.items() if token.special)

    each_token = [[i] for i in range(len(pieces))]
    for ids in each_token + [reference.encode(text).ids for text in texts]:
        text = b"".join(pieces[i] for i in ids).decode(errors="replace")
        if ours["strips_first_space"]:
            text = text.removeprefix(" ")
        assert text == reference.decode(ids, skip_special_tokens=False), ids
