#include "text/reply/format.h"

#include "base/scan.h"
#include "text/reply/markers.h"
#include "text/reply/take.h"

static CallStyle call_style_of(Text source) {
    if (text_contains(source, "<|channel|>")) return CALLS_HARMONY;
    if (text_contains(source, "<arg_key>")) return CALLS_GLM;
    if (text_contains(source, "<function=") && text_contains(source, "<parameter="))
        return CALLS_QWEN_XML;

    if (text_contains(source, "[TOOL_CALLS]"))
        return text_contains(source, "[ARGS]") ? CALLS_MISTRAL : CALLS_MISTRAL_LIST;
    if (text_contains(source, DEEPSEEK_CALL_OPEN))
        return text_contains(source, "```json") ? CALLS_DEEPSEEK_V3 : CALLS_DEEPSEEK_V3_1;

    bool is_llama =
        text_contains(source, "<|start_header_id|>") && !text_contains(source, "<tool_call>");
    return is_llama ? CALLS_LLAMA : CALLS_HERMES;
}

static ReasoningStyle reasoning_style_of(Text source) {
    if (text_contains(source, "<|channel|>")) return REASONING_HARMONY;
    if (text_contains(source, "[THINK]")) return REASONING_MISTRAL;
    if (text_contains(source, "<think>") || text_contains(source, "</think>"))
        return REASONING_THINK_TAGS;
    return REASONING_NONE;
}

ReplyFormat reply_format_of_template(Text source) {
    return (ReplyFormat){call_style_of(source), reasoning_style_of(source)};
}

ReplyStart reply_start_after(ReplyFormat format, Text prompt) {
    if (format.reasoning == REASONING_NONE) return REPLY_PAST_REASONING;

    ReplySyntax syntax = reply_syntax(format);
    prompt = text_trim_blanks(prompt);
    if (text_ends_with(prompt, text_of(syntax.reasoning_open))) return REPLY_IN_REASONING;

    bool is_closed = format.reasoning != REASONING_HARMONY &&
                     text_ends_with(prompt, text_of(syntax.reasoning_close));
    return is_closed ? REPLY_PAST_REASONING : REPLY_MAY_REASON;
}

/* A tokenizer may make a special token of any tag, or of a part of one. */
bool reply_is_marker(ReplyFormat format, Text special_token) {
    static const char *const tags[] = {
        [CALLS_HERMES] = "<tool_call></tool_call>",
        [CALLS_QWEN_XML] = "<tool_call></tool_call><function=</function><parameter=</parameter>",
        [CALLS_LLAMA] = "<|python_tag|>",
        [CALLS_MISTRAL_LIST] = "[TOOL_CALLS]",
        [CALLS_MISTRAL] = "[TOOL_CALLS][CALL_ID][ARGS]",
        [CALLS_GLM] = "<tool_call></tool_call><arg_key></arg_key><arg_value></arg_value>",
        [CALLS_DEEPSEEK_V3] = DEEPSEEK_TAGS,
        [CALLS_DEEPSEEK_V3_1] = DEEPSEEK_TAGS,
        [CALLS_HARMONY] = "<|constrain|><|message|>",
    };
    for (const Marker *marker = reasoning_markers(format.reasoning); marker->text; marker++)
        if (text_is(special_token, marker->text)) return true;

    Text all = text_of(tags[format.calls]);
    return memmem(all.data, all.length, special_token.data, special_token.length) != NULL;
}

static const ReplySyntax call_syntaxes[] = {
    [CALLS_HERMES] = {.call_open = "<tool_call>\n{\"name\": \"",
                      .call_middle = "\", \"arguments\": ",
                      .call_close = "}\n</tool_call>",
                      .call_separator = "\n"},
    [CALLS_QWEN_XML] = {.call_open = "<tool_call>\n<function=",
                        .call_middle = ">\n",
                        .call_close = "\n</function>\n</tool_call>",
                        .call_separator = "\n"},
    [CALLS_LLAMA] = {.call_open = "{\"name\": \"",
                     .call_middle = "\", \"parameters\": ",
                     .call_close = "}",
                     .call_separator = "; "},
    [CALLS_MISTRAL_LIST] = {.calls_open = "[TOOL_CALLS][",
                            .call_open = "{\"name\": \"",
                            .call_middle = "\", \"arguments\": ",
                            .call_close = "}",
                            .call_separator = ", ",
                            .calls_close = "]"},
    [CALLS_MISTRAL] = {.call_open = "[TOOL_CALLS]", .call_middle = "[ARGS]"},
    [CALLS_GLM] = {.call_open = "<tool_call>", .call_middle = "\n", .call_close = "</tool_call>"},
    [CALLS_DEEPSEEK_V3] = {.calls_open = DEEPSEEK_CALLS_OPEN,
                           .call_open = DEEPSEEK_CALL_OPEN "function" DEEPSEEK_SEPARATOR,
                           .call_middle = "\n```json\n",
                           .call_close = "\n```" DEEPSEEK_CALL_CLOSE,
                           .call_separator = "\n",
                           .calls_close = DEEPSEEK_CALLS_CLOSE},
    [CALLS_DEEPSEEK_V3_1] = {.calls_open = DEEPSEEK_CALLS_OPEN,
                             .call_open = DEEPSEEK_CALL_OPEN,
                             .call_middle = DEEPSEEK_SEPARATOR,
                             .call_close = DEEPSEEK_CALL_CLOSE,
                             .calls_close = DEEPSEEK_CALLS_CLOSE},
    [CALLS_HARMONY] = {.call_open = "<|channel|>commentary to=functions.",
                       .call_middle = " <|constrain|>json<|message|>",
                       .call_separator = "<|end|><|start|>assistant"},
};

static const char *const call_signs[] = {
    [CALLS_HERMES] = "<tool_call>",
    [CALLS_QWEN_XML] = "<tool_call>",
    [CALLS_LLAMA] = "<|python_tag|>",
    [CALLS_MISTRAL_LIST] = "[TOOL_CALLS]",
    [CALLS_MISTRAL] = "[TOOL_CALLS]",
    [CALLS_GLM] = "<tool_call>",
    [CALLS_DEEPSEEK_V3] = DEEPSEEK_CALLS_OPEN,
    [CALLS_DEEPSEEK_V3_1] = DEEPSEEK_CALLS_OPEN,
    [CALLS_HARMONY] = "to=functions.",
};

static const ReplySyntax reasoning_syntaxes[] = {
    [REASONING_NONE] = {0},
    [REASONING_THINK_TAGS] = {.reasoning_open = "<think>", .reasoning_close = "</think>"},
    [REASONING_MISTRAL] = {.reasoning_open = "[THINK]", .reasoning_close = "[/THINK]"},
    [REASONING_HARMONY] = {.reasoning_open = "<|channel|>analysis<|message|>",
                           .reasoning_close = "<|end|><|start|>assistant",
                           .answer_open = "<|channel|>final<|message|>"},
};

static const char *or_empty(const char *literal) {
    return literal ? literal : "";
}

ReplySyntax reply_syntax(ReplyFormat format) {
    const ReplySyntax *reasoning = &reasoning_syntaxes[format.reasoning];
    const ReplySyntax *calls = &call_syntaxes[format.calls];

    return (ReplySyntax){
        .reasoning_open = or_empty(reasoning->reasoning_open),
        .reasoning_close = or_empty(reasoning->reasoning_close),
        .answer_open = or_empty(reasoning->answer_open),
        .calls_open = or_empty(calls->calls_open),
        .call_open = calls->call_open,
        .call_middle = calls->call_middle,
        .call_close = or_empty(calls->call_close),
        .call_separator = or_empty(calls->call_separator),
        .calls_close = or_empty(calls->calls_close),
        .call_sign = call_signs[format.calls],
        .has_parallel_calls = format.calls != CALLS_LLAMA && format.calls != CALLS_HARMONY,
    };
}
