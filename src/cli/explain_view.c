#include "cli/explain_view.h"

#include "cli/command_view.h"
#include "cli/terminal.h"
#include "explain/corrected.h"
#include "explain/equivalent.h"

#define BOLD_YELLOW "1;33"

#define LINE_COLUMNS 100
#define LABEL_COLUMNS 13
#define ITEM_COLUMNS 38

#define ONE_AT_A_TIME                                                                              \
    "An engine measures the card while it loads, so start each once the one before it is healthy " \
    "(in Compose, depends_on with condition: service_healthy)."

static const char *const verdict_styles[] = {
    [VERDICT_STARTS] = BOLD_GREEN,
    [VERDICT_UNKNOWN] = BOLD,
    [VERDICT_AT_RISK] = BOLD_YELLOW,
    [VERDICT_FAILS] = BOLD_RED,
};

/* Names and messages come from pasted text, which must not steer the terminal. */
static void print_plain(FILE *out, Text text) {
    for (size_t i = 0; i < text.length; i++) {
        unsigned char c = (unsigned char)text.data[i];
        fputc(c < ' ' || c == 0x7f ? '?' : c, out);
    }
}

/* From `column` of the current line, with later lines indented, and to the end of a line. */
static void print_wrapped(FILE *out, const char *text, size_t column, size_t indent) {
    for (bool is_first = true; *text; is_first = false) {
        Text word = {text, strcspn(text, " ")};

        if (!is_first && column + 1 + word.length > LINE_COLUMNS) {
            fprintf(out, "\n%*s", (int)indent, "");
            column = indent;
        } else if (!is_first) {
            fputc(' ', out);
            column++;
        }

        print_plain(out, word);
        column += word.length;
        text += word.length + strspn(text + word.length, " ");
    }
    fputc('\n', out);
}

static void print_labelled(const Terminal *terminal, const char *label, const char *text) {
    paint(terminal, BOLD, label);
    fprintf(terminal->out, "%*s", (int)(LABEL_COLUMNS - strlen(label)), "");
    print_wrapped(terminal->out, text, LABEL_COLUMNS, LABEL_COLUMNS);
}

static void print_heading(FILE *out, const Explanation *explanation, const Service *service) {
    char storage[1024];
    Buffer line = buffer_over(storage, sizeof storage);
    uint32_t ranks = setup_ranks(&service->setup);

    if (explanation->count > 1 && explanation->are_attempts)
        buffer_format(&line, "Attempt %td: ", service - explanation->services + 1);
    else if (explanation->count > 1)
        buffer_format(&line, "%s: ", service->launch->name);

    buffer_format(&line, "%s with %s", service->model ? service->model : "An unnamed model",
                  service_engine(service));
    if (service->version) buffer_format(&line, " %s", service->version);

    if (service->card.total_bytes > 0) {
        buffer_add_string(&line, ranks > 1 ? " on " : " on one ");
        if (ranks > 1) buffer_format(&line, "%u x ", ranks);
        buffer_format(&line, "%s (%s)",
                      strcmp(service->card.name, "gpu") ? service->card.name : "GPU",
                      bytes_text(service->card.total_bytes).text);
    }

    print_plain(out, buffer_text(&line));
    fputs("\n\n", out);
}

static void print_verdict(const Terminal *terminal, const Service *service) {
    static const char *const verdicts[] = {
        [VERDICT_STARTS] = "Starts",
        [VERDICT_UNKNOWN] = "Cannot tell",
        [VERDICT_AT_RISK] = "At risk",
        [VERDICT_FAILS] = "Fails",
    };
    static const char *const stages[] = {
        [LAUNCH_STAGE_NONE] = "",
        [LAUNCH_STAGE_STARTUP_FREE] = " at the free-memory check",
        [LAUNCH_STAGE_WEIGHTS] = " at the weights",
        [LAUNCH_STAGE_LOAD_PEAK] = " at the load-time peak",
        [LAUNCH_STAGE_KV] = " at the KV pool",
        [LAUNCH_STAGE_GRAPHS] = " at graph capture",
        [LAUNCH_STAGE_RUNTIME] = " once it runs",
    };

    char lead[64];
    char rest[NOTE_BYTES + 4];
    snprintf(lead, sizeof lead, "%s%s:", verdicts[service->verdict], stages[service->stage]);
    snprintf(rest, sizeof rest, "%s.", service->reason);

    paint(terminal, verdict_styles[service->verdict], lead);
    fputc(' ', terminal->out);
    print_wrapped(terminal->out, rest, strlen(lead) + 1, 0);
}

static void print_row(FILE *out, char sign, const char *name, Range bytes) {
    fprintf(out, "  %c %-*s%20s\n", sign, ITEM_COLUMNS, name, range_text(bytes).text);
}

static void print_sum(const Terminal *terminal, const Sum *sum) {
    FILE *out = terminal->out;
    fputc('\n', out);
    print_row(out, ' ', sum->supply_name, sum->supply);

    for (Item item = 0; item < ITEM_COUNT; item++)
        if (sum->needs[item].high > 0) print_row(out, '-', item_name(item), sum->needs[item]);

    if (sum_verdict(sum) == VERDICT_FAILS)
        print_row(out, '=', "short by", range_subtract(range_of(0), sum->margin));
    else
        print_row(out, '=', sum->margin.low < 0 ? "to spare (under 0 is short)" : "to spare",
                  sum->margin);
}

/* Each stage by its worst sum, as far as the one that fails. */
static void print_stages(const Terminal *terminal, const Service *service) {
    static const char *const marks[] = {
        [VERDICT_STARTS] = "ok", [VERDICT_AT_RISK] = "at risk", [VERDICT_FAILS] = "FAILS"};
    if (service->launch->evidence.failed || !service_has_rules(service)) return;

    const char *separator = "\n    ";
    Verdict verdict = VERDICT_STARTS;

    for (LaunchStage stage = LAUNCH_STAGE_STARTUP_FREE;
         stage <= LAUNCH_STAGE_RUNTIME && verdict != VERDICT_FAILS; stage++) {
        verdict = replay_stage_verdict(&service->replay, stage);
        if (verdict == VERDICT_UNKNOWN) continue;

        fprintf(terminal->out, "%s%s ", separator, launch_stage_name(stage));
        paint(terminal, verdict_styles[verdict], marks[verdict]);
        separator = " > ";
    }
    fputc('\n', terminal->out);
}

static void print_missing(const Terminal *terminal, const Service *service) {
    for (size_t i = 0; i < service->missing_count; i++) {
        const char *flag = service->missing[i];
        const char *request = "Its log, as in snug explain server.log.";

        if (strcmp(flag, "--on") == 0)
            request = "--on with the GPUs, as in --on H100, --on 8xL4 or --on gpu:24GiB.";
        if (strcmp(flag, "--model") == 0)
            request = "--model with the model's Hub name, or a folder that has its config.json.";
        print_labelled(terminal, i == 0 ? "Also give" : "", request);
    }
}

static void print_notes(const Terminal *terminal, const Service *service) {
    static const char *const labels[NOTE_KIND_COUNT] = {
        [NOTE_SHOWN] = "In the log", [NOTE_LIKELY] = "Likely", [NOTE_NO_HELP] = "Cannot help",
        [NOTE_ADVICE] = "To do",     [NOTE_CAVEAT] = "Note",
    };
    LaunchWords warnings = service->launch->warnings;
    if (service->note_count + warnings.count + service->missing_count > 0)
        fputc('\n', terminal->out);

    for (NoteKind kind = 0; kind < NOTE_KIND_COUNT; kind++)
        for (const Note *note = service->notes; note < service->notes + service->note_count; note++)
            if (note->kind == kind) print_labelled(terminal, labels[kind], note->text);

    for (size_t i = 0; i < warnings.count; i++)
        print_labelled(terminal, "Warning", warnings.items[i]);
    print_missing(terminal, service);
}

/* Whether the command stands for a key. */
static bool print_corrected(FILE *out, const Service *service, const char *lead) {
    char change_storage[256];
    Buffer changes = buffer_over(change_storage, sizeof change_storage);
    corrected_write_changes(service, &changes);

    char storage[1024];
    Buffer text = buffer_over(storage, sizeof storage);
    buffer_format(&text, "%s %s%s, for a KV pool of at least %s tokens:", lead,
                  changes.length > 0 ? "with " : "unchanged", changes.data,
                  count_text((size_t)(service->fix.pool_tokens.low / 100) * 100).text);
    print_wrapped(out, text.data, 0, 0);

    CommandView view = {.out = out, .columns = LINE_COLUMNS};
    corrected_write(service, command_view_sink(&view));
    fputc('\n', out);
    return view.has_secret;
}

static void print_reminder(FILE *out, bool has_secret) {
    if (has_secret) fputs("Put your own key back where it says " LAUNCH_SECRET ".\n", out);
}

static void print_service(const Terminal *terminal, const Explanation *explanation,
                          const Service *service) {
    FILE *out = terminal->out;
    bool has_sum = service->is_replayed && service->hurdle != HURDLE_COUNT &&
                   service->replay.sums[service->hurdle].supply_name;

    print_heading(out, explanation, service);
    print_verdict(terminal, service);
    if (has_sum && !service->launch->evidence.started) {
        print_stages(terminal, service);
        print_sum(terminal, &service->replay.sums[service->hurdle]);
    }
    print_notes(terminal, service);

    if (!service->fix.exists || explanation->sharing == SHARING_FIXED) return;
    fputc('\n', out);
    const char *lead = service->fix.needs_free_card ? "On a free card it starts" : "It starts";
    print_reminder(out, print_corrected(out, service, lead));
}

static void print_order(FILE *out, const Explanation *explanation) {
    static const char *const outlooks[] = {
        [SHARING_WORKS] = "They share a GPU, and work in the order above. " ONE_AT_A_TIME,
        [SHARING_FIXED] = "They work together as follows. " ONE_AT_A_TIME,
        [SHARING_TOO_FULL] = "No fractions are sure to fit them all, even with short contexts and "
                             "small batches. Move one to another GPU, or use smaller checkpoints.",
        [SHARING_UNSIZED] = "They share a GPU. Fractions that work together can be found once each "
                            "of them can be sized.",
    };
    const Group *order = &explanation->order;

    print_wrapped(out, outlooks[explanation->sharing], 0, 0);
    if (explanation->sharing != SHARING_FIXED) return;

    bool has_secret = false;
    for (size_t i = 0; i < order->count; i++) {
        char lead[128];
        snprintf(lead, sizeof lead, "%zu. %.100s,", i + 1, order->members[i]->launch->name);
        fputc('\n', out);
        has_secret |= print_corrected(out, order->members[i], lead);
    }
    print_reminder(out, has_secret);
}

static void print_how_to_serve(FILE *out, const Equivalent *equivalent) {
    uint32_t stages = equivalent->stage_count;

    if (equivalent->spans_machines && equivalent->model_count == 1 && stages > 1)
        fprintf(out, "To serve it, leave out --on, and run: mpirun -n %u snug serve ... --pp %u\n",
                stages, stages);
    else
        fputs("On one machine, snug serve takes the same flags without --on.\n", out);
}

static void print_equivalent(FILE *out, const Equivalent *equivalent) {
    if (equivalent->model_count == 0) return;

    if (equivalent->fits)
        fprintf(out, "\nIn snug %s, with a context of %s tokens and no fraction to choose:\n",
                equivalent->model_count > 1 ? "they fit in one process" : "it fits",
                count_text(equivalent->context).text);
    else
        fputs("\nIn snug it does not fit. This lists what would:\n", out);

    CommandView view = {.out = out, .columns = LINE_COLUMNS};
    equivalent_write(equivalent, command_view_sink(&view));
    fputc('\n', out);
    if (equivalent->fits) print_how_to_serve(out, equivalent);
}

static void print_rule(const Terminal *terminal) {
    fputc('\n', terminal->out);
    for (int i = 0; i < LINE_COLUMNS; i++) paint(terminal, FAINT, "-");
    fputc('\n', terminal->out);
}

void explain_view_print(FILE *out, const Explanation *explanation) {
    Terminal terminal = terminal_on(out);

    for (size_t i = 0; i < explanation->count; i++) {
        if (i > 0) print_rule(&terminal);
        print_service(&terminal, explanation, &explanation->services[i]);
    }

    if (explanation->sharing != SHARING_NONE) {
        print_rule(&terminal);
        print_order(out, explanation);
    }
    print_equivalent(out, &explanation->equivalent);
}
