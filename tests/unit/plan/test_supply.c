/* The limits of made-up machines, each a tree of the files that Linux would show. */
#include "unit/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "plan/supply.h"

#define V2_MOUNT "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

static char root[64];

static void put(const char *name, const char *contents) {
    Path path;
    Error err;
    assert_ok(path_format(&path, &err, "%s/%s", root, name), err);

    for (char *slash = path.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path.text, 0700);
        *slash = '/';
    }

    FILE *file = fopen(path.text, "w");
    assert_non_null(file);
    fputs(contents, file);
    fclose(file);
}

static int make_machine(void **state) {
    (void)state;
    snprintf(root, sizeof root, "/tmp/snug-supply-XXXXXX");
    assert_non_null(mkdtemp(root));

    put("proc/meminfo", "MemTotal:       99999999 kB\nMemAvailable:   67108864 kB\n");
    put("proc/self/cgroup", "0::/pod/app\n");
    put("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" V2_MOUNT);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

static int remove_machine(void **state) {
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void assert_supply(size_t bytes, Limit tightest) {
    Supply supply = supply_query(root);
    assert_int_equal(supply_bytes(&supply), bytes);
    assert_int_equal(supply.tightest, tightest);
}

TEST(the_budget_comes_from_the_cgroup_and_not_the_host) {
    put("sys/fs/cgroup/pod/app/memory.max", "max\n");
    assert_supply(64 * GIB, LIMIT_AVAILABLE);

    put("sys/fs/cgroup/pod/app/memory.max", "2147483648\n");
    assert_supply(2 * GIB, LIMIT_CGROUP);

    put("sys/fs/cgroup/pod/app/memory.high", "1073741824\n");
    assert_supply(1 * GIB, LIMIT_CGROUP);
}

TEST(an_ancestor_that_siblings_have_filled_counts) {
    put("sys/fs/cgroup/pod/app/memory.max", "4294967296\n");
    put("sys/fs/cgroup/pod/memory.max", "8589934592\n");
    put("sys/fs/cgroup/pod/memory.current", "5368709120\n");
    assert_supply(3 * GIB, LIMIT_CGROUP);
}

TEST(file_cache_and_snugs_own_use_are_free_but_shared_memory_is_not) {
    put("sys/fs/cgroup/pod/app/memory.max", "8589934592\n");
    put("sys/fs/cgroup/pod/app/memory.current", "7516192768\n");
    put("sys/fs/cgroup/pod/app/memory.stat", "file 7516192768\nshmem 1073741824\n"
                                             "inactive_file 5368709120\nactive_file 1073741824\n");
    assert_supply(7 * GIB, LIMIT_CGROUP);

    put("proc/self/status", "Name:\tsnug\nVmRSS:\t   10240 kB\n");
    assert_supply(7 * GIB + 10 * MIB, LIMIT_CGROUP);
}

TEST(v1_is_read_where_a_container_sees_only_its_own_group) {
    put("proc/self/cgroup", "5:cpuset:/\n4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n");
    put("proc/self/mountinfo",
        "40 30 0:31 / /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "41 30 0:32 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
        "42 30 0:33 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");

    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    assert_int_equal(supply_query(root).bytes[LIMIT_CGROUP], SIZE_MAX);
    assert_int_equal(supply_query(root).cpu_quota, UINT32_MAX);

    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "4294967296\n");
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "3221225472\n");
    put("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 2147483648\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
    assert_supply(3 * GIB, LIMIT_CGROUP);
    assert_int_equal(supply_query(root).cpu_quota, 3);
}

TEST(threads_follow_the_cpu_quota) {
    static const struct {
        const char *quota;
        uint32_t threads;
    } cases[] = {
        {"max 100000\n", 8},   {"400000 100000\n", 4},  {"250000 100000\n", 2},
        {"50000 100000\n", 1}, {"1600000 100000\n", 8},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        put("sys/fs/cgroup/pod/cpu.max", cases[i].quota);
        Supply supply = supply_query(root);
        supply.cpus_allowed = 8;
        assert_int_equal(supply_threads(&supply), cases[i].threads);
    }
}

#define MACHINE_TEST(name) cmocka_unit_test_setup_teardown(name, make_machine, remove_machine)

int main(void) {
    const struct CMUnitTest tests[] = {
        MACHINE_TEST(the_budget_comes_from_the_cgroup_and_not_the_host),
        MACHINE_TEST(an_ancestor_that_siblings_have_filled_counts),
        MACHINE_TEST(file_cache_and_snugs_own_use_are_free_but_shared_memory_is_not),
        MACHINE_TEST(v1_is_read_where_a_container_sees_only_its_own_group),
        MACHINE_TEST(threads_follow_the_cpu_quota),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
