"""Seeded random templates against jinja2. SNUG_FUZZ_ROUNDS multiplies their number."""

import os
import random
import re

import pytest
from templating import Renderer, agrees, reference

ROUNDS = int(os.environ.get("SNUG_FUZZ_ROUNDS", "1"))

# Operands are variables, as jinja2 folds constants by rules that differ a little from its own.
VARIABLES = {
    **{f"n{at}": n for at, n in enumerate([0, 1, 2, 3, -1, -4, 10, True, 0.5, -2.25, 1e16, 3.0])},
    **{f"s{at}": s for at, s in enumerate(["", "a", " ", "Ab cß", " é🙂 a\n\nΣ<a ", "12", "k"])},
    **{f"l{at}": x for at, x in enumerate([[], [2, 1, 2], ["b", "A", "a"], [[1, 2], [0, "a"]]])},
    "l4": [{"k": 2, "a": "x"}, {"k": 1}],
    "d0": {},
    "d1": {"k": 1, "a": [None], "B": "é"},
    "nothing": None,
}

# In a form, N, S, L, D and B stand for an expression of that type, and A for one of any.
FORMS = {
    "N": """(N + N); (N - N); (N * N); (N / N); (N // N); (N % N); (N ** n2); (-N); N + N * N;
        (L|length); (S|length); (A|int); (A|float); (N|abs); (N|round(N)); (N|round(n1, 'ceil'));
        (L|sum); S.find(S); S.rfind(S, N); S.find(S, N, N); S.count(S, N); L.count(A); L.index(A);
        (S|wordcount); (S|int(N, n6))""",
    "S": """(S + S); (A ~ A); (S * n2); S[N]; S[N:N]; S[N:N:N]; S[::N]; (A|string); (A|upper);
        (S|title); (S|capitalize); (A|trim); S.strip(S); S.rstrip(); S.title(); S.swapcase();
        S.lower(); (S|replace(S, A)); S.replace(S, S, N); (L|join(S)); S.join(L); (A|tojson);
        (A|tojson(indent=N)); (A|tojson(true, sort_keys=true)); (S|indent(N, B, B)); (S|center(N));
        S.zfill(N); S.ljust(N); (S|truncate(n3, B, S, n0)); (S|reverse); (S|safe); (A|e);
        ('%s %r' % (A, A)); ('%5.2f|%-4d' % (N, N)); '{}{!r}'.format(A, A); S.removesuffix(S)""",
    "L": """[A, A]; (A, A); (L + L); (L * n2); L[N:N]; L[N:N:N]; (A|list); (L|sort(B, B));
        (L|sort(attribute=S)); (L|unique|list); (L|reverse|list); (L|select|list); S.split();
        S.split(S, N); S.rsplit(S, N); S.rsplit(none, N); S.splitlines(B); S.partition(S);
        S.rpartition(S); (L|map('string')|list); (L|map(attribute=S, default=A)|list);
        (L|reject('eq', A)|list); (L|selectattr(S, 'defined')|list); (L|batch(n2, A)|list);
        (L|slice(n3, A)|list); (D|dictsort); (D|items|list); D.keys(); D.values(); range(N, N, N);
        (L|groupby(n0))""",
    "D": "{S: A}; {A: A, A: A}; dict(D, k=A); dict(L)",
    "B": """(A == A); (N < N); (S >= S); (L <= L); (N < N != N); (A in L); (S in S); (A not in D);
        (not A); (A is string); (A is sequence); (A is iterable); (A is number); (A is defined);
        (N is odd); (N is divisibleby(N)); (S is lower); S.startswith(S); S.endswith(S, N, N);
        S.istitle(); S.isalnum(); S.isspace()""",
    "A": """(A or A); (A and A); (A if B else A); (A if B); L[N]; D[S]; D.k; D.get(A, A); (L|first);
        (L|last); (L|min); (L|max); (A|default(A, B)); nothing; missing""",
}


def expression(rng, kind, depth):
    if rng.random() < 0.04 or (kind == "A" and (depth == 0 or rng.random() < 0.7)):
        return expression(rng, rng.choice("NSLDBA"), depth)

    if depth == 0 or rng.random() < 0.15:
        names = [name for name in VARIABLES if name[0] == kind.lower()]
        return rng.choice(names or ["n0", "n7"])

    form = rng.choice(FORMS[kind].split(";")).strip()
    return re.sub(r"\b[NSLDBA]\b", lambda hole: expression(rng, hole.group(), depth - 1), form)


def random_expression(rng):
    return "{{ [" + expression(rng, rng.choice("NSSLLBA"), rng.randint(1, 3)) + "] }}"


# V is a variable, E an expression and BODY more statements.
STATEMENTS = [
    "{{ E }}",
    "{{ V }}",
    "{% set V = E %}",
    "{% set ns.x = E %}",
    "{% set V %}BODY{% endset %}",
    "{% if E %}BODY{% endif %}",
    "{% if E %}BODY{% elif E %}BODY{% else %}BODY{% endif %}",
    "{% for V in l1 %}BODY{% endfor %}",
    "{% for V in l1 if E %}BODY{% if E %}{% break %}{% endif %}{% else %}BODY{% endfor %}",
    "{% for V in l2 %}{% if E %}{% continue %}{% endif %}BODY{{ loop.revindex }}{% endfor %}",
    "{% with V = E %}BODY{% endwith %}",
    "{% filter upper %}BODY{% endfilter %}",
    "{% macro m(V=n3) %}BODY{% endmacro %}{% set V = E %}{{ m() }}{{ m(E) }}",
    "{% call(V) twice() %}BODY{% endcall %}",
    "{% generation %}BODY{% endgeneration %}",
    "{# note #}",
    "{% raw %} {{ r }} {% endraw %}",
]
SIMPLE_EXPRESSIONS = [
    "V",
    "V == n2",
    "V is defined",
    "(V ~ s1)[:9]",
    "ns.x",
    "not ns.x",
    "n0",
    "n3",
]
PRELUDE = (
    "{% set ns = namespace(x=0) %}{% macro twice() %}{{ caller(1) }}{{ caller(2) }}{% endmacro %}"
)


def statements(rng, depth):
    def fill(hole):
        if hole.group() == "BODY":
            return statements(rng, depth - 1)
        if hole.group() == "E":
            return re.sub(r"\bV\b", fill, rng.choice(SIMPLE_EXPRESSIONS))
        return rng.choice(["a", "b", "s1"])

    choices = STATEMENTS if depth > 0 else STATEMENTS[:4]
    forms = [rng.choice(choices) for _ in range(rng.randint(1, 3))]
    return re.sub(r"\b(V|E|BODY)\b", fill, "".join(forms))


def random_statements(rng):
    def spacing():
        return rng.choice(["", "", "", " ", "\n", "\n  ", "\t\r\n", "x", " x "])

    def sign():
        return rng.choice(["", "", "", "-", "+"])

    source = statements(rng, 2)
    source = re.sub(r"\{[{%#]", lambda opener: spacing() + opener.group() + sign(), source)
    source = re.sub(r"(?<! raw )[%#]\}", lambda closer: sign() + closer.group() + spacing(), source)
    return PRELUDE + source


def random_format(rng):
    def maybe(*choices):
        return rng.choice(["", *choices])

    value = rng.choice([name for name in VARIABLES if name[0] in "ns"])
    size = maybe("1", "7", "12") + maybe("", ".0", ".1", ".3", ".17")
    if rng.random() < 0.4:
        flags = maybe("-") + maybe("+", " ") + maybe("#") + maybe("0")
        return f"{{{{ '%{flags}{size}{rng.choice('srdxXoeEfgG')}' % {value} }}}}"

    flags = maybe("<", "é^", "*=", ">") + maybe("", "+", " ") + maybe("", "#") + maybe("", "0")
    return f"{{{{ '{{:{flags}{size}{maybe('', '', *'sdbxefg%')}}}'.format({value}) }}}}"


@pytest.mark.parametrize(
    ("generate", "count"),
    [(random_expression, 2000), (random_statements, 300), (random_format, 600)],
)
def test_random_templates(generate, count):
    rng = random.Random(generate.__name__)
    rendered = 0
    differences = []

    with Renderer() as renderer:
        for _ in range(count * ROUNDS):
            source = generate(rng)
            reply = renderer.render(source, variables=VARIABLES)
            if "not supported" in reply.get("error", "") or reply.get("kind") == "no_room":
                continue

            expected = reference(source, variables=VARIABLES)
            if " at 0x" in str(expected).lower():  # Python printed an object's address.
                continue

            rendered += isinstance(expected, str)
            if not agrees(reply, expected):
                differences.append(f"{source!r}\n  snug:   {reply}\n  jinja2: {expected!r}")

    assert not differences, "\n".join(sorted(differences, key=len)[:20])
    assert rendered > count * ROUNDS / 3
