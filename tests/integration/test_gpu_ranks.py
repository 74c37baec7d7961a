"""Ranks on GPUs: each takes its own. ggml's CPU device stands in for a card."""

import json
from pathlib import Path

import pytest
from gpu_support import DEVICE, NO_CARDS, PLUGIN, SMALL, check_close, needs_a_device, stand_in_card
from harness import SNUG, snug
from ranks_support import Job, here, needs_mpi, run_job, write_script
from test_models import reference, score

pytestmark = [needs_a_device, needs_mpi]


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    return stand_in_card(tmp_path_factory.mktemp("card"))


def check_serves_on(job, name, holders):
    devices = job.http.get("/plan").json()["devices"]
    assert [(d["rank"], d["name"]) for d in devices if d["stages"]] == list(enumerate(holders))

    case = reference(name)
    check_close(score(job, case), case["logprobs"], case)


def test_a_rank_for_which_no_card_is_left_uses_the_cpu(tiny, card, tmp_path):
    options = {"launcher": here(2), "folder": tmp_path, "env": card}
    with Job(tiny("glm"), *SMALL, "--pp", 2, **options) as job:
        check_serves_on(job, "glm", ["Card0", "cpu"])


def test_a_card_after_a_cpu_takes_all_the_layers_it_can(tiny, card, tmp_path):
    script = '[ "$OMPI_COMM_WORLD_RANK" = 0 ] && exec "$@" --device cpu; exec "$@"'
    launcher = [*here(2), write_script(tmp_path / "rank", script)]
    flags = [*SMALL, "--pp", 2, "--threads", 4]

    with Job(tiny(), *flags, launcher=launcher, folder=tmp_path, env=card) as job:
        check_serves_on(job, "llama", ["cpu", "Card0"])
        assert job.http.get("/plan").json()["devices"][0]["stages"][0]["layers"] == [0, 1]


def test_the_snug_that_starts_ranks_lets_go_of_the_drivers(tiny):
    with Job(tiny(), *SMALL, "--tp", 2, env=PLUGIN | NO_CARDS) as job:
        assert "snug-ggml" in Path(f"/proc/{job.ranks()[0]}/maps").read_text()
        assert "snug-ggml" not in Path(f"/proc/{job.process.pid}/maps").read_text()


@pytest.mark.parametrize("split", ["--tp", "--pp"])
def test_own_ranks_take_a_card_each(tiny, card, split):
    devices = json.loads(snug("check", "--json", env=PLUGIN).stdout)["devices"]
    if next(each for each in devices if each["name"] == DEVICE)["unified"]:
        pytest.skip(f"{DEVICE} uses the host's memory, so it cannot be one of two")

    env = PLUGIN | {"LD_PRELOAD": card["LD_PRELOAD"]}
    with Job(tiny(), *SMALL, split, 2, "--device", f"Card0,{DEVICE}", env=env) as job:
        check_serves_on(job, "llama", ["Card0", DEVICE])


@pytest.mark.parametrize(
    ("device", "said"),
    [("auto", "between a GPU and a CPU"), ("Card0", "name one for each rank")],
)
def test_too_few_cards_for_a_group_are_refused(tiny, card, device, said):
    line = [SNUG, "serve", tiny(), *SMALL, "--port", 0, "--tp", 2, "--device", device]
    result = run_job(*here(2), *line, env=card)
    assert result.returncode == 2 and result.stderr.count(said) == 1
