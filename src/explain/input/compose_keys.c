#include "explain/input/compose_keys.h"

#include "explain/input/secrets.h"

#define KEY_BYTES_MAX 32

static const char KEYS[] =
    "annotations attach blkio_config build cap_add cap_drop cgroup cgroup_parent command configs "
    "container_name cpu_count cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime "
    "cpu_shares cpus cpuset credential_spec depends_on deploy develop device_cgroup_rules devices "
    "dns dns_opt dns_search domainname entrypoint env_file environment expose extends "
    "external_links extra_hosts gpus group_add healthcheck hostname image init ipc isolation "
    "label_file labels links logging mac_address mem_limit mem_reservation mem_swappiness "
    "memswap_limit models network_mode networks oom_kill_disable oom_score_adj pid pids_limit "
    "platform ports post_start pre_stop privileged profiles provider pull_policy "
    "pull_refresh_after read_only restart runtime scale secrets security_opt shm_size stdin_open "
    "stop_grace_period stop_signal storage_opt sysctls tmpfs tty ulimits use_api_socket user "
    "userns_mode uts volumes volumes_from working_dir";

bool compose_key_is_known(Text key) {
    return is_listed(key, KEYS) || starts_as_listed(key, "x-");
}

/* Levenshtein's. `b` has at most KEY_BYTES_MAX. */
static size_t edit_distance(Text a, Text b) {
    size_t row[KEY_BYTES_MAX + 1];
    for (size_t j = 0; j <= b.length; j++) row[j] = j;

    for (size_t i = 0; i < a.length; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 0; j < b.length; j++) {
            size_t replaced = diagonal + (a.data[i] != b.data[j]);
            diagonal = row[j + 1];
            row[j + 1] = min_size(replaced, min_size(row[j], row[j + 1]) + 1);
        }
    }
    return row[b.length];
}

/* Empty if none is near. */
static Text nearest_key(Text key) {
    Text nearest = text_of("");
    size_t least = key.length > 4 ? 3 : 2;

    for (const char *at = KEYS; *at; at += strspn(at, " ")) {
        Text known = {at, strcspn(at, " ")};
        size_t distance = edit_distance(known, key);
        if (distance < least) {
            least = distance;
            nearest = known;
        }
        at += known.length;
    }
    return nearest;
}

LaunchWords compose_keys_mend(Reader *reader, const char *service_name, DocumentMembers *service) {
    LaunchWords warnings = {0};

    for (size_t i = 0; i < service->count; i++) {
        Text key = service->items[i].key;
        if (compose_key_is_known(key)) continue;

        /* Anything else may be a secret whose line lost its place. */
        bool is_word = key.length <= KEY_BYTES_MAX && name_length(key, "_-") == key.length;
        Text meant = is_word ? nearest_key(key) : text_of("");
        const char *shown = is_word ? secrets_hide(reader, reader_keep(reader, key)) : "...";
        const char *advice = "check its spelling and indentation.";

        if (meant.length > 0) {
            service->items[i].key = meant;
            advice = reader_format(reader, "did you mean `%s`?", reader_keep(reader, meant));
        }
        words_add(reader, &warnings,
                  reader_format(reader, "Service %s has `%s`, which Compose does not know; %s",
                                service_name, shown, advice));
    }
    return warnings;
}
