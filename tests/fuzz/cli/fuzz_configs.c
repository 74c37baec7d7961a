/* Parts: config.json, generation_config.json, a command line of a word a line, and a --config
 * file. The model is planned with the flags of the last two, or with none if they are refused. */
#include <stdlib.h>

#include "cli/plan_view.h"
#include "fuzz/model.h"

#define WORDS_MAX 64

static FILE *nowhere;

void fuzz_start(void) {
    nowhere = fopen("/dev/null", "w");
    CHECK(nowhere);
}

/* An input must not choose which file is read, so a word that could say --config is left out. */
static int split_words(char *line, char **words, int count) {
    for (char *word; count < WORDS_MAX && (word = strsep(&line, "\n"));)
        if (!strcasestr(word, "-config")) words[count++] = word;
    return count;
}

static bool read_options(char *line, Path *config, Options *options, Error *err) {
    char *words[WORDS_MAX + 3] = {"snug"};
    int count = split_words(line, words, 1);

    if (file_exists(config->text)) {
        words[count++] = "--config";
        words[count++] = config->text;
    }
    return options_parse(count, words, options, err);
}

static bool plan_and_run(const Options *options, Error *err) {
    static Subject subject;
    static Plan plan;

    bool is_taken = subject_open(&subject, fuzz_folder(), err) &&
                    model_plan(&plan, &subject, &options->plan, err);
    if (is_taken) plan_view_print(nowhere, &plan, options);

    is_taken = is_taken && model_run_if_small(&plan, err);
    subject_close(&subject);
    return is_taken;
}

bool fuzz_one(Text input) {
    static Options options;
    fuzz_file("config.json", fuzz_part(&input));
    fuzz_file("generation_config.json", fuzz_part(&input));

    Text words = fuzz_part(&input);
    char *line = strndup(words.data, words.length);
    Path config = fuzz_file("snug.yaml", input);

    Error err = {0};
    bool are_flags_taken = read_options(line, &config, &options, &err) || fuzz_refused(&err);
    if (!are_flags_taken || !options.command) {
        options_close(&options);
        CHECK(options_parse(3, (char *[]){"snug", "plan", "model", NULL}, &options, &err));
    }

    bool is_model_taken = plan_and_run(&options, &err) || fuzz_refused(&err);
    options_close(&options);
    free(line);
    return are_flags_taken && is_model_taken;
}
