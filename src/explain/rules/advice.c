/* What cannot help at each stage, what to do where no flag does, and what the sums took on trust.
 */
#include "explain/rules/judge.h"

#include "model/block.h"

static const char *flag_for(const Service *service, Knob knob) {
    return knob_name(service->launch->engine, knob);
}

static void note_what_cannot_help(Service *service) {
    const char *fraction = flag_for(service, KNOB_FRACTION);
    const char *context = flag_for(service, KNOB_CONTEXT);
    bool is_budget = service->is_replayed && service->hurdle == HURDLE_WEIGHTS_IN_BUDGET;
    bool is_sglang_pool =
        service->stage == LAUNCH_STAGE_KV && service->launch->engine == LAUNCH_SGLANG;

    if (is_budget || is_sglang_pool)
        service_note(service, NOTE_NO_HELP,
                     "--%s, --%s and --kv-cache-dtype: they do not make the weights smaller.",
                     context, flag_for(service, KNOB_SEQUENCES));
    else if (service->stage == LAUNCH_STAGE_STARTUP_FREE)
        service_note(service, NOTE_NO_HELP,
                     "--%s, --%s and --kv-cache-dtype: this check sees only the fraction, which is "
                     "of the whole card and not of what is free.",
                     context, flag_for(service, KNOB_SEQUENCES));
    else if (service->stage == LAUNCH_STAGE_WEIGHTS || service->stage == LAUNCH_STAGE_LOAD_PEAK)
        service_note(service, NOTE_NO_HELP,
                     "Any value of --%s, --%s or --kv-cache-dtype: they size the KV pool, which is "
                     "made after the weights are loaded.",
                     fraction, context);
    else if (service->stage >= LAUNCH_STAGE_GRAPHS && service->setup.pool_bytes == 0)
        service_note(
            service, NOTE_NO_HELP,
            "A shorter --%s or an FP8 cache does not shrink the pool, which takes its share "
            "whatever it holds. Lower --%s rather than raise it.",
            context, fraction);
}

/* On memory that others hold, and on why no flag is offered. */
static void advise_on_room(Service *service) {
    const Card *card = &service->card;
    double taken = card->total_bytes - card_free(card, setup_ranks(&service->setup)).expected;
    bool is_taken = card->free_bytes > 0 && taken > card_context(2).high;

    if (service->fix.needs_free_card)
        service_note(service, NOTE_ADVICE,
                     "Other processes held %s of the card, and the rest is too little for any "
                     "setting. Start this server before them%s.",
                     bytes_text(taken).text,
                     service->fix.exists ? "" : ": on a free card the same command starts");
    else if (is_taken && !service->fix.exists)
        service_note(
            service, NOTE_ADVICE,
            "Other processes hold %s of the card, and no setting starts in the rest. Find "
            "them with nvidia-smi or snug check, and stop them or start this server first.",
            bytes_text(taken).text);
    else if (is_taken)
        service_note(service, NOTE_ADVICE,
                     "Other processes hold %s of the card. If they are left over from an earlier "
                     "launch, stop them; if not, the command below makes room for them.",
                     bytes_text(taken).text);
    else if (!service->fix.exists && service->setup.pool_bytes > 0 &&
             service->stage >= LAUNCH_STAGE_GRAPHS)
        service_note(service, NOTE_ADVICE,
                     "Lower --kv-cache-memory-bytes, or leave it out so that the pool is sized "
                     "from what is free.");
    else if (!service->fix.exists)
        service_note(
            service, NOTE_ADVICE,
            "No fraction, batch or context is sure to start here. Use more or larger GPUs, "
            "or a smaller or more quantized checkpoint.");
}

static void advise_on_scratch(Service *service) {
    service_note(service, NOTE_ADVICE,
                 "Shorten the longest context, so that the cache leaves room. No fraction or other "
                 "flag reserves this scratch.");

    const Shape *shape = service->stock ? &service->stock->subject.shape : NULL;
    if (!shape) {
        service_note(
            service, NOTE_LIKELY,
            "If the model has latent attention (MLA), as DeepSeek and GLM do, tensor "
            "parallelism copies its whole cache to every card. A pipeline splits it by layer.");
    } else if (shape->layers[0].mixer == &latent_block) {
        double context = setup_or(&service->setup, KNOB_CONTEXT, shape->context_max);
        size_t token_bytes = shape_cache_need(shape, service->setup.cache_is_fp8).token_bytes;

        service_note(service, NOTE_LIKELY,
                     "A latent (MLA) cache has one head, so tensor parallelism copies it to every "
                     "card: %s each at %s tokens. A pipeline splits it by layer.",
                     bytes_text(context * (double)token_bytes).text,
                     count_text((size_t)context).text);
    }
}

static void note_the_model(Service *service) {
    const Subject *subject = &service->stock->subject;

    if (subject->is_foreign)
        service_note(
            service, NOTE_CAVEAT,
            "snug does not know this family or format. The weights are those of its files, "
            "and the KV cache is a guess from config.json.");
    else if (!subject_has_headers(subject))
        service_note(service, NOTE_CAVEAT,
                     "The weights are worked out from config.json, as the folder has none.");
}

static void note_the_launch(Service *service) {
    const Replay *replay = &service->replay;
    uint32_t ranks = setup_ranks(&service->setup);
    uint32_t cards = service->card.per_machine * service->card.machine_count;

    if (ranks > cards)
        service_note(service, NOTE_CAVEAT, "It runs on %u GPUs, which are taken to be alike.",
                     ranks);
    if (service->launch->engine == LAUNCH_SGLANG && service->verdict == VERDICT_STARTS &&
        replay->pool_tokens.expected < replay->context)
        service_note(
            service, NOTE_CAVEAT,
            "The pool is smaller than the context of %s tokens, so longer requests will be "
            "refused.",
            count_text((size_t)replay->context).text);

    if (service->launch->engine != LAUNCH_VLLM || service->setup.version > 0) return;
    if (service->stage == LAUNCH_STAGE_STARTUP_FREE && !service->launch->evidence.failed)
        service_note(service, NOTE_CAVEAT,
                     "vLLM makes this check from 0.9.1 to 0.33. For another release, give "
                     "--engine-version.");
    else if (service->verdict == VERDICT_AT_RISK && service->stage != LAUNCH_STAGE_NONE)
        service_note(service, NOTE_CAVEAT,
                     "The ranges cover many releases of vLLM. --engine-version narrows them.");
}

void judge_advise(Service *service, bool is_alone) {
    bool is_in_trouble = service->verdict >= VERDICT_AT_RISK && service->hurdle != HURDLE_COUNT;

    if (is_in_trouble && service_has_rules(service)) note_what_cannot_help(service);
    if (is_in_trouble && is_alone && service_is_explained(service) &&
        !service->setup.unmodelled_may_save)
        advise_on_room(service);
    if (service->stage >= LAUNCH_STAGE_GRAPHS && !service_has_rules(service))
        advise_on_scratch(service);

    if (!service->is_replayed) return;
    note_the_model(service);
    note_the_launch(service);
}
