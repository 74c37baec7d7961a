"""`snug plan` and `snug pull` on Hub names, against a mock Hub and the real huggingface_hub."""

import contextlib
import ctypes
import json
import os
import resource
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import huggingface_hub
import pytest
import tiny_models
from harness import SNUG, snug
from mock_hub import MockHub, etag_of, files_in

NAME = "org/model"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
CONFIG = tiny_models.llama(vocab_size=8000)
HUB_HEADERS = {"X-Repo-Commit", "ETag", "X-Linked-Etag", "X-Linked-Size", "X-Error-Code"}


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    return files_in(tiny_models.write_model(tmp_path_factory.mktemp("single"), CONFIG))


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    return files_in(tiny_models.write_model(tmp_path_factory.mktemp("sharded"), CONFIG, shards=12))


@pytest.fixture
def hub(tmp_path, single):
    with MockHub(tmp_path / "café home") as hub:
        hub.publish(NAME, single)
        yield hub


def pull(hub, name=NAME, **env):
    result = snug("pull", name, env=hub.env | env)
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip())


def planned_bytes(hub, name=NAME, **env):
    result = snug("plan", name, "--json", env=hub.env | env)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["models"][0]["checkpoint_bytes"]


def refusal(hub, name=NAME, **env):
    result = snug("pull", name, env=hub.env | env)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    return result.stderr


def start_pull(hub):
    return subprocess.Popen(
        [SNUG, "pull", NAME],
        env=os.environ | hub.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def folder_pulled_by(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output.strip()


def watch_removals(folder):
    """A file that tells of each name removed from the folder, and reads None until one is."""
    libc, in_delete = ctypes.CDLL(None), 0x200
    descriptor = libc.inotify_init1(os.O_NONBLOCK)
    assert libc.inotify_add_watch(descriptor, os.fsencode(folder), in_delete) >= 0
    return os.fdopen(descriptor, "rb", buffering=0)


def tensor_bytes(files):
    shards = [data for name, data in files.items() if name.endswith(".safetensors")]
    return sum(len(data) - 8 - int.from_bytes(data[:8], "little") for data in shards)


def blob(hub, name, data):
    return hub.cache / "models--org--model/blobs" / etag_of(name, data)


def partial(hub, files):
    path = blob(hub, WEIGHTS, files[WEIGHTS]).with_suffix(".incomplete")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def reference_pull(hub, **options):
    options |= {"cache_dir": hub.cache, "endpoint": hub.url, "token": False}
    return Path(huggingface_hub.snapshot_download(NAME, **options))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


# Planning


def test_plan_reads_headers_only_and_writes_nothing(hub, single):
    assert planned_bytes(hub) == tensor_bytes(single)
    assert sum(r.sent for r in hub.requests) < 70_000 < len(single[WEIGHTS]) / 10
    assert not hub.home.exists()


def test_plan_reads_a_header_longer_than_its_first_range(hub, single):
    length = int.from_bytes(single[WEIGHTS][:8], "little")
    header = single[WEIGHTS][8 : 8 + length].ljust(200_000)
    padded = len(header).to_bytes(8, "little") + header + single[WEIGHTS][8 + length :]
    hub.publish(NAME, single | {WEIGHTS: padded})

    assert planned_bytes(hub) == tensor_bytes(single)
    assert sum(r.sent for r in hub.requests if r.at_store) == 200_008


def test_shards_are_read_together_over_reused_connections(hub, sharded):
    hub.publish(NAME, sharded)
    shards = sorted(name for name in sharded if name.endswith(".safetensors"))
    held = hub.spoil(shards[0], on="range", pause_after=0)

    with start_pull(hub) as process:
        wait_until(lambda: any(r.file == shards[-1] and r.at_store for r in hub.requests))
        held.resume.set()
        assert process.wait() == 0
    assert len({r.connection for r in hub.requests}) < len(hub.requests) / 2


def test_plan_uses_cached_files(hub, sharded):
    hub.publish(NAME, sharded)
    pull(hub)
    hub.requests.clear()

    assert planned_bytes(hub) == tensor_bytes(sharded)
    pull(hub)
    assert {(r.method, r.file) for r in hub.requests} == {("HEAD", "config.json")}


# The cache


def test_pull_takes_only_what_is_needed(hub, sharded):
    needed = sharded | {"generation_config.json": b"{}", "chat_template.jinja": b""}
    spare = dict.fromkeys(["README.md", "pytorch_model.bin", "consolidated.safetensors"], b"x")
    commit = hub.publish(NAME, needed | spare)

    folder = pull(hub)
    assert folder == hub.cache / "models--org--model/snapshots" / commit
    assert files_in(folder) == needed


def test_huggingface_hub_reads_our_cache(hub, single):
    folder = pull(hub)
    assert reference_pull(hub, local_files_only=True) == folder

    scan = huggingface_hub.scan_cache_dir(hub.cache)
    assert (scan.warnings, scan.size_on_disk) == ([], sum(map(len, single.values())))

    hub.requests.clear()
    assert reference_pull(hub) == folder
    assert not hub.downloads(WEIGHTS)

    absent = huggingface_hub.try_to_load_from_cache(NAME, "chat_template.jinja", hub.cache)
    assert absent is huggingface_hub._CACHED_NO_EXIST


def test_we_read_the_cache_of_huggingface_hub(hub):
    folder = reference_pull(hub)
    hub.requests.clear()

    assert pull(hub, HF_HUB_OFFLINE="1") == folder
    assert not hub.requests
    assert pull(hub) == folder
    assert not any(r.file == WEIGHTS for r in hub.requests)


def test_links_are_those_of_huggingface_hub(hub):
    theirs = {path.name: path.readlink() for path in reference_pull(hub).iterdir()}
    shutil.rmtree(hub.cache)
    assert {path.name: path.readlink() for path in pull(hub).iterdir()} == theirs


@pytest.mark.parametrize(
    ("variable", "below"),
    [("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub"), ("HUGGINGFACE_HUB_CACHE", "")],
)
def test_where_the_cache_is(hub, tmp_path, variable, below):
    unset = dict.fromkeys(["HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"], "")
    folder = pull(hub, **unset | {"HOME": str(tmp_path), variable: "~/models"})
    assert folder.parents[2] == tmp_path / "models" / below


def test_a_new_commit_reuses_unchanged_files(hub, single):
    old = pull(hub)
    changed = single | {"generation_config.json": b"{}"}
    hub.publish(NAME, changed)

    assert files_in(pull(hub)) == changed
    assert files_in(old) == single
    assert len(hub.downloads(WEIGHTS)) == 1


def test_revisions(hub, sharded):
    commit = hub.publish(NAME, sharded, revision="refs/pr/1")
    folder = pull(hub, f"{NAME}@refs/pr/1")

    assert folder.name == commit
    assert pull(hub, f"{NAME}@{commit}") == folder
    assert pull(hub, f"{NAME}@{commit}", HF_HUB_OFFLINE="yes") == folder
    assert reference_pull(hub, revision="refs/pr/1", local_files_only=True) == folder


def test_a_branch_that_moves_during_a_pull_is_not_mixed_in(hub, single):
    held = hub.spoil("config.json", on="range", pause_after=0)
    with start_pull(hub) as process:
        assert held.paused.wait(30)
        hub.publish(NAME, single | {"tokenizer.json": b"newer"})
        held.resume.set()
        assert files_in(folder_pulled_by(process)) == single


def test_a_damaged_cached_file_is_named_and_deleting_it_helps(hub, single):
    pull(hub)
    path = blob(hub, WEIGHTS, single[WEIGHTS])
    os.truncate(path, 50_000)

    message = refusal(hub)
    assert "cut short" in message and str(path) in message
    path.unlink()
    assert files_in(pull(hub)) == single


# Without the Hub


def test_offline_needs_a_complete_copy(hub, sharded):
    assert "HF_HUB_OFFLINE is set" in refusal(hub, HF_HUB_OFFLINE="1")
    assert not hub.requests

    hub.publish(NAME, sharded)
    folder = pull(hub)
    (folder / "model-00003-of-00012.safetensors").unlink()
    message = refusal(hub, HF_HUB_OFFLINE="1")
    assert "incomplete" in message and "model-00003-of-00012" in message

    (folder / INDEX).unlink()
    assert "only 11 of its 12 shards" in refusal(hub, HF_HUB_OFFLINE="1")


def test_a_hub_in_trouble_is_asked_once_when_there_is_a_copy(hub):
    folder = pull(hub)
    fault = hub.spoil("config.json", on="HEAD", status=503, times=9)

    result = snug("pull", NAME, env=hub.env)
    assert (result.stdout.strip(), fault.times) == (str(folder), 8)
    assert "using the cached copy" in result.stderr


def test_a_silent_or_absent_hub_falls_back_to_the_copy(hub):
    folder = pull(hub)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert pull(hub, HF_ENDPOINT=endpoint) == folder

        silent.listen()
        assert pull(hub, HF_ENDPOINT=endpoint, HF_HUB_ETAG_TIMEOUT="0.2") == folder


def test_an_absent_hub_with_no_copy_is_explained(hub):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        message = refusal(hub, HF_ENDPOINT=f"http://me:secret@{address}")
    assert f"cannot reach http://{address}" in message and "secret" not in message


def test_a_failed_update_leaves_the_older_copy_in_use(hub, single, sharded):
    folder = pull(hub)
    hub.publish(NAME, sharded)
    hub.spoil("model-00005-of-00012.safetensors", status=400)

    assert "answered 400" in refusal(hub)
    assert pull(hub, HF_HUB_OFFLINE="1") == folder


# Faults


@pytest.mark.parametrize("on", ["HEAD", "range", "download"])
@pytest.mark.parametrize("status", [429, 503])
def test_passing_errors_are_retried(hub, single, on, status):
    fault = hub.spoil("config.json", on=on, status=status)
    assert files_in(pull(hub)) == single
    assert fault.times == 0


def test_retry_after_is_honoured(hub):
    hub.spoil(WEIGHTS, status=429, headers={"Retry-After": 1})
    assert "trying again in 1 s" in snug("pull", NAME, env=hub.env).stderr


@pytest.mark.parametrize("lacks", [set(), {"Content-Length"}])
def test_a_cut_download_goes_on_from_where_it_was(hub, single, lacks):
    hub.lacks = lacks
    hub.spoil(WEIGHTS, cut_after=300_000, times=3)

    assert files_in(pull(hub)) == single
    ranges = [r.headers.get("Range") for r in hub.downloads(WEIGHTS)]
    assert ranges == [None, "bytes=300000-", "bytes=600000-", "bytes=900000-"]


def test_a_cut_download_survives_a_server_without_ranges(hub, single):
    hub.lacks = {"ranges"}
    hub.spoil(WEIGHTS, cut_after=300_001)
    hub.spoil(WEIGHTS, on="range", cut_after=100)
    assert files_in(pull(hub)) == single


def test_a_stalled_download_is_asked_for_again(hub, single):
    hub.spoil(WEIGHTS, pause_after=100_000)
    assert files_in(pull(hub, HF_HUB_DOWNLOAD_TIMEOUT="0.5")) == single
    assert hub.downloads(WEIGHTS)[1].headers["Range"] == "bytes=100000-"


@pytest.mark.parametrize("file", [WEIGHTS, "tokenizer.json"])
def test_a_corrupt_download_is_never_kept(hub, single, file):
    hub.spoil(file, corrupt=True, times=3)

    assert f"{file} arrived twice with the wrong checksum" in refusal(hub)
    path = blob(hub, file, single[file])
    assert not list(path.parent.glob(f"{path.name}*"))
    assert files_in(pull(hub)) == single


@pytest.mark.parametrize("extra", [-1000, 0, 1000])
def test_a_wrong_partial_file_is_replaced(hub, single, extra):
    partial(hub, single).write_bytes(bytes(len(single[WEIGHTS]) + extra))
    assert files_in(pull(hub)) == single


@pytest.mark.parametrize("reference_goes_on", [False, True])
def test_a_killed_pull_leaves_a_usable_cache(hub, single, reference_goes_on):
    path = partial(hub, single)
    hub.spoil(WEIGHTS, pause_after=500_000)
    with start_pull(hub) as process:
        wait_until(lambda: path.exists() and path.stat().st_size == 500_000)
        process.kill()

    assert huggingface_hub.scan_cache_dir(hub.cache).warnings == []
    assert "HF_HUB_OFFLINE" in refusal(hub, HF_HUB_OFFLINE="1")
    if reference_goes_on:
        assert files_in(reference_pull(hub)) == single
    else:
        assert files_in(pull(hub)) == single
        assert hub.downloads(WEIGHTS)[1].headers["Range"] == "bytes=500000-"


def test_pulls_at_once_download_each_file_once(hub, single):
    held = hub.spoil(WEIGHTS, pause_after=500_000)
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(start_pull(hub))
        assert held.paused.wait(30)
        others = [stack.enter_context(start_pull(hub)) for _ in range(3)]
        for other in others:
            assert any("waiting for another download" in line for line in other.stderr)
        held.resume.set()
        folders = {folder_pulled_by(process) for process in (first, *others)}

    assert [files_in(folder) for folder in folders] == [single]
    assert len(hub.downloads(WEIGHTS)) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="watches with inotify")
def test_a_file_that_another_pull_may_be_opening_never_goes_missing(hub, single):
    hub.lacks = HUB_HEADERS  # Without commits, a changed file keeps its place in the snapshot.
    folder = pull(hub)
    changed = single | {"config.json": single["config.json"] + b"\n"}
    hub.publish(NAME, changed)

    with watch_removals(folder) as removals:
        assert pull(hub) == folder
        assert removals.read(4096) is None
        assert files_in(folder) == changed

        (folder / "config.json").unlink()
        assert b"config.json" in removals.read(4096)


def test_the_lock_of_huggingface_hub_is_respected(hub, single):
    path = hub.cache / f".locks/models--org--model/{etag_of(WEIGHTS, single[WEIGHTS])}.lock"
    path.parent.mkdir(parents=True)

    with huggingface_hub.utils.WeakFileLock(path):
        process = start_pull(hub)
        assert any("waiting for another download" in line for line in process.stderr)
        assert not hub.downloads(WEIGHTS)
    assert files_in(folder_pulled_by(process)) == single


def test_the_disk_is_checked_before_any_download(hub):
    hub.spoil(WEIGHTS, on="HEAD", headers={"X-Linked-Size": 1 << 60})
    assert "set HF_HOME to a larger disk" in refusal(hub)
    assert not any(r.is_download for r in hub.requests)


def test_a_disk_that_fills_keeps_what_was_written(hub, single):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    result = snug("pull", NAME, env=hub.env, preexec_fn=limit_files)
    assert result.returncode == 1 and "free some space" in result.stderr
    assert files_in(pull(hub)) == single
    assert hub.downloads(WEIGHTS)[1].headers["Range"] == "bytes=400000-"


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"status": 302, "headers": {"Location": "config.json"}, "times": 99}, "in a loop"),
        ({"status": 302, "headers": {"Location": "file:///dev/null"}}, "unsafe address"),
        ({"headers": {"Content-Range": "bytes 5-9/10"}}, "not asked for"),
        ({"headers": {"Content-Range": "bytes 0-9/10"}}, "more than the size"),
    ],
)
def test_senseless_answers_are_refused(hub, fault, expected):
    hub.spoil("config.json", on="range", **fault)
    assert expected in refusal(hub)


# Mirrors


@pytest.mark.parametrize(
    "lacks",
    [
        {"listing"},
        {"ranges"},
        {"HEAD"},
        {"redirects"},
        {"X-Linked-Size"},
        {"X-Repo-Commit"},
        HUB_HEADERS,
        {"redirects", "ranges", "Content-Length"},
        HUB_HEADERS | {"listing", "ranges", "HEAD", "redirects", "Content-Length"},
    ],
    ids=lambda lacks: "+".join(sorted(lacks)),
)
def test_poor_mirrors_work(hub, sharded, lacks):
    hub.publish(NAME, sharded)
    hub.lacks = lacks

    assert planned_bytes(hub) == tensor_bytes(sharded)
    folder = pull(hub)
    assert files_in(folder) == sharded
    assert reference_pull(hub, local_files_only=True) == folder

    hub.requests.clear()
    assert pull(hub) == pull(hub, HF_HUB_OFFLINE="1") == folder
    assert "HEAD" in lacks or not any(r.is_download for r in hub.requests)


def test_without_ranges_planning_hangs_up_after_the_header(hub, single):
    hub.lacks = {"ranges"}
    held = hub.spoil(WEIGHTS, on="range", pause_after=200_000)

    assert planned_bytes(hub) == tensor_bytes(single)
    assert not held.resume.is_set()
    assert [r.sent <= 200_000 for r in hub.requests if r.at_store] == [True]


def test_a_mirror_with_no_commits_is_followed_when_it_changes(hub, sharded):
    hub.lacks = HUB_HEADERS
    pull(hub)
    changed = sharded | {"tokenizer_config.json": b"{}"}
    hub.publish(NAME, changed)
    assert files_in(pull(hub)) == changed


def test_weights_that_change_after_their_header_was_read_are_refused(hub, single):
    hub.lacks = {"X-Repo-Commit"}
    held = hub.spoil(WEIGHTS, on="range", pause_after=0)

    with start_pull(hub) as process:
        assert held.paused.wait(30)
        hub.publish(NAME, single | {WEIGHTS: single[WEIGHTS].replace(b"[72, 109]", b"[109, 72]")})
        held.resume.set()
        assert "changed on the server" in process.communicate()[1]


@pytest.mark.parametrize("variable", ["CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_own_certificates(tmp_path, single, variable):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:"
    command = [*f"{request}127.0.0.1".split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    unset = dict.fromkeys(["CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"], "")
    with MockHub(tmp_path / "home", tls) as hub:
        hub.publish(NAME, single)
        assert "set CURL_CA_BUNDLE" in refusal(hub, **unset)
        assert f"{variable} names" in refusal(hub, **unset | {variable: str(tmp_path / "gone")})
        assert files_in(pull(hub, **unset | {variable: str(certificate)})) == single


# Access and names


@pytest.mark.parametrize("in_file", [False, True])
def test_the_token_goes_to_the_hub_and_no_further(hub, single, in_file):
    hub.publish("org/gated", single, gated=True)
    hub.home.mkdir()
    (hub.home / "token").write_text(f"\ufeff{hub.TOKEN}\r\n" if in_file else "hf_overridden")

    folder = pull(hub, "org/gated", HF_TOKEN_PATH="", HF_TOKEN="" if in_file else hub.TOKEN)
    assert files_in(folder) == single
    sent = {(r.at_store, r.headers.get("Authorization")) for r in hub.requests}
    assert sent == {(False, f"Bearer {hub.TOKEN}"), (True, None)}


@pytest.mark.parametrize(
    ("name", "token", "expected"),
    [
        ("org/gated", "", "is gated; accept its terms"),
        ("org/gated", MockHub.OTHER_TOKEN, "the token in HF_TOKEN has no access"),
        ("org/private", "", "set HF_TOKEN if it is private"),
        ("org/private", MockHub.OTHER_TOKEN, "that the token in HF_TOKEN may read it"),
        ("org/mistyped", "", "was not found, as a folder here or a model"),
        (f"{NAME}@v9", "", "has no revision 'v9'"),
        (NAME, "hf_expired", "rejected the token in HF_TOKEN"),
        (NAME, "hf_one\r\nX-Other: two", "does not hold a token"),
    ],
)
def test_each_refusal_has_its_own_message(hub, single, name, token, expected):
    hub.publish("org/gated", single, gated=True)
    hub.publish("org/private", single, private=True)

    message = refusal(hub, name, HF_TOKEN=token)
    assert expected in message and "hf_" not in message
    assert len(hub.requests) <= 1 and not hub.home.exists()


def test_a_token_that_the_server_quotes_is_not_printed(hub):
    hub.spoil("config.json", on="HEAD", status=400, headers={"X-Error-Message": hub.TOKEN})
    assert "hf_" not in refusal(hub, HF_TOKEN=hub.TOKEN)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"config.json": b"{}", "pytorch_model.bin": b"x"}, "PyTorch pickles"),
        ({"model-Q4_K_M.gguf": b"GGUF"}, "ends inside its header"),
        ({"README.md": b"x"}, "has no config.json"),
        ({"config.json": b"{}"}, "has no weights"),
        ({"config.json": b""}, "config.json: invalid JSON"),
        ({"config.json": b"{}", INDEX: b'{"weight_map": {"a": "b"}}'}, "shard is missing"),
        ({"config.json": b"{}", WEIGHTS: b"version https://git-lfs.github.com/spec/v1"}, "LFS"),
    ],
)
def test_repositories_that_are_no_model(hub, files, expected):
    hub.publish(NAME, files)
    assert expected in refusal(hub)


@pytest.mark.parametrize(
    ("name", "env", "expected"),
    [
        (f"{NAME}@../../x", {}, "is not a revision"),
        (f"{NAME}@", {}, "is not a revision"),
        (f"{NAME}:", {}, "is not a tag"),
        ("org/..", {}, "does not exist"),
        ("org/a--b", {}, "does not exist"),
        (NAME, {"HF_ENDPOINT": "no address"}, "HF_ENDPOINT is not a web address"),
        (NAME, {"HF_HUB_ETAG_TIMEOUT": "soon"}, "HF_HUB_ETAG_TIMEOUT must be"),
    ],
)
def test_bad_names_and_settings_are_refused_before_any_request(hub, name, env, expected):
    assert expected in refusal(hub, name, **env)
    assert not hub.requests


def test_a_server_cannot_lead_outside_the_cache(hub, single, tmp_path):
    outside = "../../../../outside"
    names = dict.fromkeys(["X-Repo-Commit", "X-Linked-Etag"], outside)
    hub.spoil("config.json", on="HEAD", headers=names, times=2)
    hub.spoil(WEIGHTS, on="HEAD", headers=names)
    assert files_in(pull(hub)) == single

    index = json.dumps({"weight_map": {"a": outside}}).encode()
    hub.publish(NAME, {"config.json": b"{}", INDEX: index, outside: single[WEIGHTS]})
    assert "does not stay inside" in refusal(hub)
    assert not list(tmp_path.rglob("outside*"))


def test_shards_in_subfolders_and_with_odd_names(hub, single):
    shard = "sub folder/é #1?.safetensors"
    index = json.dumps({"weight_map": {"a": shard}}).encode()
    hub.publish(NAME, {"config.json": single["config.json"], INDEX: index, shard: single[WEIGHTS]})
    assert (pull(hub) / shard).read_bytes() == single[WEIGHTS]
