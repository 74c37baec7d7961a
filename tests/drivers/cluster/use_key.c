/* use_key recall ADDRESS: prints a head's key, and where it is stored.
 * use_key parse KEY: prints the key, and the public keys of the head and the workers.
 * use_key answer KEY HOST PORT: runs a beacon until its input ends.
 * use_key find KEY SECONDS: prints the address of the head. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "cluster/access/beacon.h"

static bool recall(const char *address, Error *err) {
    ClusterKey key;
    Path path;
    if (!cluster_key_recall(address, &key, &path, err)) return false;

    printf("%s\n%s\n", cluster_key_text(&key).text, path.text);
    return true;
}

static bool describe(const ClusterKey *key, Error *err) {
    puts(cluster_key_text(key).text);

    for (KeyPurpose purpose = KEY_OF_HEAD; purpose <= KEY_OF_WORKERS; purpose++) {
        CurvePair pair;
        if (!cluster_key_pair(key, purpose, &pair, err)) return false;

        for (size_t i = 0; i < sizeof pair.public_key; i++) printf("%02x", pair.public_key[i]);
        puts("");
    }
    return true;
}

static void answer(const ClusterKey *key, const char *host, const char *port) {
    Beacon beacon = beacon_open(key, host, (uint16_t)strtoul(port, NULL, 10));
    puts(beacon.socket >= 0 ? "listening" : "silent");
    fflush(stdout);

    struct pollfd inputs[] = {{0, POLLIN, 0}, {beacon.socket, POLLIN, 0}};
    while (poll(inputs, COUNT(inputs), -1) > 0 && !inputs[0].revents) beacon_answer(&beacon);
    beacon_close(&beacon);
}

static bool find(const ClusterKey *key, const char *seconds, Error *err) {
    BeaconAddress head;
    return beacon_find(key, strtod(seconds, NULL), &head, err) && puts(head.text) >= 0;
}

static bool run(const char *verb, char **words, Error *err) {
    if (strcmp(verb, "recall") == 0) return recall(words[0], err);

    ClusterKey key;
    if (!cluster_key_parse(text_of(words[0]), &key, err)) return false;
    if (strcmp(verb, "parse") == 0) return describe(&key, err);
    if (strcmp(verb, "find") == 0) return find(&key, words[1], err);

    answer(&key, words[1], words[2]);
    return true;
}

int main(int argc, char **argv) {
    CHECK(argc >= 3);
    Error err;
    if (run(argv[1], argv + 2, &err)) return 0;

    log_error("%s", err.message);
    return 1;
}
