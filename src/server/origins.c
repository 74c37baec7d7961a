#include "server/origins.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/scan.h"

/* Moves `list` past its next origin. Brackets also belong to IPv6 addresses. */
static bool next_origin(const char **list, Text *origin) {
    *list += strspn(*list, " ,\"'[]");
    *origin = (Text){*list, strcspn(*list, " ,\"'")};
    *list += origin->length;

    if (text_ends_with(*origin, text_of("]")) && !memchr(origin->data, '[', origin->length))
        origin->length--;
    if (text_ends_with(*origin, text_of("/"))) origin->length--;
    return origin->length > 0;
}

/* "example.com:8000" of "http://example.com:8000", and empty for what is no origin. */
static Text authority_of(Text origin) {
    const char *mark = memmem(origin.data, origin.length, "://", strlen("://"));
    if (!mark) return text_of("");
    return text_after(origin, (size_t)(mark - origin.data) + strlen("://"));
}

static Text without_port(Text authority) {
    for (size_t at = authority.length; at > 0 && authority.data[at - 1] != ']'; at--)
        if (authority.data[at - 1] == ':') return (Text){authority.data, at - 1};
    return authority;
}

bool origins_check(const char *allowed, Error *err) {
    Text origin;

    while (allowed && next_origin(&allowed, &origin)) {
        Text authority = authority_of(origin);
        bool is_bare = authority.length > 0 && !memchr(authority.data, '/', authority.length) &&
                       !memchr(authority.data, '*', authority.length);

        if (!is_bare && !text_is(origin, "*"))
            return fail_as(err, ERROR_USAGE,
                           "'%.*s' in --allowed-origins is not an origin; write it like "
                           "http://localhost:3000, or * for any",
                           (int)origin.length, origin.data);
    }
    return true;
}

/* No page can point these anywhere else. */
static bool is_fixed_name(Text name) {
    char copy[INET6_ADDRSTRLEN];
    struct in6_addr address;

    bool is_v6 = name.length > 2 && name.data[0] == '[';
    Text bare = is_v6 ? (Text){name.data + 1, name.length - 2} : name;
    if (bare.length < sizeof copy) {
        snprintf(copy, sizeof copy, "%.*s", (int)bare.length, bare.data);
        if (inet_pton(is_v6 ? AF_INET6 : AF_INET, copy, &address) == 1) return true;
    }
    return text_equals_caseless(name, text_of("localhost")) ||
           text_ends_with(name, text_of(".localhost"));
}

static bool is_known_host(const Origins *origins, Text host) {
    Text name = without_port(host);
    if (is_fixed_name(name) || text_equals_caseless(name, text_of(origins->own_name))) return true;

    Text origin;
    for (const char *list = origins->allowed; list && next_origin(&list, &origin);)
        if (text_is(origin, "*") || text_equals_caseless(name, without_port(authority_of(origin))))
            return true;
    return false;
}

static bool is_allowed(const Origins *origins, Text page, const char *host) {
    if (host && host[0] != '\0' && text_equals_caseless(authority_of(page), text_of(host)))
        return true;

    Text origin;
    for (const char *list = origins->allowed; list && next_origin(&list, &origin);)
        if (text_is(origin, "*") || text_equals_caseless(origin, page)) return true;
    return false;
}

bool origins_admit(const Origins *origins, const char *origin, const char *host, Refusal *refusal) {
    if (origins->checks_host && host && !is_known_host(origins, text_of(host)))
        return refuse(refusal, HTTP_FORBIDDEN, "host_not_allowed",
                      "this server does not go by the name '%.100s'; use localhost, or serve with "
                      "--api-key or --allowed-origins http://%.100s",
                      host, host);

    if (origin && !is_allowed(origins, text_of(origin), host))
        return refuse(refusal, HTTP_FORBIDDEN, "origin_not_allowed",
                      "pages from '%.100s' may not use this server; to let them, serve with "
                      "--allowed-origins",
                      origin);
    return true;
}
