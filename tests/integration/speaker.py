"""A model that says a chosen reply, in pieces that its vocabulary was built to have.

The last byte of the prompt is the cue that picks the reply.
"""

import itertools
import json

import anthropic
import tiny_models
from api_support import EOS, write_reciting_model

# As Qwen's is, but it refuses a late system message, and ends with the last message's last letter.
TEMPLATE = """
{%- if tools %}<tools>{{ tools | tojson }}</tools>{% endif %}
{%- for m in messages %}
{%- if m.role == "system" and not loop.first %}{{ raise_exception("a late system") }}{% endif %}
{{- "<|im_start|>" + m.role + "\n" }}
{%- if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}
{{- m.content }}
{%- for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}
{{- "<|im_end|>" }}
{%- endfor %}
{%- if add_generation_prompt %}{{ "<|im_start|>assistant" + (reasoning_effort or "") + "\n" }}
{%- if enable_thinking is false %}<think></think>
{%- else %}{{ messages[-1].content[-1:] }}{% endif %}
{%- endif %}"""

PLAIN, REASONS, CALLS, MALFORMED, MIXED, PATCHES, SEARCHES, LONG, ENDLESS = "ABCDEFGHI"
PATCH = '*** Begin\n"a" \\ 霓\n*** End'
REPLIES = {
    PLAIN: ["It is ", "21°", "C."],
    REASONS: ["<think>\nLet me", " see.\n</th", "ink>\n\nFour", "!!"],
    CALLS: [
        "<think>I need",
        " both.</think>Look",
        "ing.\n<tool_",
        'call>\n{"name": "weather", "arguments": {"city"',
        ': "Zürich"}}\n</tool_call>\n<tool_call>\n{"name": "wea',
        'ther", "arguments": {"city": "Oslo \\"N\\""}}\n</tool_call>',
    ],
    MALFORMED: ['<tool_call>{"name": ', "oops}</tool_call>"],
    MIXED: ['one<tool_call>{"name": "weather", "arguments": {}}</tool_call>two'],
    PATCHES: [
        '<tool_call>{"name": "apply_patch", "arguments": ',
        json.dumps({"input": PATCH}) + "}</tool_call>",
    ],
    SEARCHES: ['<tool_call>{"name": "mcp__docs__find", "arguments": {"q": 1}}</tool_call>'],
    LONG: [
        '<tool_call>{"name": "weather", "arguments": {"city": "',
        *(f"{index:02}" + "\\n" * 1000 for index in range(20)),
        '"}}</tool_call>',
    ],
    ENDLESS: ["on and ", "on and "],
}

WEATHER_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Zürich", "Oslo"]}},
    "required": ["city"],
    "additionalProperties": False,
}
CITIES = [{"city": "Zürich"}, {"city": 'Oslo "N"'}]


def add_tokens(folder, ids, special):
    path = folder / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    vocab, added = tokenizer["model"]["vocab"], tokenizer["added_tokens"]
    letters = list(vocab)

    vocab |= {token["content"]: token["id"] for token in added}
    for piece, token in ids.items():
        vocab["".join(letters[byte] for byte in piece.encode())] = token
        if piece in special:
            added.append(added[0] | {"id": token, "content": piece})
    path.write_text(json.dumps(tokenizer))


def write_speaker(folder, replies=REPLIES, template=TEMPLATE, special=()):
    """A piece has one successor, so it may not be in two replies."""
    pieces = dict.fromkeys(itertools.chain(*replies.values()))
    ids = {piece: token for token, piece in enumerate(pieces, start=EOS + 1)}
    config = tiny_models.CONFIGS["llama"] | {"vocab_size": 333, "max_position_embeddings": 65536}

    lines = [[ord(cue), *map(ids.get, reply)] for cue, reply in replies.items()]
    write_reciting_model(folder, config, lines)
    add_tokens(folder, ids, special)
    (folder / "chat_template.jinja").write_text(template)
    return folder


def anthropic_client(server, api_key="none"):
    return anthropic.Anthropic(
        base_url=server.url,
        api_key=api_key,
        max_retries=0,
        timeout=300,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


def named_events(content):
    """The data of each event, checking that its name is its type."""
    *events, rest = content.decode().split("\n\n")
    assert rest == ""

    parsed = []
    for event in events:
        name, data = event.split("\n")
        parsed.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {parsed[-1]['type']}"
    return parsed
