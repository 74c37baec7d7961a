#include "cli/plan_view.h"

#include "cli/device_view.h"

static void print_caveats(FILE *out, const PlannedModel *model) {
    const Subject *subject = model->subject;

    if (subject->is_foreign)
        fprintf(out,
                "Estimated: the weights are those of its files, and the KV cache is a guess from "
                "config.json.\nsnug cannot run it: %s.\n",
                subject->refusal.message);
    else if (!subject_has_headers(subject))
        fputs("Estimated from config.json, as the folder has no weights.\n", out);

    if (subject->shape.quantization.unservable)
        fprintf(out, "snug can plan %s weights, and cannot run them.\n",
                subject->shape.quantization.unservable);

    for (size_t i = 0; model->conversions[i]; i++)
        fprintf(out, "Converted: %s.\n", model->conversions[i]);
}

static void print_model(FILE *out, const Plan *plan, uint32_t index) {
    const PlannedModel *model = &plan->models[index];
    const Shape *shape = model->whole.shape;
    CacheNeed need = shape_cache_need(shape, model->whole.cache_is_fp8);

    if (plan->model_count > 1) fprintf(out, "[%u] ", index + 1);
    print_quoted(out, model->subject->name);
    fprintf(out, ": %u layers, %s of tensors, %s of KV cache a token", shape->layer_count,
            size_text(model->checkpoint_bytes).text, size_text(need.token_bytes).text);
    if (need.sequence_bytes > 0)
        fprintf(out, " and %s a sequence", size_text(need.sequence_bytes).text);

    fputc('\n', out);
    print_caveats(out, model);
}

static void print_split(FILE *out, const PlannedModel *model) {
    uint32_t ranks = model->whole.share_count;

    if (model->stage_count > 1) fprintf(out, ", in a pipeline of %u stages", model->stage_count);
    if (ranks > 1) fprintf(out, ", with each layer shared by %u devices", ranks);
}

static void print_verdict(const Terminal *terminal, const Plan *plan) {
    FILE *out = terminal->out;
    paint(terminal, plan->fits ? BOLD_GREEN : BOLD_RED, plan->fits ? "Fits" : "Does not fit");

    if (!plan->fits) {
        fprintf(out, ": %s", plan->reason);
    } else if (plan->model_count == 1) {
        fprintf(out, ", with a context of %s tokens",
                count_text(plan->models[0].whole.sizes.max_model_len).text);
        print_split(out, &plan->models[0]);
    }
    fputs(".\n", out);
}

static void print_sizes(FILE *out, const PlannedModel *model, uint32_t index) {
    EngineSizes sizes = model->whole.sizes;

    fprintf(out, "[%u] A context of %s tokens, a pool of %s tokens and %s sequence%s at once",
            index + 1, count_text(sizes.max_model_len).text, count_text(sizes.kv_tokens).text,
            count_text(sizes.max_num_seqs).text, sizes.max_num_seqs == 1 ? "" : "s");
    print_split(out, model);
    fputs(".\n", out);

    if (sizes.borrowed_tokens > 0)
        fprintf(out, "    While the others are idle, its pool can grow to %s tokens.\n",
                count_text(engine_kv_tokens_max(sizes)).text);
}

static void print_outlook(FILE *out, const Plan *plan, uint32_t index) {
    const PlannedModel *model = &plan->models[index];
    const char *indent = plan->model_count > 1 ? "    " : "";
    bool is_own = model->largest_context == model->whole.shape->context_max;

    if (plan->model_count > 1) print_sizes(out, model, index);

    if (model->largest_context > 0)
        fprintf(out, "%sThe largest context that fits is %s tokens%s; %s such %s at once.\n",
                indent, count_text(model->largest_context).text, is_own ? ", the model's own" : "",
                count_text(model->largest_sequences).text,
                model->largest_sequences == 1 ? "sequence fits" : "sequences fit");

    if (plan->fits && model->decode_ceiling > 0)
        fprintf(out, "%sMemory bandwidth allows one stream at most %.*f tokens a second.\n", indent,
                model->decode_ceiling < 10, model->decode_ceiling);
}

static void print_word(void *out, const char *word) {
    fputc(' ', out);
    print_quoted(out, word);
}

static void print_remedies(FILE *out, const Plan *plan, const Options *options) {
    if (plan->remedy_count > 0) fputs("\nEach of these was planned, and fits:\n", out);

    for (uint32_t i = 0; i < plan->remedy_count; i++) {
        fprintf(out, "  - %s\n      snug %s", plan->remedies[i].summary, options->command->name);
        plan_write_remedy(plan, &plan->remedies[i], (WordSink){print_word, out});
        options_print_others(out, options);
        fputc('\n', out);
    }
}

void plan_view_print(FILE *out, const Plan *plan, const Options *options) {
    Terminal terminal = terminal_on(out);
    for (uint32_t i = 0; i < plan->model_count; i++) print_model(out, plan, i);

    fputc('\n', out);
    device_view_print(&terminal, plan);
    fputc('\n', out);

    print_verdict(&terminal, plan);
    for (uint32_t i = 0; i < plan->model_count; i++) print_outlook(out, plan, i);
    print_remedies(out, plan, options);
    fflush(out);
}
