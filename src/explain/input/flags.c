#include "explain/input/flags.h"

#include <ctype.h>

#include "base/scan.h"
#include "explain/input/shell.h"

const char *flags_spell(Reader *reader, Text name) {
    char *spelt = reader_take(reader, name.length + 1, 1);
    if (!spelt) return "";

    for (size_t i = 0; i < name.length; i++)
        spelt[i] = (char)(name.data[i] == '_' ? '-' : name.data[i]);
    spelt[name.length] = '\0';
    return spelt;
}

static bool is_flag(const char *word) {
    return word[0] == '-' && isalpha((unsigned char)word[word[1] == '-' ? 2 : 1]);
}

/* It matters only where the model follows one. */
static bool is_switch(const char *name) {
    return starts_as_listed(text_of(name), "enable- disable- no- skip- O0 O1 O2 O3") ||
           text_is_listed(text_of(name),
                          "enforce-eager trust-remote-code async-scheduling headless "
                          "language-model-only is-embedding serve");
}

static const char *model_flags(LaunchEngine engine) {
    switch (engine) {
    case LAUNCH_TUTEL: return "try-path";
    case LAUNCH_PARALLAX: return "model-path model-name m";
    default: return "model model-path model-tag";
    }
}

static LaunchFlag read_flag(Reader *reader, LaunchWords command, size_t at) {
    const char *word = command.items[at] + strspn(command.items[at], "-");
    size_t length = strcspn(word, "=");
    LaunchFlag flag = {flags_spell(reader, (Text){word, length}), NULL, at, at};

    if (word[length]) {
        flag.value = word + length + 1;
    } else if (at + 1 < command.count && !is_flag(command.items[at + 1]) && !is_switch(flag.name)) {
        flag.value_word = at + 1;
        flag.value = command.items[at + 1];
    }
    return flag;
}

void flags_warn_of_variable(Reader *reader, Launch *launch, const char *word) {
    Text name = shell_unset_variable(word);
    if (name.length == 0) return;

    words_add_once(reader, &launch->warnings,
                   reader_format(reader, "The input gives $%.*s no value; write one in its place.",
                                 (int)name.length, name.data));
}

size_t flags_read(Reader *reader, Launch *launch, size_t first) {
    LaunchWords command = launch->command;
    const char *model = NULL;
    size_t strays = 0;

    LaunchFlag *flags = reader_take(reader, command.count, sizeof *flags);
    if (!flags) return 0;
    size_t count = 0;

    for (size_t at = first; at < command.count; at++) {
        const char *word = command.items[at];
        const LaunchFlag *last = count > 0 ? &flags[count - 1] : NULL;
        flags_warn_of_variable(reader, launch, word);

        if (is_flag(word)) {
            flags[count++] = read_flag(reader, command, at);
        } else if (last && last->value_word == at) {
            continue;
        } else if (!model && (!last || !last->value || strchr(word, '/'))) {
            model = word;
        } else if (!last) {
            strays++;
        }
    }

    launch->flags = flags;
    launch->flag_count = count;

    const LaunchFlag *named = launch_flag(launch, model_flags(launch->engine));
    if (named && named->value) model = named->value;
    launch->model = model && model[0] && !strpbrk(model, "$<") ? model : NULL;
    return strays;
}

void flags_add_implied(Reader *reader, Launch *launch, const Launch *from) {
    LaunchFlag *flags = reader_take(reader, from->flag_count + launch->flag_count, sizeof *flags);
    if (!flags) return;
    size_t count = 0;

    for (size_t i = 0; i < from->flag_count; i++) {
        const LaunchFlag *flag = &from->flags[i];
        if (!launch_flag(launch, flag->name))
            flags[count++] = (LaunchFlag){flag->name, flag->value, LAUNCH_NO_WORD, LAUNCH_NO_WORD};
    }
    for (size_t i = 0; i < launch->flag_count; i++) flags[count++] = launch->flags[i];

    launch->flags = flags;
    launch->flag_count = count;
}
