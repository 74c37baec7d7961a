"""Token masks against jsonschema, in both directions, through drivers/text/follow_grammar.c."""

import json
import random
import subprocess

import pytest
from harness import driver, shared
from schema_cases import CASES, INTEGER, STRING, record, string, validator
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

SPECIAL = ["<eos>", "<|channel|>", "<|message|>", "<|end|>", "<|start|>", "[TOOL_CALLS]"]
MAY_REASON, IN_REASONING, PAST_REASONING = range(3)


def spellings(value):
    return [
        json.dumps(value),
        json.dumps(value, ensure_ascii=False, separators=(",", ":")),
        json.dumps(value, ensure_ascii=False, indent=2),
    ]


def train_tokenizer():
    """Its tokens run across quotes, brackets and characters, more than a real one's do."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=700, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    texts = [text for _, values in CASES.values() for value in values for text in spellings(value)]
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.add_tokens(["k>x", "k>{"])
    tokenizer.add_special_tokens([AddedToken(token, special=True) for token in SPECIAL])
    return tokenizer


def byte_values():
    """What each character of the byte-level alphabet stands for."""
    kept = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = [byte for byte in range(256) if byte not in kept]
    return {chr(byte): byte for byte in kept} | {chr(256 + i): b for i, b in enumerate(moved)}


class Masks:
    def __init__(self, process, tokenizer):
        self.process, self.tokenizer, self.bytes = process, tokenizer, byte_values()

    def ask(self, **request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def accepts(self, texts, **grammar):
        answer = self.ask(feed=[self.tokenizer.encode(text).ids for text in texts], **grammar)
        assert "error" not in answer, answer
        return answer["fed"]

    def draw(self, count, **grammar):
        answer = self.ask(walks=count, **grammar)
        assert "error" not in answer, answer
        spelled = ["".join(map(self.tokenizer.id_to_token, ids)) for ids in answer["walks"]]
        return [bytes(self.bytes[c] for c in text).decode() for text in spelled]


@pytest.fixture(scope="module")
def tokenizer_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("grammar") / "tokenizer.json"
    train_tokenizer().save(str(path))
    return path


@pytest.fixture
def masks(tokenizer_file):
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    sizes = [str(tokenizer.get_vocab_size()), str(tokenizer.token_to_id("<eos>"))]
    command = [driver("follow_grammar"), tokenizer_file, *sizes]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        yield Masks(process, tokenizer)
    assert process.returncode == 0


def is_valid(schema, text):
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        return False
    return validator(schema).is_valid(value)


@pytest.mark.parametrize("name", CASES)
def test_whatever_the_masks_allow_is_valid(masks, name):
    schema, _ = CASES[name]
    for text in masks.draw(40, schema=schema) + masks.draw(2, schema=schema, audit=True):
        assert is_valid(schema, text), text


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name][1]])
def test_valid_values_pass_and_broken_ones_do_not(masks, name):
    schema, values = CASES[name]
    texts = [text for value in values for text in spellings(value)]
    assert all(is_valid(schema, text) for text in texts)
    assert dict(zip(texts, masks.accepts(texts, schema=schema), strict=True)) == dict.fromkeys(
        texts, True
    )

    rng = random.Random(0)
    changed = []
    for text in rng.choices(texts, k=150):
        at = rng.randrange(len(text))
        changed.append(
            text[:at] + rng.choice(["", *'019-.e"\\a,:]}']) + text[at + rng.randrange(2) :]
        )
    broken = [text for text in changed if not is_valid(schema, text)]
    assert broken
    assert not any(masks.accepts(broken, schema=schema))


def test_numeric_bounds_are_exact(masks):
    rng = random.Random(0)
    values = [*range(-130, 131), *(n / 20 for n in range(-60, 61) if n % 20)]
    for _ in range(60):
        low, high = sorted(rng.sample(values, 2))
        schema = {
            "type": rng.choice(["integer", "number"]),
            rng.choice(["minimum", "exclusiveMinimum"]): low,
            rng.choice(["maximum", "exclusiveMaximum"]): high,
        } | rng.choice([{}, {}, {"multipleOf": 7}])

        expected = list(map(validator(schema).is_valid, values))
        if any(expected):
            assert masks.accepts(map(str, values), schema=schema) == expected, schema


def test_an_exponent_cannot_cross_a_distant_bound(masks):
    texts = ["1", "2e86", "-2e86"]
    assert masks.accepts(texts, schema={"type": "number"}) == [True, True, True]
    assert masks.accepts(texts[:2], schema={"maximum": 1e19}) == [True, False]
    assert masks.accepts(texts[::2], schema={"minimum": -1e30}) == [True, False]
    assert masks.accepts(["1", "1e+20"], schema={"enum": [1, 1e20], "maximum": 1e19}) == [
        True,
        False,
    ]


def test_json_object_is_any_object(masks):
    assert all(isinstance(json.loads(text), dict) for text in masks.draw(50))
    assert masks.accepts(['{"a":[{}]}', "[]", "1", "{} ", ""]) == [True] + [False] * 4


def test_blanks_and_nesting_are_bounded(masks):
    texts = ["[" + " " * 40 + "]", "[" + " " * 41 + "]", "[\n\n]", "[\n\n\n]"]
    texts += ["[" * depth + "]" * depth for depth in (64, 65)]
    assert masks.accepts(texts, schema={}, audit=True) == [True, False] * 3


def test_a_level_is_entered_only_if_it_can_be_finished(masks):
    schema = record([], deeper=record(needed={"$ref": "#"}))
    texts = ['{"deeper":{"needed":' * pairs + "{}" + "}}" * pairs for pairs in (31, 32)]
    assert masks.accepts(texts, schema=schema) == [True, False]


def test_strings_hold_whole_characters_and_no_special_tokens(masks):
    texts = [r'"\ud83d\uDE00"', r'"\ud83d"', r'"\ude00"', r'"\ud83d\u0041"', '"\t"', '"<|end|>"']
    assert masks.accepts(texts, schema=STRING) == [True] + [False] * 5


def test_another_property_cannot_take_a_listed_name(masks):
    schema = record([], a=INTEGER) | {"additionalProperties": STRING}
    texts = ['{"b":""}', '{"a":""}', r'{"\u0061":""}', '{"a":1,"a":""}']
    assert masks.accepts(texts, schema=schema) == [True, False, False, False]


def nested(depth):
    return record([], a=nested(depth - 1)) if depth else {}


REFUSALS = [
    (record(a={"items": {"uniqueItems": True}}), '"uniqueItems" at #/properties/a/items cannot'),
    ({"anyOf": [{}, {"not": STRING}]}, '"not" at #/anyOf/1 cannot'),
    ({"$ref": "#/$defs/a", "$defs": {"a": {"if": {}}}}, '"if" at #/$defs/a cannot'),
    ({"patternProperties": {"a": {}}}, '"patternProperties" at # cannot'),
    ({"oneOf": [INTEGER, {"type": "number"}]}, '"oneOf" at # cannot'),
    ({"oneOf": [record(a=INTEGER), record(b=INTEGER)]}, '"oneOf" at # cannot'),
    ({"multipleOf": 0.1}, '"multipleOf" at # cannot'),
    ({"enum": [[1]], "minItems": 2}, '"minItems" at # cannot'),
    (string(format="regex"), '"format" at # cannot'),
    ({"oneOf": [record(a={"const": c}) for c in "xyx"]}, '"oneOf" at # cannot'),
    ({"oneOf": [record(a={"const": "x"}), record(b={"const": "y"})]}, '"oneOf" at # cannot'),
    ({"oneOf": [record(a={"const": c}) | {"type": ["object", "null"]} for c in "xy"]}, "oneOf"),
    (string(pattern=r"(a)\1"), "back-reference"),
    (string(pattern="a(?=b)"), "lookahead"),
    (string(pattern="(a"), "malformed"),
    (string(pattern="[b-a]"), "malformed"),
    (string(pattern="(a{99}){99}"), "too large"),
    (string(pattern="a.{20}$"), "too many states"),
    ({"$ref": "other.json"}, '"$ref" at # cannot'),
    ({"$ref": "#"}, "circle"),
    ({"type": "int"}, '"type" at # must be'),
    ({"required": "a"}, '"required" at # must be an array'),
    ({"maxLength": -1}, '"maxLength" at # must be'),
    ({"properties": {"a": 1}}, '"properties" at # must'),
    ([], "must be an object"),
    (False, "no value"),
    ({"enum": []}, "no value"),
    (record(a={"$ref": "#"}), "no value"),
    (INTEGER | {"minimum": 0.1, "maximum": 0.9}, "no value"),
    (string(pattern="^(ab)*$", minLength=3, maxLength=3), "no value"),
    ({"anyOf": [{"const": i} for i in range(300)]}, "over 256 alternatives"),
    ({"enum": [f"{i:0100}" for i in range(6000)]}, "too large"),
    ({"allOf": [{"anyOf": [{"minimum": i}, {"maximum": i}] * 4} for i in range(7)]}, "too large"),
    (nested(100), "levels deep"),
]


@pytest.mark.parametrize(("schema", "message"), REFUSALS, ids=range(len(REFUSALS)))
def test_only_a_tool_that_is_not_strict_escapes_a_refusal(masks, schema, message):
    assert message in masks.ask(schema=schema)["error"]

    for text in masks.draw(3, tools=[{"name": "f", "parameters": schema}]):
        assert isinstance(json.loads(text.strip().removeprefix("f")), dict)


def test_a_tool_that_is_not_strict_keeps_what_can_be_enforced(masks):
    schema = record(a={"type": "array", "items": INTEGER, "uniqueItems": True})
    tool = {"name": "f", "parameters": schema}
    assert masks.accepts(['f{"a":[1,1]}', 'f{"a":[""]}', "f{}"], tools=[tool]) == [
        True,
        False,
        False,
    ]
    assert 'tool "f": "uniqueItems" at' in masks.ask(tools=[tool | {"strict": True}])["error"]


TOOLS = [{"name": "get", "parameters": record(a=INTEGER)}, {"name": "get_all"}]


def template(name):
    return shared(f"templates/{name}.jinja").read_text()


def hermes(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def test_calls_follow_free_reasoning(masks):
    grammar = {"tools": TOOLS, "template": template("Qwen-Qwen3-0.6B"), "audit": True}
    call, other = hermes("get", '{"a": 1}'), hermes("get_all", "{}")
    thought = 'any "text" </thin<</think>\n\n'

    assert all(masks.accepts([call, other, "<think>" + thought + call], **grammar))
    wrong = [hermes("get", "{}"), hermes("got", "{}"), "Hi", "<think>", call + "\n" + other]
    assert not any(masks.accepts(wrong, **grammar))
    assert all(masks.accepts([call + "\n" + other], parallel=True, **grammar))
    assert all(masks.accepts([call, '{"b":2}'], answers=True, **grammar))

    texts = [thought + call, call]
    assert masks.accepts(texts, start=IN_REASONING, **grammar) == [True, False]
    assert masks.accepts(texts, start=PAST_REASONING, **grammar) == [False, True]


def test_special_tokens_spell_markers(masks):
    thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
    answer = "<|channel|>final<|message|>{}"
    grammar = {"template": template("openai-gpt-oss-120b"), "audit": True}
    assert masks.accepts([thought + answer, answer, thought, "{}"], **grammar) == [
        True,
        True,
        False,
        False,
    ]


DEEPSEEK = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>get<｜tool▁sep｜>%s<｜tool▁call▁end｜>"  # noqa: RUF001

# What tells a template's format, and a call in it.
CALLS = {
    "<think>": hermes("get", "%s"),
    "<function= <parameter=": "<tool_call>\n<function=get>\n%s\n</function>\n</tool_call>",
    "<|start_header_id|>": '<|python_tag|>{"name": "get", "parameters": %s}',
    "[TOOL_CALLS]": '[TOOL_CALLS][{"name": "get", "arguments": %s}]',
    "[TOOL_CALLS] [ARGS]": "[TOOL_CALLS]get[ARGS]%s",
    "<arg_key>": "<tool_call>get\n%s</tool_call>",
    DEEPSEEK: DEEPSEEK + "<｜tool▁calls▁end｜>",  # noqa: RUF001
    "<|channel|>": "<|channel|>commentary to=functions.get <|constrain|>json<|message|>%s",
}


@pytest.mark.parametrize(("source", "call"), CALLS.items(), ids=range(len(CALLS)))
def test_free_text_is_held_to_a_strict_tool_once_it_calls(masks, source, call):
    tools = [TOOLS[0] | {"strict": True}, {"name": "got", "parameters": record(a=INTEGER)}]
    grammar = {"tools": tools, "free": True, "template": source, "audit": True}

    right, wrong = call % '{"a": 1}', call % '{"a": "1"}'
    assert all(masks.accepts(["", "Hi {", right, "Hm " + right], **grammar))
    assert all(masks.accepts([wrong.replace("get", "got")], **grammar))
    assert not any(masks.accepts([wrong, "Hm " + wrong, right.replace("get", "gut")], **grammar))


def test_reasoning_may_mention_a_call_before_a_strict_one(masks):
    tools = [TOOLS[0] | {"strict": True}]
    grammar = {"tools": tools, "free": True, "template": "<think>", "audit": True}
    endings = ["Hi", hermes("get", '{"a": 1}'), hermes("get", "{}")]
    texts = ["<think>a <tool_call>?</think>" + ending for ending in endings]
    assert masks.accepts(texts, **grammar) == [True, True, False]
