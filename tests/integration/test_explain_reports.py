"""`snug explain` on real users' failures and public start-ups, with headers from a mock Hub."""

import json
import re

import explain_accuracy
import pytest
from explain_support import GIB, Explainer, outcome, value_of
from harness import ROOT, shared, snug
from mock_hub import MockHub

SGLANG = ["python", "-m", "sglang.launch_server", "--model-path"]
TRIO = ["openai/gpt-oss-120b", "Qwen/Qwen3.5-27B-FP8", "Qwen/Qwen3-Embedding-0.6B"]
SECRETS = re.compile(r"example-(key|token)")


@pytest.fixture(scope="module")
def explainer(tmp_path_factory):
    with MockHub(tmp_path_factory.mktemp("hub")) as hub:
        yield Explainer(hub, tmp_path_factory.mktemp("home"))
        weights = [r for r in hub.requests if r.file.endswith(".safetensors")]
        assert not any(request.is_download for request in weights)


def report(name):
    return shared(f"reports/{name}")


def test_a_loader_that_ignores_its_range_is_blamed(explainer):
    explainer.publish("openai/gpt-oss-120b")
    on = ["--on", "mac-64GB", "--on", "mac-64GB", "--on", "RTX4090:22.37GiB"]
    service = explainer.service(report("1-parallax.log"), *on)

    assert outcome(service) == ("fails", "weights")
    assert re.search(r"\[0, 9\) are 15\.7\d GiB and fit.* 3\.4 times.*loader", service["reason"])
    assert service["fix"] is None
    assert "No flag helps" in service["advice"][0]


def test_weights_that_fit_and_did_not_load_point_to_other_processes(explainer):
    model = explainer.publish("meta-llama/Meta-Llama-3-70B")
    service = explainer.service(report("2-sglang.log"), "--on", "8xL4", "--model", model)

    assert outcome(service) == ("fails", "weights")
    assert service["weights_bytes_per_device"] / GIB == pytest.approx(16.43, abs=0.005)
    assert "other processes" in service["reason"]
    assert "--mem-fraction-static" in service["cannot_help"][0]
    assert service["shown"] and service["likely"]
    assert service["fix"] is None


def test_a_model_that_is_out_of_reach_is_asked_for(explainer):
    service = explainer.service(report("2-sglang.log"), "--on", "8xL4")
    assert outcome(service) == ("fails", "weights")
    assert service["missing"] == ["--model"]


@pytest.mark.parametrize("fraction", ["0.1", "0.5", "0.9"])
def test_no_fraction_helps_a_model_that_is_not_split(explainer, fraction):
    model = explainer.publish("meta-llama/Meta-Llama-3-70B")
    command = [*SGLANG, model, "--port", "30000", "--mem-fraction-static", fraction]
    service = explainer.service("--on", "8xL4", "--", *command)

    assert outcome(service) == ("fails", "weights")
    assert service["weights_bytes_per_device"] / GIB == pytest.approx(131.4, abs=0.05)
    assert value_of("--tp", service["fix"]) == 8
    assert outcome(explainer.service("--on", "8xL4", "--", *service["fix"])) == ("starts", None)


def test_a_pool_that_takes_all_but_a_tenth_is_at_risk(explainer):
    model = explainer.publish("meta-llama/Meta-Llama-3.1-405B-Instruct-FP8")
    flags = """--tp 16 --nnodes 4 --node-rank 3 --disable-cuda-graph --kv-cache-dtype fp8_e5m2
               --chunked-prefill-size 1024 --mem-fraction-static 0.9"""
    command = [*SGLANG, model, *flags.split()]
    service = explainer.service("--on", "4x4xA40", "--", *command)

    assert outcome(service) == ("at-risk", "runtime")
    assert service["weights_bytes_per_device"] / GIB == pytest.approx(28.85, abs=0.01)
    assert service["kv_bytes_per_token_per_device"] == 126 * 2 * 128
    assert service["fix"][:-1] == command[:-1]
    assert float(service["fix"][-1]) < 0.9
    assert outcome(explainer.service("--on", "4x4xA40", "--", *service["fix"])) == ("starts", None)


def test_scratch_that_comes_late_gets_advice_and_no_fix(explainer):
    service = explainer.service(report("4-tutel.log"), "--on", "8xA100-80GB")

    assert outcome(service) == ("fails", "graphs")
    assert "allocated late" in service["reason"]
    assert re.search("512 MiB.*406 MiB", service["shown"][0])
    assert service["advice"] and service["fix"] is None


def test_a_latent_cache_is_copied_to_every_card(explainer):
    model = shared("models/GLM-5.2-NVFP4")
    service = explainer.service(report("4-tutel.log"), "--on", "8xA100-80GB", "--model", model)
    assert "allocated late" in service["reason"]
    assert service["weights_bytes_per_device"] < 60 * GIB
    assert "copies it to every card: 93.00 GiB each at 1,048,576 tokens" in service["likely"][-1]


def test_a_log_of_one_rank_is_no_ground_for_a_plan_on_one_card(explainer):
    text = explainer.text(report("4-tutel.log"), "--model", shared("models/GLM-5.2-NVFP4"))
    assert "allocated late" in text and "snug plan" not in text


def test_each_attempt_of_a_log_is_judged(explainer):
    explainer.publish(TRIO[0])
    first, second = explainer.explain(report("5-vllm.log"), "--on", "H200")["services"]

    assert outcome(first) == ("fails", "load-peak")
    assert re.search(r"56\.22 GiB, too small for the 60\.77 GiB", first["reason"])
    assert outcome(explainer.service("--on", "H200", "--", *first["fix"])) == ("starts", None)

    assert outcome(second) == ("fails", "startup-free")
    assert re.search(r"70\.2\d GiB, and 67\.94 GiB is free", second["reason"])
    assert "Start this server before them" in second["advice"][0]


def test_three_servers_get_fractions_and_an_order_that_work_together(explainer):
    for name in TRIO:
        explainer.publish(name)
    result = explainer.explain(report("5-compose.yaml"), "--on", "H200")
    services = {service["name"]: service for service in result["services"]}

    assert outcome(services["chat"]) == ("fails", "weights")
    assert "too small" in services["chat"]["reason"]
    assert "environnement" in services["chat"]["warnings"][0]
    assert result["start_order"][0] == "chat"
    assert sum(value_of("--gpu-memory-utilization", s["fix"]) for s in services.values()) < 0.97

    # With and without the release that the images name.
    for tag in ["v0.18.1", "latest"]:
        fixed = {
            name: {"image": f"vllm/vllm-openai:{tag}", "command": services[name]["fix"][2:]}
            for name in result["start_order"]
        }
        again = explainer.explain("-", "--on", "H200", input=json.dumps({"services": fixed}))
        assert [outcome(service) for service in again["services"]] == [("starts", None)] * 3

    assert snug(*result["snug"][1:], env=explainer.env).returncode == 0


@pytest.mark.parametrize("name", ["5-compose.yaml", "5-vllm.log"])
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_keys_are_never_printed(explainer, name, form):
    for model in TRIO:
        explainer.publish(model)
    ran = explainer.run(report(name), "--on", "H200", *form)

    assert SECRETS.search(report(name).read_text())
    assert "REDACTED" in ran.stdout
    assert not SECRETS.search(ran.stdout + ran.stderr)


@pytest.fixture(scope="module")
def startups(explainer, tmp_path_factory):
    def model_of(case):
        if "checkpoint" in case:
            return explainer.publish(case["model"], case["checkpoint"])
        return explain_accuracy.write_model(case, shared(""), tmp_path_factory.mktemp("config"))

    return [
        explain_accuracy.Result(
            case, explainer.service(*explain_accuracy.arguments_for(case, model_of(case)))
        )
        for case in json.loads(report("startups.json").read_text())
    ]


def test_public_startups_are_predicted(startups):
    summary = explain_accuracy.summarize(startups)

    assert summary.worst_weights <= 0.03
    assert summary.worst_mxfp4_weights <= 0.10
    assert summary.pools_in_range >= 0.85 * summary.pools
    assert summary.median_width <= 0.25
    assert summary.median_error < 0.10
    assert summary.right >= 0.70 * summary.cases
    assert summary.failures_called_starts == 0


def test_each_public_failure_is_placed_at_its_stage(startups):
    failures = [result for result in startups if result.case["failure"]]
    assert [r.service["stage"] for r in failures] == [r.case["failure"] for r in failures]


def test_the_published_table_is_todays(startups):
    assert explain_accuracy.report(startups) in (ROOT / "docs/explain.md").read_text()
