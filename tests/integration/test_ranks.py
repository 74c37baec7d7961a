"""Ranks on MPI give one process's answers, and keep to their plan."""

import contextlib
import json
import os
import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import tiny_catalog
import tiny_models
from api_support import COMPLETIONS, error_of, receive, send
from harness import MIB, Server, plan, snug
from mock_hub import MockHub, files_in
from namespaces import Lan
from ranks_support import SMALL, Job, across, here, needs_mpi, status_bytes
from test_memory import PINNED, heavy_load, memory_cgroup
from test_models import reference, score
from test_same_answer import answers, requests

pytestmark = needs_mpi

FAMILIES = ["llama", "mistral", "smollm3", "qwen2", "qwen3", "qwen3-moe", "mixtral", "gpt-oss"]
FAMILIES += ["qwen3.5", "qwen3.5-moe", "deepseek", "glm"]


def families(*quick):
    slow = pytest.mark.slow
    return [name if name in quick else pytest.param(name, marks=slow) for name in FAMILIES]


def bodies(count=6):
    return [body | {"max_tokens": 24} for body in requests(count)]


def answers_of_one_process(model, asked, *flags):
    with Server(model, *SMALL, *flags) as server:
        return answers(server, asked, 1)[0]


def check_matches_transformers(server, name):
    case = reference(name)
    error = np.abs(np.array(score(server, case)) - case["logprobs"])
    assert error.max() <= case["bf16_error_max"]
    assert error.mean() <= case["bf16_error_mean"]


def check_within_rounding(server, model, name):
    """Closer to one process than transformers in BF16 is to itself in F32."""
    case = reference(name)
    with Server(model, *SMALL) as alone:
        error = np.abs(np.array(score(server, case)) - score(alone, case))
    assert error.mean() <= case["bf16_error_mean"] / 2
    check_matches_transformers(server, name)


def test_every_architecture_is_among_the_families(tiny):
    def architecture(name):
        return json.loads((tiny(name) / "config.json").read_text())["architectures"][0]

    left_out = set(map(architecture, tiny_catalog.MODELS)) - set(map(architecture, FAMILIES))
    assert left_out <= {"Qwen3_5ForCausalLM"}  # The text part of qwen3.5.


@pytest.mark.parametrize("name", families("qwen3.5", "glm"))
def test_a_pipeline_gives_the_same_bits_as_one_process(tiny, name):
    wanted = answers_of_one_process(tiny(name), bodies())

    with Job(tiny(name), *SMALL, "--pp", 2, "--max-num-batched-tokens", 53) as job:
        assert len(job.ranks()) == 2
        assert answers(job, bodies(), 6)[0] == wanted


@pytest.mark.parametrize("name", families("qwen3-moe"))
def test_tensor_parallelism_agrees_within_rounding(tiny, name):
    with Job(tiny(name), *SMALL, "--tp", 2) as job:
        assert len(job.ranks()) == 2
        check_within_rounding(job, tiny(name), name)
        assert answers(job, bodies(), 6)[0] == answers(job, bodies(), 1)[0]


def test_masks_biases_and_drafts_cross_three_stages(tiny):
    schema = {"type": "array", "items": {"type": "integer"}, "minItems": 3, "maxItems": 5}
    shaped = {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}
    biased = {"logit_bias": {"65": 9, "66": 8.5}, "repetition_penalty": 1.2}
    asked = [body | extra for body, extra in zip(bodies(), [{}, shaped, biased] * 2, strict=True)]
    asked = [body | {"echo": False, "ignore_eos": False} for body in asked]
    wanted = answers_of_one_process(tiny("qwen3"), asked)

    with Job(tiny("qwen3"), *SMALL, "--pp", 3, "--speculative", "ngram") as job:
        assert answers(job, asked, 6)[0] == wanted

        too_many = {"0" * zeros + str(token): 1 for zeros in range(5) for token in range(205)}
        refused = job.http.post(COMPLETIONS, json={"prompt": [1], "logit_bias": too_many})
        assert "takes 1024" in error_of(refused)["message"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen3", "qwen3.5"])
def test_groups_in_a_pipeline_keep_their_bits_through_choices_drafts_and_pauses(tiny, name):
    shaped = {"response_format": {"type": "json_object"}, "echo": False, "ignore_eos": False}
    extras = [{"n": 3}, shaped, {"max_tokens": 0, "echo": True}] * 2
    asked = [body | extra for body, extra in zip(requests(6), extras, strict=True)]

    with Job(tiny(name), *SMALL, "--tp", 2) as job:
        wanted = answers(job, asked, 1)[0]

    flags = ["--tp", 2, "--pp", 2, "--max-total-tokens", 448, "--max-num-batched-tokens", 37]
    flags += ["--speculative", "ngram"] if name == "qwen3" else []
    with Job(tiny(name), *SMALL, *flags) as job:
        assert answers(job, asked, 6)[0] == wanted


@pytest.mark.slow
def test_embeddings_come_back_from_the_last_stage(tmp_path):
    model = tiny_models.write_embedder(tmp_path)
    prompts = reference("embedder")["prompts"]

    with Server(model, *SMALL) as server, Job(model, *SMALL, "--pp", 2) as job:
        wanted = server.post("/v1/embeddings", input=prompts)["data"]
        assert job.post("/v1/embeddings", input=prompts)["data"] == wanted

    with Job(model, *SMALL, "--tp", 2, "--pp", 2) as job:
        got = job.post("/v1/embeddings", input=prompts)["data"]
    for own, other in zip(got, wanted, strict=True):
        assert np.dot(own["embedding"], other["embedding"]) > 0.9999


@pytest.mark.slow
def test_eight_ranks_under_mpirun(tiny, tmp_path):
    flags = [*SMALL, "--tp", 4, "--pp", 2]

    with Job(tiny(), *flags, launcher=here(8), folder=tmp_path) as job:
        check_within_rounding(job, tiny(), "llama")
        devices = job.http.get("/plan").json()["devices"]
        assert job.log.count("Fits") == job.log.count("ready after") == 1

    assert [device["rank"] for device in devices] == list(range(8))
    layers = [device["stages"][0]["layers"] for device in devices]
    assert layers == [layers[0]] * 4 + [layers[4]] * 4
    assert layers[0][1] == layers[4][0]


@contextlib.contextmanager
def job_across(count, folder, model, *flags):
    """The job, with a rank in each of so many namespaces, and the last of those."""
    with Lan() as lan:
        hosts = [lan.host() for _ in range(count)]
        options = {"launcher": across(hosts, folder), "folder": folder}

        with hosts[0].inside(), Job(model, *SMALL, *flags, **options) as job:
            yield job, hosts[-1]


@pytest.mark.parametrize("name", families("deepseek"))
def test_a_pipeline_across_namespaces_gives_the_same_bits(tiny, name, tmp_path):
    wanted = answers_of_one_process(tiny(name), bodies())

    with job_across(2, tmp_path, tiny(name), "--pp", 2) as (job, last):
        before = last.received_bytes()
        assert answers(job, bodies(), 6)[0] == wanted
        assert last.received_bytes() - before > 100_000
        devices = job.http.get("/plan").json()["devices"]

    assert [(d["machine"], d["hostname"]) for d in devices] == [(0, "node0"), (1, "node1")]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "pp"), [*((name, 1) for name in FAMILIES), ("qwen3.5-moe", 2)])
def test_groups_across_namespaces_agree_within_rounding(tiny, name, pp, tmp_path):
    with job_across(2 * pp, tmp_path, tiny(name), "--tp", 2, "--pp", pp) as (job, _):
        check_within_rounding(job, tiny(name), name)


def test_a_second_chunk_is_sent_before_the_first_is_back(tiny, tmp_path):
    chunk_bytes = 100 * 72 * 4
    flags = ["--pp", 2, "--max-num-batched-tokens", 100]

    with job_across(2, tmp_path, tiny(), *flags) as (job, last):
        frozen = job.ranks()[1]
        os.kill(frozen, signal.SIGSTOP)
        before = last.received_bytes()

        with send(job, COMPLETIONS, prompt=[1] * 400, max_tokens=1) as connection:
            # In this time, heartbeats come to less than a chunk.
            job.wait_for(lambda: last.received_bytes() - before >= 2 * chunk_bytes, seconds=40)
            os.kill(frozen, signal.SIGCONT)
            assert receive(connection).status == 200


@pytest.mark.slow
def test_the_first_rank_downloads_for_its_machine(tiny, tmp_path):
    with MockHub(tmp_path) as hub:
        hub.publish("org/model", files_in(tiny()))

        with Job("org/model", *SMALL, "--tp", 4, env=hub.env) as job:
            check_matches_transformers(job, "llama")
            assert len(job.ranks()) == 4 and len(hub.downloads("model.safetensors")) == 1
            assert "snug: model: 100%" in job.log and "another download" not in job.log


def test_ranks_on_a_machine_share_its_memory_and_cores(tiny):
    [alone] = plan(tiny())["devices"]
    cpus = json.loads(snug("check", "--json").stdout)["devices"][0]["threads"]
    devices = plan(tiny(), "--tp", 2, "--pp", 2)["devices"]

    assert [device["threads"] for device in devices] == [max(cpus // 4, 1)] * 4
    for device in devices:
        assert device["limit_bytes"] == pytest.approx(alone["limit_bytes"] / 4, rel=0.5)
        assert device["mpi_allowance_bytes"] == 32 * MIB

    capped = plan(tiny(), "--pp", 2, "--memory", "600MiB", "--threads", 3)["devices"]
    assert [(d["limit_bytes"], d["threads"]) for d in capped] == [(300 * MIB, 3)] * 2


def test_stages_are_balanced_by_time_where_memory_allows(tiny, tmp_path):
    """The head is as large as four layers. So is the embedding, but a token reads one row."""
    config = json.loads((tiny() / "config.json").read_text())
    config |= {"hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 16}
    config |= {"num_attention_heads": 8, "num_key_value_heads": 8, "head_dim": 64}
    (tmp_path / "config.json").write_text(json.dumps(config | {"vocab_size": 32768}))

    def first_stage(*flags):
        result = plan(tmp_path, *SMALL, "--max-total-tokens", 448, "--pp", 2, *flags)
        assert result["fits"]
        return result["devices"][0]["stages"][0]["layers"][1], result["devices"][0]["total_bytes"]

    layers, total = first_stage()
    assert layers == 10
    assert first_stage("--memory", f"{2 * (total - MIB)}B")[0] == 9


def write_wide_model(folder):
    """About 50 MB, nearly all in its layers."""
    wide = {"hidden_size": 512, "intermediate_size": 3072, "num_hidden_layers": 4, "head_dim": 128}
    return tiny_models.plain_writer(tiny_models.llama(**wide))(folder, False)


def test_three_ranks_sum_long_steps_in_uneven_parts_to_the_bits_of_short_ones(tmp_path):
    """A sum goes in pieces of 65,536 values, and three does not divide one."""
    model = write_wide_model(tmp_path)
    case = {"prompt": [7 * i % 200 for i in range(300)], "greedy": []}

    with Job(model, *SMALL, "--tp", 3, "--max-num-batched-tokens", 512) as job:
        assert len(job.ranks()) == 3
        in_one_step = score(job, case)
    with Job(model, *SMALL, "--tp", 3, "--max-num-batched-tokens", 53) as job:
        assert list(score(job, case)) == list(in_one_step)

    with Server(model, *SMALL) as alone:
        error = np.abs(in_one_step - score(alone, case))
    assert error.max() < 0.1  # Inputs are rounded to BF16, which makes it about 0.03.


def bytes_read(pid):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{pid}/io").read_text()).group(1))


def cpu_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def test_each_rank_reads_its_own_part_and_then_sleeps(tmp_path):
    model = write_wide_model(tmp_path)

    with Job(model, *SMALL, "--pp", 2) as job:
        job.complete([1, 2, 3], max_tokens=2)
        whole = job.http.get("/plan").json()["models"][0]["checkpoint_bytes"]
        for pid in job.ranks():
            assert 0.48 * whole < bytes_read(pid) < 0.55 * whole

        # Spinning would take a core, or on a loaded machine a fair part of one.
        time.sleep(0.5)
        before = list(map(cpu_seconds, job.ranks()))
        time.sleep(2)
        for pid, seconds in zip(job.ranks(), before, strict=True):
            assert cpu_seconds(pid) - seconds < 0.1


@pytest.mark.measures_memory
@pytest.mark.parametrize("split", ["--pp", pytest.param("--tp", marks=pytest.mark.slow)])
def test_each_rank_stays_within_its_plan_under_load(tiny, split):
    with Job(tiny("qwen3"), *PINNED, "--threads", 1, split, 2) as job:
        heavy_load(job, rounds=1)
        totals = [device["total_bytes"] for device in job.http.get("/plan").json()["devices"]]
        peaks = {pid: status_bytes(pid, "VmHWM") for pid in job.processes()}

        for pid, total in zip(job.ranks(), totals, strict=True):
            assert total - 64 * MIB < peaks[pid] <= total
        assert len(peaks) == 4 and sum(peaks.values()) <= sum(totals)


@pytest.mark.slow
@pytest.mark.measures_memory
def test_ranks_in_one_cgroup_share_its_limit_and_hold_under_it(tiny):
    flags = [*PINNED, "--threads", 1, "--pp", 2]
    largest = max(device["total_bytes"] for device in plan(tiny("qwen3"), *flags)["devices"])

    # What the job's other processes hold by then is not free.
    limit = 2 * largest + 32 * MIB
    with memory_cgroup(limit) as enter, Job(tiny("qwen3"), *flags, preexec_fn=enter) as job:
        devices = job.http.get("/plan").json()["devices"]
        assert [largest <= device["limit_bytes"] <= limit / 2 for device in devices] == [True] * 2
        heavy_load(job, rounds=1)
