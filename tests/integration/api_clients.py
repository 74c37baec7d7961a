"""The three conversation APIs behind one face, each through its official client, validating."""

import json
from dataclasses import dataclass, field
from typing import ClassVar

from api_support import official_client
from openai.lib.streaming.chat import ChatCompletionStreamState
from speaker import WEATHER_SCHEMA, anthropic_client


@dataclass
class Said:
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # Each is (name, arguments).
    ending: str = "stop"  # Or "calls" or "length".


class Client:
    """Keeps the history, in which it sends back whatever the server gave."""

    def __init__(self, server, streams, tools=("weather",)):
        self.server, self.streams, self.history = server, streams, []
        self.settings = {"model": "any", "tools": [self.tool(name) for name in tools]}

    def say(self, content, **settings):
        self.history.append({"role": "user", "content": content})
        return self.run(**settings)

    def answer_calls(self, result):
        assert len(set(self.call_ids)) == len(self.call_ids)
        self.history += self.results(result)
        return self.run()


class Chat(Client):
    LIMIT = "max_completion_tokens"
    NO_THINKING: ClassVar = {"reasoning_effort": "none"}
    REQUIRED = "required"
    ONE_CALL: ClassVar = {"parallel_tool_calls": False}

    def tool(self, name):
        return {"type": "function", "function": {"name": name, "parameters": WEATHER_SCHEMA}}

    def named(self, name):
        return {"type": "function", "function": {"name": name}}

    def formatted(self, schema):
        inner = {"name": "answer", "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": inner}}

    def results(self, result):
        return [{"role": "tool", "tool_call_id": id, "content": result} for id in self.call_ids]

    def fetch(self, **body):
        create = official_client(self.server).chat.completions.create
        if not self.streams:
            return create(**body)

        state = ChatCompletionStreamState()
        for chunk in create(stream=True, stream_options={"include_usage": True}, **body):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    def run(self, **settings):
        answer = self.fetch(messages=self.history, **self.settings | settings)
        message = answer.choices[0].message
        self.history.append(message.model_dump())

        usage, calls = answer.usage, message.tool_calls or []
        self.tokens = usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens
        self.call_ids = [call.id for call in calls]
        return Said(
            message.content or "",
            getattr(message, "reasoning_content", ""),
            [(call.function.name, json.loads(call.function.arguments)) for call in calls],
            answer.choices[0].finish_reason.removeprefix("tool_"),
        )


class Messages(Client):
    LIMIT = "max_tokens"
    NO_THINKING: ClassVar = {"thinking": {"type": "disabled"}}
    REQUIRED: ClassVar = {"type": "any"}
    ONE_CALL: ClassVar = {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}

    def tool(self, name):
        return {"name": name, "input_schema": WEATHER_SCHEMA}

    def named(self, name):
        return {"type": "tool", "name": name}

    def formatted(self, schema):
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}

    def results(self, result):
        blocks = [
            {"type": "tool_result", "tool_use_id": id, "content": result} for id in self.call_ids
        ]
        return [{"role": "user", "content": blocks}]

    def fetch(self, **body):
        messages = anthropic_client(self.server).messages
        if not self.streams:
            return messages.create(**body)
        with messages.stream(**body) as stream:
            return stream.get_final_message()

    def run(self, **settings):
        answer = self.fetch(
            messages=self.history, **self.settings | {"max_tokens": 2000} | settings
        )
        self.history.append({"role": "assistant", "content": answer.content})

        def blocks(kind):
            return [block for block in answer.content if block.type == kind]

        cached = answer.usage.cache_read_input_tokens
        self.tokens = answer.usage.input_tokens + cached, cached
        self.call_ids = [call.id for call in blocks("tool_use")]
        assert all(block.signature for block in blocks("thinking"))
        return Said(
            "".join(block.text for block in blocks("text")),
            "".join(block.thinking for block in blocks("thinking")),
            [(call.name, call.input) for call in blocks("tool_use")],
            {"end_turn": "stop", "tool_use": "calls", "max_tokens": "length"}[answer.stop_reason],
        )


class Responses(Client):
    LIMIT = "max_output_tokens"
    NO_THINKING: ClassVar = {"reasoning": {"effort": "none"}}
    REQUIRED = "required"
    ONE_CALL = Chat.ONE_CALL

    def tool(self, name):
        return {"type": "function", "name": name, "parameters": WEATHER_SCHEMA}

    def named(self, name):
        return {"type": "function", "name": name}

    def formatted(self, schema):
        return {"text": {"format": {"type": "json_schema", "name": "answer", "schema": schema}}}

    def results(self, result):
        return [
            {"type": "function_call_output", "call_id": id, "output": result}
            for id in self.call_ids
        ]

    def fetch(self, **body):
        responses = official_client(self.server).responses
        if not self.streams:
            return responses.create(**body)
        with responses.stream(**body) as stream:
            return list(stream)[-1].response

    def run(self, **settings):
        answer = self.fetch(input=self.history, **self.settings | settings)
        self.history += [item.to_dict() for item in answer.output]

        calls = [item for item in answer.output if item.type == "function_call"]
        thoughts = [item.content[0].text for item in answer.output if item.type == "reasoning"]
        self.tokens = answer.usage.input_tokens, answer.usage.input_tokens_details.cached_tokens
        self.call_ids = [call.call_id for call in calls]
        return Said(
            answer.output_text,
            "".join(thoughts),
            [(call.name, json.loads(call.arguments)) for call in calls],
            {"completed": "calls" if calls else "stop", "incomplete": "length"}[answer.status],
        )


CLIENTS = [Chat, Messages, Responses]
