"""What `snug explain` makes of commands, compose files and logs, as people paste them."""

import json
import random
import re
import shlex
import subprocess
import textwrap

import pytest
from harness import MIB, driver, shared

GIB = 1 << 30
SECRET = "s3cr3t"
TOKEN = "hf_" + SECRET * 6
COMMAND = (
    "vllm serve org/some-model --tensor-parallel-size 2 --max-model-len 16384 --enforce-eager "
    "--gpu-memory-utilization 0.85 --kv-cache-dtype fp8 --max-num-batched-tokens 8192"
)

VLLM_LOG = f"""\
INFO 03-02 09:00:00 [api_server.py:11] vLLM API server version 0.10.1.dev7+gabc
INFO 03-02 09:00:00 [utils.py:12] non-default args: {{'model': 'org/some-model', \
'api_key': ['{SECRET}', 'x{SECRET}'], 'hf_token': '{SECRET}', 'tensor_parallel_size': 2, \
'enable_prefix_caching': False, 'enforce_eager': True, 'limit_mm_per_prompt': {{'image': 0}}, \
'compilation_config': CompilationConfig(level=3, sizes=[1, 2]), 'gpu_memory_utilization': 0.95}}
INFO 03-02 09:00:04 [core.py:13] Initializing a V1 LLM engine (v0.10.1.dev7+gabc) with config: \
model='org/some-model', dtype=torch.bfloat16, max_seq_len=131072, tensor_parallel_size=2, \
quantization=awq_marlin, kv_cache_dtype=auto
(Worker_TP0 pid=7) INFO 03-02 09:00:09 [runner.py:14] Model loading took 18.25 GiB and 5.0 seconds
(Worker_TP1 pid=8) INFO 03-02 09:00:09 [runner.py:14] Model loading took 18.50 GiB and 5.0 seconds
(Worker_TP1 pid=8) ERROR 03-02 09:00:20 [x.py:15]   File "worker.py", line 9, in capture_model
(Worker_TP1 pid=8) ERROR 03-02 09:00:20 [x.py:15] torch.OutOfMemoryError: CUDA out of memory. \
Tried to allocate 768.00 MiB. GPU 1 has a total capacity of 23.50 GiB of which 12.25 MiB is free. \
Of the allocated memory 22.75 GiB is allocated by PyTorch, and 1 MiB is reserved.
(Worker_TP0 pid=7) ERROR 03-02 09:00:20 [x.py:15] torch.OutOfMemoryError: CUDA out of memory. \
Tried to allocate 2.00 MiB. GPU 0 has a total capacity of 23.50 GiB of which 1.00 MiB is free.
"""

SGLANG_LOG = f"""\
[2025-03-02 09:00:00] server_args=ServerArgs(model_path='org/some-model', dtype='auto', \
tokenizer_path='org/some-model', context_length=None, mem_fraction_static=0.88, tp_size=4, \
api_key='{SECRET}', random_seed=5, pp_size=1, disable_cuda_graph=False, trust_remote_code=True)
[2025-03-02 09:00:05 TP0] Load weight begin. avail mem=44.00 GB
[2025-03-02 09:00:05 TP1] Load weight begin. avail mem=43.50 GB
[2025-03-02 09:00:50 TP0] Load weight end. type=Llama, avail mem=3.00 GB, mem usage=41.00 GB.
RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.
"""

COMPOSE = f"""\
x-engine: &engine
  image: vllm/vllm-openai:${{TAG:-v0.11.0}}
  environment: &environment
    HF_TOKEN: {SECRET}
    VLLM_USE_V1: 1
x-gpu: &gpu
  deploy: {{resources: {{reservations: {{devices: [{{device_ids: ["2", "3"]}}]}}}}}}
services:
  proxy:
    image: nginx
  first:
    <<: [*engine, *gpu]
    command: ["--model", "org/a", "--max-model-len", 4096, "--tp 2", "--api-key=${{K:-{SECRET}}}"]
  second:
    image: lmsysorg/sglang:v0.5.2.post1-cu126
    <<: *gpu
    enviroment: [CUDA_VISIBLE_DEVICES=1, "HF_TOKEN={SECRET}"]
    entrypoint: python3 -m sglang.launch_server
    command: |
      --model-path ${{MODEL-${{OTHER:-org/b}}}}
      --mem-fraction-static ${{FRACTION:?say how much}}
  third:
    extends: first
    environment: {{<<: *environment, NAME: org/c}}
    entrypoint: [bash, -c]
    command:
      - pip install x && exec vllm serve $$NAME --api-key {SECRET} | tee log
"""


def run(text=b"", *words):
    data = text if isinstance(text, bytes) else text.encode()
    return subprocess.run(
        [driver("read_launches"), *words], input=data, capture_output=True, timeout=120
    )


def read(text="", *words):
    result = run(text, *words)
    assert result.returncode == 0, result.stderr
    assert SECRET.encode() not in result.stdout
    return json.loads(result.stdout)


def one(text="", *words):
    [launch] = read(text, *words)
    return launch


def refusal(text):
    result = run(text)
    assert result.returncode == 2 and SECRET.encode() not in result.stderr
    return result.stderr.decode()


def has(launch, **expected):
    assert {key: launch[key] for key in expected} == expected


def cut(text, columns):
    lines = text.splitlines()
    return "\n".join(line[i : i + columns] for line in lines for i in range(0, len(line), columns))


def fill(text, columns):
    return "\n".join(textwrap.fill(line, columns) for line in text.splitlines())


def each_line(form):
    return lambda text: "".join(form.format(line) + "\n" for line in text.splitlines())


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "nbsp": lambda text: text.replace(" ", "\xa0"),
    "smart quotes": lambda text: re.sub(r"'(.*?)'", r"‘\1’", text),
    "colours": lambda text: re.sub(r"(\w+)", "\x1b[1;36m\\1\x1b[0m", text),
    "lost escapes": each_line("\ufffd[1;36m{}[0m"),
    "indented": each_line("    {}"),
    "in a message": lambda text: f"It's failing:\n\n```\n{text}\n```\nAny idea?\n",
}
LOGGED = {
    "compose": each_line("llm-1  | {}"),
    "timestamps": each_line("2025-03-02T09:00:00.123456789Z {}"),
    "kubectl": each_line("[pod/llm-0/server] {}"),
    "journal": each_line("Mar 02 09:00:00 box python3[91]: {}"),
    "boxed": each_line("│ {} │"),
    "cut at 80": lambda text: cut(text, 80),
    "cut at 57": lambda text: cut(text, 57),
    "filled": lambda text: fill(text, 72),
}
TYPED = {
    "prompt": lambda text: f"(it's-a-venv) me@box:~/work$ {text}",
    "root": lambda text: f"# {text}",
    "windows": lambda text: "PS C:\\Users\\me> " + text.replace(" --", " `\r\n>> --"),
    "cmd": lambda text: "C:\\>" + text.replace(" --", " ^\nMore? --"),
    "continued": lambda text: text.replace(" ", " \\\n  "),
    "blank after backslash": lambda text: text.replace(" --", " \\ \n\n> --"),
    "joined": lambda text: text.replace(" --", " \\ --"),
    "no backslashes": lambda text: text.replace(" --", "\n  --"),
    "commented": lambda text: (
        "# vllm serve old\n" + text.replace(" --k", " \\\n # --tp 8 \\\n --k")
    ),
    "systemd": lambda text: f"[Service]\nExecStart={text}\nRestart=always",
    "killed": lambda text: f"{text}\nKilled",
    "long dashes": lambda text: text.replace("--", "—"),
    "in prose": lambda text: f"I ran `{text}` and it's dead",
    "background": lambda text: f"cd x && nohup {text} > out.log 2>&1 &",
    "nested": lambda text: f"ssh box {shlex.quote(text)}",
    "cut at 80": lambda text: cut(text, 80),
    "cut at 57": lambda text: cut(text, 57),
    "filled": lambda text: fill(text, 72),
}


@pytest.mark.parametrize("form", SAVED | TYPED)
def test_a_command_is_the_same_however_it_is_pasted(form):
    launch = one((SAVED | TYPED)[form](COMMAND))
    has(launch, command=COMMAND.split(), prefix=[], model="org/some-model", is_log=False)


@pytest.mark.parametrize("form", SAVED | LOGGED)
def test_a_log_is_the_same_however_it_is_pasted(form):
    for log in VLLM_LOG, SGLANG_LOG:
        assert read((SAVED | LOGGED)[form](log)) == read(log)


@pytest.mark.parametrize("form", sorted(SAVED.keys() - {"lost escapes"}))
def test_a_compose_file_is_the_same_however_it_is_pasted(form):
    assert read(SAVED[form](COMPOSE)) == read(COMPOSE)


def test_wrapping_at_any_width_changes_nothing():
    expected = read(VLLM_LOG)
    for columns in range(41, 125, 3):
        assert read(cut(VLLM_LOG, columns)) == expected, columns
        assert one(cut(COMMAND, columns))["command"] == COMMAND.split(), columns
        assert one(fill(COMMAND, columns))["command"] == COMMAND.split(), columns


def test_words_are_split_as_shlex_splits_them():
    generator = random.Random(1)
    for _ in range(30):
        values = ["v" + "".join(generator.choices("ab '\"\\$;&|<>#*{}", k=8)) for _ in range(8)]
        words = ["vllm", "serve", "m", *(word for value in values for word in ("--x", value))]
        assert one(shlex.join(words))["command"] == one("", *words)["command"] == words


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "python3 -u -m vllm.entrypoints.openai.api_server --model=m --max_model_len=-1 -tp 2",
            {"engine": "vllm", "flags": {"model": "m", "max-model-len": "-1", "tp": "2"}},
        ),
        ("vllm serve --enforce-eager m --tp 2", {"model": "m"}),
        ("vllm serve C:\\models\\m", {"model": "C:\\models\\m"}),
        ("sglang serve --model-path m", {"engine": "sglang", "model": "m"}),
        ("parallax join -s auto", {"engine": "parallax", "model": None}),
        (
            "CUDA_VISIBLE_DEVICES=2,3 uv run python -m sglang.launch_server --model m",
            {"prefix": ["env", "CUDA_VISIBLE_DEVICES=2,3"], "gpus": ["2", "3"], "model": "m"},
        ),
        (
            'M=org/m\nexport VLLM_X=1\nMORE="--tp 4"\nvllm serve "$M" $MORE --port ${P:-81}',
            {"model": "org/m", "flags": {"tp": "4", "port": "81"}, "environment": ["VLLM_X=1"]},
        ),
        (
            "vllm serve $MODEL",
            {
                "model": None,
                "warnings": ["The input gives $MODEL no value; write one in its place."],
            },
        ),
        (
            "docker run -v $MODELS:/m -v $PWD/keys:/keys vllm/vllm-openai m",
            {
                "prefix": ["docker", "run", "-v", "$MODELS:/m", "-v", "$PWD/keys:/keys"]
                + ["vllm/vllm-openai"],
                "warnings": ["The input gives $MODELS no value; write one in its place."],
            },
        ),
        (
            "sudo docker run -itd --gpus '\"device=1,2\"' -v $HOME/c:/c -p8:8 --rm "
            "vllm/vllm-openai:v0.9.2 m --tp 2",
            {"command": ["m", "--tp", "2"], "model": "m", "version": "0.9.2", "gpus": ["1", "2"]},
        ),
        (
            "podman run --device nvidia.com/gpu=1 --entrypoint python3 localhost:5000/own:0.3 "
            "-m sglang.launch_server --model-path m",
            {
                "prefix": shlex.split(
                    "podman run --device nvidia.com/gpu=1 --entrypoint=env localhost:5000/own:0.3"
                ),
                "command": ["python3", "-m", "sglang.launch_server", "--model-path", "m"],
                "version": None,
                "gpus": ["1"],
            },
        ),
        (
            "docker run --gpus=2 tutelgroup/deepseek-671b:a100x8 --try_path ./org/m --serve",
            {"engine": "tutel", "model": "./org/m", "gpus": ["0", "1"]},
        ),
    ],
)
def test_commands(line, expected):
    has(one(line), **expected)


def test_a_script_starts_several_services():
    launches = read("vllm serve a --port 1 &\nsleep 9\nvllm serve b & vllm serve c\nwait\n")
    assert [(launch["name"], launch["model"], launch["is_attempt"]) for launch in launches] == [
        ("vllm", "a", False),
        ("vllm-2", "b", False),
        ("vllm-3", "c", False),
    ]


@pytest.mark.parametrize(
    "line",
    [
        f"vllm serve m --api-key {SECRET} {SECRET}",
        f"vllm serve m --api_key={SECRET}",
        f"vllm serve m --api-k -{SECRET}",
        f"vllm serve --api-key org/{SECRET}",
        f"vllm serve m --api-key 'a {SECRET}' --hf-token\n{SECRET}",
        f"vllm serve m --api-key {SECRET}-long --x {TOKEN}",
        f"vllm serve https://me:{SECRET}@host/m?token={SECRET}",
        f"""vllm serve m --extra '{{"a": 1, "accessToken": "b\\"{SECRET}", "c": 2}}'""",
        f"""vllm serve m --extra {{"api_key":"{SECRET}"}} --more {{"a":1,"token":"{SECRET}"}}""",
        f"vllm serve m --header 'Authorization: Bearer {SECRET}'",
        f"VLLM_API_KEY={SECRET} vllm serve m",
        f"export VLLM_API_KEY={SECRET}\nvllm serve m --name $VLLM_API_KEY",
        f"K={SECRET}\nvllm serve m --api-key $K",
        f"docker run -e HF_TOKEN={SECRET} --env=AWS_SECRET_ACCESS_KEY={SECRET} vllm/vllm-openai m",
        f"docker run -eHF_TOKEN={SECRET} -e 'PASSWORD=\"a\" {SECRET}' vllm/vllm-openai m",
        f"docker run vllm/vllm-openai sh -c 'hf login --token {SECRET}; vllm serve m'",
        f"services:\n a:\n  image: vllm\n  HF_TOKEN={SECRET}: x\n  command: m --api-key {SECRET}",
    ],
)
def test_no_secret_gets_into_a_launch(line):
    assert one(line)["engine"] == "vllm"


def test_flags_that_only_sound_secret_are_kept():
    line = "vllm serve m --max-num-batched-tokens 8 --tokenizer t --ssl-keyfile k --token-limit 3"
    assert one(line)["command"] == line.split()


def test_a_vllm_log():
    rebuilt = (
        "vllm serve org/some-model --api-key REDACTED --hf-token REDACTED --tensor-parallel-size 2 "
        "--no-enable-prefix-caching --enforce-eager --limit-mm-per-prompt '{\"image\":0}' "
        "--gpu-memory-utilization 0.95"
    )
    launch = one(VLLM_LOG)
    has(launch, command=shlex.split(rebuilt), implied={"max-model-len": "131072"})
    has(launch, version="0.10.1.dev7", stage="graphs", weights=18.5 * GIB, card=23.5 * GIB)
    has(launch, asked=768 * MIB, free=12.25 * MIB, allocated=22.75 * GIB)


def test_an_sglang_log_yields_to_the_command_before_or_after_it():
    launch = one(SGLANG_LOG)
    has(launch, engine="sglang", stage="kv", start_free=43.5 * GIB, weights=41 * GIB)
    assert shlex.join(launch["command"][3:]) == (
        "--model-path org/some-model --mem-fraction-static 0.88 --tp-size 4 --trust-remote-code"
    )

    typed = "python -m sglang.launch_server --model org/some-model --tp 4"
    for text in f"$ {typed}\n{SGLANG_LOG}", f"{SGLANG_LOG}\nI ran: {typed}\nsglang==0.4.3.post2":
        launch = one(text)
        has(launch, command=typed.split(), stage="kv")
        assert launch["implied"]["mem-fraction-static"] == "0.88"
    assert launch["version"] == "0.4.3.post2"


@pytest.mark.parametrize(
    ("before", "stage"),
    [
        ("", None),
        ("Starting to load model m...", "weights"),
        ("line 1, in load_model\nline 2, in process_weights_after_loading", "load-peak"),
        ("Model loading took 1 GiB\nline 3, in profile_run", "kv"),
        ("Capture cuda graph begin.", "graphs"),
        ("Capturing CUDA graphs\nApplication startup complete.", "runtime"),
    ],
)
def test_an_allocation_fails_at_the_stage_that_was_reached(before, stage):
    old_torch = (
        "CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 8.00 GiB total capacity; "
        "6.00 GiB already allocated; 0 bytes free; 7.00 GiB reserved in total by PyTorch)"
    )
    has(one(f"{before}\n{old_torch}"), failed=True, stage=stage, card=8 * GIB, allocated=6 * GIB)


def test_a_log_without_a_memory_failure():
    start = VLLM_LOG.split("(Worker_TP1 pid=8) ERROR")[0]
    has(one(start + "ValueError: no such parser"), failed=False, started=False, is_log=True)
    has(one(start + "Application startup complete."), failed=False, started=True)
    retracted = "server_args=ServerArgs(tp_size=2)\nDecode out of memory happened. #retracted: 1"
    has(one(retracted), failed=False)

    has(one("INFO 03-02 09:00:00 [a.py:1] hello"), engine="vllm", is_log=True, failed=False)
    has(one("[2025-03-02 09:00:05 TP0] hello"), engine="sglang", is_log=True, failed=False)


def test_a_restart_loop_keeps_its_last_attempts():
    logs = (f"+ {COMMAND}\n" + VLLM_LOG.replace("768.00", str(n)) for n in range(1, 501))
    attempts = read("".join(logs))
    assert [attempt["asked"] // MIB for attempt in attempts] == list(range(485, 501))


def test_interleaved_services_are_untangled():
    chat = each_line("chat-1   | {}")(VLLM_LOG).splitlines()
    code = each_line("coder-1  | {}")(SGLANG_LOG + "\n" * 3).splitlines()
    lines = [line for pair in zip(chat, code, strict=True) for line in (*pair, "db-1     | up")]

    first, second = read("\n".join(lines))
    assert first == one(VLLM_LOG) | {"name": "chat", "is_attempt": False}
    assert second == one(SGLANG_LOG) | {"name": "coder", "is_attempt": False}


def test_a_compose_file():
    first, second, third = read(COMPOSE)

    has(first, name="first", version="0.11.0", gpus=["2", "3"], environment=["VLLM_USE_V1=1"])
    has(first, flags={"model": "org/a", "max-model-len": "4096", "tp": "2", "api-key": "REDACTED"})

    has(second, engine="sglang", version="0.5.2.post1", model="org/b", gpus=["3"])
    variable, key = second["warnings"]
    assert "$FRACTION" in variable and "`enviroment`" in key and "`environment`" in key

    has(third, command=["vllm", "serve", "org/c", "--api-key", "REDACTED"], gpus=["2", "3"])


def test_the_five_reports():
    def report(name):
        return read(shared(f"reports/{name}").read_bytes())

    [parallax], [sglang], [tutel] = map(report, ["1-parallax.log", "2-sglang.log", "4-tutel.log"])
    has(parallax, engine="parallax", model="openai/gpt-oss-120b", end_layer=9, stage="weights")
    has(parallax, allocated=int(53.3 * GIB), start_free=int(22.37 * GIB))
    has(sglang, engine="sglang", model="~/Meta-Llama-3-70B", stage="weights")
    has(tutel, engine="tutel", model=None, stage="graphs", free=int(405.81 * MIB))

    spike, refused = report("5-vllm.log")
    has(spike, stage="load-peak", version="0.18.1", card=int(140.55 * GIB))
    has(refused, stage="startup-free", version="0.18.1", start_free=int(67.94 * GIB))

    services = report("5-compose.yaml")
    assert [service["name"] for service in services] == ["chat", "coder", "embed"]
    assert "example-" not in json.dumps([services, spike, refused])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "found no command"),
        (f"vllm serve fails for me\nHF_TOKEN={SECRET}", "found no command"),
        ("docker run -it nginx", "found no command"),
        ("services:\n  web:\n    image: nginx\n", "no service"),
        (f"Here:\n\nservices:\n  a:\n\tcommand: {SECRET}\n", "line 5"),
        (f"services:\n  a: *{SECRET}\n", "line 2"),
        ("vllm serve m\n" * 17, "at most 16"),
        ("vllm serve m" + " --x" * 600, "512 words"),
        ("vllm serve m --x " + "y" * 40_000, "32 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, words):
    assert words in refusal(text)


def laughs(form):
    rows = [f"x-{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 25)]
    return "\n".join(["x-0: &a0 {image: vllm}", *rows, "services: {s: {<<: *a24, command: *a24}}"])


HOSTILE = {
    "alias bomb": lambda: laughs("[{}]"),
    "merge bomb": lambda: laughs("{{<<: [{}]}}"),
    "merges itself": lambda: "services: &a {<<: *a}",
    "deep": lambda: "services: " + "[" * 500_000,
    "anchors": lambda: "services:\n" + "".join(f" - &a{n} x\n" for n in range(60_000)),
    "nested defaults": lambda: "vllm serve " + "${A:-" * 3000 + "}" * 3000,
    "doubling": lambda: "A=xx\n" + "A=$A$A\n" * 99 + "vllm serve $A",
    "open quotes": lambda: 'python "\n' * 50_000,
    "continuations": lambda: "python \\\n" + "\n" * 500_000,
    "near misses": lambda: "Load weight end. Cuda failure " * 20_000,
    "too long": lambda: b"x" * (16 * MIB + 1),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_sizes_end_in_an_answer(name):
    result = run(HOSTILE[name]())
    assert result.returncode in (0, 2) and len(result.stdout + result.stderr) < 2000


def test_damaged_input_never_crashes():
    generator = random.Random(2)
    samples = [VLLM_LOG, SGLANG_LOG, COMPOSE, f"docker run -e A=1 --gpus 2 vllm sh -c '{COMMAND}'"]

    for _ in range(150):
        data = bytearray(generator.choice(samples).encode())
        for _ in range(generator.randint(1, 12)):
            at = generator.randrange(len(data) + 1)
            data[at : at + generator.randint(0, 9)] = generator.choices(b"\n '\"\\${}[(<-=:\0\xe2")
        assert run(bytes(data[: generator.randint(len(data) // 2, len(data))])).returncode in (0, 2)
