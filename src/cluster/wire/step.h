/* step.h: a step, the rows that stages pass on, and its results, to and from bytes.
 *
 * The three parts may share a message or travel apart. What a reader accepts is safe to run or to
 * apply, whatever a peer sent. Readers copy into an inbox, where it lasts until the next read, and
 * leave the rest of the message: end with wire_read_whole. */
#ifndef SNUG_CLUSTER_WIRE_STEP_H
#define SNUG_CLUSTER_WIRE_STEP_H

#include "cluster/wire/bytes.h"
#include "engine/engine.h"
#include "engine/pipeline.h"
#include "model/shape.h"

/* Of one request. A vocabulary of them for every sequence would outweigh all other buffers. */
#define WIRE_BIASES_MAX 1024

/* What both ends agreed on before the first step. */
typedef struct WireModel {
    const Shape *shape;
    EngineSizes sizes;
} WireModel;

/* Steps. Only the stage that ends the model takes samples, and with them masks, biases and the
 * tokens that penalties count. */

size_t wire_step_bytes_max(WireModel model, bool with_samples);
void wire_put_step(WireWriter *writer, WireModel model, const Step *step, bool with_samples);

typedef struct StepInbox StepInbox;

/* NULL while the arena is measuring, as are the other inboxes. */
StepInbox *step_inbox_layout(Arena *arena, WireModel model, bool with_samples);

/* NULL for a step that is cut short or cannot be run. */
const Step *wire_get_step(WireReader *reader, StepInbox *inbox, Error *err);

/* Passed rows. `layer` is the first of the stage that takes them, and is not 0. */

/* The most for any layer. */
size_t wire_passed_bytes_max(WireModel model);
void wire_put_passed(WireWriter *writer, const Step *step, const StageOutput *output);

typedef struct PassedInbox PassedInbox;

PassedInbox *passed_inbox_layout(Arena *arena, WireModel model);

const StageOutput *wire_get_passed(WireReader *reader, PassedInbox *inbox, const Step *step,
                                   uint32_t layer, Error *err);

/* The same checks with no copy, for a machine that only hands the rows on. */
bool wire_check_passed(WireReader *reader, WireModel model, const Step *step, uint32_t layer,
                       Error *err);

/* Results, which follow step->samples. */

size_t wire_results_bytes_max(WireModel model);
void wire_put_results(WireWriter *writer, WireModel model, const Step *step,
                      const SampleResult *results);

typedef struct ResultInbox ResultInbox;

ResultInbox *result_inbox_layout(Arena *arena, WireModel model);

const SampleResult *wire_get_results(WireReader *reader, ResultInbox *inbox, const Step *step,
                                     Error *err);

#endif
