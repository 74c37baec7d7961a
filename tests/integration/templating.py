"""Renders a chat template twice: with snug, and with jinja2 as transformers sets it up."""

import functools
import json
import subprocess
import tempfile
from datetime import datetime
from pathlib import Path

import jinja2
import jinja2.ext
import jinja2.sandbox
from harness import driver

TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


class RaisedByTemplate(Exception):
    pass


class Generation(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("run_body"), [], [], body)

    def run_body(self, caller):
        return caller()


def raise_exception(message):
    raise RaisedByTemplate(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
ENVIRONMENT.filters["tojson"] = tojson
ENVIRONMENT.globals["raise_exception"] = raise_exception
ENVIRONMENT.globals["strftime_now"] = lambda format: datetime.now().strftime(format)

compile_reference = functools.lru_cache(ENVIRONMENT.from_string)


def reference(source, messages=(), tools=None, add_generation_prompt=False, variables=None):
    """The prompt, or the exception that jinja2 raised."""
    context = {
        "messages": list(messages),
        "tools": tools,
        "documents": None,
        "add_generation_prompt": add_generation_prompt,
    }
    try:
        return compile_reference(source).render(TOKENS | (variables or {}) | context)
    except Exception as problem:
        return problem


class Renderer:
    """The render_template driver, kept running."""

    def __enter__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.template = Path(self.folder.name) / "chat_template.jinja"
        self.config = Path(self.folder.name) / "tokenizer_config.json"
        self.config.write_text(json.dumps(TOKENS))
        self.process = subprocess.Popen(
            [driver("render_template")], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        return self

    def __exit__(self, failure, *_):
        self.process.communicate()
        self.folder.cleanup()
        assert failure or self.process.returncode == 0

    def send(self, line):
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()
        reply = self.process.stdout.readline()
        assert reply, "the driver crashed"
        return json.loads(reply)

    def load_and_render(self, files, messages=(), **request):
        files = {role: str(path) for role, path in files.items()}
        return self.send(json.dumps({"files": files, "messages": messages} | request))

    def render(self, source, **request):
        self.template.unlink(missing_ok=True)  # Overwriting would wait for the disk.
        self.template.write_bytes(source.encode())
        files = {"jinja": self.template, "tokenizer_config": self.config}
        return self.load_and_render(files, **request)

    def check(self, source, **request):
        """Asserts that snug does what jinja2 does, and returns what that is."""
        expected = reference(source, **request)
        reply = self.render(source, **request)
        if isinstance(expected, str) and reply.get("prompt") != expected:
            expected = reference(source, **request)  # The date may just have changed.

        assert agrees(reply, expected), f"{source[:2000]}\nsnug:   {reply}\njinja2: {expected!r}"
        return expected


def agrees(reply, expected):
    if isinstance(expected, str):
        return reply.get("prompt") == expected
    if isinstance(expected, RaisedByTemplate):
        return reply.get("kind") == "usage" and reply["error"].endswith(f": {expected}")
    return reply.get("kind") == "failed"
