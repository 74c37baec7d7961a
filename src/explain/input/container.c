#include "explain/input/container.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/scan.h"

#define GPUS_MAX 64

static const char SWITCHES[] =
    "--rm --detach --interactive --tty --init --privileged --read-only --publish-all --quiet "
    "--no-healthcheck --oom-kill-disable --sig-proxy --disable-content-trust --use-api-socket "
    "--replace --rmi --env-host --http-proxy --no-hosts --read-only-tmpfs --tls-verify";

LaunchEngine container_engine(const char *image) {
    static const LaunchEngine ENGINES[] = {LAUNCH_TUTEL, LAUNCH_PARALLAX, LAUNCH_SGLANG,
                                           LAUNCH_VLLM};

    for (size_t i = 0; i < COUNT(ENGINES); i++)
        if (strcasestr(image, launch_engine_name(ENGINES[i]))) return ENGINES[i];
    return LAUNCH_ENGINE_UNKNOWN;
}

/* Only "v0.18.1" and its like: vendors' tags hold dates, or the versions of other things. */
const char *container_version(Reader *reader, const char *image) {
    const char *tag = strrchr(image, '/') ? strrchr(image, '/') : image;
    tag = strchr(tag, ':');
    if (!tag) return NULL;

    tag += tag[1] == 'v' ? 2 : 1;
    if (strncmp(tag, "0.", 2) != 0 || !isdigit((unsigned char)tag[2])) return NULL;
    return reader_keep(reader, (Text){tag, name_length(text_of(tag), ".")});
}

void container_add_gpus(Reader *reader, LaunchWords *gpus, const char *list) {
    if (strchr(list, '=')) list = strchr(list, '=') + 1;

    while (*(list += strspn(list, ", \"'"))) {
        Text id = {list, strcspn(list, ", \"'")};
        if (name_length(id, "-:/") != id.length) return;
        if (isdigit((unsigned char)id.data[0]) || starts_as_listed(id, "GPU- MIG-"))
            words_add_once(reader, gpus, reader_keep(reader, id));
        list += id.length;
    }
}

void container_add_gpu_count(Reader *reader, LaunchWords *gpus, const char *count) {
    long wanted = strtol(count, NULL, 10);

    for (long id = 0; id < wanted && id < GPUS_MAX; id++)
        words_add_once(reader, gpus, reader_format(reader, "%ld", id));
}

static void read_option(Reader *reader, Text name, const char *value, Container *out) {
    if (text_is_listed(name, "-e --env")) {
        words_add(reader, &out->environment, value);
    } else if (text_is(name, "--gpus")) {
        const char *ids = strstr(value, "device=");
        const char *count = strstr(value, "count=");

        if (ids)
            container_add_gpus(reader, &out->gpus, ids);
        else
            container_add_gpu_count(reader, &out->gpus, count ? count + strlen("count=") : value);
    } else if (text_is(name, "--device") && strstr(value, "/gpu=")) {
        container_add_gpus(reader, &out->gpus, value);
    } else if (text_is(name, "--entrypoint")) {
        out->has_entry_point = true;
        if (value[0]) words_add(reader, &out->command, value);
    }
}

/* Copies one option to the prefix, and returns how many words it has. */
static size_t take_option(Reader *reader, LaunchWords words, Container *out) {
    const char *word = words.items[0];
    bool is_long = word[1] == '-';
    Text name = {word, is_long ? strcspn(word, "=") : 1 + strspn(word + 1, "ditPq")};
    bool is_switch = is_long ? text_is_listed(name, SWITCHES) : word[name.length] == '\0';
    if (!is_long && !is_switch) name.length++;

    const char *value = word + name.length + (word[name.length] == '=');
    bool takes_next = !is_switch && !word[name.length] && words.count > 1 &&
                      strncmp(words.items[1], "--", 2) != 0;
    if (takes_next) value = words.items[1];
    read_option(reader, name, value, out);

    bool is_entry_point = text_is(name, "--entrypoint");
    words_add(reader, &out->prefix, is_entry_point ? "--entrypoint=env" : word);
    if (takes_next && !is_entry_point) words_add(reader, &out->prefix, value);
    return takes_next ? 2 : 1;
}

/* Where the options start, or 0. */
static size_t find_run(LaunchWords words, size_t *program) {
    for (size_t i = 0; i + 1 < words.count; i++) {
        const char *slash = strrchr(words.items[i], '/');
        Text name = text_of(slash ? slash + 1 : words.items[i]);
        if (!text_is_listed(name, "docker podman nerdctl nvidia-docker docker.exe")) continue;

        size_t verb = i + 1 + (strcmp(words.items[i + 1], "container") == 0);
        if (verb == words.count || strcmp(words.items[verb], "run") != 0) continue;

        *program = i > 0 && strcmp(words.items[i - 1], "sudo") == 0 ? i - 1 : i;
        return verb + 1;
    }
    return 0;
}

bool container_read(Reader *reader, LaunchWords words, Container *out) {
    size_t program = 0;
    size_t at = find_run(words, &program);
    if (at == 0) return false;

    *out = (Container){0};
    words_add_all(reader, &out->prefix, (LaunchWords){words.items + program, at - program});
    while (at < words.count && words.items[at][0] == '-')
        at += take_option(reader, words_after(words, at), out);
    if (at == words.count) return false;

    out->image = words.items[at];
    words_add(reader, &out->prefix, out->image);
    words_add_all(reader, &out->command, words_after(words, at + 1));
    return true;
}
