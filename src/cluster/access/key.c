#include "cluster/access/key.h"

#include <nettle/base16.h>
#include <nettle/hmac.h>
#include <nettle/pbkdf2.h>

#include "base/os.h"
#include "cluster/access/zeromq.h"

#define CHECK_BYTES 2
#define COPY_AGAIN "copy it again from the 'snug join' line that the head prints"

/* Whoever hears the traffic can try passphrases at leisure, so each try is made slow. */
#define PASSPHRASE_BYTES_MIN 8
#define PASSPHRASE_ROUNDS 200000
#define PASSPHRASE_SALT "snug1 passphrase"

/* ZeroMQ's text form of a key, with its NUL. */
#define Z85_BYTES 41

/* Changing a label changes what every stored key means. */
static const char *const purpose_labels[] = {
    [KEY_OF_HEAD] = "snug head",
    [KEY_OF_WORKERS] = "snug workers",
    [KEY_OF_BEACON] = "snug beacon",
};

static void derive(const ClusterKey *key, const char *label, size_t count, uint8_t *out) {
    struct hmac_sha256_ctx hmac;
    hmac_sha256_set_key(&hmac, sizeof key->secret, key->secret);
    hmac_sha256_update(&hmac, strlen(label), (const uint8_t *)label);
    hmac_sha256_digest(&hmac, count, out);
}

ClusterKey cluster_key_fresh(void) {
    uint64_t halves[] = {os_random(), os_random()};
    ClusterKey key;

    _Static_assert(sizeof halves == sizeof key.secret, "every bit is random");
    memcpy(key.secret, halves, sizeof key.secret);
    return key;
}

KeyText cluster_key_text(const ClusterKey *key) {
    uint8_t bytes[sizeof key->secret + CHECK_BYTES];
    memcpy(bytes, key->secret, sizeof key->secret);
    derive(key, "snug check", CHECK_BYTES, bytes + sizeof key->secret);

    KeyText out = {KEY_START};
    base16_encode_update(out.text + strlen(KEY_START), sizeof bytes, bytes);
    return out;
}

static bool read_hex(Text digits, uint8_t *bytes, size_t count) {
    if (digits.length != 2 * count) return false;

    struct base16_decode_ctx decoder;
    size_t decoded = 0;
    base16_decode_init(&decoder);
    return base16_decode_update(&decoder, &decoded, bytes, digits.length, digits.data) &&
           decoded == count;
}

static bool read_passphrase(Text text, ClusterKey *key, Error *err) {
    if (text.length < PASSPHRASE_BYTES_MIN)
        return fail_as(err, ERROR_USAGE,
                       "the cluster key is too short; give the one that the head prints, or a "
                       "passphrase of at least %d characters",
                       PASSPHRASE_BYTES_MIN);

    pbkdf2_hmac_sha256(text.length, (const uint8_t *)text.data, PASSPHRASE_ROUNDS,
                       strlen(PASSPHRASE_SALT), (const uint8_t *)PASSPHRASE_SALT,
                       sizeof key->secret, key->secret);
    return true;
}

bool cluster_key_parse(Text text, ClusterKey *key, Error *err) {
    text = text_trim_blanks(text);
    if (!text_starts_with(text, text_of(KEY_START))) return read_passphrase(text, key, err);

    uint8_t bytes[sizeof key->secret + CHECK_BYTES];
    if (!read_hex(text_after(text, strlen(KEY_START)), bytes, sizeof bytes))
        return fail_as(err, ERROR_USAGE,
                       "a cluster key is '" KEY_START "' and 36 hex digits; " COPY_AGAIN);

    uint8_t check[CHECK_BYTES];
    memcpy(key->secret, bytes, sizeof key->secret);
    derive(key, "snug check", sizeof check, check);

    if (memcmp(check, bytes + sizeof key->secret, sizeof check) == 0) return true;
    return fail_as(err, ERROR_USAGE, "the cluster key has a wrong digit; " COPY_AGAIN);
}

void cluster_key_derive(const ClusterKey *key, KeyPurpose purpose, uint8_t out[DERIVED_KEY_BYTES]) {
    derive(key, purpose_labels[purpose], DERIVED_KEY_BYTES, out);
}

bool cluster_key_pair(const ClusterKey *key, KeyPurpose purpose, CurvePair *pair, Error *err) {
    if (!zeromq_load(err)) return false;

    char secret_text[Z85_BYTES];
    char public_text[Z85_BYTES];
    cluster_key_derive(key, purpose, pair->secret_key);

    if (zmq.z85_encode(secret_text, pair->secret_key, sizeof pair->secret_key) &&
        zmq.curve_public(public_text, secret_text) == 0 &&
        zmq.z85_decode(pair->public_key, public_text))
        return true;
    return fail(err, "this ZeroMQ cannot encrypt, and a cluster must; install a libzmq that was "
                     "built with libsodium");
}
