// The server's certificate and private key. libmicrohttpd does the TLS, but cannot say what is
// wrong with them, so they are checked here first.
#pragma once

#include "base/error.h"

// In GnuTLS's language.
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

// PEM texts, or NULL for plain HTTP.
typedef struct tls_identity {
    char *certificates; // the server's own, then any that lead to the root
    char *key;
} tls_identity;

// With no key_path, the key is in the certificate's file. With neither, out stays empty.
// Free it whatever the result.
bool tls_load(const char *certificate_path, const char *key_path, tls_identity *out,
              brisk_error *error);
void tls_free(tls_identity *identity);
