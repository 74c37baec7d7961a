"""Writes tests/data/harmony_cases.json: replies, and what openai-harmony reads in them.

Needs openai-harmony, which the tests themselves do not. It downloads its vocabulary, unless
TIKTOKEN_ENCODINGS_BASE names a folder that holds o200k_base.tiktoken:

    python tools/make_harmony_cases.py
"""

import itertools
import json
from importlib.metadata import version
from pathlib import Path

from openai_harmony import HarmonyEncodingName, Message, Role, load_harmony_encoding

OUT = Path(__file__).resolve().parents[1] / "tests" / "data" / "harmony_cases.json"
ARGUMENTS = '{"city": "Zürich <|x|> to=me", "where": {"at": [1, null]}}'
START = "<|start|>assistant"

# Headers that the library reads, but does not write.
OTHER_CALL_HEADERS = [
    "<|channel|>commentary to=functions.get_weather <|constrain|>json",
    "<|channel|>commentary to=functions.get_weather<|constrain|>json",
    "<|channel|>commentary to=functions.get_weather",
    "<|channel|>analysis to=functions.get_weather code",
]


def message(channel: str, text: str) -> Message:
    return Message.from_role_and_content(Role.ASSISTANT, text).with_channel(channel)


def tool_call() -> Message:
    return message("commentary", ARGUMENTS).with_recipient("functions.get_weather")


def main() -> None:
    encoding = load_harmony_encoding(HarmonyEncodingName.HARMONY_GPT_OSS)

    def write(each: Message) -> str:
        return str(encoding.decode(encoding.render(each)))

    thought = write(message("analysis", "\n They want to=know {this}. \n"))
    beginnings = ["", thought, thought + write(message("commentary", "I will look. "))]
    endings = [
        write(message("final", "\n  Sunny, 21 °C <b>.\n")),
        write(message("final", ARGUMENTS).with_content_type("<|constrain|>json")),
        write(tool_call()),
        write(tool_call().with_content_type("<|constrain|>json")),
        *(f"{START}{header}<|message|>{ARGUMENTS}<|call|>" for header in OTHER_CALL_HEADERS),
    ]

    cases = []
    for beginning, ending in itertools.product(beginnings, endings):
        output = (beginning + ending).removeprefix(START)
        tokens = encoding.encode(output, allowed_special="all")
        read = encoding.parse_messages_from_completion_tokens(tokens, Role.ASSISTANT)
        messages = [[each.channel, each.recipient, each.content[0].text] for each in read]
        cases.append(json.dumps({"output": output, "messages": messages}, ensure_ascii=False))

    lines = ",\n".join(cases)
    OUT.write_text(f'{{"openai_harmony": "{version("openai-harmony")}", "cases": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
