"""Headless Chromium uses the web page of a real server. `scripts/setup browser` installs it.

With SNUG_SCREENSHOTS=FOLDER, the tests leave pictures of what they saw there.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import api_support
import pytest
import tiny_models
from api_support import CHAT_ANSWER, EOS, write_scripted_model
from harness import Server, driver, plan
from test_replay import REASON, Fragile

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
DESKTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium")
    assert program, "run scripts/setup browser"
    expect.set_options(timeout=60_000)

    with sync_playwright() as playwright:
        quiet = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        yield browser
        browser.close()


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    return expect


@contextlib.contextmanager
def visit(browser, url, **device):
    """Leaving the block checks that no script failed, broke the policy, or asked another site."""
    faults = []

    def note_request(request):
        if not request.url.startswith(f"{url}/"):
            faults.append(request.url)

    def note_message(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with browser.new_context(**DESKTOP | device) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("request", note_request)
        page.on("console", note_message)
        page.goto(url)
        yield page
    assert faults == []


def photograph(page, name):
    if folder := os.environ.get("SNUG_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def ask(page, question):
    page.get_by_label("Message").fill(question)
    page.keyboard.press("Enter")
    return page.locator(".message.assistant").last


def write_model_that_says(folder, *pieces, ends=True):
    """Each piece is one token, and any prompt that ends in a newline gets them in order."""
    ids = list(range(ord("A"), ord("A") + len(pieces)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(api_support, "SCRIPT", [[*b"\n", *ids, EOS if ends else ids[0]]])
        write_scripted_model(folder, max_position_embeddings=256 if ends else 1 << 17)

    path = folder / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    spelt = {number: piece.replace(" ", "Ġ") for number, piece in zip(ids, pieces, strict=True)}
    vocabulary = tokenizer["model"]["vocab"]
    tokenizer["model"]["vocab"] = {spelt.get(n, text): n for text, n in vocabulary.items()}
    path.write_text(json.dumps(tokenizer))
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    scripted = write_scripted_model(folder / "scripted")
    endless = write_model_that_says(folder / "endless", " on", ends=False)
    thinker = write_model_that_says(folder / "thinker", "<think>", "<i>hm</i>", "</think>", MARKUP)
    for model in scripted, thinker, endless:
        (model / "generation_config.json").write_text('{"eos_token_id": 258, "top_k": 1}')
    (folder / "think.jinja").write_text("{# <think> </think> #}" + tiny_models.CHAT_TEMPLATE)

    models = [
        {"model": scripted, "served-model-name": "plain", "max-model-len": 256},
        {"model": thinker, "served-model-name": MARKUP, "chat-template": folder / "think.jinja"},
        {"model": endless, "served-model-name": "endless", "max-model-len": 1 << 17},
        {"model": tiny_models.write_embedder(folder / "embedder"), "served-model-name": "embedder"},
    ]
    config = folder / "snug.yaml"
    config.write_text(json.dumps({"version": 1, "threads": 1, "models": models}, default=str))
    with Server("--config", config) as server:
        yield server


def test_the_bar_is_the_plan_to_scale(browser, expect, server):
    [device] = server.http.get("/plan").json()["devices"]

    with visit(browser, server.url) as page:
        expect(page.get_by_role("status")).to_have_text("Serving")
        expect(page.locator(".device")).to_contain_text(f"{device['total_bytes'] / 2**20:.1f} MiB")
        expect(page.locator(".model h3")).to_have_text(["plain", MARKUP, "endless", "embedder"])

        widths = [part.bounding_box()["width"] for part in page.locator(".bar .part").all()]
        shares = [size / device["total_bytes"] for size in device["bytes"].values()]
        assert [width / sum(widths) for width in widths] == pytest.approx(shares, abs=0.01)


def test_a_chat_by_keyboard_sends_its_history_until_it_is_cleared(browser, expect, server):
    sent = []

    with visit(browser, server.url) as page:
        page.on("request", lambda r: r.method == "POST" and sent.append(r.post_data_json))
        expect(page.get_by_role("option")).to_have_text(["plain", MARKUP, "endless"])

        for key in ["Tab", "Enter", "h", "Shift+Enter", "i", "Enter"]:
            page.keyboard.press(key)
        expect(page.locator(".assistant .text")).to_have_text(CHAT_ANSWER)
        expect(page.locator(".assistant")).to_contain_text("9 tokens")
        expect(ask(page, "again")).to_contain_text("9 tokens")

        for key in ["Shift+Tab", "Shift+Tab", "Enter"]:
            page.keyboard.press(key)
        expect(page.locator(".message")).to_have_count(0)
        expect(ask(page, "anew")).to_contain_text("9 tokens")

    said = [[message["content"] for message in body["messages"]] for body in sent]
    assert said == [["h\ni"], ["h\ni", CHAT_ANSWER, "again"], ["anew"]]


def test_reasoning_is_folded_away_and_all_output_is_text(browser, expect, server):
    with visit(browser, server.url) as page:
        page.get_by_label("Model", exact=True).select_option(MARKUP)
        answer = ask(page, MARKUP)

        expect(answer.locator(".text")).to_have_text(MARKUP)
        expect(answer.locator(".thought")).to_be_hidden()
        answer.get_by_text("Reasoning").press("Enter")
        expect(answer.get_by_text("<i>hm</i>")).to_be_visible()
        expect(page.locator("main img, main b, #messages i")).to_have_count(0)
        photograph(page, "reasoning")


@pytest.mark.parametrize("by_key", [True, False])
def test_a_running_answer_shows_in_the_figures_and_can_be_stopped(browser, expect, server, by_key):
    with visit(browser, server.url) as page:
        page.get_by_label("Model", exact=True).select_option("endless")
        answer = ask(page, "Go on")

        expect(answer).to_contain_text("on on on")
        expect(page.locator("#queue")).to_contain_text("1 running")
        expect(page.locator("#pool .detail")).to_have_text(re.compile("^[1-9]"))
        expect(page.locator("#speed .number")).not_to_have_text("0")
        expect(page.locator(".bar .used").nth(1)).not_to_have_css("width", "0px")

        if by_key:
            page.keyboard.press("Escape")
        else:
            page.get_by_role("button", name="Stop").click()
        expect(answer).to_contain_text("Stopped")
        expect(page.locator("#queue")).to_contain_text("0 running")

    assert 'model_name="endless",finished_reason="length"} 0' in server.http.get("/metrics").text


def test_a_refusal_is_shown_and_the_question_is_given_back(browser, expect, server):
    with visit(browser, server.url) as page:
        expect(ask(page, "long " * 100).get_by_role("alert")).to_contain_text("prompt is too long")
        expect(page.get_by_label("Message")).to_have_value(("long " * 100).strip())
        expect(ask(page, "short")).to_contain_text(CHAT_ANSWER)


def test_dark_mode_on_a_phone(browser, expect, server):
    with visit(browser, server.url, color_scheme="dark", **PHONE) as page:
        page.get_by_label("Message").fill("unbroken" * 20)
        page.get_by_role("button", name="Send").tap()
        expect(page.locator(".assistant")).to_contain_text(CHAT_ANSWER)

        assert page.locator("html").evaluate("html => html.scrollWidth") == 360
        assert page.locator("#messages").evaluate("log => log.scrollWidth == log.clientWidth")
        expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 22)")
        photograph(page, "phone")


def test_a_plan_that_grows_to_several_machines_is_drawn_again(browser, expect, server, tiny):
    larger = plan(tiny(), "--on", "RTX4090", "--on", "mac-64GB", "--pp", 2)
    stages = [stage["layers"] for device in larger["devices"] for stage in device["stages"]]

    with visit(browser, server.url) as page:
        expect(page.locator(".device")).to_have_count(1)
        page.route("**/plan", lambda route: route.fulfill(json=larger))

        expect(page.locator(".device")).to_have_count(len(larger["devices"]))
        expect(page.locator(".stage")).to_contain_text(["Machine 0", "Machine 1"])
        first, second = (part.bounding_box() for part in page.locator(".track div").all())
        assert first["x"] + first["width"] == pytest.approx(second["x"], abs=1)
        expect(page.locator(".stage").last).to_contain_text(str(stages[-1][1] - 1))
        photograph(page, "cluster")


def test_it_asks_for_the_key_and_says_when_the_server_has_gone(browser, expect, tmp_path):
    folder = write_scripted_model(tmp_path)

    with contextlib.ExitStack() as running:
        server = running.enter_context(Server(folder, "--api-key", "sésame"))
        with visit(browser, server.url) as page:
            expect(page.locator("#key")).to_be_focused()
            expect(page.locator("main")).to_be_hidden()

            page.keyboard.type("wrong\n")
            expect(page.get_by_role("alert")).to_contain_text("did not accept")
            photograph(page, "key")
            page.keyboard.type("sésame\n")
            expect(page.get_by_label("Message")).to_be_focused()

            page.reload()
            expect(ask(page, "hi")).to_contain_text("first after")
            assert page.url == f"{server.url}/"

            running.close()
            expect(page.get_by_role("status")).to_contain_text("Not answering")


def test_it_shows_how_far_loading_has_got(browser, expect):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([driver("loading_server")], **pipes) as process,
        visit(browser, process.stdout.readline().strip()) as page,
    ):
        expect(page.locator("#loading")).to_contain_text("reading weights")
        expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.25")


def test_it_says_why_a_model_is_unavailable(browser, expect, tiny):
    with Fragile(tiny(), joins=False) as server, visit(browser, server.url, **PHONE) as page:
        status, reason = page.locator("#status"), page.locator("#reason")
        expect(status).to_have_text("Waiting")
        expect(reason).to_have_text("no machine has joined")
        server.join()
        expect(status).to_have_text("Serving")

        server.order("break", 1, 0, REASON)
        assert server.http.post("/v1/completions", json={"prompt": "hi"}).status_code == 503
        expect(status).to_have_text("Unavailable")
        expect(reason).to_have_text(REASON)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        photograph(page, "unavailable")

        server.order("resume")
        expect(status).to_have_text("Serving")
        expect(reason).to_be_hidden()
