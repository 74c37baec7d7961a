"""A template or a conversation that asks too much gets an error, and the next one still renders."""

import pytest
from harness import MIB
from templating import Renderer

FOREVER = "{% for i in range(100000) %}{% for j in range(100000) %}BODY{% endfor %}{% endfor %}"
NAMESPACE = "{% set ns = namespace(x=[], y=[], s='a') %}"

STEPS = "too many steps"
DEPTH = "too deeply"
ROOM = "set aside"


def forever(body, setup=""):
    """Reading i and j keeps the loops from being cut short as idle."""
    return NAMESPACE + setup + FOREVER.replace("BODY", "{% set _ = i + j %}" + body)


def repeated(times, body):
    return NAMESPACE + f"{{% for i in range({times}) %}}{body}{{% endfor %}}"


DEEP_LISTS = repeated(50000, "{% set ns.x = [ns.x] %}{% set ns.y = [ns.y] %}")
WIDE_LISTS = repeated(80, "{% set ns.x = [ns.x, ns.x] %}{% set ns.y = [ns.y, ns.y] %}")
LONG_STRING = "{% set s = 'a' * 1000000 %}"

EXCESSES = {
    "loops": (forever(""), STEPS),
    "calls": (
        "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
        STEPS,
    ),
    "searching": (forever("{% set _ = 'a' * 20 + 'b' in s %}", LONG_STRING), STEPS),
    "copying": (forever("{% set _ = 'b' + s %}", LONG_STRING), STEPS),
    "comparing shared lists": (WIDE_LISTS + "{{ ns.x == ns.y }}", STEPS),
    "output": (forever("x" * 1000), ROOM),
    "doubling a string": (repeated(100, "{% set ns.s = ns.s + ns.s %}"), ROOM),
    "repeating a string": ("{{ 'ab' * 9223372036854775807 }}", ROOM),
    "repeating a list": ("{{ [1, 2] * 9223372036854775807 }}", ROOM),
    "padding": ("{{ '%2000000000d' % 1 }}", ROOM),
    "macro recursion": ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", DEPTH),
    "default recursion": ("{% macro f(x=f()) %}{% endmacro %}{{ f() }}", DEPTH),
    "loop recursion": ("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", DEPTH),
    "condition recursion": (
        NAMESPACE + "{% for x in range(9999) if not x or ns.x.last %}{% set ns.x = loop %}"
        "{% endfor %}",
        DEPTH,
    ),
    "map of map": ("{{ 'a' | map(*['map'] * 5000) | list }}", DEPTH),
    "nested formats": ("{{ ('{0:' * 5000 + '}' * 5000).format(1) }}", DEPTH),
    "printing a cycle": (NAMESPACE + "{% set ns.x = ns %}{{ ns }}", DEPTH),
    "printing deep lists": (DEEP_LISTS + "{{ ns.x }}", DEPTH),
    "deep JSON": (DEEP_LISTS + "{{ ns.x | tojson }}", DEPTH),
    "comparing deep lists": (DEEP_LISTS + "{{ ns.x < ns.y }}", DEPTH),
    "hashing deep tuples": (repeated(5000, "{% set ns.s = (ns.s,) %}") + "{{ {ns.s: 1} }}", DEPTH),
    "parentheses": ("{{ " + "(" * 100000, DEPTH),
    "arguments": ("{{ " + "f(x=" * 100000, DEPTH),
    "signs": ("{{ " + "-" * 100000 + "1 }}", DEPTH),
    "negations": ("{{ " + "not " * 100000 + "1 }}", DEPTH),
    "targets": ("{% for " + "(" * 100000, DEPTH),
    "blocks": ("{% if 1 %}" * 50000, DEPTH),
    "a chain": ("{{ 1" + " + 1" * 2000 + " }}", DEPTH),
    "many nodes": ("{{ 1 }}" * 100000, ROOM),
    "many names": ("".join(f"{{{{ x{at} }}}}" for at in range(3000)), "variables"),
    "a large file": ("x" * 2 * MIB, "over the limit"),
}


@pytest.fixture(scope="module")
def renderer():
    with Renderer() as running:
        yield running


@pytest.mark.parametrize(("source", "cause"), EXCESSES.values(), ids=EXCESSES)
def test_excess_is_an_error(renderer, source, cause):
    reply = renderer.render(source)
    assert cause in reply["error"]
    assert cause != ROOM or reply["kind"] == "no_room"
    assert renderer.render("{{ 1 + 1 }}")["prompt"] == "2"


@pytest.mark.parametrize(("opener", "closer"), [("[", "]"), ('{"a": ', "}")])
def test_deeply_nested_messages(renderer, opener, closer):
    def render(depth):
        messages = opener * depth + "1" + closer * depth
        return messages, renderer.send(f'{{"messages": {messages}}}')

    renderer.render("{{ messages | tojson }}")
    messages, reply = render(700)
    assert reply["prompt"] == messages

    _, reply = render(2040)
    assert "nested over" in reply["error"]


@pytest.mark.parametrize(
    ("source", "prompt"),
    [
        (
            repeated(100000, "{% set ns.s = ns.s + 'bc' ~ i % 10 %}") + "{{ ns.s | length }}",
            "300001",
        ),
        (repeated(20000, "{% set ns.x = ns.x + [i] %}") + "{{ ns.x | sum }}", "199990000"),
        (repeated(20000, "{% set ns.s = (i ~ ' a b' * 50).split() | join %}") + "ok", "ok"),
        (
            "{% set d = dict(range(16000) | batch(2)) %}"
            + repeated(100000, "{% set ns.s = d[15998 + i * 0] %}")
            + "{{ ns.s }}",
            "15999",
        ),
    ],
    ids=["appending to a string", "appending to a list", "temporaries", "a large dict"],
)
def test_long_loops_need_neither_quadratic_time_nor_their_garbage(renderer, source, prompt):
    assert renderer.render(source, workspace_bytes=4 * MIB).get("prompt") == prompt
