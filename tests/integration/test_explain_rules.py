"""Each engine's rules as `snug explain` replays them, on a model that is only a config."""

import json
import random
import subprocess

import pytest
from explain_support import GIB, Explainer, outcome, value_of
from harness import snug
from mock_hub import MockHub

# Sizes are worked out here by hand, and not by the code under test.
CONFIG = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "vocab_size": 64000,
    "max_position_embeddings": 262144,
    "torch_dtype": "bfloat16",
}
VOCABULARY = 64000 * 4096 * 2
KEYS_AND_VALUES = 2 * 512 * 4096 * 2
OTHER_MATRICES = (2 * 4096 + 3 * 11008) * 4096 * 2
WEIGHTS = 2 * VOCABULARY + 32 * (KEYS_AND_VALUES + OTHER_MATRICES)
NORMS = 65 * 4096 * 2
TOKEN_BYTES = 32 * 2 * 4 * 128 * 2

FRACTION = "--gpu-memory-utilization"
SHORT = "--max-model-len 8192"
STARTS = ("starts", None)


@pytest.fixture(scope="module")
def explainer(tmp_path_factory):
    with MockHub(tmp_path_factory.mktemp("hub")) as hub:
        yield Explainer(hub, tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def model(explainer):
    folder = explainer.scratch / "model"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return str(folder)


@pytest.fixture(scope="module")
def judge(explainer, model):
    programs = {"vllm": "vllm serve", "sglang": "python -m sglang.launch_server --model-path"}

    def run(engine, on, flags="", version=None):
        ours = ["--on", on, *(["--engine-version", version] if version else [])]
        return explainer.service(*ours, "--", *programs[engine].split(), model, *flags.split())

    return run


@pytest.mark.parametrize(
    ("flags", "weights", "token_bytes"),
    [
        ("", WEIGHTS, TOKEN_BYTES),
        ("-tp 4", WEIGHTS / 4, TOKEN_BYTES / 4),
        ("-tp 8", (WEIGHTS + 32 * KEYS_AND_VALUES) / 8, TOKEN_BYTES / 4),
        ("-pp 4", (WEIGHTS + 2 * VOCABULARY) / 4, TOKEN_BYTES / 4),
        ("--kv-cache-dtype fp8", WEIGHTS, TOKEN_BYTES / 2),
        ("--dtype float32", 2 * (WEIGHTS + NORMS), 2 * TOKEN_BYTES),
        ("--quantization fp8", WEIGHTS / 2 + VOCABULARY, TOKEN_BYTES),
        ("--cpu-offload-gb 4", WEIGHTS - 4 * GIB, TOKEN_BYTES),
    ],
)
def test_a_rank_holds_its_share(judge, flags, weights, token_bytes):
    service = judge("vllm", "8xH100", flags)
    assert service["weights_bytes_per_device"] == pytest.approx(weights, abs=1 << 20)  # Norms.
    assert service["kv_bytes_per_token_per_device"] == token_bytes


@pytest.mark.parametrize(
    ("engine", "on", "flags", "version", "expected"),
    [
        ("vllm", "H100", SHORT, None, STARTS),
        ("vllm", "H100:40GiB", SHORT, None, ("fails", "startup-free")),
        ("vllm", "H100:40GiB", SHORT, "0.33.0", ("fails", "startup-free")),
        ("vllm", "H100:40GiB", SHORT, "0.34.0", STARTS),
        ("vllm", "H100:40GiB", SHORT, "0.8.5", STARTS),
        ("vllm", "H100:40GiB", f"{SHORT} {FRACTION} 0.45", "0.8.5", ("fails", "kv")),
        ("vllm", "H100:40GiB", f"{SHORT} {FRACTION} 0.45", "0.19.0", STARTS),
        ("vllm", "gpu:10GiB", SHORT, None, ("fails", "weights")),
        ("vllm", "H100", f"{SHORT} {FRACTION} 0.1", None, ("fails", "weights")),
        ("vllm", "gpu:10GiB", f"{SHORT} -q fp8", "0.10.1", ("at-risk", "load-peak")),
        ("vllm", "RTX4090", "", None, ("fails", "kv")),
        ("vllm", "RTX4090", "--max-model-len auto", "0.19.0", STARTS),
        ("vllm", "RTX4090", f"{SHORT} {FRACTION} 0.97", "0.19.0", ("at-risk", "graphs")),
        ("vllm", "RTX4090", f"{SHORT} --kv-cache-memory-bytes 100M", "0.19.0", ("fails", "kv")),
        ("vllm", "RTX4090", f"{SHORT} --kv-cache-memory-bytes 13G", "0.19.0", ("fails", "graphs")),
        ("vllm", "8xH100", "-tp 5", None, ("fails", "weights")),
        ("vllm", "H100", "--max-model-len 300k", "0.19.0", ("at-risk", None)),
        ("vllm", "H100", f"{SHORT} --enable-lora", None, ("at-risk", None)),
        ("sglang", "H100", "", None, STARTS),
        ("sglang", "H100:40GiB", "--context-length 8192", None, STARTS),
        ("sglang", "H100", "--mem-fraction-static 0.1", None, ("fails", "kv")),
        ("sglang", "H100", "--mem-fraction-static 0.99", None, ("fails", "graphs")),
        ("sglang", "H100", "--mem-fraction-static 0.99 --max-total-tokens 9000", None, STARTS),
    ],
)
def test_each_stage_is_reached(judge, engine, on, flags, version, expected):
    assert outcome(judge(engine, on, flags, version)) == expected


def test_vllm_takes_its_fraction_of_the_card_and_sglang_of_what_is_free(judge):
    def pool(engine, on, flag):
        return judge(engine, on, f"{flag} 0.5")["kv_bytes_per_device"]["expected"]

    static = "--mem-fraction-static"
    assert pool("vllm", "H100:70GiB", FRACTION) == pool("vllm", "H100:60GiB", FRACTION)
    lost = pool("sglang", "H100:70GiB", static) - pool("sglang", "H100:60GiB", static)
    assert lost == pytest.approx(5 * GIB)


def test_a_version_narrows_the_range(judge):
    wide = judge("vllm", "H100", SHORT)["kv_tokens"]
    narrow = judge("vllm", "H100", SHORT, "0.19.0")["kv_tokens"]

    assert wide["low"] < narrow["low"] < narrow["expected"] < narrow["high"] < wide["high"]


def test_every_fix_starts(explainer, judge):
    rng = random.Random(8)
    fixed = 0

    for _ in range(80):
        engine = rng.choice(["vllm", "sglang"])
        on = rng.choice(["L4", "RTX5090", "4xgpu:8GiB", "6xgpu:12GiB", "H100:30GiB", "gpu:15GiB"])
        version = rng.choice([None, "0.4.6", "0.8.5", "0.10.1", "0.19.0", "0.25.0", "0.35.0"])
        flag = FRACTION if engine == "vllm" else "--mem-fraction-static"
        flags = rng.choice(["", f"{flag} 0.3", f"{flag}=0.98", "--tensor-parallel-size 3"])

        service = judge(engine, on, flags, version)
        assert service["verdict"] != "starts" or service["fix"] is None
        if service["fix"]:
            ours = ["--on", on, *(["--engine-version", version] if version else [])]
            assert outcome(explainer.service(*ours, "--", *service["fix"])) == STARTS, service
            fixed += 1
    assert fixed > 50


def test_no_fix_is_offered_where_none_starts(judge):
    service = judge("vllm", "H100:5GiB", SHORT)
    assert service["fix"] is None
    assert "Other processes hold" in service["advice"][0]


def test_a_shell_reads_the_printed_command_back(explainer, model, tmp_path):
    odd = ["--served-model-name", "a b;$(touch x)'`y`", "--chat-template=", "--x", '{"k": "*"}']
    command = ["docker", "run", "--gpus", "all", "vllm/vllm-openai:v0.19.0", model, *odd]
    fix = explainer.service("--on", "RTX4090", "--", *command)["fix"]
    shown = explainer.run("--on", "RTX4090", "--", *command).stdout

    line = shown[shown.index("docker run") :].split("\n\n")[0]
    echoed = subprocess.check_output(
        ["sh", "-c", f"printf '%s\\n' {line}"], cwd=tmp_path, text=True
    )
    assert fix[: len(command)] == command
    assert echoed.splitlines() == fix
    assert not list(tmp_path.iterdir())


def test_mounts_and_users_mean_what_they_did(explainer, model, tmp_path):
    options = (
        "-v $PWD/a:/a -v ${PWD}:/b -v $(pwd)/c:/c -v `pwd`:/d -v $HOME:/e -u `id -u`:$(id -g) "
        "--mount type=bind,source=$HOME/f,target=/f"
    )
    typed = f"docker run {options} vllm/vllm-openai {model} --download-dir=$HOME/g"
    shown = explainer.run("--on", "RTX4090", input=typed).stdout
    printed = shown[shown.index("docker run") :].split("\n\n")[0]

    def words(line):
        return subprocess.check_output(["sh", "-c", f"echo {line}"], cwd=tmp_path, text=True)

    assert words(printed).startswith(words(typed).strip())
    assert "Warning" not in shown
    assert outcome(explainer.service("--on", "RTX4090", input=printed)) == STARTS


def test_a_pool_of_a_given_size_is_blamed_for_it(judge):
    service = judge("vllm", "L4", f"{SHORT} --kv-cache-memory-bytes 20G")
    assert service["verdict"] == "fails"
    assert "Lower --kv-cache-memory-bytes" in service["advice"][0]


@pytest.mark.parametrize("flag", ["--quantization", "--load-format"])
def test_weights_that_bitsandbytes_shrinks_are_not_called_too_large(judge, flag):
    assert judge("vllm", "gpu:10GiB", f"{flag} bitsandbytes")["verdict"] == "at-risk"


def test_the_equivalent_for_snug_has_as_many_gpus_as_the_launch(explainer, model):
    result = explainer.explain("--on", "gpu:8GiB", "--", "vllm", "serve", model, "-tp", "4")
    assert result["snug"] == ["snug", "plan", model, "--on", "4xgpu:8GiB"]


def test_the_equivalent_for_snug_fits(explainer, model):
    result = explainer.explain("--on", "RTX4090", "--", "vllm", "serve", model, *SHORT.split())
    assert result["snug"] == ["snug", "plan", model, "--on", "RTX4090", *SHORT.split()]
    assert snug(*result["snug"][1:]).returncode == 0


def test_a_home_folder_is_found_and_left_for_the_shell(explainer, model):
    assert "vllm serve ~/model --" in explainer.text("--on", "L4", input="vllm serve ~/model")


def test_a_family_that_snug_does_not_run_is_sized_from_its_headers(explainer, tiny, tmp_path):
    for file in tiny().iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    config = json.loads((tmp_path / "config.json").read_text()) | {"model_type": "novel"}
    (tmp_path / "config.json").write_text(json.dumps(config))

    known, novel = (
        explainer.service("--on", "L4", "--", "vllm", "serve", folder, "-tp", 2)
        for folder in (tiny(), tmp_path)
    )
    assert novel["weights_bytes_per_device"] == known["weights_bytes_per_device"] > 0
    assert "does not know this family" in novel["warnings"][0]


def compose(model, *fractions, gpus=None):
    def service(index, fraction):
        return {
            "image": "vllm/vllm-openai:v0.19.0",
            "command": f"--model {model} {SHORT} {FRACTION} {fraction}",
            "environment": {"CUDA_VISIBLE_DEVICES": gpus[index]} if gpus else {},
        }

    return json.dumps({"services": {f"s{i}": service(i, f) for i, f in enumerate(fractions)}})


def test_a_service_meets_what_the_earlier_ones_took(explainer, model):
    result = explainer.explain("--on", "H100", input=compose(model, 0.6, 0.6))
    assert [outcome(s) for s in result["services"]] == [STARTS, ("fails", "startup-free")]

    fractions = [value_of(FRACTION, service["fix"]) for service in result["services"]]
    again = explainer.explain("--on", "H100", input=compose(model, *fractions))
    assert [outcome(s) for s in again["services"]] == [STARTS, STARTS]


def test_services_on_their_own_gpus_do_not_meet(explainer, model):
    result = explainer.explain("--on", "2xH100", input=compose(model, 0.6, 0.6, gpus="01"))
    assert [outcome(s) for s in result["services"]] == [STARTS, STARTS]


def test_services_that_cannot_share_a_card_are_told_so(explainer, model):
    text = compose(model, 0.45, 0.45)
    assert "No fractions are sure to fit" in explainer.text("--on", "L4", input=text)
    assert all(s["fix"] is None for s in explainer.explain("--on", "L4", input=text)["services"])


def test_what_is_missing_is_asked_for_by_flag(explainer, model):
    def missing(*args):
        service = explainer.service(*args)
        assert outcome(service) == ("unknown", None)
        return service["missing"]

    assert missing("--", "vllm", "serve", model) == ["--on"]
    assert missing("--on", "L4", "--", "vllm", "serve", "no/such") == ["--model"]
    assert missing("--", "vllm", "serve", "no/such") == ["--model", "--on"]


LOG = (
    "INFO 01-05 10:00:00 [utils.py:233] non-default args: {'model': '%s', 'max_model_len': 8192}\n"
)


@pytest.mark.parametrize("ending", ["", "INFO:     Application startup complete.\n"])
def test_a_log_with_no_memory_failure_is_reported_as_such(explainer, model, ending):
    service = explainer.service("--on", "L4", input=LOG % model + ending)
    assert outcome(service) == STARTS
    assert "no memory failure" in service["reason"]


LONG_LOG = "INFO 01-05 10:00:00 [utils.py:233] non-default args: {'model': '%s'}\n"
TOO_LONG = (
    "ValueError: To serve at least one request with the models's max seq len (%d), (16.00 GiB KV "
    "cache is needed, which is larger than the available KV cache memory (0.50 GiB)."
)
NO_BLOCKS = "ValueError: No available memory for the cache blocks."


@pytest.mark.parametrize(
    ("ending", "pool"),
    [
        (TOO_LONG % 262144, 0.5),
        (f"INFO Available KV cache memory: -0.25 GiB\n{NO_BLOCKS}", -0.25),
        (
            "ValueError: The model's max seq len (262144) is larger than the maximum number of "
            "tokens that can be stored in KV cache (8192).",
            8192 * TOKEN_BYTES / GIB,
        ),
    ],
)
def test_a_fix_holds_for_the_pool_that_the_log_found(explainer, model, ending, pool):
    ours = ["--on", "gpu:24GiB", "--engine-version", "0.11.0"]
    service = explainer.service(*ours, input=LONG_LOG % model + ending)
    assert outcome(service) == ("fails", "kv")
    assert service["kv_bytes_per_device"]["low"] == pytest.approx(max(pool, 0) * GIB, abs=1)

    fix = service["fix"]
    gained = (value_of(FRACTION, fix) - 0.9) * 24 if FRACTION in fix else 0
    assert value_of("--max-model-len", fix) * TOKEN_BYTES <= (pool + gained + 1) * GIB


def test_an_empty_pool_that_the_sums_cannot_explain_gets_no_fix(explainer, model):
    service = explainer.service("--on", "RTX4090", input=LONG_LOG % model + NO_BLOCKS)
    assert outcome(service) == ("fails", "kv")
    assert "check that --on and --model are right" in service["reason"]
    assert service["fix"] is None


def test_the_last_line_of_a_log_gives_the_context(explainer, model):
    service = explainer.service("--on", "RTX4090", "--model", model, input=TOO_LONG % 50000)
    assert "one request of 50,000 tokens" in service["reason"]


def test_a_log_that_fails_after_the_pool_gets_a_smaller_pool(explainer, model):
    ending = (
        'ERROR   File "vllm/v1/worker/gpu_model_runner.py", line 1, in capture_model\n'
        "ERROR torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB.\n"
    )
    service = explainer.service("--on", "H100", input=LOG % model + ending)
    assert outcome(service) == ("fails", "graphs")
    assert value_of(FRACTION, service["fix"]) < 0.9


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (f"--on L4 -- vllm serve m {FRACTION} 90", 2, "give a number from 0.001 to 1"),
        ("--on L4 -- vllm serve m --max-model-len long", 2, "--max-model-len is 'long'"),
        ("--on L4 -- vllm serve m -tp 1000 -pp 1000", 2, "ranks"),
        ("--on L4 -- vllm serve m --max-model-len $N", 2, "'$N', which the input gives no value"),
        ("--on mac-64GB -- vllm serve m", 2, "only Macs"),
        ("--on cpu:8GiB -- vllm serve m", 2, "names no GPU"),
        ("--engine-version new -- vllm serve m", 2, "write it like 0.18.1"),
        ("some.log -- vllm serve m", 2, "not both"),
        ("--model no/such -- vllm serve m", 1, "--model"),
        ("absent.log", 1, "cannot open absent.log"),
    ],
)
def test_bad_input_is_named(explainer, args, status, message):
    ran = explainer.run(*args.split())
    assert (ran.returncode, ran.stdout) == (status, "")
    assert message in ran.stderr
