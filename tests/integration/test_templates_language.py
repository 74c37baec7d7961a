"""The Jinja language against jinja2: a table of cases, then numbers and characters in bulk."""

import math
import random
import struct
import unicodedata

import pytest
from harness import ROOT
from templating import Renderer

VARIABLES = {
    "text": "Grüße 🙂 an die Welt",
    "numbers": [3, 1, 4, 1, 5],
    "people": [
        {"name": "Zoë", "age": 30, "pets": ["cat"]},
        {"name": "al", "age": 25, "pets": []},
        {"name": "Bo", "age": 30},
    ],
}

LINES = (ROOT / "tests/data/template_cases.txt").read_text().split("\n")
CASES = {f"line {at}": line for at, line in enumerate(LINES, 1) if line and line[0] != "#"}


@pytest.fixture(scope="module")
def renderer():
    with Renderer() as running:
        yield running


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(renderer, case):
    result = renderer.check(case.removeprefix("! ").replace("¶", "\n"), variables=VARIABLES)
    assert isinstance(result, Exception) == case.startswith("! "), result


def check_each(renderer, expression, values):
    source = "{% for x in values %}{{ " + expression + " }}\n{% endfor %}"
    for start in range(0, len(values), 2000):
        result = renderer.check(source, variables={"values": values[start : start + 2000]})
        assert isinstance(result, str), result


def test_floats_print_as_in_python(renderer):
    rng = random.Random(1)
    values = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(3000)]
    values += [2.0**power for power in range(-1074, 1024)]
    values += [float(f"{digits}e{power}") for digits in (1, 15, 999) for power in range(-25, 25)]
    check_each(renderer, "x", list(filter(math.isfinite, values)))


def characters(categories):
    return [chr(code) for code in range(0x20000) if unicodedata.category(chr(code)) in categories]


def test_every_letter_changes_case_as_in_python(renderer):
    letters = characters({"Lu", "Ll", "Lt", "Nl"})
    check_each(renderer, "x.upper(), x.lower(), x.title(), x.swapcase()", letters)


def test_spaces_and_controls_are_classed_as_in_python(renderer):
    others = characters({"Zs", "Zl", "Zp", "Cc", "Cf", "Sk", "Pd"})
    check_each(renderer, "x, x.strip(), ('a' + x).splitlines(), x | tojson(true)", others)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("{% include 'other' %}", "tag 'include'"),
        ("{% extends 'other' %}", "tag 'extends'"),
        ("{% autoescape true %}{% endautoescape %}", "tag 'autoescape'"),
        ("{{ 'a' | wordwrap }}", "filter 'wordwrap'"),
        ("{% if true %}{{ 'a' | urlize }}{% endif %}", "filter 'urlize'"),
        ("{{ ['a'] | map('pprint') | list }}", "filter 'pprint'"),
        ("{{ 1 is prime }}", "test 'prime'"),
        ("{{ 'a'.encode() }}", "'encode'"),
        ("{{ lipsum() }}", "'lipsum'"),
        ("{{ 2 ** 64 }}", "64 bits"),
        ("{{ 99999999999999999999 }}", "64 bits"),
        ("{{ '\\N{BULLET}' }}", "\\N"),
        ("{{ '%s' | safe % '<' }}", "marked safe"),
        (
            "{% set ns = namespace() %}{% for x in [1] %}{% set ns.x = loop %}{% endfor %}"
            "{{ ns.x.index }}",
            "'loop' after",
        ),
        (
            "{% set ns = namespace() %}{% with %}{% macro f() %}{% endmacro %}{% set ns.f = f %}"
            "{% endwith %}{{ ns.f() }}",
            "'f' after",
        ),
    ],
)
def test_what_is_unsupported_is_refused_by_name_and_line(renderer, source, name):
    error = renderer.render("one\n{{- 'two\n' -}}\n" + source)["error"]
    assert name in error
    assert "not supported" in error
    assert "line 4:" in error


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ nobody.name }}", "'nobody' is undefined"),
        ("{{ people[0].job.title }}", "'dict object' has no attribute 'job'"),
        ("{{ numbers[7] + 1 }}", "list object has no element 7"),
        ("{{ numbers.pop() }}", "access to attribute 'pop' of 'list' object is unsafe"),
    ],
)
def test_undefined_values_explain_themselves_as_in_jinja2(renderer, source, message):
    assert message in str(renderer.check(source, variables=VARIABLES))
    assert message in renderer.render(source, variables=VARIABLES)["error"]
