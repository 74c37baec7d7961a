#include "explain/input/compose.h"

#include "base/scan.h"
#include "explain/input/command.h"
#include "explain/input/compose_keys.h"
#include "explain/input/paste.h"
#include "explain/input/secrets.h"
#include "explain/input/shell.h"

#define EXTENDS_MAX 8

/* Blank, indented, a comment, or a top-level key. */
static bool may_be_yaml(Text line) {
    if (line.length == 0 || strchr(" \t#", line.data[0]) || text_is(line, "---")) return true;

    Text key = {line.data, name_length(line, "_.-")};
    Text rest = text_after(line, key.length);
    if (key.length == 0 || !text_starts_with(rest, text_of(":"))) return false;

    rest = text_trim_blanks(text_after(rest, 1));
    return rest.length == 0 || strchr("#&{[", rest.data[0]) || starts_as_listed(key, "x-") ||
           text_is_listed(key, "version name") || compose_key_is_known(key);
}

Text compose_find(Text text) {
    if (starts_as_listed(text_trim_blanks(text), "{") && find_text(text, "\"services\":"))
        return text;

    Text run = {text.data, 0};
    bool has_image = false;
    bool has_command = false;
    bool has_services = false;

    for (Text rest = text; rest.length > 0;) {
        Text line = take_line(&rest);
        Text trimmed = text_trim_blanks(line);

        if (may_be_yaml(line) && !starts_as_listed(trimmed, "```")) {
            run.length = (size_t)(rest.data - run.data);
            has_services |= starts_as_listed(trimmed, "services:");
            has_image |= starts_as_listed(trimmed, "image:");
            has_command |= starts_as_listed(trimmed, "command: entrypoint:");
        } else if (has_services || (has_image && has_command)) {
            /* A line that lost its indentation is a fault to report, not the end of the file. */
            if (!starts_as_listed(line, "-") || starts_as_listed(line, "---")) break;
            run.length = (size_t)(rest.data - run.data);
        } else {
            run = (Text){rest.data, 0};
            has_image = has_command = false;
        }
    }
    return has_services || (has_image && has_command) ? run : text_of("");
}

/* A string that Compose splits, or a list. People also put "--flag value" in one item. */
static void add_words(Document *document, const yaml_node_t *node, LaunchWords *words) {
    Reader *reader = document->reader;
    const char *line = document_string(document, node);
    if (line) words_add_all(reader, words, shell_split(reader, text_of(line)));

    for (size_t i = 0; document_item(document, node, i); i++) {
        const char *item = document_string(document, document_item(document, node, i));
        if (!item) item = "";

        if (strncmp(item, "--", 2) == 0 && item[strcspn(item, "= ")] == ' ')
            words_add_all(reader, words, shell_split(reader, text_of(item)));
        else
            words_add(reader, words, item);
    }
}

static LaunchWords read_environment(Document *document, const yaml_node_t *node) {
    Reader *reader = document->reader;
    LaunchWords environment = {0};

    for (size_t i = 0; document_item(document, node, i); i++) {
        const char *item = document_string(document, document_item(document, node, i));
        if (item) words_add(reader, &environment, item);
    }

    DocumentMembers members = {0};
    document_add_members(document, node, &members);
    for (size_t i = 0; i < members.count; i++) {
        const char *name = paste_clean(reader, members.items[i].key).data;
        const char *value = document_string(document, members.items[i].value);
        if (value) words_add(reader, &environment, reader_format(reader, "%s=%s", name, value));
    }
    return environment;
}

static void add_gpu_requests(Document *document, const yaml_node_t *requests, LaunchWords *gpus) {
    for (size_t i = 0; document_item(document, requests, i); i++) {
        const yaml_node_t *request = document_item(document, requests, i);
        const char *device = document_string(document, request);
        const char *count = document_string(document, document_get(document, request, "count"));

        LaunchWords ids = {0};
        add_words(document, document_get(document, request, "device_ids"), &ids);
        if (device && strstr(device, "/gpu=")) words_add(document->reader, &ids, device);

        for (size_t id = 0; id < ids.count; id++)
            container_add_gpus(document->reader, gpus, ids.items[id]);
        if (count) container_add_gpu_count(document->reader, gpus, count);
    }
}

static LaunchWords read_gpus(Document *document, const DocumentMembers *service) {
    static const char *const PATH[] = {"resources", "reservations", "devices"};
    const yaml_node_t *reserved = document_member(service, "deploy");
    for (size_t i = 0; i < COUNT(PATH); i++) reserved = document_get(document, reserved, PATH[i]);

    LaunchWords gpus = {0};
    add_gpu_requests(document, reserved, &gpus);
    add_gpu_requests(document, document_member(service, "gpus"), &gpus);
    add_gpu_requests(document, document_member(service, "devices"), &gpus);
    return gpus;
}

/* Only from a service in the same file. */
static void inherit(Document *document, const DocumentMembers *services, const yaml_node_t *node,
                    DocumentMembers *service) {
    for (size_t depth = 0; node && depth < EXTENDS_MAX; depth++) {
        document_add_members(document, node, service);

        const yaml_node_t *extends = document_get(document, node, "extends");
        const char *base = document_string(document, extends);
        if (!base && !document_get(document, extends, "file"))
            base = document_string(document, document_get(document, extends, "service"));
        node = base ? document_member(services, base) : NULL;
    }
}

static bool read_service(Document *document, const char *name, DocumentMembers *service,
                         Launch *out) {
    Reader *reader = document->reader;
    LaunchWords warnings = compose_keys_mend(reader, name, service);

    const yaml_node_t *entry_point = document_member(service, "entrypoint");
    const char *image = document_string(document, document_member(service, "image"));
    Container container = {
        .image = image ? image : "",
        .has_entry_point = entry_point != NULL,
        .environment = read_environment(document, document_member(service, "environment")),
        .gpus = read_gpus(document, service),
    };
    add_words(document, entry_point, &container.command);
    add_words(document, document_member(service, "command"), &container.command);
    if (!command_read_container(reader, &container, out)) return false;

    out->name = name;
    words_add_all(reader, &out->warnings, warnings);
    if (document_member(service, "profiles"))
        words_add(reader, &out->warnings,
                  reader_format(reader,
                                "Service %s runs only under a profile; it is counted as running.",
                                name));
    return true;
}

static void read_services(Document *document, Launches *out) {
    Reader *reader = document->reader;
    const yaml_node_t *root = document_root(document);
    const yaml_node_t *listed = document_get(document, root, "services");

    DocumentMembers services = {0};
    if (!listed && document_get(document, root, "image")) {
        services.items[0].key = text_of("service");
        services.items[services.count++].value = root;
    } else {
        document_add_members(document, listed ? listed : root, &services);
    }

    for (size_t i = 0; i < services.count; i++) {
        const char *name = secrets_hide(reader, paste_clean(reader, services.items[i].key).data);
        DocumentMembers service = {0};
        inherit(document, &services, services.items[i].value, &service);

        Launch launch;
        if (!read_service(document, name, &service, &launch)) continue;
        if (out->count == LAUNCHES_MAX)
            reader->overflowed = true;
        else
            out->items[out->count++] = launch;
    }
}

bool compose_read(Reader *reader, Text text, Text file, Launches *out, Error *err) {
    size_t first_line = 1;
    for (const char *at = text.data; at < file.data; at++) first_line += *at == '\n';

    Document document;
    if (!document_open(&document, reader, file, first_line, err)) return false;
    read_services(&document, out);
    document_close(&document);

    if (out->count > 0 || reader->overflowed) return true;
    return fail(err, "no service in the compose file starts vLLM, SGLang, Parallax or Tutel; "
                     "if a script starts one, pass that script or the log");
}
