#include "checkpoint/fingerprint.h"

#include <errno.h>
#include <nettle/sha2.h>

#include "base/hash.h"
#include "base/os_disk.h"
#include "checkpoint/internal.h"

/* Each is a read from a disk that may be cold, so the tensors share a number of them. */
#define SAMPLE_BYTES (4 * KIB)
#define SAMPLES_IN_ALL 8192
#define SAMPLES_PER_TENSOR_MAX 16

typedef struct sha256_ctx Hash;

static void add_number(Hash *hash, uint64_t number) {
    uint8_t bytes[sizeof number];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (uint8_t)(number >> 8 * i);
    sha256_update(hash, sizeof bytes, bytes);
}

static void add_string(Hash *hash, const char *string) {
    sha256_update(hash, strlen(string) + 1, (const uint8_t *)string);
}

static int add_json(const char *text, size_t length, void *hash) {
    sha256_update(hash, length, (const uint8_t *)text);
    return 0;
}

/* A joined tensor's parts are in the table too. */
static bool counts(const Checkpoint *checkpoint, const StoredTensor *tensor) {
    const ModelFiles *files = &checkpoint->files;
    return tensor->view != VIEW_JOINED && !files->is_unused(files->config, tensor->name);
}

/* As they are stored, since undoing a view rounds differently between systems. */
static bool add_samples(Hash *hash, Checkpoint *checkpoint, StoredTensor tensor, size_t count,
                        Error *err) {
    uint8_t sample[SAMPLE_BYTES];
    uint64_t stride = max_size(tensor.bytes / count, sizeof sample);
    tensor.view = VIEW_AS_IS;

    for (uint64_t at = (stride - sizeof sample) / 2; at < tensor.bytes; at += stride) {
        size_t bytes = min_size(sizeof sample, tensor.bytes - at);
        if (!checkpoint_read(checkpoint, &tensor, at, bytes, sample, err)) return false;
        sha256_update(hash, bytes, sample);
    }
    return true;
}

static size_t count_tensors(const Checkpoint *checkpoint) {
    size_t count = 0;
    for (size_t i = 0; i < checkpoint_tensor_count(checkpoint); i++)
        count += counts(checkpoint, checkpoint_tensor_at(checkpoint, i));
    return count;
}

/* Where there are too few to go round, names draw lots. */
static size_t samples_of(const char *name, size_t tensor_count) {
    if (tensor_count > SAMPLES_IN_ALL)
        return hash_bytes(0, name, strlen(name)) % tensor_count < SAMPLES_IN_ALL;
    return min_size(SAMPLES_IN_ALL / max_size(tensor_count, 1), SAMPLES_PER_TENSOR_MAX);
}

bool checkpoint_fingerprint(Checkpoint *checkpoint, Fingerprint *fingerprint, Error *err) {
    CHECK(checkpoint->source);
    Hash hash;
    sha256_init(&hash);

    if (json_dump_callback(checkpoint_config(checkpoint), add_json, &hash,
                           JSON_COMPACT | JSON_SORT_KEYS) != 0)
        return fail_as(err, ERROR_NO_ROOM, "no memory is left to read the model's config");

    size_t tensor_count = count_tensors(checkpoint);
    for (size_t i = 0; i < checkpoint_tensor_count(checkpoint); i++) {
        const StoredTensor *tensor = checkpoint_tensor_at(checkpoint, i);
        if (!counts(checkpoint, tensor)) continue;

        add_string(&hash, tensor->name);
        add_string(&hash, tensor->dtype_name);
        add_number(&hash, tensor->rank);
        for (uint32_t k = 0; k < tensor->rank; k++) add_number(&hash, tensor->shape[k]);

        size_t samples = samples_of(tensor->name, tensor_count);
        if (samples > 0 && !add_samples(&hash, checkpoint, *tensor, samples, err)) return false;
    }

    sha256_digest(&hash, sizeof fingerprint->bytes, fingerprint->bytes);
    return true;
}

static bool add_file(Hash *hash, const Checkpoint *checkpoint, const char *name, Error *err) {
    Path path;
    struct stat status;
    if (!path_format(&path, err, "%s/%s", checkpoint_folder(checkpoint), name)) return false;
    if (stat(path.text, &status) != 0)
        return fail(err, "cannot open %s: %s", path.text, strerror(errno));

    add_number(hash, (uint64_t)status.st_size);
    add_number(hash, os_modified_nanoseconds(&status));
    return true;
}

bool checkpoint_stamp(const Checkpoint *checkpoint, Fingerprint *stamp, Error *err) {
    Hash hash;
    sha256_init(&hash);
    const char *last = NULL;

    for (size_t i = 0; i < checkpoint_tensor_count(checkpoint); i++) {
        const StoredTensor *tensor = checkpoint_tensor_at(checkpoint, i);
        const char *file = checkpoint->files.table.files.names[tensor->file];
        if (file == last || !counts(checkpoint, tensor)) continue;

        if (!add_file(&hash, checkpoint, file, err)) return false;
        last = file;
    }

    sha256_digest(&hash, sizeof stamp->bytes, stamp->bytes);
    return true;
}

bool checkpoint_stamp_file(const Checkpoint *checkpoint, const StoredTensor *tensor,
                           Fingerprint *stamp, Error *err) {
    Hash hash;
    sha256_init(&hash);
    if (!add_file(&hash, checkpoint, checkpoint->files.table.files.names[tensor->file], err))
        return false;

    sha256_digest(&hash, sizeof stamp->bytes, stamp->bytes);
    return true;
}
