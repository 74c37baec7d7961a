"""Start-up against a kill or a full disk at every step, and against files that change under it."""

import collections
import fcntl
import json
import os
import re
import shutil
import signal
import subprocess

import huggingface_hub
import pytest
import tiny_models
from gguf_writing import convert, write
from harness import SNUG, Server, snug
from mock_hub import MockHub, etag_of, files_in
from test_hub import HUB_HEADERS, INDEX, NAME, pull, reference_pull, refusal

# Between two of these calls, a kill leaves the same disk wherever it comes.
WRITING_CALLS = "/^(mkdir|rename|symlink|unlink|pwrite|ftruncate|fsync|flock|open|write$)"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    return files_in(tiny_models.write_model(folder, tiny_models.CONFIGS["llama"], shards=2))


@pytest.fixture
def hub(tmp_path, files):
    with MockHub(tmp_path / "home") as hub:
        hub.publish(NAME, files)
        yield hub


def check_cache(hub, files):
    """Whatever can be seen in it is right, and it can be completed."""
    etags = {etag_of(name, data): data for name, data in files.items()}
    for blob in hub.cache.glob("*/blobs/*"):
        assert blob.suffix == ".incomplete" or blob.read_bytes() == etags[blob.name]
    for link in hub.cache.glob("*/snapshots/*/*"):
        assert link.read_bytes() == files[link.name]

    # huggingface_hub too makes a repository's folder a moment before anything in it.
    if list(hub.cache.glob("models--*/*")):
        assert huggingface_hub.scan_cache_dir(hub.cache).warnings == []

    if list(hub.cache.glob("*/refs/*")):
        assert files_in(reference_pull(hub, local_files_only=True)) == files


def complete_cache(hub, files, turn):
    assert files_in((pull, reference_pull)[turn % 2](hub)) == files
    assert files_in(pull(hub, HF_HUB_OFFLINE="1")) == files
    shutil.rmtree(hub.home)


def traced(hub, trace, *options):
    """`snug run` starts as `snug serve` does, and then ends by itself."""
    if subprocess.run(["strace", "true"], capture_output=True).returncode:
        pytest.skip("cannot trace a process")

    command = ["strace", "-o", trace, "-y", "-e", f"trace={WRITING_CALLS}", *options]
    return subprocess.run(
        [*command, SNUG, "run", NAME, "Hi", "--max-tokens", "1", "--max-model-len", "64"],
        env=os.environ | hub.env | {"ASAN_OPTIONS": "detect_leaks=0"},
        capture_output=True,
        text=True,
        errors="replace",
    )


def steps_of_a_start(hub, trace):
    """Each call that may change the cache, as its name and its number among those of that name."""
    assert traced(hub, trace).returncode == 0
    shutil.rmtree(hub.home)

    counts = collections.Counter()
    steps = []
    for line in trace.read_text().splitlines():
        call = line.partition("(")[0]
        counts[call] += 1

        only_reads = call.startswith("open") and "O_CREAT" not in line
        goes_on_writing = call.startswith("pwrite") and not re.search(r", 0\) = ", line)
        if str(hub.home) in line and not only_reads and not goes_on_writing:
            steps.append((call, counts[call]))

    assert len(steps) > 40
    return steps


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_a_fault_at_any_step_leaves_a_usable_cache(hub, files, fault, tmp_path):
    trace = tmp_path / "trace"
    statuses = collections.Counter()

    for turn, (call, number) in enumerate(steps_of_a_start(hub, trace)):
        result = traced(hub, trace, "-e", f"inject={call}:{fault}:when={number}")
        print(call, number, result.returncode, result.stderr)
        statuses[result.returncode] += 1

        assert result.returncode != 1 or "free some space" in result.stderr
        check_cache(hub, files)
        complete_cache(hub, files, turn)

    # A start can do without a few of its writes. The count of the others varies with the network.
    expected = -signal.SIGKILL if fault == "signal=KILL" else 1
    assert statuses.most_common(1)[0][0] == expected and set(statuses) <= {0, expected}


def test_a_disk_without_links_holds_the_files_themselves(hub, files, tmp_path):
    hub.lacks = HUB_HEADERS  # Without commits, a changed file keeps its place in the snapshot.
    changed = files | {"config.json": files["config.json"] + b"\n"}

    for published in (files, changed):
        hub.publish(NAME, published)
        result = traced(hub, tmp_path / "trace", "-e", "inject=/^symlink:error=EPERM")

        assert result.returncode == 0, result.stderr
        assert not any(path.is_symlink() for path in hub.cache.rglob("*"))
        assert files_in(pull(hub, HF_HUB_OFFLINE="1")) == published


def test_a_link_that_cannot_be_replaced_keeps_the_old_file(hub, files, tmp_path):
    hub.lacks = HUB_HEADERS
    folder = pull(hub)
    changed = files | {"config.json": files["config.json"] + b"\n"}
    hub.publish(NAME, changed)

    # The first rename completes the new blob.
    result = traced(hub, tmp_path / "trace", "-e", "inject=/^rename:error=ENOSPC:when=2")

    assert result.returncode == 1 and str(folder / "config.json") in result.stderr
    assert files_in(folder) == files and not list(hub.cache.glob("*/link-*"))
    assert files_in(pull(hub)) == changed


def test_a_server_killed_with_the_memory_lock_does_not_hold_up_the_next(tiny, tmp_path):
    env = {"SNUG_MEMORY_LOCK": str(tmp_path)}
    kill_at_unlock = ["-P", tmp_path, "-e", "trace=close", "-e", "inject=close:signal=KILL"]
    killed = subprocess.run(
        ["strace", *kill_at_unlock, SNUG, "serve", tiny(), "--port", "0"],
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=300,
    )
    if "ptrace" in killed.stderr.lower():
        pytest.skip("cannot trace a process")
    assert killed.returncode == -signal.SIGKILL and "listening" in killed.stderr

    with Server(tiny(), env=env) as server:
        assert "waiting for another snug" not in server.log


@pytest.mark.parametrize("sizes_are_known", [True, False])
def test_a_disk_that_is_really_too_small(hub, files, sizes_are_known):
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = 'mount -t tmpfs -o size=96k small "$HF_HOME"'
    hub.home.mkdir()
    env = os.environ | hub.env
    if subprocess.run([*in_namespace, mount], env=env, capture_output=True).returncode:
        pytest.skip("cannot mount a small disk")

    hub.lacks = set() if sizes_are_known else {"Content-Length", "X-Linked-Size", "ranges"}
    pull_and_keep = f'{mount}; "$0" pull {NAME}; echo $?; cp -a "$HF_HOME" "$HF_HOME.kept"'
    result = subprocess.run([*in_namespace, pull_and_keep, SNUG], env=env, capture_output=True)

    assert result.stdout == b"1\n" and b"set HF_HOME to a larger disk" in result.stderr
    assert (b"No space left" in result.stderr) != sizes_are_known

    hub.lacks = set()
    hub.home.with_suffix(".kept").replace(hub.home)
    check_cache(hub, files)
    complete_cache(hub, files, turn=sizes_are_known)


@pytest.mark.parametrize("lacks", [set(), HUB_HEADERS], ids=["hub", "mirror"])
def test_many_pulls_at_once_all_get_the_model(hub, files, lacks):
    hub.lacks = lacks
    options = {"env": os.environ | hub.env, "stdout": subprocess.PIPE, "text": True}
    pulls = [subprocess.Popen([SNUG, "pull", NAME], **options) for _ in range(6)]
    if not lacks:
        assert files_in(reference_pull(hub)) == files

    assert [files_in(process.communicate()[0].strip()) for process in pulls] == [files] * 6
    assert [process.returncode for process in pulls] == [0] * 6
    assert huggingface_hub.scan_cache_dir(hub.cache).warnings == []


@pytest.mark.parametrize("kept", [0.9, 0.01, None], ids=["its end", "its header", "all"])
@pytest.mark.parametrize("kind", ["safetensors", "int8", "gguf"])
def test_weights_that_go_after_planning_are_named(tiny, kind, kept, tmp_path):
    if kind == "gguf":
        model = weights = write(tmp_path / "m.gguf", *convert(tiny()))
    else:
        model = shutil.copytree(tiny(), tmp_path / "model")
        weights = model / "model.safetensors"
    flags = ["--quantization", "int8"] if kind == "int8" else []

    # The server takes this lock between its planning and its loading.
    with (tmp_path / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        server = Server(model, *flags, env={"SNUG_MEMORY_LOCK": lock.name}, wait=False)
        if kept:
            os.truncate(weights, int(weights.stat().st_size * kept))
        else:
            weights.unlink()

    try:
        assert server.process.wait(120) == 1
    finally:
        server.process.kill()
    message = server.log.splitlines()[-1]
    assert str(weights) in message and ("again" if kept else "No such file") in message


@pytest.mark.parametrize(
    "name",
    ["../../../../outside", "{outside}", "a/../../../../../outside", "..\\outside", "a//outside"],
)
def test_a_repositorys_file_names_stay_inside_the_cache(hub, tiny, files, name, tmp_path):
    name = name.format(outside=tmp_path / "outside")
    index = json.dumps({"weight_map": {"a": name}}).encode()
    hub.publish(NAME, files | {INDEX: index, name: b"x"})
    assert "does not stay inside" in refusal(hub)

    listed = {f"{name}.safetensors": files_in(tiny())["model.safetensors"]}
    hub.publish(NAME, listed | {"config.json": files["config.json"]})
    assert "has no weights" in refusal(hub)

    hub.publish(NAME, {f"{name}.gguf": write(tmp_path / "m.gguf", *convert(tiny())).read_bytes()})
    assert "has no config.json" in refusal(hub)
    assert snug("pull", f"{NAME}:{name}.gguf", env=hub.env).returncode == 1

    assert not list(tmp_path.rglob("*outside*"))
    assert not any("outside" in request.path for request in hub.requests)


def test_a_file_that_is_also_named_as_a_folder_is_not_written_through(hub, files):
    first, second = sorted(name for name in files if name.endswith(".safetensors"))
    index = json.dumps({"weight_map": {"a": first, "b": f"{first}/below"}}).encode()
    hub.publish(NAME, files | {INDEX: index, f"{first}/below": files[second]})

    assert f"{first}/below" in refusal(hub)
    assert not list(hub.home.rglob("below"))
