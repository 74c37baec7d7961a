/* messages.h: what a worker asks of the depot, and the parts of its replies. */
#ifndef SNUG_CLUSTER_PARCEL_MESSAGES_H
#define SNUG_CLUSTER_PARCEL_MESSAGES_H

#include "checkpoint/fingerprint.h"
#include "cluster/wire/bytes.h"
#include "model/model.h"

#define CONFIG_BYTES_MAX (4 * MIB)
#define MODEL_NAME_BYTES 256
#define TENSOR_NAME_BYTES 512

/* A reply to any but the first may hold only the start of what was asked for. */
typedef enum Question {
    ASK_SUMMARY,
    ASK_CONFIG,  /* `bytes` of its text, from `offset`. */
    ASK_TENSORS, /* Those that `layers` may need, from `tensor` on. An empty reply ends them. */
    ASK_DATA,    /* `bytes` of `tensor`, from `offset`. */
    QUESTION_COUNT,
} Question;

typedef struct ParcelRequest {
    Question question;
    uint64_t edition; /* Of the summary, since a head may restart with another model. */
    uint32_t tensor;  /* The head's index. */
    uint64_t offset;
    uint32_t bytes;
    LayerRange layers;
} ParcelRequest;

void parcel_request_put(WireWriter *writer, const ParcelRequest *request);
bool parcel_request_get(Text message, ParcelRequest *request);

typedef struct ParcelSummary {
    Fingerprint fingerprint;
    Fingerprint stamp;
    bool is_gguf;
    uint32_t config_bytes;
    char name[MODEL_NAME_BYTES];
} ParcelSummary;

void parcel_summary_put(WireWriter *writer, const ParcelSummary *summary);
bool parcel_summary_get(Text message, ParcelSummary *summary);
uint64_t parcel_summary_edition(const ParcelSummary *summary);

/* A tensor as checkpoint_read gives it, and so without its view. */
typedef struct ListedTensor {
    StoredTensor tensor; /* Its `offset` is the head's index. */
    char name[TENSOR_NAME_BYTES];
} ListedTensor;

/* Puts nothing for a tensor that no model loads, by its type or the length of its name. */
void listed_tensor_put(WireWriter *writer, const StoredTensor *tensor, uint32_t index);

/* False unless a file of that format could hold it. */
bool listed_tensor_get(WireReader *reader, bool is_gguf, ListedTensor *listed);

#endif
