#include "explain/input/logged.h"

#include "base/scan.h"
#include "explain/input/command.h"
#include "explain/input/flags.h"
#include "explain/input/secrets.h"
#include "explain/input/shell.h"

#define MEMBERS_BYTES_MAX (64 * KIB)
#define MEMBER_BYTES_MAX 2048

static const char MODEL_NAMES[] = "model model_tag model_path model_name";

typedef struct Setting {
    const char *names;
    const char *unset; /* The values that ask for nothing, besides None and False. */
} Setting;

static const Setting SETTINGS[] = {
    {"tensor_parallel_size pipeline_parallel_size data_parallel_size tp_size pp_size dp_size "
     "ep_size nnodes page_size decode_context_parallel_size",
     "1"},
    {"dtype kv_cache_dtype", "auto"},
    {"cpu_offload_gb node_rank base_gpu_id", "0 0.0"},
    {"port", "8000 30000"},
    {"max_model_len max_seq_len context_length gpu_memory_utilization mem_fraction_static "
     "max_num_seqs max_running_requests max_num_batched_tokens chunked_prefill_size "
     "max_total_tokens kv_cache_memory_bytes num_gpu_blocks_override cuda_graph_max_bs "
     "quantization revision enforce_eager disable_cuda_graph enable_expert_parallel "
     "enable_dp_attention enable_lora enable_torch_compile is_embedding trust_remote_code "
     "dist_init_addr speculative_algorithm speculative_draft_model_path",
     ""},
};

/* Copies one member without line breaks or loose blanks, and returns what follows its comma.
 * Returns NULL after the last. `value` is where the value starts in `out`, or 0. */
static const char *take_member(const char *at, const char *end, Buffer *out, size_t *value) {
    size_t depth = 0;
    char quote = 0;
    *value = 0;

    for (; at < end; at++) {
        char c = *at;
        if (c == '\n' || (c == ' ' && !quote)) continue;

        if (quote) {
            if (c == '\\' && at + 1 < end)
                c = *++at;
            else if (c == quote)
                quote = 0;
        } else if (c == '\'' || c == '"') {
            quote = c;
        } else if (strchr("([{<", c)) {
            depth++;
        } else if (strchr(")]}>", c) && depth-- == 0) {
            return NULL;
        } else if (c == ',' && depth == 0) {
            return at + 1;
        } else if ((c == '=' || c == ':') && *value == 0) {
            *value = out->length + 1;
        }
        buffer_add_char(out, c);
    }
    return NULL;
}

static Text unquoted(Text text) {
    bool is_quoted = text.length >= 2 && strchr("'\"", text.data[0]) &&
                     text.data[text.length - 1] == text.data[0];
    return is_quoted ? (Text){text.data + 1, text.length - 2} : text;
}

/* A value that the log cuts short runs on into the next line; an object has no spelling. */
static bool is_plain(Text value) {
    return unquoted(value).length != value.length ||
           (value.length > 0 && name_length(value, "._-+/") == value.length);
}

static const char *dict_as_json(Reader *reader, Text dict) {
    static const char *const SPELLINGS[][2] = {
        {"'", "\""}, {":True", ":true"}, {":False", ":false"}, {":None", ":null"}};
    char storage[MEMBER_BYTES_MAX];
    Buffer out = buffer_over(storage, sizeof storage);

    while (dict.length > 0) {
        Text from = {dict.data, 1};
        Text to = from;

        for (size_t i = 0; i < COUNT(SPELLINGS); i++) {
            if (!text_starts_with(dict, text_of(SPELLINGS[i][0]))) continue;
            from = text_of(SPELLINGS[i][0]);
            to = text_of(SPELLINGS[i][1]);
        }
        buffer_add(&out, to);
        dict = text_after(dict, from.length);
    }
    return reader_keep(reader, buffer_text(&out));
}

static void add_items(Reader *reader, LaunchWords *words, Text list) {
    char storage[MEMBER_BYTES_MAX];

    for (const char *at = list.data + 1; at;) {
        Buffer item = buffer_over(storage, sizeof storage);
        size_t ignored;
        at = take_member(at, list.data + list.length, &item, &ignored);
        words_add(reader, words, reader_keep(reader, unquoted(buffer_text(&item))));
    }
}

static void add_flag(Reader *reader, LaunchWords *words, Text name, Text value) {
    bool is_dict = starts_as_listed(value, "{") && text_ends_with(value, text_of("}"));
    bool is_list = starts_as_listed(value, "[") && text_ends_with(value, text_of("]"));
    bool has_objects = find_text(value, "(") || find_text(value, "<");
    if (text_is_listed(value, "None [] {} ''") ||
        !(is_dict || is_list ? !has_objects : is_plain(value)))
        return;

    const char *flag = text_is(name, "max_seq_len") ? "max-model-len" : flags_spell(reader, name);
    words_add(reader, words,
              reader_format(reader, text_is(value, "False") ? "--no-%s" : "--%s", flag));
    if (text_is_listed(value, "True False")) return;

    if (text_starts_with(value, text_of("torch."))) value = text_after(value, strlen("torch."));
    if (secret_is_named(name))
        words_add(reader, words, LAUNCH_SECRET);
    else if (is_dict)
        words_add(reader, words, dict_as_json(reader, value));
    else if (is_list)
        add_items(reader, words, value);
    else
        words_add(reader, words, reader_keep(reader, unquoted(value)));
}

static bool bears_on_memory(Text name, Text value) {
    for (size_t i = 0; i < COUNT(SETTINGS); i++)
        if (text_is_listed(name, SETTINGS[i].names))
            return !text_is(value, "False") && !text_is_listed(unquoted(value), SETTINGS[i].unset);
    return false;
}

static Launch build(Reader *reader, LaunchEngine engine, const char *model, LaunchWords flags) {
    Launch launch = {.engine = engine, .command = command_program(reader, engine)};
    size_t first_argument = launch.command.count;

    if (model && engine != LAUNCH_VLLM) words_add(reader, &launch.command, "--model-path");
    if (model) words_add(reader, &launch.command, model);
    words_add_all(reader, &launch.command, flags);

    launch.command = secrets_hide_all(reader, launch.command);
    flags_read(reader, &launch, first_argument);
    return launch;
}

static Launch read_members(Reader *reader, LaunchEngine engine, const char *at, bool are_given) {
    const char *end = at + strnlen(at, MEMBERS_BYTES_MAX);
    const char *model = NULL;
    LaunchWords flags = {0};
    char storage[MEMBER_BYTES_MAX];

    while (at) {
        Buffer member = buffer_over(storage, sizeof storage);
        size_t start;
        at = take_member(at, end, &member, &start);
        if (member.overflowed) continue;
        if (start == 0) break;

        Text name = unquoted((Text){storage, start - 1});
        Text value = text_after(buffer_text(&member), start);
        if (name.length == 0 || name_length(name, "_") != name.length) break;

        if (!text_is_listed(name, MODEL_NAMES)) {
            if (are_given || bears_on_memory(name, value)) add_flag(reader, &flags, name, value);
        } else if (!model && unquoted(value).length != value.length) {
            model = reader_keep(reader, unquoted(value));
        }
    }
    return build(reader, engine, model, flags);
}

Launch logged_given(Reader *reader, LaunchEngine engine, const char *members) {
    return read_members(reader, engine, members, true);
}

Launch logged_settings(Reader *reader, LaunchEngine engine, const char *members) {
    return read_members(reader, engine, members, false);
}
