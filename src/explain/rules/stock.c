#include "explain/rules/stock.h"

#include <ctype.h>
#include <stdlib.h>

#include "backend/gpu/gpu.h"
#include "model/block.h"
#include "plan/stand_in.h"

#define PLAIN_BYTES 2

#define HOLDS(name, ...) holds_any(name, (const char *const[]){__VA_ARGS__, NULL})

static bool holds_any(const char *name, const char *const *parts) {
    for (; *parts; parts++)
        if (strstr(name, *parts)) return true;
    return false;
}

static Division division_of(const char *name) {
    if (HOLDS(name, "norm", ".gate.", ".router.", "_expert_gate.", ".q_a_proj.", ".kv_a_proj",
              ".indexer.", "o_proj.bias", "down_proj.bias", "down_proj_bias"))
        return DIVISION_NONE;
    return HOLDS(name, ".k_proj.", ".v_proj.") ? DIVISION_KV_HEADS : DIVISION_EVEN;
}

/* The first part of the name that is a number, or -1. */
static long layer_of(const char *name) {
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
        if (isdigit((unsigned char)dot[1])) return strtol(dot + 1, NULL, 10);
    return -1;
}

static void add_tensor(Stock *stock, const StoredTensor *tensor) {
    const Shape *shape = &stock->subject.shape;
    const char *name = tensor->name;

    bool is_float =
        tensor->dtype == DTYPE_F32 || tensor->dtype == DTYPE_BF16 || tensor->dtype == DTYPE_F16;
    bool is_plain = is_float && !strstr(name, "scale");
    double bytes = (double)tensor->bytes / (is_plain && tensor->dtype == DTYPE_F32 ? 2 : 1);
    long layer = layer_of(name);

    /* Layers for speculation are loaded only on request. */
    if (HOLDS(name, "mtp.")) return;

    if (HOLDS(name, "visual.", "vision_", "audio_tower", "multi_modal_")) {
        stock->vision += bytes;
    } else if (layer >= 0) {
        if (layer >= (long)shape->layer_count) return;
        Bundle *bundle = &stock->layers[layer];
        (is_plain ? bundle->plain : bundle->quantized)[division_of(name)] += bytes;
    } else if (HOLDS(name, "lm_head.")) {
        stock->head += bytes;
    } else if (HOLDS(name, "embed", "wte.")) {
        stock->embedding += bytes;
    } else {
        stock->rest += bytes;
    }
}

static void sort_headers(Stock *stock) {
    const Checkpoint *checkpoint = stock->subject.checkpoint;
    for (size_t i = 0; i < checkpoint_tensor_count(checkpoint); i++)
        add_tensor(stock, checkpoint_tensor_at(checkpoint, i));

    if (!stock->subject.shape.tied_head) return;
    if (stock->embedding == 0) stock->embedding = stock->head;
    stock->head = 0;
}

/* As the family lays the layer out, in a shape that has no vocabulary. */
static double layer_bytes(Checkpoint *checkpoint, const Shape *shape, uint32_t layer) {
    Arena counting = {0};
    Backend *backend = gpu_layout_backend();

    Model model = {
        .shape = shape, .backend = backend, .layers = {layer, layer + 1}, .share = SHARE_WHOLE};
    Weights weights = {.checkpoint = checkpoint,
                       .shape = shape,
                       .backend = backend,
                       .memory = &counting,
                       .table = &counting,
                       .share = SHARE_WHOLE};

    model_layout_weights(&model, &weights);
    return (double)weights.stored_bytes;
}

static double projection_bytes(const Shape *shape, uint32_t outputs) {
    const Quantization *quantization = &shape->quantization;
    MatrixSpec spec = {.dtype = DTYPE_BF16, .rows = outputs, .columns = shape->width};
    IgnoreMemo memo = {0};

    if (quantization->encoding != ENCODING_MXFP4 &&
        !quantization_ignores(quantization, "model.layers.0.self_attn.k_proj", &memo))
        spec.encoding = quantization->encoding;
    return (double)matrix_spec_bytes(spec);
}

static void estimate_layer(const Shape *shape, uint32_t layer, double bytes, double *divided) {
    const LatentShape *latent = &shape->latent;
    uint32_t routes =
        shape->layers[layer].ffn == &experts_block ? shape->experts.routing.expert_count : 0;

    divided[DIVISION_NONE] = (2.0 + routes) * shape->width * PLAIN_BYTES;
    if (shape->layers[layer].mixer == &latent_block)
        divided[DIVISION_NONE] += projection_bytes(shape, latent->query_rank + latent->sizes.rank +
                                                              latent->sizes.rope_dim);
    if (shape->layers[layer].mixer == &attention_block)
        divided[DIVISION_KV_HEADS] =
            2 * projection_bytes(shape, shape->kv_head_count * shape->head_dim);

    divided[DIVISION_EVEN] = bytes - divided[DIVISION_NONE] - divided[DIVISION_KV_HEADS];
}

static void estimate_from_config(Stock *stock) {
    const Shape *shape = &stock->subject.shape;
    stock->embedding = (double)shape->vocab_size * shape->width * PLAIN_BYTES;
    stock->head = shape->tied_head || shape->embeds ? 0 : stock->embedding;

    Shape bare = *shape;
    bare.vocab_size = 0;
    bare.dtype = DTYPE_BF16;

    for (uint32_t i = 0; i < shape->layer_count; i++) {
        Bundle *bundle = &stock->layers[i];
        bool is_plain = shape->quantization.encoding == ENCODING_PLAIN;
        estimate_layer(shape, i, layer_bytes(stock->subject.checkpoint, &bare, i),
                       is_plain ? bundle->plain : bundle->quantized);
    }
}

static bool read_shape(Subject *subject, Error *err) {
    if (shape_read(subject->checkpoint, &subject->shape, &subject->refusal)) return true;

    const json_t *config = checkpoint_config(subject->checkpoint);
    subject->is_foreign = true;
    if (subject_has_headers(subject) && stand_in_read(config, &subject->shape)) {
        subject->shape.tied_head = json_is_true(json_member(config, "tie_word_embeddings"));
        return true;
    }

    *err = subject->refusal;
    return fail_in(err, "%s", subject->name);
}

static bool find_place(Path *place, const char *model, Error *err) {
    const char *home = getenv("HOME");
    if (home && strncmp(model, "~/", 2) == 0)
        return path_format(place, err, "%s%s", home, model + 1);
    return path_format(place, err, "%s", model);
}

Stock *stock_open(const char *model, Error *err) {
    Stock *stock = calloc(1, sizeof *stock);
    CHECK(stock);

    stock->subject.name = model;
    if (find_place(&stock->place, model, err))
        stock->subject.checkpoint = checkpoint_open(stock->place.text, err);

    if (!stock->subject.checkpoint || !read_shape(&stock->subject, err)) {
        stock_close(stock);
        return NULL;
    }

    if (subject_has_headers(&stock->subject))
        sort_headers(stock);
    else
        estimate_from_config(stock);
    return stock;
}

void stock_close(Stock *stock) {
    subject_close(&stock->subject);
    free(stock);
}
