#include "cluster/wire/step.h"

struct PassedInbox {
    WireModel model;
    float *values[PASSED_COUNT];
    StageOutput output;
};

static uint32_t columns_max(WireModel model, PassedBuffer buffer) {
    if (buffer == PASSED_HIDDEN) return model.shape->width;
    return min_u32(model.shape->latent.indexer.top_k, model.sizes.max_model_len);
}

/* A layer that indexes makes a selection of its own. */
static uint32_t columns_taken(WireModel model, PassedBuffer buffer, uint32_t layer) {
    CHECK(layer > 0 && layer < model.shape->layer_count);

    if (buffer == PASSED_SELECTION && model.shape->layers[layer].indexes) return 0;
    return columns_max(model, buffer);
}

static size_t rows_bytes(uint32_t rows, uint32_t columns) {
    return mul_sat(rows, columns * sizeof(float));
}

static void put_rows(WireWriter *writer, uint32_t row_count, PassedRows rows) {
    wire_put_u32(writer, rows.columns);
    wire_put_bytes(writer, rows.values, rows_bytes(row_count, rows.columns));
}

void wire_put_passed(WireWriter *writer, const Step *step, const StageOutput *output) {
    for (PassedBuffer buffer = 0; buffer < PASSED_COUNT; buffer++)
        put_rows(writer, step->batch.row_count,
                 output->buffers[buffer].values ? output->buffers[buffer] : (PassedRows){0});
}

size_t wire_passed_bytes_max(WireModel model) {
    WireWriter counter = {0};

    for (PassedBuffer buffer = 0; buffer < PASSED_COUNT; buffer++)
        put_rows(&counter, model.sizes.max_num_batched_tokens,
                 (PassedRows){NULL, columns_max(model, buffer)});
    return counter.length;
}

PassedInbox *passed_inbox_layout(Arena *arena, WireModel model) {
    PassedInbox inbox = {.model = model};

    for (PassedBuffer buffer = 0; buffer < PASSED_COUNT; buffer++)
        inbox.values[buffer] = arena_take(arena, model.sizes.max_num_batched_tokens,
                                          columns_max(model, buffer) * sizeof(float));
    return arena_keep(arena, &inbox, sizeof inbox);
}

/* Attention looks these positions up in the page table. A token that sees all reads none. */
static bool selects_within_context(Text selection, uint32_t columns, const Batch *batch) {
    for (uint32_t row = 0; row < batch->row_count; row++) {
        uint32_t last = batch_position(batch, row);
        if (last < columns) continue;

        const char *at = selection.data + rows_bytes(row, columns);
        for (uint32_t i = 0; i < columns; i++, at += sizeof(float)) {
            float position;
            memcpy(&position, at, sizeof position);
            if (!(position >= 0 && position <= (float)last)) return false;
        }
    }
    return true;
}

static bool find_rows(WireReader *reader, WireModel model, const Batch *batch, uint32_t layer,
                      Text found[PASSED_COUNT], Error *err) {
    for (PassedBuffer buffer = 0; buffer < PASSED_COUNT; buffer++) {
        uint32_t columns = columns_taken(model, buffer, layer);
        if (wire_get_u32(reader) != columns) reader->failed = true;
        found[buffer] = wire_get_bytes(reader, rows_bytes(batch->row_count, columns));
    }
    if (reader->failed)
        return fail(err, "the rows passed to layer %u are cut short, or of another width", layer);

    reader->failed = !selects_within_context(found[PASSED_SELECTION],
                                             columns_taken(model, PASSED_SELECTION, layer), batch);
    return !reader->failed ||
           fail(err, "the rows passed to layer %u select a position outside the context", layer);
}

bool wire_check_passed(WireReader *reader, WireModel model, const Step *step, uint32_t layer,
                       Error *err) {
    Text found[PASSED_COUNT];
    return find_rows(reader, model, &step->batch, layer, found, err);
}

const StageOutput *wire_get_passed(WireReader *reader, PassedInbox *inbox, const Step *step,
                                   uint32_t layer, Error *err) {
    Text found[PASSED_COUNT];
    if (!find_rows(reader, inbox->model, &step->batch, layer, found, err)) return NULL;

    inbox->output = (StageOutput){0};
    for (PassedBuffer buffer = 0; buffer < PASSED_COUNT; buffer++) {
        if (found[buffer].length == 0) continue;

        memcpy(inbox->values[buffer], found[buffer].data, found[buffer].length);
        inbox->output.buffers[buffer] =
            (PassedRows){inbox->values[buffer], columns_taken(inbox->model, buffer, layer)};
    }
    return &inbox->output;
}
