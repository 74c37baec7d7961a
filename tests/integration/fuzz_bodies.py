"""Valid requests to every route, each with what the model is to say."""

from schema_cases import INTEGER, STRING, record

CHAT, COMPLETIONS, RESPONSES, MESSAGES, COUNT, EMBEDDINGS, TOKENIZE, DETOKENIZE = "01234567"

SCHEMA = record(a=INTEGER, b=STRING | {"enum": ["x", "é"]})
ARGUMENTS = '{"a": 1, "b": "é"}'
HERMES = f'<think>Hm.</think>So.<tool_call>{{"name": "get", "arguments": {ARGUMENTS}}}</tool_call>'
DEEPSEEK = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>%s<｜tool▁call▁end｜><｜tool▁calls▁end｜>"

# In the order of the target's formats.
CALLS = [
    HERMES,
    "<tool_call>\n<function=get>\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>",
    f'<|python_tag|>{{"name": "get", "parameters": {ARGUMENTS}}}',
    f'[TOOL_CALLS][{{"name": "get", "arguments": {ARGUMENTS}}}]',
    f"[THINK]Hm.[/THINK][TOOL_CALLS]get[CALL_ID]a1[ARGS]{ARGUMENTS}",
    "<tool_call>get\n<arg_key>a</arg_key><arg_value>1</arg_value></tool_call>",
    DEEPSEEK % f"function<｜tool▁sep｜>get\n```json\n{ARGUMENTS}\n```",
    DEEPSEEK % f"get<｜tool▁sep｜>{ARGUMENTS}",
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
    f"<|channel|>commentary to=functions.get <|constrain|>json<|message|>{ARGUMENTS}",
]

HI = [{"role": "user", "content": "Hi"}]
GET = {"name": "get", "description": "Gets."}
TOOLS = [{"type": "function", "function": GET | {"parameters": SCHEMA, "strict": False}}]
SAMPLING = {"temperature": 0.5, "top_p": 0.9, "top_k": 5, "min_p": 0.1, "seed": 1, "n": 2}
SAMPLING |= {"presence_penalty": 1, "logit_bias": {"5": -100}, "min_tokens": 2, "max_tokens": 9}
SAMPLING |= {"stop": ["wor", "é"], "stop_token_ids": [33], "skip_special_tokens": False}


def chat():
    call = {"id": "c", "type": "function", "function": {"name": "get", "arguments": ARGUMENTS}}
    history = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        *HI,
        {"role": "assistant", "reasoning_content": "Hm.", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "1"},
    ]
    schema = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
    forced = {"type": "function", "function": {"name": "get"}}

    yield {"messages": history, "reasoning_effort": "low", "chat_template_kwargs": {"x": 1}}, "Hi"
    yield {"messages": HI, "logprobs": True, "top_logprobs": 2} | SAMPLING, "Hello world"
    yield {"messages": HI, "response_format": schema, "max_tokens": 40}, ARGUMENTS
    yield {"messages": HI, "tools": TOOLS, "tool_choice": forced, "max_tokens": 120}, HERMES
    yield {"messages": [*HI, {"role": "assistant", "content": "A"}]} | CONTINUE, "B"


CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}


def completions():
    yield {"prompt": ["a", "é🙂"], "echo": True, "logprobs": 2} | SAMPLING, "Hello world"
    yield {"prompt": [[1, 2], [256]], "ignore_eos": True, "max_tokens": 3}, "é"


def responses():
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "H"}]},
        {"type": "function_call", "call_id": "c", "name": "get", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "c", "output": "1"},
        {"type": "custom_tool_call", "call_id": "d", "name": "patch", "input": "x"},
        {"type": "custom_tool_call_output", "call_id": "d", "output": "done"},
    ]
    get = GET | {"type": "function", "parameters": SCHEMA}
    tools = [get, {"type": "custom", "name": "patch", "format": {"definition": "x"}}]
    tools += [{"type": "namespace", "name": "docs", "tools": [get]}]
    patch = '<tool_call>{"name": "patch", "arguments": {"input": "a\\n\\u00e9"}}</tool_call>'
    schema = {"format": {"type": "json_schema", "name": "s", "schema": SCHEMA}}

    yield {"input": items, "tools": tools, "instructions": "Go."}, HERMES + patch
    yield {"input": "Hi", "text": schema, "max_output_tokens": 40}, ARGUMENTS
    yield {"input": "Hi", "reasoning": {"effort": "low"}, "metadata": {"a": "b"}}, "Hello"


def messages():
    said = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "tool_use", "id": "c", "name": "get", "input": {"a": 1}},
    ]
    result = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "1"}]}
    history = [*HI, {"role": "assistant", "content": said}, {"role": "user", "content": [result]}]
    tools = {"tools": [GET | {"input_schema": SCHEMA}], "max_tokens": 120}
    schema = {"format": {"type": "json_schema", "schema": SCHEMA}}

    yield {"messages": history, "system": "Go.", "thinking": {"type": "enabled"}} | tools, HERMES
    yield {"messages": HI, "tool_choice": {"type": "any"}, "stop_sequences": ["}"]} | tools, HERMES
    yield {"messages": HI, "output_config": schema, "max_tokens": 40}, ARGUMENTS


def requests():
    """The target's two choices, a body and a reply."""
    routes = {CHAT: chat, COMPLETIONS: completions, RESPONSES: responses, MESSAGES: messages}
    for route, bodies in routes.items():
        for body, reply in bodies():
            yield route + "0", body, reply
            yield route + "0", body | {"stream": True}, reply

    for index, reply in enumerate(CALLS):
        streamed = {"stream": True, "stream_options": {"include_usage": True}} if index % 2 else {}
        yield f"{CHAT}{index}", {"messages": HI, "tools": TOOLS} | streamed, reply
        yield f"{CHAT}{index}", next(chat())[0] | {"tools": TOOLS}, reply.replace("1", "")

    yield COUNT + "0", next(messages())[0]
    yield EMBEDDINGS + "0", {"input": ["a", "b"], "dimensions": 2, "encoding_format": "base64"}
    yield EMBEDDINGS + "0", {"input": [1, 2, 3], "truncate_prompt_tokens": 2}
    yield TOKENIZE + "0", {"prompt": "abc é", "return_token_strs": True}
    yield TOKENIZE + "0", {"messages": HI, "tools": TOOLS}
    yield DETOKENIZE + "0", {"tokens": [195, 169, 256, 270, 255]}
