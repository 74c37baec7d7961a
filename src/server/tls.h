/* tls.h: the certificate and key that libmicrohttpd serves TLS with. */
#ifndef SNUG_SERVER_TLS_H
#define SNUG_SERVER_TLS_H

#include "base/error.h"
#include "base/text.h"

/* Both are PEM, on the heap, and zeroed for plain HTTP. */
typedef struct Tls {
    Text certificate;
    Text key;
} Tls;

/* Either path may be NULL. Without `key_path`, the key is in the certificate's file. */
bool tls_load(Tls *tls, const char *certificate_path, const char *key_path, Error *err);
void tls_free(Tls *tls);

#endif
