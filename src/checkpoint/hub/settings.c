#include "checkpoint/hub/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/log.h"
#include "base/utf8.h"

#define DEFAULT_ENDPOINT "https://huggingface.co"
#define DEFAULT_SECONDS 10

/* NULL when it is unset or empty. */
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The name of the one that counts. */
static const char *either(const char *name, const char *older_name) {
    return variable(name) ? name : older_name;
}

static bool is_on(const char *name) {
    static const char *const spellings[] = {"1", "on", "yes", "true"};
    const char *value = variable(name);

    for (size_t i = 0; value && i < COUNT(spellings); i++)
        if (strcasecmp(value, spellings[i]) == 0) return true;
    return false;
}

/* The path in the variable `name`, or else `entry` in HF_HOME. */
static bool locate(Path *path, const char *name, const char *entry, Error *err) {
    const char *chosen = variable(name);
    if (chosen) return path_expand(path, chosen, "", err);

    const char *home = variable("HF_HOME");
    if (home) return path_expand(path, home, entry, err);

    const char *caches = variable("XDG_CACHE_HOME");
    Path usual_home;
    return path_expand(&usual_home, caches ? caches : "~/.cache", "/huggingface", err) &&
           path_format(path, err, "%s%s", usual_home.text, entry);
}

static bool read_endpoint(HubSettings *settings, Error *err) {
    const char *endpoint = variable("HF_ENDPOINT");
    if (!endpoint) endpoint = DEFAULT_ENDPOINT;

    if (!url_origin(endpoint, &settings->origin))
        return fail(err, "HF_ENDPOINT is not a web address; write it as https://host, or unset it");

    size_t length = strlen(endpoint);
    while (endpoint[length - 1] == '/') length--;
    return path_format(&settings->endpoint, err, "%.*s", (int)length, endpoint);
}

static bool set_token(HubSettings *settings, Text token, Error *err) {
    bool is_valid = utf8_skip_mark(&token, err);
    token = text_trim_blanks(token);

    if (token.length >= sizeof settings->token) is_valid = false;
    for (size_t i = 0; i < token.length; i++)
        if (!isgraph((unsigned char)token.data[i])) is_valid = false;

    if (!is_valid)
        return fail(err, "%s does not hold a token; put only the token there, as plain text",
                    settings->token_source.text);

    memcpy(settings->token, token.data, token.length);
    return true;
}

static bool read_token(HubSettings *settings, Error *err) {
    Path *source = &settings->token_source;

    const char *name = either("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    const char *value = variable(name);
    if (value)
        return path_format(source, err, "%s", name) && set_token(settings, text_of(value), err);

    if (!locate(source, "HF_TOKEN_PATH", "/token", err)) return false;
    if (!file_exists(source->text)) return true;

    /* In a shared HF_HOME it may be someone else's, and public models need none. */
    Text contents;
    if (!file_read(source->text, sizeof settings->token, NULL, &contents, err)) {
        log_warning("going on without a token: %s", err->message);
        return true;
    }

    bool done = set_token(settings, contents, err);
    file_free(contents);
    return done;
}

static bool read_certificates(HubSettings *settings, Error *err) {
    const char *name = either("CURL_CA_BUNDLE", either("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"));
    const char *path = variable(name);

    settings->certificates = path;
    if (!path || !origin_is_secure(&settings->origin) || access(path, R_OK) == 0) return true;
    return fail(err, "%s names %s, which cannot be read; mend it or unset it", name, path);
}

static bool read_seconds(const char *name, double *seconds, Error *err) {
    const char *value = variable(name);
    *seconds = DEFAULT_SECONDS;
    if (!value) return true;

    char *end;
    *seconds = strtod(value, &end);
    if (*end == '\0' && *seconds > 0) return true;
    return fail(err, "%s must be a number of seconds above 0, not '%.40s'", name, value);
}

bool hub_settings_read(HubSettings *settings, Error *err) {
    *settings = (HubSettings){0};
    if (!locate(&settings->cache, either("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "/hub", err))
        return false;

    const char *offline = either("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
    if (is_on(offline)) {
        settings->offline_variable = offline;
        return true;
    }

    return read_endpoint(settings, err) &&
           (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") || read_token(settings, err)) &&
           read_certificates(settings, err) &&
           read_seconds("HF_HUB_ETAG_TIMEOUT", &settings->metadata_seconds, err) &&
           read_seconds("HF_HUB_DOWNLOAD_TIMEOUT", &settings->download_seconds, err);
}
