#include "cli/plan_view.h"

#include <stdlib.h>
#include <unistd.h>

#define BAR_CELLS 60

#define BOLD "1"
#define FAINT "2"
#define BOLD_RED "1;31"
#define BOLD_GREEN "1;32"

typedef struct View {
    FILE *out;
    bool coloured;
    const Plan *plan;
} View;

/* Without colour, the glyph alone tells the parts apart. */
static const struct {
    const char *colour;
    const char *glyph;
} part_styles[PART_COUNT] = {
    [PART_WEIGHTS] = {"34", "#"},  [PART_KV_CACHE] = {"32", "="}, [PART_SCRATCH] = {"33", "+"},
    [PART_REQUESTS] = {"35", "~"}, [PART_RUNTIME] = {"36", ":"},
};

static void paint(const View *view, const char *style, const char *text) {
    if (view->coloured)
        fprintf(view->out, "\033[%sm%s\033[0m", style, text);
    else
        fputs(text, view->out);
}

static void paint_part(const View *view, Part part) {
    paint(view, part_styles[part].colour, view->coloured ? "█" : part_styles[part].glyph);
}

/* As one word that a shell reads back unchanged. */
static void print_quoted(FILE *out, const char *word) {
    const char *safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./@:+,";
    if (word[strspn(word, safe)] == '\0') {
        fputs(word, out);
        return;
    }

    fputc('\'', out);
    for (const char *c = word; *c; c++) {
        if (*c == '\'')
            fputs("'\\''", out);
        else
            fputc((unsigned char)*c < ' ' ? '?' : *c, out);
    }
    fputc('\'', out);
}

static void print_model(const View *view) {
    const Plan *plan = view->plan;
    const Shape *shape = plan->stage.shape;

    print_quoted(view->out, plan->model);
    fprintf(view->out, ": %u layers, %s of tensors, %s of KV cache a token\n", shape->layer_count,
            size_text(plan->checkpoint_bytes).text,
            size_text(shape_cache_need(shape, plan->stage.cache_is_fp8).token_bytes).text);
    if (plan->estimated)
        fputs("Estimated from config.json, as the folder has no weights.\n", view->out);
}

/* The bar spans the limit, or the plan where that is larger; then a mark shows the limit. */
static void print_bar(const View *view) {
    const Demand *demand = &view->plan->demand;
    size_t limit = view->plan->limit_bytes;
    double cells_per_byte = BAR_CELLS / (double)max_size(demand->total, limit);

    int cell = 0;
    double reached = 0;
    fputs("  ", view->out);

    for (Part part = 0; part < PART_COUNT; part++) {
        reached += (double)demand->bytes[part] * cells_per_byte;
        for (; cell < reached - 0.5; cell++) paint_part(view, part);
    }
    for (; cell < BAR_CELLS; cell++) paint(view, FAINT, view->coloured ? "░" : ".");
    fputc('\n', view->out);

    if (view->plan->fits) return;
    fprintf(view->out, "  %*s", (int)((double)limit * cells_per_byte), "");
    paint(view, BOLD_RED, "^ limit");
    fputc('\n', view->out);
}

static void describe_part(const Plan *plan, Part part, Buffer *out) {
    EngineSizes sizes = plan->stage.sizes;

    if (part == PART_KV_CACHE) buffer_format(out, "  %s tokens", count_text(sizes.kv_tokens).text);
    if (part == PART_SCRATCH)
        buffer_format(out, "  %s sequences at once, %s tokens a step",
                      count_text(sizes.max_num_seqs).text,
                      count_text(sizes.max_num_batched_tokens).text);
    if (part == PART_REQUESTS) buffer_add_string(out, "  tokenizer, bodies and queued answers");
    if (part == PART_RUNTIME) buffer_add_string(out, "  code, stacks, connections and page tables");
}

static void print_device(const View *view) {
    const Plan *plan = view->plan;

    fputc('\n', view->out);
    paint(view, BOLD, "cpu");
    fprintf(view->out, ": %u thread%s, %s kernels\n", plan->stage.thread_count,
            plan->stage.thread_count == 1 ? "" : "s", plan->stage.kernels->name);
    print_bar(view);

    for (Part part = 0; part < PART_COUNT; part++) {
        char storage[128];
        Buffer note = buffer_over(storage, sizeof storage);
        describe_part(plan, part, &note);

        fputs("  ", view->out);
        paint_part(view, part);
        fprintf(view->out, " %-9s %11s", part_label(part),
                size_text(plan->demand.bytes[part]).text);
        paint(view, FAINT, note.data);
        fputc('\n', view->out);
    }

    fprintf(view->out, "    %-9s %11s  of the %s that %s allows\n\n", "total",
            size_text(plan->demand.total).text, size_text(plan->limit_bytes).text,
            plan->limit_phrase);
}

static void print_remedies(const View *view, const char *command) {
    const Plan *plan = view->plan;
    if (plan->remedy_count > 0) fputs("\nEach of these was planned, and fits:\n", view->out);

    for (uint32_t i = 0; i < plan->remedy_count; i++) {
        FlagWords words = plan_flag_words(plan->remedies[i].flags);

        fprintf(view->out, "  - %s\n      snug %s ", plan->remedies[i].summary, command);
        print_quoted(view->out, plan->model);
        for (size_t word = 0; word < words.count; word++)
            fprintf(view->out, " %s", words.words[word]);
        fputc('\n', view->out);
    }
}

static void print_verdict(const View *view) {
    const Plan *plan = view->plan;

    if (plan->fits) {
        paint(view, BOLD_GREEN, "Fits");
        fprintf(view->out, ", with a context of %s tokens.\n",
                count_text(plan->stage.sizes.max_model_len).text);
    } else {
        paint(view, BOLD_RED, "Does not fit");
        fprintf(view->out, ": %s.\n", plan->reason);
    }

    if (plan->largest_context > 0)
        fprintf(view->out, "The largest context that fits is %s tokens%s.\n",
                count_text(plan->largest_context).text,
                plan->largest_context == plan->stage.shape->context_max ? ", the model's own" : "");
}

void plan_view_print(FILE *out, const Plan *plan, const char *command) {
    const char *no_colour = getenv("NO_COLOR");
    View view = {out, isatty(fileno(out)) && !(no_colour && *no_colour), plan};

    print_model(&view);
    print_device(&view);
    print_verdict(&view);
    print_remedies(&view, command);
    fflush(out);
}
