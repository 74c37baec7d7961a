"""Several steps in flight through stages that are lost, and a model that is unavailable."""

import contextlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pytest
import tiny_catalog
import tiny_models
from api_support import COMPLETIONS, HELLO, official_client
from harness import Server, driver
from schema_cases import CASES
from speaker import anthropic_client
from test_same_answer import CONTEXT, answers, requests, serve
from test_structured import request as structured

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

REASON = 'the "attic" left, and 3 GiB are missing'
FOR_EVER = 100_000
CROWDED = ["--max-total-tokens", 2 * CONTEXT, "--max-num-batched-tokens", 47]


class Fragile(Server):
    def __init__(self, model, *flags, joins=True):
        options = {"program": driver("fragile_server"), "stdin": subprocess.PIPE, "bufsize": 0}
        flags = ["--max-model-len", CONTEXT, "--threads", 1, *flags]
        super().__init__(model, *flags, wait=False, **options)
        if joins:
            self.join()

    def join(self):
        self.process.stdin.write(b"\n")
        self.wait_for(lambda: self.health()["status"] == "ok")

    def order(self, *words):
        count = self.log.count("obeyed")
        self.process.stdin.write(f"{' '.join(map(str, words))}\n".encode())
        self.wait_for(lambda: self.log.count("obeyed") > count)

    def health(self):
        response = self.http.get("/health")
        assert response.status_code == (200 if response.json()["status"] == "ok" else 503)
        return response.json()

    def wait_for_outage(self):
        self.wait_for(lambda: self.health() == {"status": "unavailable", "reason": REASON})

    def figure(self, metric):
        lines = self.http.get("/metrics").text.splitlines()
        (line,) = [line for line in lines if line.startswith(metric + "{")]
        return float(line.split()[-1])

    def __exit__(self, *failure):
        self.process.stdin.close()
        super().__exit__(*failure)


def check_same_answers(model, bodies, *flags):
    with serve(model, "--threads", 1) as server:
        expected, _ = answers(server, bodies, 1)

    with Fragile(model, *CROWDED, *flags) as server:
        server.order("every", 101)
        found, cached = answers(server, bodies, len(bodies))

        assert found == expected
        assert cached > 0
        assert "3 in flight" in server.log
        assert server.figure("snug:pipeline_losses_total") > 1
        assert server.figure("snug:kv_used_tokens") == 0
        return server.figure("vllm:spec_decode_num_accepted_tokens_total")


QUICK = ["qwen3", "gpt-oss"]
FAMILIES = [
    name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
    for name in tiny_catalog.MODELS
]


@pytest.mark.parametrize("name", FAMILIES)
def test_answers_are_those_of_one_undisturbed_process(tiny, name):
    check_same_answers(tiny(name), [body | {"n": 2} for body in requests(4)])


@pytest.mark.parametrize("name", QUICK)
def test_with_schemas_and_drafts(tiny, name):
    cases = ["pydantic", "zod", "long string", "uri"]
    masked = [structured(CASES[case][0], seed, logprobs=1) for seed, case in enumerate(cases)]
    looping = [body | {"frequency_penalty": 0, "logit_bias": {7: 5}} for body in requests(4)]
    assert check_same_answers(tiny(name), masked + looping, "--speculative", "ngram") > 0


def test_with_embeddings(tmp_path):
    model = tiny_models.write_embedder(tmp_path)
    texts = [f"text number {number} " * (number % 7 + 1) for number in range(40)]
    with serve(model) as server:
        expected = server.post("/v1/embeddings", input=texts)

    with Fragile(model, *CROWDED) as server:
        server.order("every", 11)
        assert server.post("/v1/embeddings", input=texts)["data"] == expected["data"]
        assert server.figure("snug:pipeline_losses_total") > 1


# A model that is unavailable.

ENDLESS = {"model": "any", "extra_body": {"ignore_eos": True, "temperature": 0}}


def chat(server, **settings):
    return official_client(server).chat.completions.create(messages=HELLO, **ENDLESS, **settings)


def completions(server, **settings):
    client = official_client(server)
    client._strict_response_validation = False  # Its type has no room for an unfinished chunk.
    return client.completions.create(prompt="hi", max_tokens=200, **ENDLESS, **settings)


def responses(server, **settings):
    return official_client(server).responses.create(input="hi", **ENDLESS, **settings)


def messages(server, **settings):
    create = anthropic_client(server).messages.create
    return create(messages=HELLO, max_tokens=200, **ENDLESS, **settings)


APIS = [chat, completions, responses, messages]
ERRORS = (openai.APIError, anthropic.APIError)


def message_of(error):
    return error.body.get("error", error.body)["message"]


def check_refused(server, api, reason, **settings):
    with pytest.raises(ERRORS) as raised:
        api(server, **settings)
    assert raised.value.status_code == 503
    assert raised.value.response.headers["retry-after"]
    assert message_of(raised.value) == reason


@pytest.fixture(scope="module")
def fragile(tiny):
    with Fragile(tiny()) as server:
        yield server


def test_before_it_is_ready_it_says_what_it_waits_for(tiny):
    with Fragile(tiny(), joins=False) as server:
        reason = "no machine has joined"
        server.wait_for(lambda: server.health() == {"status": "waiting", "reason": reason})
        for api in APIS:
            check_refused(server, api, reason)

        server.join()
        assert completions(server).usage.completion_tokens == 200


def test_a_stream_pauses_while_newcomers_are_refused_and_then_goes_on(fragile):
    expected = completions(fragile).choices[0].text
    fragile.order("break", 50, FOR_EVER, REASON)
    stream = completions(fragile, stream=True)
    fragile.wait_for_outage()

    for api in APIS:
        check_refused(fragile, api, REASON)
        check_refused(fragile, api, REASON, stream=True)
    assert fragile.figure("snug:model_available") == 0
    assert fragile.post("/tokenize", prompt="hi")["count"] > 0

    fragile.order("resume")
    assert "".join(chunk.choices[0].text for chunk in stream) == expected
    assert fragile.health() == {"status": "ok"}
    assert fragile.figure("snug:model_available") == 1


@pytest.mark.parametrize("api", APIS)
def test_held_requests_end_with_the_reason_after_the_grace_period(fragile, api):
    fragile.order("break", 20, 0.05, REASON)
    check_refused(fragile, api, REASON)
    fragile.order("resume")

    fragile.order("break", 20, 0.2, REASON)
    with pytest.raises(ERRORS) as raised:
        list(api(fragile, stream=True))
    assert message_of(raised.value) == REASON
    fragile.order("resume")


def test_a_client_that_leaves_a_suspended_engine_is_let_go(fragile):
    fragile.order("break", 20, FOR_EVER, REASON)
    with completions(fragile, stream=True):
        fragile.wait_for_outage()
        fragile.wait_for(lambda: fragile.figure("vllm:num_requests_waiting") == 1)

    fragile.wait_for(lambda: fragile.figure("vllm:num_requests_waiting") == 0)
    fragile.order("resume")


def test_it_stops_while_it_holds_requests(tiny):
    with ThreadPoolExecutor(1) as pool:
        with Fragile(tiny(), "--shutdown-timeout", 0) as server:
            server.order("break", 20, FOR_EVER, REASON)
            held = pool.submit(completions, server)
            server.wait_for_outage()

        assert held.exception().code == "server_stopping"


def test_a_plan_is_replaced_under_its_readers(tiny):
    plans = [json.dumps({"edition": number}) for number in range(30)]

    def read_until_last():
        text = first
        while text != plans[-1]:
            with contextlib.suppress(httpx2.RemoteProtocolError):  # It may break off.
                text = server.http.get("/plan").text
            assert text in [first, *plans]
            assert server.http.get("/metrics").status_code == 200

    with ThreadPoolExecutor(1) as pool, Fragile(tiny()) as server:
        first = server.http.get("/plan").text
        assert 'device="0"' in server.http.get("/metrics").text
        reader = pool.submit(read_until_last)

        for text in plans:
            server.order("plan", text)
            assert server.http.get("/plan").text == text
        reader.result()

        assert 'device="0"' not in server.http.get("/metrics").text
        assert server.http.post(COMPLETIONS, json={"prompt": "hi"}).status_code == 200
