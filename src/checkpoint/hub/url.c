#include "checkpoint/hub/url.h"

#include <ctype.h>
#include <curl/curl.h>
#include <strings.h>

static bool add_part(Buffer *out, CURLU *url, const char *separator, CURLUPart which) {
    char *part = NULL;
    if (curl_url_get(url, which, &part, CURLU_NO_DEFAULT_PORT) != CURLUE_OK) return false;

    buffer_format(out, "%s%s", separator, part);
    curl_free(part);
    return true;
}

bool url_origin(const char *url, Origin *origin) {
    Buffer out = buffer_over(origin->text, sizeof origin->text);
    CURLU *parsed = curl_url();

    bool is_valid = parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
                    add_part(&out, parsed, "", CURLUPART_SCHEME) &&
                    (strcmp(out.data, "http") == 0 || strcmp(out.data, "https") == 0) &&
                    add_part(&out, parsed, "://", CURLUPART_HOST);
    if (is_valid) add_part(&out, parsed, ":", CURLUPART_PORT);

    curl_url_cleanup(parsed);
    return is_valid && !out.overflowed;
}

bool origin_equals(const Origin *a, const Origin *b) {
    return strcasecmp(a->text, b->text) == 0;
}

bool origin_is_secure(const Origin *origin) {
    return text_starts_with(text_of(origin->text), text_of("https:"));
}

void url_add_escaped(Buffer *url, const char *text, const char *kept) {
    for (const char *c = text; *c; c++) {
        if (isalnum((unsigned char)*c) || strchr("-._~", *c) || strchr(kept, *c))
            buffer_add_char(url, *c);
        else
            buffer_format(url, "%%%02X", (unsigned char)*c);
    }
}
