#include "server/page/page.h"

#include <microhttpd.h>

#define FOLDER "/page/"

/* Nothing from elsewhere, nothing inline, and no way to make markup out of a string. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src "        \
    "'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "                        \
    "require-trusted-types-for 'script'"

typedef struct EmbeddedFile {
    const char *name;
    const unsigned char *bytes;
    size_t size;
} EmbeddedFile;

static const EmbeddedFile files[] = {
#include "page_files.inc"
};

static const EmbeddedFile *find_file(const char *path) {
    if (strcmp(path, "/") == 0)
        path = FOLDER "index.html";
    else if (strcmp(path, FOLDER "index.html") == 0)
        return NULL; /* Its links are relative. */
    if (strncmp(path, FOLDER, strlen(FOLDER)) != 0) return NULL;

    for (size_t i = 0; i < COUNT(files); i++)
        if (strcmp(files[i].name, path + strlen(FOLDER)) == 0) return &files[i];
    return NULL;
}

static const char *content_type(const EmbeddedFile *file) {
    const char *extension = strrchr(file->name, '.');

    if (strcmp(extension, ".html") == 0) return "text/html; charset=utf-8";
    if (strcmp(extension, ".css") == 0) return "text/css; charset=utf-8";
    if (strcmp(extension, ".svg") == 0) return "image/svg+xml";
    return "text/javascript; charset=utf-8";
}

bool page_has_file(const char *path) {
    return find_file(path) != NULL;
}

Resource page_respond(const ResourceRequest *request) {
    const EmbeddedFile *file = find_file(request->path);
    CHECK(file);

    struct MHD_Response *response =
        MHD_create_response_from_buffer(file->size, (void *)file->bytes, MHD_RESPMEM_PERSISTENT);
    if (!response) return (Resource){0};

    MHD_add_response_header(response, "Content-Security-Policy", POLICY);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Referrer-Policy", "same-origin");
    return (Resource){response, content_type(file)};
}
