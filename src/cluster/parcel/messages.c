#include "cluster/parcel/messages.h"

#include "base/hash.h"

#define TYPE_NAME_BYTES 16

typedef struct PlainType {
    const char *name;
    DType dtype;
    uint32_t bytes;
} PlainType;

/* With GGUF's blocks, all that a model loads. */
static const PlainType plain_types[] = {
    {"BF16", DTYPE_BF16, 2},     {"F16", DTYPE_F16, 2},  {"F32", DTYPE_F32, 4},
    {"F8_E4M3", DTYPE_OTHER, 1}, {"U8", DTYPE_OTHER, 1},
};

void parcel_request_put(WireWriter *writer, const ParcelRequest *request) {
    wire_put_u32(writer, request->question);
    wire_put_u64(writer, request->edition);
    wire_put_u32(writer, request->tensor);

    if (request->question == ASK_TENSORS) {
        wire_put_u32(writer, request->layers.first);
        wire_put_u32(writer, request->layers.end);
    } else {
        wire_put_u64(writer, request->offset);
        wire_put_u32(writer, request->bytes);
    }
}

bool parcel_request_get(Text message, ParcelRequest *request) {
    WireReader reader = {.rest = message};
    *request = (ParcelRequest){.question = wire_get_at_most(&reader, QUESTION_COUNT - 1)};
    request->edition = wire_get_u64(&reader);
    request->tensor = wire_get_u32(&reader);

    if (request->question == ASK_TENSORS) {
        request->layers.first = wire_get_u32(&reader);
        request->layers.end = wire_get_u32(&reader);
    } else {
        request->offset = wire_get_u64(&reader);
        request->bytes = wire_get_u32(&reader);
    }
    return wire_read_whole(&reader);
}

void parcel_summary_put(WireWriter *writer, const ParcelSummary *summary) {
    wire_put_bytes(writer, summary->fingerprint.bytes, sizeof summary->fingerprint.bytes);
    wire_put_bytes(writer, summary->stamp.bytes, sizeof summary->stamp.bytes);
    wire_put_u32(writer, summary->is_gguf);
    wire_put_u32(writer, summary->config_bytes);
    wire_put_text(writer, text_of(summary->name));
}

static void get_fingerprint(WireReader *reader, Fingerprint *fingerprint) {
    Text bytes = wire_get_bytes(reader, sizeof fingerprint->bytes);
    if (!reader->failed) memcpy(fingerprint->bytes, bytes.data, bytes.length);
}

static void get_string(WireReader *reader, char *string, uint32_t size) {
    Text text = wire_get_text(reader, size - 1);
    if (text.length > 0) memcpy(string, text.data, text.length);

    string[text.length] = '\0';
    if (strlen(string) != text.length) reader->failed = true;
}

bool parcel_summary_get(Text message, ParcelSummary *summary) {
    WireReader reader = {.rest = message};
    get_fingerprint(&reader, &summary->fingerprint);
    get_fingerprint(&reader, &summary->stamp);
    summary->is_gguf = wire_get_at_most(&reader, 1);
    summary->config_bytes = wire_get_at_most(&reader, CONFIG_BYTES_MAX);
    get_string(&reader, summary->name, sizeof summary->name);
    return wire_read_whole(&reader);
}

uint64_t parcel_summary_edition(const ParcelSummary *summary) {
    return hash_bytes(hash_bytes(0, &summary->fingerprint, sizeof summary->fingerprint),
                      &summary->stamp, sizeof summary->stamp);
}

static const PlainType *find_plain_type(const char *name) {
    for (size_t i = 0; i < COUNT(plain_types); i++)
        if (strcmp(plain_types[i].name, name) == 0) return &plain_types[i];
    return NULL;
}

static BlockType find_block_type(const char *name) {
    for (BlockType type = BLOCK_NONE + 1; type < BLOCK_TYPE_COUNT; type++)
        if (strcmp(block_formats[type].name, name) == 0) return type;
    return BLOCK_NONE;
}

void listed_tensor_put(WireWriter *writer, const StoredTensor *tensor, uint32_t index) {
    if (tensor->block == BLOCK_NONE && !find_plain_type(tensor->dtype_name)) return;
    if (strlen(tensor->name) >= TENSOR_NAME_BYTES) return;

    wire_put_u32(writer, index);
    wire_put_text(writer, text_of(tensor->name));
    wire_put_text(writer, text_of(tensor->dtype_name));
    wire_put_u32(writer, tensor->rank);
    for (uint32_t i = 0; i < tensor->rank; i++) wire_put_u64(writer, tensor->shape[i]);
}

/* Its size follows from its type and shape, so they cannot disagree. */
static bool set_type(StoredTensor *tensor, const char *name, bool is_gguf) {
    size_t elements = 1;
    for (uint32_t i = 0; i < tensor->rank; i++) elements = mul_sat(elements, tensor->shape[i]);
    if (elements > INT64_MAX / sizeof(float)) return false;

    const PlainType *plain = find_plain_type(name);
    if (plain) {
        tensor->dtype_name = plain->name;
        tensor->dtype = plain->dtype;
        tensor->bytes = elements * plain->bytes;
        return !is_gguf || plain->dtype != DTYPE_OTHER;
    }

    BlockType block = find_block_type(name);
    if (!is_gguf || block == BLOCK_NONE || tensor->rank == 0) return false;

    tensor->dtype_name = block_formats[block].name;
    tensor->dtype = DTYPE_OTHER;
    tensor->block = (uint8_t)block;
    tensor->bytes = stored_bytes_of(tensor, elements);
    return tensor->shape[tensor->rank - 1] % block_formats[block].weights == 0;
}

bool listed_tensor_get(WireReader *reader, bool is_gguf, ListedTensor *listed) {
    StoredTensor *tensor = &listed->tensor;
    char type[TYPE_NAME_BYTES];

    *tensor = (StoredTensor){.name = listed->name, .offset = wire_get_u32(reader)};
    get_string(reader, listed->name, sizeof listed->name);
    get_string(reader, type, sizeof type);

    tensor->rank = wire_get_at_most(reader, TENSOR_RANK_MAX);
    for (uint32_t i = 0; i < tensor->rank; i++) tensor->shape[i] = wire_get_u64(reader);

    return !reader->failed && set_type(tensor, type, is_gguf);
}
