#include "base/utf8.h"
#include "checkpoint/json_cursor.h"
#include "checkpoint/safetensors.h"

#define SHARDS_MAX 16384

/* `seen` is an object used as a set: an index repeats each name for every tensor in the shard. */
static bool add_shard(const char *name, json_t *seen, NameList *shards, Error *err) {
    if (json_object_get(seen, name)) return true;

    if (!source_name_is_safe(name))
        return fail(err,
                    "the shard name '%.200s' does not stay inside the model's folder; get the "
                    "model from a source you trust",
                    name);
    if (shards->count == SHARDS_MAX)
        return fail(err, "it names over %d shards; save the model in fewer", SHARDS_MAX);

    json_object_set_new(seen, name, json_true());
    return name_list_add(shards, name, err);
}

static bool read_weight_map(JsonCursor *cursor, UnusedTest *is_unused, const json_t *config,
                            ShardIndex *shards, Error *err) {
    json_t *seen = json_object();
    json_t *seen_needed = json_object();
    JsonName tensor;
    JsonName shard;
    bool done = true;

    for (cursor_enter_object(cursor); done && cursor_next_member(cursor, &tensor);) {
        cursor_read_name(cursor, &shard);
        if (cursor->expected) break;

        done = add_shard(shard.text, seen, &shards->all, err) &&
               (is_unused(config, tensor.text) ||
                add_shard(shard.text, seen_needed, &shards->needed, err));
    }

    json_decref(seen);
    json_decref(seen_needed);
    return done;
}

bool safetensors_parse_index(Text index, UnusedTest *is_unused, const json_t *config,
                             ShardIndex *shards, Error *err) {
    Text body = index;
    if (!utf8_skip_mark(&body, err)) return false;

    JsonCursor cursor = {.text = index, .position = index.length - body.length};
    JsonName key;
    for (cursor_enter_object(&cursor); cursor_next_member(&cursor, &key);) {
        if (strcmp(key.text, "weight_map") != 0)
            cursor_skip_value(&cursor);
        else if (!read_weight_map(&cursor, is_unused, config, shards, err))
            return false;
    }

    cursor_finish(&cursor);
    if (cursor.expected)
        return fail(err, "it is corrupt (expected %s at byte %zu); download or copy it again",
                    cursor.expected, cursor.position);
    if (shards->all.count == 0)
        return fail(err, "it has no 'weight_map' that names a shard; download or copy it again");

    name_list_sort(&shards->all);
    name_list_sort(&shards->needed);
    return true;
}
