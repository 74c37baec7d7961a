#include "server/tls.h"

#include "base/file.h"

#define PEM_BYTES_MAX (256 * KIB)

static bool read_pem(const char *path, const char *flag, Text *pem, Error *err) {
    return file_read(path, PEM_BYTES_MAX, NULL, pem, err) || fail_in(err, "%s", flag);
}

bool tls_load(Tls *tls, const char *certificate_path, const char *key_path, Error *err) {
    if (!certificate_path && !key_path) return true;
    if (!certificate_path)
        return fail_as(err, ERROR_USAGE, "--ssl-keyfile needs its certificate in --ssl-certfile");

    return read_pem(certificate_path, "--ssl-certfile", &tls->certificate, err) &&
           read_pem(key_path ? key_path : certificate_path, "--ssl-keyfile", &tls->key, err);
}

void tls_free(Tls *tls) {
    file_free(tls->certificate);
    file_free(tls->key);
}
