#include "base/gguf_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/file.h"

#define MAGIC "GGUF"

/* A string takes at least its length. */
static const uint8_t value_bytes[GGUF_TYPE_COUNT] = {
    [GGUF_U8] = 1,  [GGUF_I8] = 1,  [GGUF_U16] = 2, [GGUF_I16] = 2,
    [GGUF_U32] = 4, [GGUF_I32] = 4, [GGUF_F32] = 4, [GGUF_BOOL] = 1,
    [GGUF_U64] = 8, [GGUF_I64] = 8, [GGUF_F64] = 8, [GGUF_STRING] = 8,
};

GgufReader gguf_reader_over(Text head) {
    return (GgufReader){.size = head.length, .descriptor = -1, .window = head};
}

bool gguf_reader_open(GgufReader *reader, const char *path, Arena *workspace, Error *err) {
    *reader = (GgufReader){.storage = arena_try_take(workspace, GGUF_WINDOW_BYTES, 1)};
    if (!reader->storage) return fail_as(err, ERROR_NO_ROOM, "no memory is left to read it");

    reader->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (reader->descriptor < 0) return fail(err, "cannot open it: %s", strerror(errno));

    struct stat status;
    if (fstat(reader->descriptor, &status) == 0) reader->size = (uint64_t)status.st_size;
    return true;
}

void gguf_reader_close(GgufReader *reader) {
    close(reader->descriptor);
}

bool gguf_reader_check(const GgufReader *reader, Error *err) {
    return !reader->fault || fail(err, "%s; " GGUF_GET_AGAIN, reader->fault);
}

static bool stop(GgufReader *reader, const char *fault) {
    if (!reader->fault) reader->fault = fault;
    return false;
}

static bool has_bytes(GgufReader *reader, uint64_t bytes) {
    if (reader->fault) return false;

    uint64_t end = add_sat(reader->position, bytes);
    if (end > GGUF_HEAD_BYTES_MAX) return stop(reader, "its header claims to be over 32 MiB");
    if (end <= reader->size) return true;

    reader->wanted = end;
    return stop(reader, "the file ends inside its header");
}

static void skip(GgufReader *reader, uint64_t bytes) {
    if (has_bytes(reader, bytes)) reader->position += bytes;
}

static bool move_window(GgufReader *reader, uint64_t bytes) {
    if (bytes > GGUF_WINDOW_BYTES) return stop(reader, "a name or a token in it is over 64 KiB");

    Error ignored;
    size_t length = min_size(GGUF_WINDOW_BYTES, reader->size - reader->position);
    reader->window = (Text){reader->storage, length};
    reader->window_start = reader->position;

    return file_read_at(reader->descriptor, "", reader->position, length, reader->storage,
                        &ignored) ||
           stop(reader, "it cannot be read");
}

/* Empty after a fault. */
static Text take(GgufReader *reader, uint64_t bytes) {
    if (!has_bytes(reader, bytes)) return text_of("");

    bool is_in_window = reader->position >= reader->window_start &&
                        reader->position + bytes <= reader->window_start + reader->window.length;
    if (!is_in_window && !move_window(reader, bytes)) return text_of("");

    Text taken = {reader->window.data + (reader->position - reader->window_start), bytes};
    reader->position += bytes;
    return taken;
}

static uint64_t read_bits(GgufReader *reader, size_t bytes) {
    Text taken = take(reader, bytes);
    uint64_t bits = 0;
    memcpy(&bits, taken.data, taken.length);
    return bits;
}

int64_t gguf_read_integer(GgufReader *reader, GgufType type) {
    uint64_t bits = read_bits(reader, value_bytes[type]);
    bool is_narrow_signed = type == GGUF_I8 || type == GGUF_I16 || type == GGUF_I32;

    uint64_t sign = is_narrow_signed ? UINT64_C(1) << (8 * value_bytes[type] - 1) : 0;
    return (int64_t)((bits ^ sign) - sign);
}

double gguf_read_real(GgufReader *reader, GgufType type) {
    uint64_t bits = read_bits(reader, value_bytes[type]);
    if (type == GGUF_F32) return float_from_bits((uint32_t)bits);

    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

Text gguf_read_string(GgufReader *reader) {
    return take(reader, read_bits(reader, sizeof(uint64_t)));
}

bool file_is_gguf(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return false;

    char start[sizeof MAGIC] = "";
    bool is_read = pread(descriptor, start, strlen(MAGIC), 0) > 0;
    close(descriptor);
    return is_read && strcmp(start, MAGIC) == 0;
}

GgufCounts gguf_read_start(GgufReader *reader) {
    if (!text_is(take(reader, strlen(MAGIC)), MAGIC)) stop(reader, "it is not a GGUF file");

    uint64_t version = read_bits(reader, sizeof(uint32_t));
    if (version > 0 && version % 65536 == 0) stop(reader, "it is for big-endian machines");
    if (version != 2 && version != 3) stop(reader, "its GGUF version is neither 2 nor 3");

    GgufCounts counts;
    counts.tensors = read_bits(reader, sizeof(uint64_t));
    counts.entries = read_bits(reader, sizeof(uint64_t));
    return counts;
}

static GgufType read_type(GgufReader *reader) {
    uint64_t type = read_bits(reader, sizeof(uint32_t));
    if (type < GGUF_TYPE_COUNT) return (GgufType)type;

    stop(reader, "its metadata has a value of an unknown type");
    return GGUF_U8;
}

static void skip_values(GgufReader *reader, GgufType type, uint64_t count) {
    uint64_t least_bytes = mul_sat(count, value_bytes[type]);

    if (type != GGUF_STRING)
        skip(reader, least_bytes);
    else if (has_bytes(reader, least_bytes))
        for (uint64_t i = 0; i < count && !reader->fault; i++)
            skip(reader, read_bits(reader, sizeof(uint64_t)));
}

GgufEntry gguf_read_entry(GgufReader *reader) {
    GgufEntry entry = {.count = 1};
    Text key = gguf_read_string(reader);
    if (key.length < sizeof entry.key) memcpy(entry.key, key.data, key.length);

    entry.type = read_type(reader);
    entry.is_array = entry.type == GGUF_ARRAY;
    if (entry.is_array) {
        entry.type = read_type(reader);
        entry.count = read_bits(reader, sizeof(uint64_t));
    }
    if (entry.type == GGUF_ARRAY) stop(reader, "its metadata has an array of arrays");

    entry.start = reader->position;
    skip_values(reader, entry.type, entry.count);
    entry.end = reader->position;
    return entry;
}
