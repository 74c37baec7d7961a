"""What can go wrong between the command and the first request."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import tiny_models
from harness import SNUG, snug


@pytest.mark.parametrize(
    "name", ["tokenizer.json", "tokenizer_config.json", "generation_config.json"]
)
def test_a_broken_link_is_not_taken_for_an_absent_file(tiny, name, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "model", ignore=shutil.ignore_patterns(name))
    (folder / name).symlink_to("nowhere")

    result = snug("run", folder, "Hi")
    assert result.returncode == 1
    assert f"{name} is a link to a file that is gone" in result.stderr


def test_a_missing_template_is_named_before_any_loading(tiny):
    result = snug("run", tiny(), "Hi", "--chat-template", "no such.jinja")
    assert result.returncode == 1
    assert "no such.jinja" in result.stderr and "loading" not in result.stderr


@pytest.mark.parametrize("command", ["run", "bench"])
def test_commands_that_need_text_refuse_an_embedding_model(command, tmp_path):
    result = snug(command, tiny_models.write_embedder(tmp_path), input="Hi")
    assert result.returncode == 1
    assert "/v1/embeddings" in result.stderr


def test_the_first_process_of_a_container_stops_on_sigterm_while_starting(tmp_path):
    container = ["unshare", "--pid", "--fork", "--kill-child"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*container, "true"], capture_output=True).returncode
    ):
        pytest.skip("cannot make a PID namespace")

    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(60)
        endpoint = f"http://127.0.0.1:{silent_hub.getsockname()[1]}"
        env = {"PATH": os.environ["PATH"], "HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path)}
        parent = subprocess.Popen([*container, SNUG, "serve", "a/b"], env=env)
        try:
            with silent_hub.accept()[0]:
                child = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text()
                os.kill(int(child), signal.SIGTERM)
                assert parent.wait(60) == 128 + signal.SIGTERM
        finally:
            parent.kill()
