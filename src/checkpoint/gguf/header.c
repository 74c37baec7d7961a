#include "checkpoint/gguf/header.h"

#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "base/utf8.h"

/* Far above any real file, and low enough that what is kept of one stays small. */
#define ENTRIES_MAX 1024
#define TENSORS_MAX 65536
#define KEPT_STRING_MAX 128
#define KEPT_FLAGS_MAX 1024

#define CHOOSE_GGUF_TYPE                                                                           \
    "choose a file of the types Q2_K to Q8_0, IQ4_NL, IQ4_XS, MXFP4, F16 or BF16"

#define RANK_MAX 4
#define NAME_BYTES 128
#define ALIGNMENT_DEFAULT 32

typedef struct TensorType {
    const char *name;
    DType dtype;
    BlockType block;
} TensorType;

#define BLOCKS(name)                                                                               \
    { #name, DTYPE_OTHER, BLOCK_##name }
#define REFUSED(name)                                                                              \
    { #name, DTYPE_OTHER, BLOCK_NONE }

static const TensorType tensor_types[] = {
    [0] = {"F32", DTYPE_F32, BLOCK_NONE},
    [1] = {"F16", DTYPE_F16, BLOCK_NONE},
    [30] = {"BF16", DTYPE_BF16, BLOCK_NONE},

    [2] = BLOCKS(Q4_0),
    [3] = BLOCKS(Q4_1),
    [6] = BLOCKS(Q5_0),
    [7] = BLOCKS(Q5_1),
    [8] = BLOCKS(Q8_0),
    [10] = BLOCKS(Q2_K),
    [11] = BLOCKS(Q3_K),
    [12] = BLOCKS(Q4_K),
    [13] = BLOCKS(Q5_K),
    [14] = BLOCKS(Q6_K),
    [20] = BLOCKS(IQ4_NL),
    [23] = BLOCKS(IQ4_XS),
    [39] = BLOCKS(MXFP4),

    [9] = REFUSED(Q8_1),
    [15] = REFUSED(Q8_K),
    [16] = REFUSED(IQ2_XXS),
    [17] = REFUSED(IQ2_XS),
    [18] = REFUSED(IQ3_XXS),
    [19] = REFUSED(IQ1_S),
    [21] = REFUSED(IQ3_S),
    [22] = REFUSED(IQ2_S),
    [24] = REFUSED(I8),
    [25] = REFUSED(I16),
    [26] = REFUSED(I32),
    [27] = REFUSED(I64),
    [28] = REFUSED(F64),
    [29] = REFUSED(IQ1_M),
    [31] = REFUSED(Q4_0_4_4),
    [32] = REFUSED(Q4_0_4_8),
    [33] = REFUSED(Q4_0_8_8),
    [34] = REFUSED(TQ1_0),
    [35] = REFUSED(TQ2_0),
    [40] = REFUSED(NVFP4),
    [41] = REFUSED(Q1_0),
    [42] = REFUSED(Q2_0),
    [43] = REFUSED(F8_E4M3),
};

/* A file names one or two of its model's ending tokens, and readers know the rest by sight. */
static const char *const ending_spellings[] = {
    "<|endoftext|>", "<|im_end|>", "<|end_of_text|>", "<|eot_id|>",
    "<|eom_id|>",    "<|return|>", "<|call|>",
};

typedef struct TensorEntry {
    Text name;
    uint32_t rank;
    uint64_t sizes[RANK_MAX]; /* The innermost first. */
    uint32_t type;
    uint64_t offset; /* From the start of the data. */
} TensorEntry;

static TensorEntry read_tensor_entry(GgufReader *reader) {
    TensorEntry entry = {.name = gguf_read_string(reader)};
    entry.rank = (uint32_t)gguf_read_integer(reader, GGUF_U32);
    if (!reader->fault && (entry.rank == 0 || entry.rank > RANK_MAX))
        reader->fault = "a tensor in it does not have 1 to 4 dimensions";

    for (uint32_t i = 0; i < entry.rank && !reader->fault; i++)
        entry.sizes[i] = (uint64_t)gguf_read_integer(reader, GGUF_U64);

    entry.type = (uint32_t)gguf_read_integer(reader, GGUF_U32);
    entry.offset = (uint64_t)gguf_read_integer(reader, GGUF_U64);
    return entry;
}

/* Leaves the reader at the end of the head, or at its first fault. */
static void walk(GgufReader *reader) {
    GgufCounts counts = gguf_read_start(reader);
    if (!reader->fault && (counts.entries > ENTRIES_MAX || counts.tensors > TENSORS_MAX))
        reader->fault = "its header claims more settings or tensors than any model has";

    for (uint64_t i = 0; i < counts.entries && !reader->fault; i++) gguf_read_entry(reader);
    for (uint64_t i = 0; i < counts.tensors && !reader->fault; i++) read_tensor_entry(reader);
}

/* Nothing says how long a head is, so it is read in growing steps. */
size_t gguf_measure(const FileHead *start) {
    GgufReader reader = gguf_reader_over(start->bytes);
    walk(&reader);

    size_t have = start->bytes.length;
    if (reader.wanted == 0) return have;

    size_t step = have == 0 ? 64 * KIB : have / 2 + MIB;
    return min_size(max_size(reader.wanted, have + step), GGUF_HEAD_BYTES_MAX);
}

uint64_t gguf_head_hash(const FileHead *head) {
    GgufReader reader = gguf_reader_over(head->bytes);
    walk(&reader);
    return hash_bytes(head->index, head->bytes.data, reader.position);
}

static json_t *read_scalar(GgufReader *reader, GgufType type) {
    if (type == GGUF_BOOL) return json_boolean(gguf_read_integer(reader, type) != 0);
    if (gguf_is_integer(type)) return json_integer(gguf_read_integer(reader, type));

    if (type != GGUF_STRING) {
        double value = gguf_read_real(reader, type);
        return isfinite(value) ? json_real(value) : json_string("not finite");
    }

    Text text = gguf_read_string(reader);
    bool is_kept = text.length <= KEPT_STRING_MAX && utf8_is_valid(text);
    return is_kept ? json_stringn(text.data, text.length) : json_string("...");
}

static json_t *read_value(GgufReader reader, const GgufEntry *entry) {
    reader.position = entry->start;
    if (!entry->is_array) return read_scalar(&reader, entry->type);

    if (entry->type != GGUF_BOOL || entry->count > KEPT_FLAGS_MAX)
        return json_pack("{s:I}", "count", (json_int_t)entry->count);

    json_t *flags = json_array();
    for (uint64_t i = 0; i < entry->count; i++)
        json_array_append_new(flags, read_scalar(&reader, entry->type));
    return flags;
}

static json_t *find_ending_tokens(GgufReader reader, const GgufEntry *tokens) {
    json_t *ids = json_array();
    reader.position = tokens->start;

    for (uint64_t id = 0; id < tokens->count; id++) {
        Text token = gguf_read_string(&reader);
        if (!text_starts_with(token, text_of("<|"))) continue;

        for (size_t i = 0; i < COUNT(ending_spellings); i++)
            if (text_is(token, ending_spellings[i]) &&
                json_array_size(ids) < COUNT(ending_spellings))
                json_array_append_new(ids, json_integer((json_int_t)id));
    }
    return ids;
}

static bool keep_entry(GgufReader *reader, json_t *metadata, Error *err) {
    GgufEntry entry = gguf_read_entry(reader);
    if (!entry.key[0] || !utf8_is_valid(text_of(entry.key))) return true;

    if (json_object_get(metadata, entry.key))
        return fail(err, "its metadata has '%s' twice; " GGUF_GET_AGAIN, entry.key);

    bool is_kept = json_object_set_new(metadata, entry.key, read_value(*reader, &entry)) == 0;
    if (is_kept && entry.type == GGUF_STRING && strcmp(entry.key, "tokenizer.ggml.tokens") == 0)
        is_kept = json_object_set_new(metadata, GGUF_ENDING_TOKENS,
                                      find_ending_tokens(*reader, &entry)) == 0;

    return is_kept || fail_as(err, ERROR_NO_ROOM, "no memory is left to read it");
}

static bool read_type(uint32_t number, StoredTensor *tensor, Error *err) {
    TensorType type = number < COUNT(tensor_types) ? tensor_types[number] : (TensorType){0};
    if (!type.name)
        return fail(err, "it is of type %u, which snug does not know; " CHOOSE_GGUF_TYPE, number);
    if (type.dtype == DTYPE_OTHER && type.block == BLOCK_NONE)
        return fail(err, "it is %s, which is not supported; " CHOOSE_GGUF_TYPE, type.name);

    tensor->dtype_name = type.name;
    tensor->dtype = type.dtype;
    tensor->block = (uint8_t)type.block;
    return true;
}

static bool read_shape(const TensorEntry *entry, StoredTensor *tensor, Error *err) {
    uint64_t elements = 1;
    tensor->rank = entry->rank;

    for (uint32_t i = 0; i < entry->rank; i++) {
        tensor->shape[entry->rank - 1 - i] = entry->sizes[i];
        elements = mul_sat(elements, entry->sizes[i]);
    }
    if (elements == 0 || elements > UINT64_MAX / sizeof(float))
        return fail(err, "its shape is empty or too large; " GGUF_GET_AGAIN);

    if (tensor->block != BLOCK_NONE && entry->sizes[0] % block_formats[tensor->block].weights != 0)
        return fail(err, "its rows of %" PRIu64 " are not whole blocks of %s; " GGUF_GET_AGAIN,
                    entry->sizes[0], tensor->dtype_name);

    tensor->bytes = stored_bytes_of(tensor, elements);
    return true;
}

/* Where a file's tensors may lie. */
typedef struct DataArea {
    uint64_t start;
    uint64_t free_start; /* After the tensors so far. */
    uint64_t end;
    uint32_t alignment;
} DataArea;

static bool read_place(const TensorEntry *entry, DataArea *area, StoredTensor *tensor, Error *err) {
    tensor->offset = add_sat(area->start, entry->offset);
    if (entry->offset % area->alignment != 0 || tensor->offset < area->free_start)
        return fail(err, "it is misaligned, or overlaps the one before; " GGUF_GET_AGAIN);

    area->free_start = add_sat(tensor->offset, tensor->bytes);
    if (area->free_start <= min_size(area->end, INT64_MAX)) return true;
    return fail(err, "the file ends before it does, so it was cut short; " GGUF_GET_AGAIN);
}

static bool add_tensor(GgufReader *reader, DataArea *area, uint32_t file, TensorTable *table,
                       Error *err) {
    TensorEntry entry = read_tensor_entry(reader);
    char name[NAME_BYTES] = "";

    if (entry.name.length < sizeof name) memcpy(name, entry.name.data, entry.name.length);
    if (strlen(name) != entry.name.length || !source_name_is_safe(name) ||
        !utf8_is_valid(entry.name))
        return fail(err, "a tensor's name is too long, or is not text; " GGUF_GET_AGAIN);

    StoredTensor tensor = {.name = name, .file = file};
    if (!read_type(entry.type, &tensor, err) || !read_shape(&entry, &tensor, err) ||
        !read_place(&entry, area, &tensor, err))
        return fail_in(err, "the tensor '%s'", name);

    return !table || tensor_table_add(table, &tensor, err);
}

bool gguf_parse(const FileHead *head, json_t *metadata, TensorTable *table, Error *err) {
    GgufReader reader = gguf_reader_over(head->bytes);
    walk(&reader);
    if (!gguf_reader_check(&reader, err)) return false;

    uint64_t head_end = reader.position;
    reader.position = 0;
    GgufCounts counts = gguf_read_start(&reader);

    for (uint64_t i = 0; i < counts.entries; i++)
        if (!keep_entry(&reader, metadata, err)) return false;

    DataArea area = {.end = head->size, .alignment = ALIGNMENT_DEFAULT};
    if (!json_read_u32(metadata, "general.alignment", 1, MIB, &area.alignment, err))
        return fail(err, "%s; " GGUF_GET_AGAIN, err->message);
    area.start = round_up(head_end, area.alignment);

    if (table && table->count + counts.tensors > TENSORS_MAX)
        return fail(err, "its parts have over %d tensors in all; " GGUF_GET_AGAIN, TENSORS_MAX);

    for (uint64_t i = 0; i < counts.tensors; i++)
        if (!add_tensor(&reader, &area, (uint32_t)head->index, table, err)) return false;
    return true;
}
