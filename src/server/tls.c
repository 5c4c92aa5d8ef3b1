#include "server/tls.h"

#include <microhttpd.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/log.h"

// PEM is text, so a file that cannot be read as text is most likely DER or PKCS #12.
static char *read_pem(const char *path, brisk_error *error) {
    char *text = file_read_text(path, NULL, error);
    if (!text && error->status == BRISK_INVALID_ARGUMENT)
        error_field(error, "", "%s is not in PEM format; openssl can convert it", path);
    return text;
}

static X509 *parse_certificate(const char *text, const char *path, brisk_error *error) {
    BIO *source = BIO_new_mem_buf(text, -1);
    X509 *certificate = source ? PEM_read_bio_X509(source, NULL, NULL, NULL) : NULL;
    BIO_free(source);
    if (!certificate)
        error_field(error, "", "%s holds no certificate in PEM format", path);
    return certificate;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the type is OpenSSL's
static int decline_password(char *out, int room, int is_writing, void *was_asked) {
    (void)out, (void)room, (void)is_writing;
    *(bool *)was_asked = true;
    return -1;
}

static EVP_PKEY *parse_key(const char *text, const char *path, brisk_error *error) {
    bool is_encrypted = false;
    BIO *source = BIO_new_mem_buf(text, -1);
    EVP_PKEY *key =
        source ? PEM_read_bio_PrivateKey(source, NULL, decline_password, &is_encrypted) : NULL;
    BIO_free(source);
    if (!key && is_encrypted)
        error_field(error, "", "the key in %s is encrypted; 'openssl pkey' writes a plain copy",
                    path);
    else if (!key)
        error_field(error, "", "%s holds no private key in PEM format; --ssl-key-file names it",
                    path);
    return key;
}

static bool check_pair(const tls_identity *identity, const char *certificate_path,
                       const char *key_path, brisk_error *error) {
    X509 *certificate = parse_certificate(identity->certificates, certificate_path, error);
    EVP_PKEY *key = certificate ? parse_key(identity->key, key_path, error) : NULL;
    bool matches =
        key && (X509_check_private_key(certificate, key) == 1 ||
                error_field(error, "", "the key in %s is not that of the first certificate in %s",
                            key_path, certificate_path));
    if (matches && X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0)
        log_warning("the certificate in %s has expired, so clients will refuse it",
                    certificate_path);
    EVP_PKEY_free(key);
    X509_free(certificate);
    ERR_clear_error();
    return matches;
}

bool tls_load(const char *certificate_path, const char *key_path, tls_identity *out,
              brisk_error *error) {
    *out = (tls_identity){0};
    if (!certificate_path)
        return !key_path || error_field(error, "", "--ssl-key-file needs --ssl-cert-file too");
    if (MHD_is_feature_supported(MHD_FEATURE_TLS) != MHD_YES)
        return error_field(error, "", "this system's libmicrohttpd was built without TLS");
    key_path = key_path ? key_path : certificate_path;
    out->certificates = read_pem(certificate_path, error);
    out->key = out->certificates ? read_pem(key_path, error) : NULL;
    return out->key && check_pair(out, certificate_path, key_path, error);
}

void tls_free(tls_identity *identity) {
    free(identity->certificates);
    free(identity->key);
    *identity = (tls_identity){0};
}
