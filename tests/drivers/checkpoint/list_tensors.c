/* list_tensors MODEL [--read]: prints each tensor as a line of JSON, with its bytes if asked. */
#include <stdio.h>

#include "base/json_writer.h"
#include "checkpoint/checkpoint.h"

static bool put_data(JsonWriter *writer, Checkpoint *checkpoint, const StoredTensor *tensor,
                     Error *err) {
    uint8_t piece[1000];
    json_begin_string(writer, "hex");

    for (uint64_t offset = 0; offset < tensor->bytes; offset += sizeof piece) {
        size_t bytes = min_size(sizeof piece, tensor->bytes - offset);
        if (!checkpoint_read(checkpoint, tensor, offset, bytes, piece, err)) return false;

        for (size_t i = 0; i < bytes; i++) buffer_format(writer->out, "%02x", piece[i]);
        fputs(writer->out->data, stdout);
        buffer_clear(writer->out);
    }

    json_end_string(writer);
    return true;
}

static bool print_tensor(Checkpoint *checkpoint, const StoredTensor *tensor, bool with_data,
                         Error *err) {
    char storage[16384];
    Buffer line = buffer_over(storage, sizeof storage);
    JsonWriter writer = {.out = &line};

    json_begin_object(&writer, NULL);
    json_put_string(&writer, "name", tensor->name);
    json_put_string(&writer, "dtype", tensor->dtype_name);
    json_begin_array(&writer, "shape");
    for (uint32_t i = 0; i < tensor->rank; i++) json_put_size(&writer, NULL, tensor->shape[i]);
    json_end_array(&writer);

    if (with_data && !put_data(&writer, checkpoint, tensor, err)) return false;
    json_end_object(&writer);
    puts(line.data);
    return true;
}

int main(int argc, char **argv) {
    CHECK(argc == 2 || argc == 3);
    bool with_data = argc == 3;

    Error err;
    Checkpoint *checkpoint = checkpoint_open(argv[1], &err);
    bool done = checkpoint && (!with_data || checkpoint_fetch(checkpoint, (Progress){0}, &err));

    for (size_t i = 0; done && i < checkpoint_tensor_count(checkpoint); i++) {
        const StoredTensor *tensor = checkpoint_tensor_at(checkpoint, i);
        CHECK(checkpoint_find(checkpoint, tensor->name) == tensor);
        done = print_tensor(checkpoint, tensor, with_data, &err);
    }

    checkpoint_close(checkpoint);
    if (!done) log_error("%s", err.message);
    return done ? 0 : 1;
}
