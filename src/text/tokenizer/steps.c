#include "text/tokenizer/steps.h"

#include "text/tokenizer/settings.h"

/* The expressions behind the pre-tokenizers that have none in the file. */
#define DIGIT "\\p{N}"
#define PUNCTUATION "[\\p{P}$+<=>^`|~]"

typedef struct Reader {
    Steps *steps;
    Arena *memory;
} Reader;

/* Takes over the step's pattern, whether or not it succeeds. */
static bool add_step(Reader *reader, Step step, Error *err) {
    Steps *steps = reader->steps;

    if (steps->count == STEPS_MAX) {
        pattern_close(&step.pattern);
        return settings_refuse("with so many parts,", "Sequence", err);
    }

    steps->items[steps->count++] = step;
    return true;
}

static bool add_regex_split(Reader *reader, const char *regex, SplitBehavior behavior, Error *err) {
    Step step = {.kind = STEP_SPLIT, .behavior = behavior};
    return pattern_compile(&step.pattern, text_of(regex), err) && add_step(reader, step, err);
}

static bool read_pattern(Reader *reader, const json_t *part, Pattern *pattern, Error *err) {
    const json_t *choice = json_member(part, "pattern");
    const json_t *regex = json_member(choice, "Regex");

    if (json_is_string(regex)) return pattern_compile(pattern, json_text(regex), err);
    return settings_keep_text(choice, "String", reader->memory, &pattern->string, err);
}

static bool read_behavior(const json_t *part, SplitBehavior *behavior, Error *err) {
    static const char *const names[] = {
        [SPLIT_ISOLATED] = "Isolated",
        [SPLIT_REMOVED] = "Removed",
        [SPLIT_CONTIGUOUS] = "Contiguous",
        [SPLIT_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
        [SPLIT_MERGED_WITH_NEXT] = "MergedWithNext",
    };

    size_t index = SPLIT_ISOLATED;
    if (!settings_read_choice(part, "behavior", names, COUNT(names), &index, err)) return false;

    *behavior = (SplitBehavior)index;
    return true;
}

static bool read_prepend(Reader *reader, const json_t *part, Error *err) {
    Step step = {.kind = STEP_PREPEND};
    return settings_keep_text(part, "prepend", reader->memory, &step.content, err) &&
           add_step(reader, step, err);
}

static bool read_replace(Reader *reader, const json_t *part, Error *err) {
    Step step = {.kind = STEP_REPLACE};
    return settings_keep_text(part, "content", reader->memory, &step.content, err) &&
           read_pattern(reader, part, &step.pattern, err) && add_step(reader, step, err);
}

static bool read_strip(Reader *reader, const json_t *part, Error *err) {
    bool left = false;
    bool right = false;
    if (!json_read_bool(part, "strip_left", &left, err) ||
        !json_read_bool(part, "strip_right", &right, err))
        return false;

    if (left && !add_step(reader, (Step){.kind = STEP_STRIP_LEFT}, err)) return false;
    return !right || add_step(reader, (Step){.kind = STEP_STRIP_RIGHT}, err);
}

static bool read_normalizer_part(void *reader, const char *type, const json_t *part, Error *err) {
    static const struct {
        const char *type;
        Step step;
    } plain[] = {
        {"NFC", {STEP_NORMAL_FORM, .form = {.composed = true}}},
        {"NFD", {STEP_NORMAL_FORM, .form = {.composed = false}}},
        {"NFKC", {STEP_NORMAL_FORM, .form = {.composed = true, .compatible = true}}},
        {"NFKD", {STEP_NORMAL_FORM, .form = {.composed = false, .compatible = true}}},
        {"Lowercase", {.kind = STEP_LOWERCASE}},
    };

    for (size_t i = 0; i < COUNT(plain); i++) {
        if (strcmp(type, plain[i].type) == 0) return add_step(reader, plain[i].step, err);
    }

    if (strcmp(type, "Prepend") == 0) return read_prepend(reader, part, err);
    if (strcmp(type, "Replace") == 0) return read_replace(reader, part, err);
    if (strcmp(type, "Strip") == 0) return read_strip(reader, part, err);
    return settings_refuse("the type", type, err);
}

static bool read_split(Reader *reader, const json_t *part, Error *err) {
    Step step = {.kind = STEP_SPLIT};
    return read_behavior(part, &step.behavior, err) &&
           json_read_bool(part, "invert", &step.invert, err) &&
           read_pattern(reader, part, &step.pattern, err) && add_step(reader, step, err);
}

static bool read_byte_level(Reader *reader, const json_t *part, Error *err) {
    bool add_prefix_space = true;
    bool use_regex = true;
    if (!json_read_bool(part, "add_prefix_space", &add_prefix_space, err) ||
        !json_read_bool(part, "use_regex", &use_regex, err))
        return false;

    Step prefix = {.kind = STEP_PREPEND_IF_MISSING, .content = text_of(" ")};
    if (add_prefix_space && !add_step(reader, prefix, err)) return false;
    if (use_regex && !add_regex_split(reader, GPT2_WORDS, SPLIT_ISOLATED, err)) return false;

    return add_step(reader, (Step){.kind = STEP_SPELL_BYTES}, err);
}

static bool read_metaspace(Reader *reader, const json_t *part, Error *err) {
    Metaspace metaspace;
    if (!settings_read_metaspace(part, reader->memory, &metaspace, err)) return false;

    Text mark = metaspace.replacement;
    StepKind prepend = metaspace.scheme == PREPEND_FIRST ? STEP_PREPEND_IF_MISSING_AT_START
                                                         : STEP_PREPEND_IF_MISSING;

    Step replace = {.kind = STEP_REPLACE, .pattern.string = text_of(" "), .content = mark};
    Step prefix = {.kind = prepend, .content = mark};
    Step split = {.kind = STEP_SPLIT, .pattern.string = mark, .behavior = SPLIT_MERGED_WITH_NEXT};

    if (!add_step(reader, replace, err)) return false;
    if (metaspace.scheme != PREPEND_NEVER && !add_step(reader, prefix, err)) return false;
    return !metaspace.split || add_step(reader, split, err);
}

static bool read_digits(Reader *reader, const json_t *part, Error *err) {
    bool individual = false;
    return json_read_bool(part, "individual_digits", &individual, err) &&
           add_regex_split(reader, DIGIT, individual ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS, err);
}

static bool read_punctuation(Reader *reader, const json_t *part, Error *err) {
    SplitBehavior behavior;
    return read_behavior(part, &behavior, err) &&
           add_regex_split(reader, PUNCTUATION, behavior, err);
}

static bool read_pre_tokenizer_part(void *reader, const char *type, const json_t *part,
                                    Error *err) {
    if (strcmp(type, "Split") == 0) return read_split(reader, part, err);
    if (strcmp(type, "ByteLevel") == 0) return read_byte_level(reader, part, err);
    if (strcmp(type, "Metaspace") == 0) return read_metaspace(reader, part, err);
    if (strcmp(type, "Digits") == 0) return read_digits(reader, part, err);
    if (strcmp(type, "Punctuation") == 0) return read_punctuation(reader, part, err);
    return settings_refuse("the type", type, err);
}

bool steps_read_normalizer(Steps *steps, const json_t *section, Arena *memory, Error *err) {
    Reader reader = {steps, memory};
    return settings_each_part(section, "normalizers", read_normalizer_part, &reader, err);
}

bool steps_read_pre_tokenizer(Steps *steps, const json_t *section, Arena *memory, Error *err) {
    Reader reader = {steps, memory};
    return settings_each_part(section, "pretokenizers", read_pre_tokenizer_part, &reader, err);
}

void steps_close(Steps *steps) {
    for (size_t i = 0; i < steps->count; i++) pattern_close(&steps->items[i].pattern);
    steps->count = 0;
}
