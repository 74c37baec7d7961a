#include "model/weights_stored.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/gguf_reader.h"

#define CHECK_CONFIG "check that config.json belongs to these weights"

#define INT4_PER_WORD 8

Name name_join(const char *first, const char *second) {
    Name out;
    CHECK(strlen(first) + strlen(second) < sizeof out.text);
    stpcpy(stpcpy(out.text, first), second);
    return out;
}

uint64_t stored_element_count(const StoredTensor *stored) {
    uint64_t count = 1;
    for (uint32_t i = 0; i < stored->rank; i++) count = mul_sat(count, stored->shape[i]);
    return count;
}

/* What a tensor must be. */
typedef struct Expected {
    const char *dtype_name; /* NULL for BF16, F16 or F32. */
    uint64_t shape[4];      /* Ends at a 0. */
    bool any_shape;         /* With shape[0] elements. */
} Expected;

static uint32_t expected_rank(const Expected *expected) {
    uint32_t rank = 0;
    while (rank < COUNT(expected->shape) && expected->shape[rank] > 0) rank++;
    return rank;
}

static bool has_shape(const StoredTensor *stored, Expected expected) {
    if (expected.any_shape) return stored_element_count(stored) == expected.shape[0];

    return stored->rank == expected_rank(&expected) &&
           memcmp(stored->shape, expected.shape, stored->rank * sizeof *stored->shape) == 0;
}

static bool has_type(const StoredTensor *stored, const char *dtype_name) {
    return dtype_name ? strcmp(stored->dtype_name, dtype_name) == 0 : stored->dtype != DTYPE_OTHER;
}

static Name shape_text(const uint64_t *shape, uint32_t rank) {
    Name out = {""};
    Buffer buffer = buffer_over(out.text, sizeof out.text);
    for (uint32_t i = 0; i < rank; i++)
        buffer_format(&buffer, "%s%" PRIu64, i > 0 ? ", " : "", shape[i]);
    return out;
}

static bool check(const Checkpoint *checkpoint, const StoredTensor *stored, Expected expected,
                  Error *err) {
    bool is_gguf = checkpoint_gguf_name(checkpoint);

    if (!has_type(stored, expected.dtype_name))
        return fail(err, "the tensor '%s' is %s, and snug reads %s there; %s", stored->name,
                    stored->dtype_name,
                    expected.dtype_name ? expected.dtype_name : "BF16, F16 or F32",
                    is_gguf ? GGUF_GET_AGAIN : CHOOSE_FORMAT);

    if (!has_shape(stored, expected))
        return fail(err, "the tensor '%s' has the shape [%s], and %s implies [%s]; %s",
                    stored->name, shape_text(stored->shape, stored->rank).text,
                    checkpoint_config_name(checkpoint),
                    shape_text(expected.shape, expected_rank(&expected)).text,
                    is_gguf ? GGUF_GET_AGAIN : CHECK_CONFIG);
    return true;
}

static bool refuse_missing(const Checkpoint *checkpoint, const char *name, Error *err) {
    if (checkpoint_gguf_name(checkpoint))
        return fail(err, "the tensor that transformers calls '%s' is missing; " GGUF_GET_AGAIN,
                    name);
    if (strcmp(name, "lm_head.weight") == 0)
        return fail(err, "the tensor 'lm_head.weight' is missing; download the model again, or set "
                         "\"tie_word_embeddings\": true in config.json if it shares its embedding");
    return fail(err, "the tensor '%s' is missing; download the model again, and " CHECK_CONFIG,
                name);
}

/* The tensors of one module. */
typedef struct Search {
    const Checkpoint *checkpoint;
    const char *module;
    StoredMatrix *matrix;
    Error *err;
} Search;

static const StoredTensor *look_for(const Search *search, const char *suffix) {
    return checkpoint_find(search->checkpoint, name_join(search->module, suffix).text);
}

static bool take(const Search *search, const StoredTensor *stored, Expected expected) {
    search->matrix->bytes = add_sat(search->matrix->bytes, stored->bytes);
    return check(search->checkpoint, stored, expected, search->err);
}

/* NULL on a fault. */
static const StoredTensor *require(const Search *search, const char *suffix, Expected expected) {
    const StoredTensor *stored = look_for(search, suffix);
    if (stored) return take(search, stored, expected) ? stored : NULL;

    refuse_missing(search->checkpoint, name_join(search->module, suffix).text, search->err);
    return NULL;
}

/* The shape of the scales tells blocks, rows and one scale for the tensor apart. */
static bool find_fp8(const Search *search) {
    StoredMatrix *matrix = search->matrix;
    uint64_t rows = matrix->spec.rows;
    uint64_t columns = matrix->spec.columns;
    if (!take(search, matrix->parts.values, (Expected){"F8_E4M3", .shape = {rows, columns}}))
        return false;

    const StoredTensor *inverse = look_for(search, ".weight_scale_inv");
    const StoredTensor *scales = inverse ? inverse : look_for(search, ".weight_scale");
    if (!scales)
        return fail(search->err,
                    "the FP8 tensor '%s.weight' has no 'weight_scale' or 'weight_scale_inv'; "
                    "download the model again",
                    search->module);
    matrix->parts.scales = scales;

    Expected blocks = {.shape = {divide_up(rows, FP8_BLOCK), divide_up(columns, FP8_BLOCK)}};
    bool is_single = stored_element_count(scales) == 1;

    if (has_shape(scales, blocks) || (inverse && !is_single)) {
        matrix->spec.encoding = ENCODING_FP8_BLOCKS;
        return take(search, scales, blocks);
    }

    matrix->spec.encoding = ENCODING_FP8_ROWS;
    if (is_single || scales->rank == 1)
        return take(search, scales, (Expected){.shape = {is_single ? 1 : rows}, .any_shape = true});
    return take(search, scales, (Expected){.shape = {rows, 1}});
}

static bool check_whole_groups(const Search *search, const char *format, uint32_t group) {
    if (search->matrix->spec.columns % group == 0) return true;

    return fail(search->err, "'%s' has %u inputs, and %s needs a multiple of %u; " CHECK_CONFIG,
                search->module, search->matrix->spec.columns, format, group);
}

static bool find_nvfp4(const Search *search, const char *scale_suffix) {
    StoredParts *parts = &search->matrix->parts;
    uint64_t rows = search->matrix->spec.rows;
    uint64_t columns = search->matrix->spec.columns;
    search->matrix->spec.encoding = ENCODING_NVFP4;

    if (look_for(search, ".pre_quant_scale"))
        return fail(search->err,
                    "'%s.pre_quant_scale' (NVFP4_AWQ) is not supported; " CHOOSE_FORMAT,
                    search->module);
    if (!check_whole_groups(search, "NVFP4", NVFP4_GROUP) ||
        !take(search, parts->values, (Expected){"U8", .shape = {rows, columns / 2}}))
        return false;

    parts->group_scales = require(search, ".weight_scale",
                                  (Expected){"F8_E4M3", .shape = {rows, columns / NVFP4_GROUP}});
    if (!parts->group_scales) return false;

    parts->scales = require(search, scale_suffix, (Expected){.shape = {1}, .any_shape = true});
    return parts->scales;
}

/* AWQ and GPTQ, which are only checked and sized. */
static bool find_int4(const Search *search, const Quantization *quantization) {
    MatrixSpec *spec = &search->matrix->spec;
    spec->encoding = ENCODING_INT4_GROUPS;
    spec->group = quantization->group > 0 ? quantization->group : spec->columns;
    spec->has_zeros = true;

    uint64_t groups = divide_up(spec->columns, spec->group);
    uint64_t row_words = divide_up(spec->rows, INT4_PER_WORD);
    Expected awq = {"I32", .shape = {spec->columns, row_words}};
    Expected gptq = {"I32", .shape = {divide_up(spec->columns, INT4_PER_WORD), spec->rows}};
    const StoredTensor *order = look_for(search, ".g_idx");

    return require(search, ".qweight", quantization->packs_columns ? gptq : awq) &&
           require(search, ".qzeros", (Expected){"I32", .shape = {groups, row_words}}) &&
           require(search, ".scales", (Expected){.shape = {groups, spec->rows}}) &&
           (!order || take(search, order, (Expected){"I32", .shape = {spec->columns}}));
}

bool stored_find_linear(const Weights *weights, const char *module, StoredMatrix *matrix,
                        Error *err) {
    const Quantization *quantization = &weights->shape->quantization;
    Search search = {weights->checkpoint, module, matrix, err};

    const StoredTensor *values = look_for(&search, ".weight");
    matrix->parts.values = values ? values : look_for(&search, ".weight_packed");

    if (!values && matrix->parts.values) {
        matrix->scale_divides = true;
        return find_nvfp4(&search, ".weight_global_scale");
    }
    if (!values && quantization->encoding == ENCODING_INT4_GROUPS && look_for(&search, ".qweight"))
        return find_int4(&search, quantization);
    if (!values) return refuse_missing(weights->checkpoint, name_join(module, ".weight").text, err);

    if (has_type(values, "F8_E4M3")) return find_fp8(&search);
    if (has_type(values, "U8")) return find_nvfp4(&search, ".weight_scale_2");

    Expected expected = {.shape = {matrix->spec.rows, matrix->spec.columns}};
    if (values->block == BLOCK_NONE) {
        matrix->spec.dtype = values->dtype;
    } else {
        matrix->spec.encoding = ENCODING_BLOCKS;
        expected.dtype_name = values->dtype_name;
    }
    return take(&search, values, expected);
}

static bool find_mxfp4_stack(const Search *search, StackSpec stack) {
    StoredParts *parts = &search->matrix->parts;
    uint64_t groups = stack.inputs / MXFP4_GROUP;
    Expected blocks = {"U8", .shape = {stack.count, stack.outputs, groups, MXFP4_GROUP / 2}};
    Expected scales = {"U8", .shape = {stack.count, stack.outputs, groups}};

    search->matrix->spec.encoding = ENCODING_MXFP4;
    if (!check_whole_groups(search, "MXFP4", MXFP4_GROUP) || !take(search, parts->values, blocks))
        return false;

    parts->group_scales = require(search, "_scales", scales);
    return parts->group_scales;
}

static bool find_plain_stack(const Search *search, StackSpec stack) {
    Expected upright = {.shape = {stack.count, stack.outputs, stack.inputs}};
    Expected transposed = {.shape = {stack.count, stack.inputs, stack.outputs}};

    const StoredTensor *values = require(search, "", stack.transposed ? transposed : upright);
    if (!values) return false;

    search->matrix->parts.values = values;
    search->matrix->spec.dtype = values->dtype;
    return true;
}

bool stored_find_stack(const Weights *weights, const char *name, StackSpec stack,
                       StoredMatrix *matrix, Error *err) {
    Search search = {weights->checkpoint, name, matrix, err};
    matrix->parts.values = look_for(&search, "_blocks");

    bool found =
        matrix->parts.values ? find_mxfp4_stack(&search, stack) : find_plain_stack(&search, stack);
    matrix->bytes /= stack.count;
    return found;
}

const StoredTensor *stored_find_vector(const Weights *weights, const char *name, uint64_t count,
                                       Error *err) {
    StoredMatrix unused = {0};
    Search search = {weights->checkpoint, name, &unused, err};
    return require(&search, "", (Expected){.shape = {count}, .any_shape = true});
}
