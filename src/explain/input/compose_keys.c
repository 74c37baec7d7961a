#include "explain/input/compose_keys.h"

#include "base/suggestion.h"
#include "explain/input/secrets.h"

#define KEY_BYTES_MAX 32

/* clang-format off */
static const char *const KEYS[] = {
    "annotations", "attach", "blkio_config", "build", "cap_add", "cap_drop", "cgroup",
    "cgroup_parent", "command", "configs", "container_name", "cpu_count", "cpu_percent",
    "cpu_period", "cpu_quota", "cpu_rt_period", "cpu_rt_runtime", "cpu_shares", "cpus", "cpuset",
    "credential_spec", "depends_on", "deploy", "develop", "device_cgroup_rules", "devices", "dns",
    "dns_opt", "dns_search", "domainname", "entrypoint", "env_file", "environment", "expose",
    "extends", "external_links", "extra_hosts", "gpus", "group_add", "healthcheck", "hostname",
    "image", "init", "ipc", "isolation", "label_file", "labels", "links", "logging", "mac_address",
    "mem_limit", "mem_reservation", "mem_swappiness", "memswap_limit", "models", "network_mode",
    "networks", "oom_kill_disable", "oom_score_adj", "pid", "pids_limit", "platform", "ports",
    "post_start", "pre_stop", "privileged", "profiles", "provider", "pull_policy",
    "pull_refresh_after", "read_only", "restart", "runtime", "scale", "secrets", "security_opt",
    "shm_size", "stdin_open", "stop_grace_period", "stop_signal", "storage_opt", "sysctls", "tmpfs",
    "tty", "ulimits", "use_api_socket", "user", "userns_mode", "uts", "volumes", "volumes_from",
    "working_dir",
};
/* clang-format on */

bool compose_key_is_known(Text key) {
    for (size_t i = 0; i < COUNT(KEYS); i++)
        if (text_is(key, KEYS[i])) return true;
    return starts_as_listed(key, "x-");
}

LaunchWords compose_keys_mend(Reader *reader, const char *service_name, DocumentMembers *service) {
    LaunchWords warnings = {0};

    for (size_t i = 0; i < service->count; i++) {
        Text key = service->items[i].key;
        if (compose_key_is_known(key)) continue;

        /* Anything else may be a secret whose line lost its place. */
        bool is_word = key.length <= KEY_BYTES_MAX && name_length(key, "_-") == key.length;
        const char *shown = is_word ? secrets_hide(reader, reader_keep(reader, key)) : "...";
        const char *advice = "check its spelling and indentation.";

        Suggestion meant = {0};
        for (size_t known = 0; is_word && known < COUNT(KEYS); known++)
            suggestion_consider(&meant, shown, KEYS[known]);
        if (meant.name) {
            service->items[i].key = text_of(meant.name);
            advice = reader_format(reader, "did you mean `%s`?", meant.name);
        }
        words_add(reader, &warnings,
                  reader_format(reader, "Service %s has `%s`, which Compose does not know; %s",
                                service_name, shown, advice));
    }
    return warnings;
}
