"""How a job of ranks is refused, stopped and ended, and what happens where there can be none."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from api_support import COMPLETIONS, parse_events, receive, send
from harness import SNUG, Server, plan, snug
from namespaces import Lan
from ranks_support import (
    ON_ONE_MACHINE,
    SMALL,
    Job,
    across,
    here,
    needs_mpi,
    processes_with,
    run_job,
    write_script,
)

pytestmark = needs_mpi

IMPATIENT = {"SNUG_RANK_TIMEOUT": "4"}
LONG = {"prompt": [1, 2, 3], "max_tokens": 440, "ignore_eos": True, "stream": True}


def serve_line(model, *flags):
    return [SNUG, "serve", model, "--port", 0, *SMALL, *flags]


def run_unlike(first, second, env=None):
    """Two ranks with a command each."""
    return run_job(*ON_ONE_MACHINE, "-n", 1, *first, ":", "-n", 1, *second, env=env)


def only_error(result, status):
    [line] = [line for line in result.stderr.splitlines() if line.startswith("snug: error")]
    assert result.returncode == status, result.stderr
    assert "loading" not in result.stderr
    return line


# Refusals.


@pytest.mark.parametrize(
    ("count", "flags", "said"),
    [
        (3, ["--tp", 2], "started 3 ranks, and --tp 2 times --pp 1 is 2"),
        pytest.param(1, ["--pp", 2], "started 1 rank, and --tp 1", marks=pytest.mark.slow),
    ],
)
def test_a_wrong_number_of_ranks_is_refused_once(tiny, count, flags, said):
    assert said in only_error(run_job(*here(count), *serve_line(tiny(), *flags)), 2)


def test_a_launcher_that_mpi_does_not_hear_is_refused(tiny):
    """As srun without --mpi=pmix, or another MPI's mpirun."""
    env = {"MPI_LOCALNRANKS": "2", "PMI_RANK": "0", "PMI_SIZE": "2", "OMPI_MCA_pml": "ob1"}
    env |= {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_btl": "self"}
    result = run_job(*serve_line(tiny(), "--pp", 2), env=env)
    assert "started 2 ranks, and MPI sees 1" in only_error(result, 2)


@pytest.mark.measures_memory
def test_one_rank_that_does_not_fit_stops_all_with_one_message(tiny):
    line = serve_line(tiny(), "--pp", 2, "--max-total-tokens", "1000K")
    result = run_unlike(line, ["prlimit", f"--data={200 << 20}", *line])

    assert result.returncode == 3, result.stderr
    [verdict] = [line for line in result.stderr.splitlines() if "Does not fit" in line]
    assert f"(cpu of rank 1, on {socket.gethostname()})" in verdict and "ulimit -d" in verdict
    assert "listening" not in result.stderr and "snug: error" not in result.stderr


def test_own_ranks_that_do_not_fit_are_refused_with_remedies_that_do(tiny):
    result = snug("serve", tiny(), *SMALL, "--tp", 2, "--memory", "40MiB", "--json")
    refusal = json.loads(result.stdout)

    assert result.returncode == 3
    assert "cpu of rank 0" in refusal["reason"] and "its share of --memory" in refusal["reason"]
    assert refusal["remedies"]
    for remedy in refusal["remedies"]:
        replanned = plan(*remedy["args"])
        assert replanned["fits"] and len(replanned["devices"]) == 2


def test_a_fault_on_one_rank_is_named(tiny, tmp_path):
    result = run_unlike(serve_line(tiny(), "--pp", 2), serve_line(tmp_path, "--pp", 2))
    assert f"rank 1 on {socket.gethostname()}: {tmp_path}" in only_error(result, 1)


@pytest.mark.slow
def test_ranks_that_differ_are_refused(tiny, tmp_path):
    line = serve_line(tiny(), "--pp", 2)
    assert "another plan" in only_error(run_unlike(line, [*line, "--max-num-seqs", 3]), 1)

    plainest = ["env", "SNUG_CPU_KERNELS=reference", *line]
    assert "other CPU kernels" in only_error(run_unlike(line, plainest), 1)

    other = shutil.copytree(tiny(), tmp_path / "other")
    weights = bytearray((other / "model.safetensors").read_bytes())
    weights[-100_000:] = bytes(100_000)
    (other / "model.safetensors").write_bytes(weights)
    assert "other weights" in only_error(run_unlike(line, serve_line(other, "--pp", 2)), 1)


@pytest.mark.slow
def test_a_port_in_use_stops_all(tiny):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run_job(*serve_line(tiny(), "--tp", 2, "--port", port))
    assert str(port) in only_error(result, 1)


@pytest.mark.parametrize("split", ["--tp", "--pp"])
@pytest.mark.parametrize(
    ("flags", "env", "said"),
    [
        (["--max-model-len", 9999], {}, "--max-model-len is 9999"),
        ([], {"SNUG_RANK_TIMEOUT": "10s"}, "SNUG_RANK_TIMEOUT is '10s'"),
    ],
)
def test_a_wrong_setting_is_not_put_down_to_the_ranks(tiny, split, flags, env, said):
    result = run_job(*serve_line(tiny(), split, 2, *flags), env=env)
    assert only_error(result, 2).startswith(f"snug: error: {said}")
    assert "parallel-size" not in result.stderr


# The processes of a snug that starts its own ranks.


def listening_addresses(pids):
    lines = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    own = [line for line in lines if any(f"pid={pid}," in line for pid in pids)]
    return {line.split()[3].rsplit(":", 1)[0] for line in own}


@pytest.mark.parametrize("host", ["127.0.0.1", pytest.param("0.0.0.0", marks=pytest.mark.slow)])
def test_only_the_server_listens_beyond_loopback(tiny, host):
    with Lan() as lan, lan.host().inside(), Job(tiny(), *SMALL, "--tp", 2, "--host", host) as job:
        first = job.ranks()[0]
        assert listening_addresses([first]) == {host}
        assert listening_addresses(job.processes().keys() - {first}) - {"[::1]"} == {"127.0.0.1"}


@pytest.mark.slow
def test_ranks_read_a_config_from_any_plain_file(tiny):
    with tempfile.NamedTemporaryFile("w", dir="/dev/shm", suffix=".yaml") as config:
        Path(config.name).write_text(
            "version: 1\ntensor-parallel-size: 2\nserved-model-name: named\n"
        )

        with Job(tiny(), *SMALL, "--config", config.name) as job:
            assert len(job.ranks()) == 2
            assert job.complete([1], max_tokens=1)["model"] == "named"


# Stopping.


@pytest.mark.parametrize("rank", [None, pytest.param(1, marks=pytest.mark.slow)])
def test_sigterm_lets_a_stream_finish(tiny, rank):
    with Job(tiny(), *SMALL, "--pp", 2, "--shutdown-timeout", 300) as job:
        last = job.ranks()[1]
        stream = receive(send(job, COMPLETIONS, **LONG))
        os.kill(last, signal.SIGSTOP)
        os.kill(job.process.pid if rank is None else last, signal.SIGTERM)
        if rank is None:
            job.wait_for(lambda: "stopping" in job.log)
        os.kill(last, signal.SIGCONT)

        *_, final, done = parse_events(stream.read())
        assert (json.loads(final)["choices"][0]["finish_reason"], done) == ("length", "[DONE]")
        assert job.ended() == 0


@pytest.mark.slow
def test_a_signal_ends_a_start_that_hangs(tiny, tmp_path):
    """mpirun runs the script in place of each rank."""
    stuck = write_script(tmp_path / "stuck", f"touch '{tmp_path}/started'; exec sleep 600")
    mark = os.urandom(8).hex()
    env = os.environ | {"OMPI_MCA_orte_fork_agent": str(stuck), "SNUG_TEST_JOB": mark}

    with subprocess.Popen(list(map(str, serve_line(tiny(), "--tp", 2))), env=env) as process:
        while not (tmp_path / "started").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.terminate()
        assert process.wait(120) == -signal.SIGTERM
    assert not processes_with(mark)


def test_own_ranks_end_with_a_killed_snug(tiny):
    with Job(tiny(), *SMALL, "--tp", 2) as job:
        assert len(job.ranks()) == 2
        job.process.kill()
        job.ended()


@pytest.mark.parametrize("rank", [1, pytest.param(0, marks=pytest.mark.slow)])
def test_a_dead_rank_ends_the_job(tiny, rank):
    with Job(tiny(), *SMALL, "--pp", 2) as job, send(job, COMPLETIONS, **LONG):
        os.kill(job.ranks()[rank], signal.SIGKILL)
        assert job.ended() == 1
        assert "died of signal 9" in job.log


@pytest.mark.slow
def test_a_frozen_rank_ends_the_job(tiny):
    with Job(tiny(), *SMALL, "--tp", 2, env=IMPATIENT) as job:
        job.complete([1], max_tokens=1)
        os.kill(job.ranks()[1], signal.SIGSTOP)
        with send(job, COMPLETIONS, **LONG):
            assert job.ended() == 1
        assert job.log.count("snug: error") == 1
        assert f"rank 1 on {socket.gethostname()} has been silent" in job.log


@pytest.mark.slow
def test_a_cut_link_ends_every_rank(tiny, tmp_path):
    with Lan() as lan:
        hosts = [lan.host(), lan.host()]
        options = {"launcher": across(hosts, tmp_path), "folder": tmp_path, "env": IMPATIENT}

        with hosts[0].inside(), Job(tiny(), *SMALL, "--pp", 2, **options) as job:
            job.complete([1], max_tokens=1)
            hosts[1].cut()
            with send(job, COMPLETIONS, **LONG):
                job.wait_until_gone(job.ranks)

            assert "rank 1 on node1 has been silent to rank 0 on node0 for 4 s" in job.log

            # mpirun waits for its own daemon.
            hosts[1].mend()
            assert job.ended() == 1


@pytest.mark.slow
def test_with_the_documented_keepalives_mpirun_ends_too(tiny, tmp_path):
    keepalives = {f"OMPI_MCA_oob_tcp_keepalive_{name}": "1" for name in ("time", "intvl")}
    keepalives["OMPI_MCA_oob_tcp_keepalive_probes"] = "3"

    with Lan() as lan:
        hosts = [lan.host(), lan.host()]
        options = {"launcher": across(hosts, tmp_path), "folder": tmp_path, "env": keepalives}

        with hosts[0].inside(), Job(tiny(), *SMALL, "--tp", 2, **options) as job:
            hosts[1].cut()
            assert job.ended() != 0
            assert "will terminate the job" in job.log


# Where there can be no ranks.


@pytest.mark.parametrize(
    ("flags", "env", "reason"),
    [
        (["--tp", 2], {"SNUG_MPI_PLUGIN": ""}, "no MPI plug-in"),
        (["--tp", 2], {"SNUG_MPI_PLUGIN": "/etc/passwd"}, "does not load"),
        (["--tp", 2], {"OMPI_MCA_pml": "absent"}, "could not start the ranks"),
        (["--tp", 64], {}, "heads"),
        (["--tp", 2, "--memory", "128MiB"], {}, "2 ranks do not fit here, and one process does"),
    ],
)
def test_one_process_serves_and_says_why(tiny, flags, env, reason):
    with Server(tiny(), *SMALL, *flags, env=env) as server:
        assert server.complete([1, 2, 3], max_tokens=2)["choices"]
        assert len(server.http.get("/plan").json()["devices"]) == 1
        [note] = [line for line in server.log.splitlines() if "parallel-size is not used" in line]
        assert reason in note


def test_a_pipeline_without_devices_or_mpi_says_what_to_install(tiny):
    result = snug("serve", tiny(), "--pp", 2, env={"SNUG_MPI_PLUGIN": ""})
    assert "install Open MPI" in only_error(result, 2)


def test_copies_under_srun_need_no_mpi(tiny):
    step = {"SLURM_STEP_ID": "0", "SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "4"}
    with Server(tiny(), *SMALL, env=step | {"SNUG_MPI_PLUGIN": ""}) as server:
        assert server.complete([1, 2, 3], max_tokens=2)["choices"]


def test_mpirun_without_a_split_gives_separate_copies(tiny, tmp_path):
    with Job(tiny(), *SMALL, launcher=here(2), folder=tmp_path) as job:
        job.wait_for(lambda: job.log.count("ready after") == 2)
        assert len(set(re.findall(r"listening on (\S+)", job.log))) == 2
        assert job.log.count("serves a copy of its own") == 1
        assert len(job.http.get("/plan").json()["devices"]) == 1

        for pid in job.ranks():
            os.kill(pid, signal.SIGTERM)
        assert job.ended() == 0
