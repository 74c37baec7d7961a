"""What `make install` and `make deb` install, read by the programs that it is for."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from harness import BUILD, ROOT, Server, snug

AWKWARD = "mes modèles"


def run(*command, env=None, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}; run scripts/setup package installed")

    result = subprocess.run(
        list(map(str, command)),
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=1800,
        **options,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def commands():
    return re.findall(r"^  (?!snug )([a-z]+) ", snug("--help").stdout, re.MULTILINE)


def flags_of(command):
    return set(re.findall(r"^  (--[\w-]+)", snug(command, "--help").stdout, re.MULTILINE))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    # With a component named, the list that `make uninstall` reads is left alone.
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder, "--component", "Unspecified")
    return folder


def test_the_man_page_has_all_that_help_has(prefix):
    environment = {"MANWIDTH": "200", "MANPATH": str(prefix / "share/man"), "LC_ALL": "C.UTF-8"}
    page = run("man", "--warnings", "snug", env=environment)
    assert page.stderr == ""
    assert snug("--version").stdout.strip() in page.stdout

    assert {"plan", "serve", "explain"} <= set(commands())
    for command in commands():
        text = snug(command, "--help").stdout
        assert set(re.findall(r"--[\w-]+", text)) <= set(re.findall(r"--[\w-]+", page.stdout))
        for example in text.partition("Examples:\n")[2].splitlines():
            assert example.strip() in page.stdout


def test_the_examples_use_their_commands_flags():
    for command in commands():
        for example in snug(command, "--help").stdout.partition("Examples:\n")[2].splitlines():
            words = shlex.split(re.split(" -- | < ", example)[0])
            result = snug(*words[words.index("snug") + 1 :], "--help")
            assert result.returncode == 0, (example, result.stderr)


def offered_by_bash(prefix, line, env):
    script = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _snug snug "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf '%s\\n' "${COMPREPLY[@]}"
    """
    path = prefix / "share/bash-completion/completions/snug"
    return run("bash", "-c", script, path, *line.split(" "), env=env, cwd=env["HOME"]).stdout


def offered_by_fish(prefix, line, env):
    path = prefix / "share/fish/vendor_completions.d/snug.fish"
    script = "source $argv[1]; complete -C $argv[2] | cut -f 1"
    return run("fish", "--no-config", "-c", script, path, line, env=env, cwd=env["HOME"]).stdout


# zsh completes only on a terminal, so one presses Tab in another, which records the matches.
ZSH_KEYBOARD = r"""
    zmodload zsh/zpty
    export FUNCTIONS=$1 SETUP='
        fpath=($FUNCTIONS $fpath); autoload compinit; compinit -u -D
        compadd() {
            (( ${@[(I)-[OAD]]} )) || { local -a found; builtin compadd -O found "$@"
                print -rl -- $found >>$HOME/.offered }
            builtin compadd "$@"
        }
        leave() { exit }; comppostfuncs=(leave)'
    zpty shell zsh -f -i
    zpty -w shell 'eval $SETUP; print READY-$?'
    zpty -r shell seen '*READY-0*'
    zpty -w -n shell "$2"$'\t'
    while zpty -r shell seen; do :; done
    cat $HOME/.offered; rm $HOME/.offered
"""


def offered_by_zsh(prefix, line, env):
    path = prefix / "share/zsh/site-functions"
    return run("zsh", "-fc", ZSH_KEYBOARD, "zsh", path, line, env=env, cwd=env["HOME"]).stdout


@pytest.mark.parametrize(
    "shell",
    [
        offered_by_bash,
        pytest.param(offered_by_fish, marks=pytest.mark.slow),
        pytest.param(offered_by_zsh, marks=pytest.mark.slow),
    ],
)
def test_completion_offers_what_help_lists(prefix, tmp_path, shell):
    (tmp_path / AWKWARD / "models--some-org--a-model").mkdir(parents=True)
    env = {"HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / AWKWARD), "TERM": "vt100"}

    def offered(line):
        return set(shell(prefix, line, env).split())

    assert offered("snug se") == {"serve"}
    assert offered("snug ") >= set(commands())
    for command in commands():
        assert offered(f"snug {command} --") == flags_of(command) | {"--help"}

    assert offered("snug serve x --quantization ") == {"int4", "int8"}
    assert offered("snug serve x --port ") == set()
    assert offered("snug run some") == {"some-org/a-model"}


@pytest.mark.slow
def test_systemd_accepts_the_unit(prefix, tmp_path):
    """In a root of its own, so that the program is looked for as on a machine with the package."""
    shutil.copytree(prefix, tmp_path / "usr")
    units = tmp_path / "usr/lib/systemd/system"
    (units / "sysinit.target").write_text("[Unit]\n")

    result = run("systemd-analyze", "verify", "--man=no", f"--root={tmp_path}", "snug.service")
    assert result.stdout + result.stderr == ""


def test_the_example_config_plans(prefix, tiny, tmp_path):
    example = (prefix / "share/doc/snug/examples/snug.yaml").read_text()
    example = re.sub(r"model: .*", f"model: {tiny()}", example)
    (tmp_path / "snug.yaml").write_text(example)

    result = snug("plan", "--config", tmp_path / "snug.yaml", "--max-model-len", 512)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def from_clone(tmp_path_factory):
    """Installs the last commit in both ways, and then removes its checkout."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")

    folder = tmp_path_factory.mktemp("clone") / AWKWARD
    checkout = folder / "snug"
    run("git", "clone", "--quiet", ROOT, checkout)

    # Without optimization, which would take most of the time.
    make = ["make", "-C", checkout, "CMAKE_FLAGS=-DCMAKE_BUILD_TYPE=None"]
    run(*make, "install", f"PREFIX={folder / 'installed'}", env={"MAKEFLAGS": ""})
    shutil.copytree(folder / "installed", folder / "local")
    run(*make, "uninstall", env={"MAKEFLAGS": ""})

    run(*make, "deb", env={"MAKEFLAGS": ""})
    [package] = (checkout / "build").glob("snug_*.deb")
    package.rename(folder / "snug.deb")

    assert run("git", "-C", checkout, "status", "--porcelain").stdout == ""
    shutil.rmtree(checkout)
    return folder


def assert_serves(program, model, folder):
    model = shutil.copytree(model, folder / AWKWARD)
    messages = [{"role": "user", "content": "Hi"}]
    answers = []

    for options in [{}, {"program": program, "cwd": "/"}]:
        with Server(model, **options) as server:
            assert "<title>" in server.http.get("/").text
            answer = server.post("/v1/chat/completions", messages=messages, max_tokens=8, seed=1)
            answers.append(answer["choices"][0]["message"])
    assert answers[0] == answers[1]


@pytest.mark.slow
def test_installed_from_a_clone_it_serves(from_clone, tiny, tmp_path):
    assert_serves(from_clone / "local/bin/snug", tiny(), tmp_path)


@pytest.mark.slow
def test_uninstall_leaves_no_file(from_clone):
    assert not [path for path in (from_clone / "installed").rglob("*") if path.is_file()]


@pytest.mark.slow
def test_unpacked_from_the_package_it_serves(from_clone, tiny, tmp_path):
    """scripts/test-clean installs it in earnest, which is no thing to do to a user's machine."""
    package = from_clone / "snug.deb"
    run("apt-get", "install", "--simulate", "--no-install-recommends", package)
    run("dpkg-deb", "--extract", package, tmp_path / "root")

    needed = run("dpkg-deb", "--field", package, "Depends").stdout
    assert "libzmq5" in needed
    assert "mpi" not in needed
    assert (tmp_path / "root/usr/lib/snug/snug-mpi.so").exists()
    assert (tmp_path / "root/usr/lib/snug/snug-loopback.so").exists()
    assert (tmp_path / "root/usr/share/man/man1/snug.1.gz").exists()
    assert (tmp_path / "root/usr/share/zsh/vendor-completions/_snug").exists()
    assert_serves(tmp_path / "root/usr/bin/snug", tiny(), tmp_path)
