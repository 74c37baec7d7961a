#include "cluster/wire/bytes.h"

#include "base/error.h"
#include "base/size.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are copied as they lie");

void wire_put_bytes(WireWriter *writer, const void *bytes, size_t count) {
    if (writer->data && count > writer->capacity - writer->length) writer->overflowed = true;
    if (writer->overflowed || count == 0) return;

    if (writer->data) memcpy(writer->data + writer->length, bytes, count);
    writer->length = add_sat(writer->length, count);
}

void wire_put_u32(WireWriter *writer, uint32_t value) {
    wire_put_bytes(writer, &value, sizeof value);
}

void wire_put_u64(WireWriter *writer, uint64_t value) {
    wire_put_bytes(writer, &value, sizeof value);
}

void wire_put_float(WireWriter *writer, float value) {
    wire_put_bytes(writer, &value, sizeof value);
}

void wire_put_text(WireWriter *writer, Text text) {
    CHECK(text.length <= UINT32_MAX);
    wire_put_u32(writer, (uint32_t)text.length);
    wire_put_bytes(writer, text.data, text.length);
}

Text wire_get_bytes(WireReader *reader, size_t count) {
    if (count > reader->rest.length) reader->failed = true;
    if (reader->failed || count == 0) return (Text){"", 0};

    Text bytes = {reader->rest.data, count};
    reader->rest = text_after(reader->rest, count);
    return bytes;
}

static void get_field(WireReader *reader, void *field, size_t field_bytes) {
    Text bytes = wire_get_bytes(reader, field_bytes);
    memcpy(field, bytes.data, bytes.length);
}

uint32_t wire_get_u32(WireReader *reader) {
    uint32_t value = 0;
    get_field(reader, &value, sizeof value);
    return value;
}

uint64_t wire_get_u64(WireReader *reader) {
    uint64_t value = 0;
    get_field(reader, &value, sizeof value);
    return value;
}

float wire_get_float(WireReader *reader) {
    float value = 0;
    get_field(reader, &value, sizeof value);
    return value;
}

uint32_t wire_get_at_most(WireReader *reader, uint32_t most) {
    uint32_t value = wire_get_u32(reader);
    if (value > most) reader->failed = true;
    return reader->failed ? 0 : value;
}

Text wire_get_text(WireReader *reader, uint32_t most) {
    return wire_get_bytes(reader, wire_get_at_most(reader, most));
}

void wire_get_indices(WireReader *reader, uint32_t *indices, uint32_t count, uint32_t bound) {
    get_field(reader, indices, count * sizeof *indices);

    for (uint32_t i = 0; i < count && !reader->failed; i++) reader->failed = indices[i] >= bound;
}
