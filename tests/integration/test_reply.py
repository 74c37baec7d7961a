"""The parser of model output: against what real templates write, and however input is split."""

import json
import random
import subprocess

import pytest
from harness import ROOT, driver, shared
from templating import reference

PROPERTIES = {
    "city": {"type": "string"},
    "days": {"type": "integer"},
    "margin": {"type": ["number", "null"]},
    "exact": {"type": "boolean"},
    "tags": {"type": "array", "items": {"type": "string"}},
    "where": {"type": "object"},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "A tool.",
            "parameters": {"type": "object", "properties": PROPERTIES},
        },
    }
    for name in ("get_weather", "mcp__files.read-2")
]
STRINGS = [
    "Oslo",
    "",
    "42",
    "true",
    "None",
    '{"a": 1}',
    '"quoted"',
    "  naïve 日本語 🙂 ",
    "\n\tif a < b {\n\t\\n }\n\n",
    "</tool_call> <tool_call> </function> </think> [TOOL_CALLS] ``` \x01",
]

# The least of a template that shows each format.
FORMATS = {
    "hermes": "<tool_call> <think>",
    "qwen_xml": "<function= <parameter= <think>",
    "llama": "<|start_header_id|>",
    "mistral_list": "[TOOL_CALLS]",
    "mistral": "[TOOL_CALLS] [ARGS] [THINK]",
    "glm": "<arg_key> <think>",
    "deepseek_v3": "<｜tool▁call▁begin｜> ```json <think>",
    "deepseek_v3_1": "<｜tool▁call▁begin｜> <think>",
    "harmony": "<|channel|>",
}

# What each template's turns hold besides one call, and what stands before a turn.
IM_START = "<|im_start|>assistant\n"
LLAMA_START = "<|start_header_id|>assistant<|end_header_id|>\n\n"
TEMPLATES = {
    "Qwen-Qwen2.5-7B-Instruct": ("text calls", IM_START),
    "Qwen-Qwen3-0.6B": ("text calls reasoning", IM_START),
    "trl-qwen3": ("text calls reasoning", IM_START),
    "trl-qwen3_instruct_2507": ("text calls", IM_START),
    "Qwen3-Coder": ("text calls", IM_START),
    "Qwen3.5-4B": ("text calls reasoning", IM_START),
    "meta-llama-Llama-3.1-8B-Instruct": ("", LLAMA_START),
    "meta-llama-Llama-3.2-3B-Instruct": ("", LLAMA_START),
    "meta-llama-Llama-3.3-70B-Instruct": ("", LLAMA_START),
    "mistralai-Mistral-Nemo-Instruct-2407": ("calls", "[/INST]"),
    "Mistral-Small-3.2-24B-Instruct-2506": ("calls", "[/INST]"),
    "GLM-4.6": ("text calls reasoning", "<|assistant|>"),
    "GLM-4.7-Flash": ("text calls reasoning", "<|assistant|>"),
    "GLM-5.2": ("text calls reasoning", "<|assistant|>"),
    "trl-deepseekv3": ("text calls", "<｜Assistant｜>"),
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": ("calls", "<｜Assistant｜>"),
    "deepseek-ai-DeepSeek-V3.1": ("text calls", "<｜Assistant｜>"),
    "openai-gpt-oss-120b": ("reasoning", "Go.<|end|><|start|>assistant"),
}
END_TOKENS = ["<|im_end|>", "<|eot_id|>", "</s>", "<｜end▁of▁sentence｜>", "<|call|>", "<|return|>"]


@pytest.fixture(scope="module")
def ask():
    """Gives the driver's answer, once every split of the output has been seen to agree."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([driver("parse_reply")], **pipes) as process:

        def ask(template, output="", **request):
            request = {"template": template, "output": output, "tools": TOOLS, "seed": 1} | request
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            line = process.stdout.readline()
            assert line, f"the driver crashed on {output[:2000]!r}"
            answer = json.loads(line)
            assert answer["differing_splits"] == 0, output[:2000]
            return answer

        yield ask
    assert process.returncode == 0


def refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


def read(answer):
    """The parts, with each call checked and given as its name and arguments."""
    parts = iter(answer["parts"])
    result = []
    for kind, text in parts:
        if kind == "call":
            (second, arguments), (third, _) = next(parts), next(parts)
            assert (second, third) == ("arguments", "end")
            arguments = json.loads(arguments, parse_constant=refuse_constant)
            assert isinstance(arguments, dict)
            result.append(call(text, arguments))
        else:
            assert kind in ("text", "reasoning")
            result.append((kind, text))
    return result


def call(name, arguments):
    """Compared as text, since in Python True == 1."""
    return ("call", name, json.dumps(arguments))


def random_call(rng):
    values = {
        "city": rng.choice(STRINGS),
        "days": rng.choice([0, -3, 10**20]),
        "margin": rng.choice([0.5, 1e-9, None]),
        "exact": rng.choice([True, False]),
        "tags": rng.sample(STRINGS, rng.randrange(3)),
        "where": {"name": rng.choice(STRINGS), "at": [{}, None]},
    }
    keys = rng.sample(list(values), rng.randrange(4))
    return rng.choice(TOOLS)["function"]["name"], {key: values[key] for key in keys}


def random_turn(rng, name):
    """A template's source, a turn as the model would write it, and the parts that it holds."""
    source = shared(f"templates/{name}.jinja").read_text()
    abilities, start = TEMPLATES[name]
    message = {"role": "assistant", "content": ""}
    parts = []

    if "reasoning" in abilities and rng.random() < 0.7:
        thought = 'Hm, a < b.\n\nMaybe <tool_call>{"name": "get_weather"}</tool_call> ü'
        message["reasoning_content"] = message["thinking"] = thought
        parts.append(("reasoning", thought))

    calls = [random_call(rng) for _ in range(rng.randrange(4 if "calls" in abilities else 2))]
    if not calls or ("text" in abilities and rng.random() < 0.5):
        message["content"] = "Let me see:\n\n  <b>{x}</b> [1] 日本 <think> <tool"
        parts.append(("text", message["content"]))
    elif "deepseek" in name:
        message["content"] = None

    for tool, arguments in calls:
        parts.append(call(tool, arguments))
        if name == "trl-deepseekv3":
            arguments = json.dumps(arguments)
        function = {"name": tool, "arguments": arguments}
        entry = {"id": "abcdef123", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(entry)

    rendered = reference(source, [{"role": "user", "content": "Go."}, message], TOOLS)
    assert isinstance(rendered, str), rendered
    turn = rendered[rendered.rindex(start) + len(start) :].rstrip("\n")
    for token in END_TOKENS:
        turn = turn.removesuffix(token)
    return source, turn, parts


@pytest.mark.parametrize("name", TEMPLATES)
def test_what_a_template_writes_is_read_back(ask, name):
    rng = random.Random(name)
    for _ in range(30):
        source, turn, parts = random_turn(rng, name)
        assert read(ask(source, turn)) == parts, turn


@pytest.mark.parametrize("thinks", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        "Qwen-Qwen3-0.6B",
        "Qwen3.5-4B",
        "GLM-4.6",
        "GLM-4.7-Flash",
        "GLM-5.2",
        "HuggingFaceTB-SmolLM3-3B",
        "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B",
        "deepseek-ai-DeepSeek-V3.1",
    ],
)
def test_a_reply_starts_where_the_prompt_leaves_it(ask, name, thinks):
    source = shared(f"templates/{name}.jinja").read_text()
    messages = [{"role": "user", "content": "What is <think>"}]
    prompt = reference(source, messages, None, True, {"enable_thinking": thinks})

    opener = "" if prompt.rstrip().endswith("<think>") else "\n<think>\n"
    output = f"{opener}Hm.\n</think>\n\nYes." if thinks else "\nYes."
    expected = [("reasoning", "Hm.")] * thinks + [("text", "Yes.")]
    assert read(ask(source, output, prompt=prompt, tools=None)) == expected


def test_harmony_is_read_as_its_own_library_reads_it(ask):
    stored = json.loads((ROOT / "tests" / "data" / "harmony_cases.json").read_text())
    assert stored["cases"]

    for case in stored["cases"]:
        expected = []
        for channel, recipient, text in case["messages"]:
            kind = "reasoning" if channel == "analysis" else "text"
            # The library takes a final message's content type for a recipient.
            if recipient not in (None, "<|constrain|>json"):
                expected.append(call(recipient.removeprefix("functions."), json.loads(text)))
            elif expected and expected[-1][0] == kind:
                expected[-1] = (kind, expected[-1][1] + text)
            else:
                expected.append((kind, text))
        assert read(ask(FORMATS["harmony"], case["output"])) == expected


def mutate(rng, turn):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(turn) + 1)
        other = rng.randrange(len(turn) + 1)
        inserted = rng.choice(
            ["", rng.choice('{}[]"\\<>,: \né'), turn[other : other + 30], " " * 70]
        )
        turn = turn[:at] + inserted + turn[at + rng.choice([0, 1, 1, 12]) :]
    return turn


@pytest.mark.parametrize("name", TEMPLATES)
def test_damaged_output_is_never_lost_and_its_calls_are_valid(ask, name):
    rng = random.Random(name)
    for _ in range(60):
        source, turn, _ = random_turn(rng, name)
        turn = mutate(rng, turn) if rng.random() < 0.7 else turn[: rng.randrange(len(turn))]
        parts = read(ask(source, turn, seed=rng.randrange(1 << 30)))

        # Markup, ids and blanks may go. These are only ever in what the model meant to say.
        kept = json.dumps(parts, ensure_ascii=False)
        for word in ["Oslo", "Maybe", "Let me", "quoted", "margin"]:
            assert kept.count(word) == turn.count(word), turn


def forced(syntax, calls):
    written = [
        syntax["call_open"]
        + name
        + syntax["call_middle"]
        + json.dumps(value)
        + syntax["call_close"]
        for name, value in calls
    ]
    return syntax["calls_open"] + syntax["call_separator"].join(written) + syntax["calls_close"]


@pytest.mark.parametrize("template", FORMATS.values(), ids=FORMATS)
def test_a_forced_reply_is_read_back(ask, template):
    rng = random.Random(template)
    syntax = ask(template)["syntax"]
    reasoning = syntax["reasoning_open"] + "Hm." + syntax["reasoning_close"]
    starts = [("", [])] + [(reasoning, [("reasoning", "Hm.")])] * bool(syntax["reasoning_open"])

    for start, parts in starts:
        answer = '{"name": "Ann"}'
        output = start + syntax["answer_open"] + answer
        assert read(ask(template, output)) == [*parts, ("text", answer)]

        for _ in range(20):
            calls = [random_call(rng) for _ in range(rng.randint(1, 3))]
            expected = parts + [call(*each) for each in calls]
            assert read(ask(template, start + forced(syntax, calls))) == expected


def test_each_format_is_told_from_the_others(ask):
    assert len({json.dumps(ask(each)["syntax"]) for each in FORMATS.values()}) == len(FORMATS)


@pytest.mark.parametrize("template", FORMATS.values(), ids=FORMATS)
def test_a_call_that_cannot_be_given_is_text(ask, template):
    whole = forced(ask(template)["syntax"], [("get_weather", {"city": "Oslo"})])
    outputs = [whole[:end] for end in range(whole.index("get_weather"), whole.index("}") + 1)]
    for value in ["Oslo", "'Oslo'", "01", "1.", "NaN", '"\\x"', '"a\nb"', "[1,]", "[" * 5000]:
        outputs.append(whole.replace('"Oslo"', value))

    for output in outputs:
        assert read(ask(template, output)) == [("text", output)]
    assert read(ask(template, whole, tools=None)) == [("text", whole)]


@pytest.mark.parametrize("template", FORMATS.values(), ids=FORMATS)
def test_a_call_is_as_long_as_its_memory_allows(ask, template):
    syntax = ask(template)["syntax"]
    fits = ("get_weather", {"city": "x" * 250_000})
    answer = ask(template, forced(syntax, [fits]), max_tokens=1_000_000)
    assert read(answer) == [call(*fits)]
    assert answer["memory_bytes"] < 260 * 1024

    too_long = forced(syntax, [("get_weather", {"city": "x"})]).replace('"x"', f'"{"日" * 700}"')
    assert read(ask(template, too_long, max_tokens=10)) == [("text", too_long)]
    assert ask(template, max_tokens=1_000_000, tools=None)["memory_bytes"] < 4096


def xml_call(value):
    return f"<tool_call>\n<function=f>\n<parameter=x>\n{value}\n</parameter>\n</function>"


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ({"type": "string"}, "null", "null"),
        ({"type": "string"}, '\x01é"' * 2000, '\x01é"' * 2000),
        ({"type": "integer"}, " 7 ", 7),
        ({"type": "integer"}, "seven", "seven"),
        ({"type": "object"}, '{"a": ', '{"a": '),
        ({"type": "string", "nullable": True}, "None", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "7", "7"),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "null", None),
        ({"oneOf": [{"type": "string"}, {"type": "array"}]}, "[7]", [7]),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"const": "1"}, "1", "1"),
        ({"allOf": [{"$ref": "#/$defs/zip"}]}, "1234", "1234"),
        ({"$ref": "#/$defs/loop"}, "1234", 1234),
        ({}, "1.5", 1.5),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bare_value_takes_its_type_from_the_schema(ask, schema, written, value):
    definitions = {"zip": {"type": "string"}, "loop": {"anyOf": [{"$ref": "#/$defs/loop"}] * 9}}
    parameters = {"properties": {"x": schema}, "$defs": definitions}
    tools = [{"type": "function", "function": {"name": "f", "parameters": parameters}}]
    answer = ask(FORMATS["qwen_xml"], xml_call(written), tools=tools)
    assert read(answer) == [call("f", {"x": value})]


OBJECT = '{"name": "get_weather", "arguments": {}}'
CALL = call("get_weather", {})


@pytest.mark.parametrize(
    ("format", "output", "parts"),
    [
        ("hermes", f"<tool_call>{OBJECT}", [CALL]),
        ("hermes", '<tool_call>{"name": "other"}</tool_call>', [call("other", {})]),
        ("hermes", f"<tool_call>{OBJECT}</tool_call>\n\nDone.", [CALL, ("text", "Done.")]),
        ("hermes", f"<tool_call>{{<tool_call>{OBJECT}", [("text", "<tool_call>{"), CALL]),
        ("hermes", '<tool_call>{"name": "get_weather", "days": 1}', None),
        ("hermes", " \n Hello </think> \n", None),
        ("hermes", "<think>\nCut off </thi", [("reasoning", "Cut off </thi")]),
        ("hermes", "<think></think>\n\n    indented", [("text", "    indented")]),
        ("qwen_xml", "<function=get_weather>\n</function>\n</tool_call>", [CALL]),
        ("qwen_xml", f"<tool_call>{OBJECT}</tool_call>", [CALL]),
        ("qwen_xml", "<tool_call><function=f><parameter=x>1</function></tool_call>", None),
        ("glm", "<tool_call>f<arg_key>x</arg_key></tool_call>", None),
        ("qwen_xml", "<function=f><parameter=x>1<parameter=y>2</parameter></function>", None),
        (
            "glm",
            "<tool_call>f<arg_key>x</arg_key><arg_value>1<arg_key>y</arg_value></tool_call>",
            None,
        ),
        ("llama", f"<|python_tag|>{OBJECT}; {OBJECT}", [CALL, CALL]),
        ("llama", '{"name": "Ann", "parameters": {}}', None),
        ("llama", f"Such as {OBJECT}", None),
        ("llama", "<think>Not this model's tag.</think>", None),
        ("mistral", "[TOOL_CALLS]get_weather{}", [CALL]),
        ("mistral_list", f'[TOOL_CALLS] [{OBJECT}, {{"na', [CALL, ("text", ' {"na')]),
        ("harmony", "No header.", None),
        ("harmony", "<|channel|>analysis to=browser.open code<|message|>{}", None),
        (
            "harmony",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>fin",
            [("reasoning", "Hm.")],
        ),
    ],
)
def test_what_models_write_beside_their_templates(ask, format, output, parts):
    assert read(ask(FORMATS[format], output)) == (parts or [("text", output)])


def test_text_does_not_wait_for_the_end(ask):
    output = "A <tool_call> tag is" + " only mentioned." * 40
    assert ask(FORMATS["hermes"], output)["early_bytes"] == len(output)


def test_only_the_formats_special_tokens_are_markers(ask):
    markers = {
        "hermes": ["<think>", "</think>", "<tool_call>", "</tool_call>"],
        "llama": ["<|python_tag|>"],
        "mistral": ["[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]"],
        "glm": ["<tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"],
        "deepseek_v3": ["<｜tool▁calls▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"],
        "harmony": ["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"],
    }
    others = ["<|im_start|>", "<|endoftext|>", "</s>", "[INST]", "<|eom_id|>"]
    for format, tokens in markers.items():
        assert ask(FORMATS[format], special_tokens=tokens + others)["markers"] == tokens
