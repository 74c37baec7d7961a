#include "text/reply/markers.h"

#define REASONING (AT_REASONING | IN_REASONING)
#define OUTSIDE_REASONING (AT_START | AT_TEXT | IN_TEXT | AFTER_CALL)
#define ANYWHERE (REASONING | OUTSIDE_REASONING)

static const Marker none[] = {{0}};

/* A model whose prompt opened the tag sometimes opens it again. */
static const Marker think_tags[] = {
    {"<think>", OPENS_REASONING, AT_START | AT_REASONING},
    {"</think>", CLOSES_REASONING, AT_START | REASONING},
    {0},
};

static const Marker mistral_think_tags[] = {
    {"[THINK]", OPENS_REASONING, AT_START | AT_REASONING},
    {"[/THINK]", CLOSES_REASONING, AT_START | REASONING},
    {0},
};

/* The prompt ends inside the first message's header. */
static const Marker harmony[] = {
    {"to=functions.", OPENS_MESSAGE, AT_START},
    {"<|start|>", OPENS_MESSAGE, ANYWHERE},
    {"<|channel|>", OPENS_MESSAGE, ANYWHERE},
    {"<|end|>", CLOSES_MESSAGE, ANYWHERE},
    {"<|call|>", CLOSES_MESSAGE, ANYWHERE},
    {"<|return|>", CLOSES_MESSAGE, ANYWHERE},
    {0},
};

static const Marker tool_call_tags[] = {
    {"<tool_call>", OPENS_CALL, OUTSIDE_REASONING},
    {"</tool_call>", FOLLOWS_CALL, AFTER_CALL},
    {0},
};

/* Qwen3-Coder often leaves out the outer tag. */
static const Marker qwen_xml[] = {
    {"<tool_call>", OPENS_CALL, OUTSIDE_REASONING},
    {"<function=", OPENS_CALL, OUTSIDE_REASONING},
    {"</function>", FOLLOWS_CALL, AFTER_CALL},
    {"</tool_call>", FOLLOWS_CALL, AFTER_CALL},
    {0},
};

static const Marker llama[] = {
    {"<|python_tag|>", OPENS_CALL, OUTSIDE_REASONING},
    {"{", OPENS_CALL, AT_START | AT_TEXT | AFTER_CALL},
    {";", FOLLOWS_CALL, AFTER_CALL},
    {0},
};

/* A list is read one element at a time, so that a broken one does not cost those before it. */
static const Marker mistral[] = {
    {"[TOOL_CALLS]", OPENS_CALL, OUTSIDE_REASONING},
    {"{", OPENS_CALL, AFTER_CALL},
    {",", FOLLOWS_CALL, AFTER_CALL},
    {"]", FOLLOWS_CALL, AFTER_CALL},
    {0},
};

static const Marker deepseek[] = {
    {DEEPSEEK_CALLS_OPEN DEEPSEEK_CALL_OPEN, OPENS_CALL, OUTSIDE_REASONING},
    {DEEPSEEK_CALL_OPEN, OPENS_CALL, OUTSIDE_REASONING},
    {"```" DEEPSEEK_CALL_CLOSE, FOLLOWS_CALL, AFTER_CALL},
    {DEEPSEEK_CALL_CLOSE, FOLLOWS_CALL, AFTER_CALL},
    {DEEPSEEK_CALLS_CLOSE, FOLLOWS_CALL, AFTER_CALL},
    {0},
};

const Marker *reasoning_markers(ReasoningStyle style) {
    static const Marker *const lists[] = {
        [REASONING_NONE] = none,
        [REASONING_THINK_TAGS] = think_tags,
        [REASONING_MISTRAL] = mistral_think_tags,
        [REASONING_HARMONY] = harmony,
    };
    return lists[style];
}

const Marker *call_markers(CallStyle style) {
    static const Marker *const lists[] = {
        [CALLS_HERMES] = tool_call_tags, [CALLS_QWEN_XML] = qwen_xml,
        [CALLS_LLAMA] = llama,           [CALLS_MISTRAL_LIST] = mistral,
        [CALLS_MISTRAL] = mistral,       [CALLS_GLM] = tool_call_tags,
        [CALLS_DEEPSEEK_V3] = deepseek,  [CALLS_DEEPSEEK_V3_1] = deepseek,
        [CALLS_HARMONY] = none, /* Its calls are messages. */
    };
    return lists[style];
}
