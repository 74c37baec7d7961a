#include "plan/subject.h"

#include "model/family.h"
#include "model/unused.h"
#include "plan/stand_in.h"
#include "text/tokenizer/gguf/gguf.h"

static bool read_shape(Subject *subject, Error *err) {
    const json_t *config = checkpoint_config(subject->checkpoint);
    if (family_find(config, &subject->refusal))
        return shape_read(subject->checkpoint, &subject->shape, err);

    subject->is_foreign = true;
    if (subject_has_headers(subject) && stand_in_read(config, &subject->shape)) return true;

    *err = subject->refusal;
    return fail_in(err, "config.json");
}

bool subject_open(Subject *subject, const char *name, Error *err) {
    subject->name = name;
    subject->is_foreign = false;
    subject->checkpoint = checkpoint_open_except(name, tensor_is_unused, err);

    return subject->checkpoint && (read_shape(subject, err) || fail_in(err, "%s", name));
}

void subject_close(Subject *subject) {
    if (subject->checkpoint) checkpoint_close(subject->checkpoint);
}

/* Loading would find this too, but only after the download. */
static bool check_gguf_tokenizer(const Subject *subject, Error *err) {
    const json_t *names = json_member(checkpoint_config(subject->checkpoint), "gguf_tokenizer");
    return !names || gguf_tokenizer_check(json_text(json_member(names, "model")),
                                          json_text(json_member(names, "pre")), err);
}

bool subject_check_runs(const Subject *subject, Error *err) {
    if (subject->is_foreign)
        return fail(err, "%s: config.json: %s", subject->name, subject->refusal.message);
    if (!check_gguf_tokenizer(subject, err)) return fail_in(err, "%s", subject->name);

    const char *format = subject->shape.quantization.unservable;
    return !format || fail(err,
                           "%s: %s weights can be planned, and not run; choose the model's BF16, "
                           "FP8 or FP4 checkpoint",
                           subject->name, format);
}

bool subject_measure(const Subject *subject, const StageSpec *spec, Footprint *footprint,
                     Error *err) {
    if (!subject->is_foreign)
        return layout_measure(spec, footprint, err) || fail_in(err, "%s", subject->name);

    size_t shares = (size_t)subject->shape.layer_count * max_u32(spec->share_count, 1);
    size_t layer_bytes = divide_up(checkpoint_bytes(subject->checkpoint), shares);

    *footprint = layout_measure_work(spec);
    footprint->used[REGION_WEIGHTS] = layer_bytes * (spec->layers.end - spec->layers.first);
    return true;
}
