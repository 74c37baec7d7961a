"""A Hub on loopback that answers as the real one does, or as a poor mirror, or badly on cue."""

import contextlib
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

FILE_ROUTE = re.compile(r"/(api/resolve-cache/models/)?([^/]+/[^/]+)/(?:resolve/)?([^/]+)/(.+)")
API_ROUTE = re.compile(r"/api/models/([^/]+/[^/]+)(?:/(tree|revision)/([^/]+))?")
PIECE = 16384


def is_large(name):
    return name.endswith((".safetensors", ".bin", ".gguf"))


def etag_of(name, data):
    if is_large(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@dataclass
class Repo:
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)
    gated: bool = False
    private: bool = False


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    at_store: bool
    connection: tuple
    sent: int = 0

    @property
    def file(self):
        return unquote(self.path.rsplit("/", 1)[1])

    @property
    def is_download(self):
        """Headers are read with ranges that have an end."""
        return self.method == "GET" and self.headers.get("Range", "-").endswith("-")


@dataclass
class Fault:
    """Spoils the answers that would carry a file, or describe it, `times` times."""

    file: str
    on: str = "download"  # Or "range" or "HEAD".
    times: int = 1
    status: int | None = None
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None
    pause_after: int | None = None  # Sets `paused`, then waits for `resume`.
    corrupt: bool = False
    paused: threading.Event = field(default_factory=threading.Event)
    resume: threading.Event = field(default_factory=threading.Event)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        self.hub = self.server.hub
        path = urlsplit(self.path).path
        at_store = self.server is self.hub.store
        self.seen = Request(self.command, path, dict(self.headers), at_store, self.client_address)
        self.hub.requests.append(self.seen)

        if self.command == "HEAD" and "HEAD" in self.hub.lacks:
            self.answer(405)
        elif match := API_ROUTE.fullmatch(path):
            self.answer_api(match[1], match[2], unquote(match[3] or "main"))
        elif match := FILE_ROUTE.fullmatch(path):
            self.answer_file(match[2], unquote(match[3]), unquote(match[4]), bool(match[1]))
        else:
            self.answer(404)

    do_HEAD = do_GET

    def find_commit(self, name, revision):
        """Answers with the refusal where there is one."""
        repo = self.hub.repos.get(name)
        given = self.headers.get("Authorization", "").removeprefix("Bearer ")
        allowed = given == self.hub.TOKEN or self.seen.at_store

        if given not in ("", self.hub.TOKEN, self.hub.OTHER_TOKEN):
            self.answer(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        elif not repo or (repo.private and not allowed):
            self.answer(404 if given else 401, {"X-Error-Code": "RepoNotFound"})
        elif repo.gated and not allowed:
            self.answer(403 if given else 401, {"X-Error-Code": "GatedRepo"})
        elif (commit := repo.refs.get(revision, revision)) not in repo.commits:
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        else:
            return commit
        return None

    def answer_api(self, name, route, revision):
        if "listing" in self.hub.lacks:
            return self.answer(404)
        if not (commit := self.find_commit(name, revision)):
            return

        files = self.hub.repos[name].commits[commit]
        if route == "tree":
            listing = [
                {"type": "file", "path": file, "size": len(data), "oid": etag_of("", data)}
                for file, data in files.items()
            ]
        else:
            listing = {"id": name, "sha": commit, "siblings": [{"rfilename": f} for f in files]}
        self.answer(200, {"Content-Type": "application/json"}, json.dumps(listing).encode())

    def answer_file(self, name, revision, file, was_redirected):
        if not (commit := self.find_commit(name, revision)):
            return
        data = self.hub.repos[name].commits[commit].get(file)
        if data is None:
            return self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})

        if self.seen.at_store:  # Its etag looks like a SHA-256, and is not the file's.
            return self.answer_contents(file, data, {"ETag": f'"{"e" * 64}"'})

        etag = f'"{etag_of(file, data)}"'
        facts = {"X-Repo-Commit": commit}
        if was_redirected or "redirects" in self.hub.lacks:
            return self.answer_contents(file, data, facts | {"ETag": etag})

        facts["X-Linked-Etag"] = etag
        place = f"/api/resolve-cache/models/{name}/{commit}/{quote(file)}"
        if not is_large(file):
            return self.answer(307, facts | {"Location": place}, b"Temporary Redirect")

        facts |= {"X-Linked-Size": len(data), "Location": f"{self.hub.store_url}{place}?sig=secret"}
        if self.command == "HEAD":
            facts |= self.take_fault(file).headers
        self.answer(302, facts, b"Found")

    def take_fault(self, file):
        kind = "download" if self.seen.is_download else "range"
        kind = "HEAD" if self.command == "HEAD" else kind
        for fault in self.hub.faults:
            if (fault.file, fault.on) == (file, kind) and fault.times > 0:
                fault.times -= 1
                return fault
        return Fault(file)

    def answer_contents(self, file, data, headers):
        fault = self.take_fault(file)
        if fault.status:
            return self.answer(fault.status, fault.headers)
        if fault.corrupt:
            data = data[:-1] + bytes([data[-1] ^ 1])

        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not asked or "ranges" in self.hub.lacks:
            return self.answer(200, headers | fault.headers, data, fault)

        start, end = int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))
        if start >= len(data):
            return self.answer(416, {"Content-Range": f"bytes */{len(data)}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
        self.answer(206, headers | fault.headers, data[start:end], fault)

    def answer(self, status, headers=None, body=b"", fault=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            if name not in self.hub.lacks:
                self.send_header(name, str(value))
        if "Content-Length" in self.hub.lacks:
            self.send_header("Connection", "close")
        self.end_headers()
        if self.command == "HEAD":
            return

        if fault and fault.pause_after is not None:
            self.send_bytes(body[: fault.pause_after])
            fault.paused.set()
            fault.resume.wait(30)
            body = body[fault.pause_after :]
        if fault and fault.cut_after is not None:
            body = body[: fault.cut_after]
            self.close_connection = True
        self.send_bytes(body)

    def send_bytes(self, body):
        for start in range(0, len(body), PIECE):
            piece = body[start : start + PIECE]
            self.seen.sent += len(piece)
            self.wfile.write(piece)


class Listener(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, hub, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub = hub
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class MockHub:
    """Large files redirect to a store on another port. `lacks` makes it a mirror without some
    response headers, or without "HEAD", "ranges", "redirects" or "listing"."""

    TOKEN = "hf_withAccessToEverything"
    OTHER_TOKEN = "hf_validButWithoutAccess"

    def __init__(self, home, tls=None):
        self.home = Path(home)
        self.cache = self.home / "hub"
        self.repos = {}
        self.lacks = set()
        self.faults = []
        self.requests = []
        self.front, self.store = Listener(self, tls), Listener(self, tls)
        self.url, self.store_url = self.front.url, self.store.url

    @property
    def env(self):
        """Points a client here, and away from the user's own cache and token."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(self.home),
            "HF_HUB_CACHE": str(self.cache),
            "HF_TOKEN_PATH": str(self.home / "token"),
            "HF_HUB_ETAG_TIMEOUT": "30",
            "HF_HUB_DOWNLOAD_TIMEOUT": "30",
            "no_proxy": "*",
        } | dict.fromkeys(
            ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"], ""
        )

    def publish(self, name, files, revision="main", **access):
        """Commits `files`, a dictionary of bytes by name, and returns the commit."""
        repo = self.repos.setdefault(name, Repo(**access))
        commit = hashlib.sha1(f"{name} {len(repo.commits)}".encode()).hexdigest()
        repo.commits[commit] = dict(files)
        repo.refs[revision] = commit
        return commit

    def spoil(self, file, **how):
        self.faults.append(Fault(file, **how))
        return self.faults[-1]

    def downloads(self, file):
        """The requests that were answered with the file's contents."""
        return [r for r in self.requests if r.file == file and r.is_download and r.sent > 100]

    def stop(self):
        for fault in self.faults:
            fault.resume.set()
        for listener in (self.front, self.store):
            listener.shutdown()
            listener.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
