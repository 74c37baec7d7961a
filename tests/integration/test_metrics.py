"""/metrics, as Prometheus's own parser reads it, and the page's files without a browser."""

import json
import re
from pathlib import Path

import pytest
import tiny_models
from api_support import COMPLETIONS, write_scripted_model
from harness import MIB, ROOT, Server
from prometheus_client.parser import text_string_to_metric_families

NAME = 'a "quoted" \\ näme'
PAGE_FILES = ROOT / "src/server/page/files"


class Scrape:
    def __init__(self, server, **options):
        response = server.http.get("/metrics", **options)
        assert response.status_code == 200
        assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
        self.families = list(text_string_to_metric_families(response.text))

    def samples(self, name, /, **labels):
        every = [sample for family in self.families for sample in family.samples]
        return [s for s in every if s.name == name and labels.items() <= s.labels.items()]

    def __call__(self, name, /, **labels):
        [sample] = self.samples(name, **labels)
        return sample.value


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("model"), max_position_embeddings=1 << 17)


@pytest.fixture
def server(folder):
    flags = ["--max-model-len", "128K", "--max-num-seqs", 1, "--threads", 1]
    with Server(folder, "--served-model-name", NAME, *flags) as server:
        yield server


def settled(server, requests):
    """The gauges follow the answer by a moment."""

    def scrape():
        metrics = Scrape(server)
        ended = sum(sample.value for sample in metrics.samples("vllm:request_success_total"))
        held = metrics("vllm:num_requests_running") + metrics("vllm:num_requests_waiting")
        return ended == requests and held == 0 and metrics

    return server.wait_for(scrape)


def test_counters_and_histograms_agree_with_the_answers(server):
    long = "-" * 200 + "z"
    usages = [
        server.complete(prompt, max_tokens=limit, temperature=0)["usage"]
        for prompt, limit in [("A", 100), (long, 7), (long, 1)]
    ]
    prompted = sum(usage["prompt_tokens"] for usage in usages)
    generated = sum(usage["completion_tokens"] for usage in usages)
    cached = sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
    metrics = settled(server, 3)

    assert metrics("vllm:prompt_tokens_total", model_name=NAME) == prompted
    assert metrics("vllm:generation_tokens_total") == generated == 18
    assert metrics("vllm:prefix_cache_hits_total") == cached > 0
    assert metrics("vllm:request_success_total", finished_reason="stop") == 1
    assert metrics("vllm:request_success_total", finished_reason="length") == 2

    assert metrics("vllm:request_prompt_tokens_sum") == prompted
    assert metrics("vllm:request_generation_tokens_sum") == generated
    bounds = ["1.0", "5.0", "10.0", "+Inf"]
    counts = [metrics("vllm:request_generation_tokens_bucket", le=le) for le in bounds]
    assert counts == [1, 1, 3, 3]

    assert metrics("vllm:time_to_first_token_seconds_count") == 3
    assert metrics("vllm:inter_token_latency_seconds_count") == generated - 3
    assert metrics("vllm:request_time_per_output_token_seconds_count") == 2
    phases = [metrics(f"vllm:request_{p}_time_seconds_sum") for p in ["queue", "prefill", "decode"]]
    assert min(phases) > 0
    assert metrics("vllm:e2e_request_latency_seconds_sum") == pytest.approx(sum(phases))
    assert metrics("vllm:time_to_first_token_seconds_sum") == pytest.approx(sum(phases[:2]))

    for family in metrics.families:
        assert family.type in ("gauge", "counter", "histogram") and family.documentation
        if family.type == "histogram":
            buckets = metrics.samples(f"{family.name}_bucket")
            for rising in [b.value for b in buckets], [float(b.labels["le"]) for b in buckets]:
                assert rising == sorted(rising)
            assert buckets[-1].value == metrics(f"{family.name}_count")
    assert "/metrics" not in server.log


def test_gauges_follow_requests_that_run_wait_and_are_dropped(server):
    [device] = server.http.get("/plan").json()["devices"]
    body = {"prompt": "z", "max_tokens": 100_000, "temperature": 0, "stream": True}

    def both_are_in():
        metrics = Scrape(server)
        return metrics("vllm:num_requests_waiting") == 1 and metrics

    with (
        server.http.stream("POST", COMPLETIONS, json=body),
        server.http.stream("POST", COMPLETIONS, json=body | {"max_tokens": 1000}),
    ):
        server.wait_for(lambda: Scrape(server)("vllm:generation_tokens_total") > 0)
        busy = server.wait_for(both_are_in)
    idle = settled(server, 2)

    assert busy("vllm:num_requests_running") == 1
    assert 0 < busy("vllm:kv_cache_usage_perc") < 1 and idle("vllm:kv_cache_usage_perc") == 0
    assert idle("vllm:request_success_total", finished_reason="abort") == 2
    assert idle("vllm:e2e_request_latency_seconds_count") == 0

    assert idle("snug:device_limit_bytes", device="0", name="cpu") == device["limit_bytes"]
    for part, planned in device["bytes"].items():
        assert idle("snug:device_planned_bytes", part=part) == planned
    for part in "kv_cache", "requests":
        assert 0 < busy("snug:device_used_bytes", part=part) < device["bytes"][part]
    assert idle("snug:device_used_bytes", part="kv_cache") == 0


@pytest.mark.measures_memory
def test_resident_memory_is_what_the_kernel_counts(server):
    metrics = Scrape(server)
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    resident = int(re.search(r"VmRSS:\s*(\d+)", status).group(1)) * 1024

    assert metrics("process_resident_memory_bytes") == pytest.approx(resident, abs=2 * MIB)
    used = metrics("snug:device_used_bytes", part="runtime")
    assert MIB < used < metrics("snug:device_planned_bytes", part="runtime")


def test_a_key_shows_only_its_own_models(folder, tmp_path):
    embedder = tiny_models.write_embedder(tmp_path / "embedder")
    models = [
        {"model": str(folder), "served-model-name": "talker", "api-key": "one"},
        {"model": str(embedder), "served-model-name": "embedder", "api-key": "two"},
    ]
    config = tmp_path / "snug.yaml"
    config.write_text(json.dumps({"version": 1, "max-model-len": 256, "models": models}))

    with Server("--config", config) as server:
        assert server.http.get("/metrics").status_code == 401
        assert server.http.get("/").status_code == 200
        preflight = server.http.options("/metrics", headers={"Origin": server.url})
        assert (preflight.status_code, preflight.text) == (204, "")

        for key, name, kind in ("one", "talker", "chat"), ("two", "embedder", "embedding"):
            metrics = Scrape(server, headers={"x-api-key": key})
            assert metrics("snug:model_info", model_name=name, kind=kind) == 1
            names = {s.labels.get("model_name") for f in metrics.families for s in f.samples}
            assert names == {name, None}


def test_the_pages_files_are_built_in_and_name_no_other_site(server):
    for file in PAGE_FILES.iterdir():
        response = server.http.get("/" if file.name == "index.html" else f"/page/{file.name}")
        assert response.content == file.read_bytes()
        assert response.headers["content-security-policy"].startswith("default-src 'none';")
        assert re.findall(r"https?://(?!www\.w3\.org/2000/svg)", response.text) == []

    for path in "/page/", "/page/nothing.js", "/page/%2e%2e/plan", "/style.css":
        assert server.http.get(path).status_code == 404
    assert server.http.post("/").status_code == 405
