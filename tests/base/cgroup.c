/* Trees of files as Slurm, Kubernetes and Docker leave them. */
#include "base/cgroup.h"

#include <string.h>
#include <sys/stat.h>

#include "base/host.h"
#include "support/support.h"

#define GIB (1024 * MIB)

static void put(const char *path, const char *text) {
    test_text folder = test_format("%s", path);
    for (char *slash = strchr(folder.text, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(folder.text, 0777);
        *slash = '/';
    }
    test_write_file(path, text, strlen(text));
}

static struct cgroup_limits limits_in(const char *membership) {
    put("proc/self/cgroup", membership);
    return cgroup_limits_read(".");
}

static void no_files_mean_no_limits(test_rank *me) {
    (void)me;
    CHECK(cgroup_limits_read(".").memory.amount == UINT64_MAX);
    put("sys/fs/cgroup/a/memory.max", "max\n");
    put("sys/fs/cgroup/a/cpu.max", "max 100000\n");
    CHECK(limits_in("0::/a\n").memory.amount == UINT64_MAX);
    CHECK(limits_in("0::/a\n").millicpus.amount == UINT64_MAX);
}

static void the_smallest_limit_above_a_slurm_task_counts(test_rank *me) {
    (void)me;
    put("sys/fs/cgroup/slurm/memory.max", "68719476736\n");
    put("sys/fs/cgroup/slurm/job_7/memory.max", "8589934592\n");
    put("sys/fs/cgroup/slurm/job_7/step_0/cpu.max", "250000 100000\n");
    put("sys/fs/cgroup/slurm/job_7/step_0/task_0/memory.max", "8589934592\n");
    put("sys/fs/cgroup/slurm/job_7/step_0/task_1/memory.max", "max\n");
    put("sys/fs/cgroup/slurm/job_8/memory.max", "1073741824\n");
    struct cgroup_limits first = limits_in("0::/slurm/job_7/step_0/task_0\n");
    CHECK_EQUAL(first.memory.amount, 8 * GIB);
    CHECK_EQUAL(first.millicpus.amount, 2500);

    /* Tasks of one job share its limit, and another job has its own. */
    CHECK_EQUAL(limits_in("0::/slurm/job_7/step_0/task_1\n").memory.group, first.memory.group);
    CHECK(limits_in("0::/slurm/job_8\n").memory.group != first.memory.group);
}

static void version_1_has_a_tree_for_each_controller(test_rank *me) {
    (void)me;
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes", "4294967296\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/pod/cpu.cfs_quota_us", "25000\n");
    put("sys/fs/cgroup/cpu/pod/cpu.cfs_period_us", "50000\n");
    struct cgroup_limits limits =
        limits_in("5:cpuset:/x\n4:memory:/slurm/job_7/step_0\n3:cpu,cpuacct:/pod\n0::/\n");
    CHECK_EQUAL(limits.memory.amount, 4 * GIB);
    CHECK_EQUAL(limits.millicpus.amount, 500);
}

static void a_container_has_its_limit_at_the_root(test_rank *me) {
    (void)me;
    put("sys/fs/cgroup/memory.max", "2147483648\n");
    CHECK_EQUAL(limits_in("0::/\n").memory.amount, 2 * GIB);
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "1073741824\n");
    CHECK_EQUAL(limits_in("4:memory:/docker/0123abcd\n").memory.amount, GIB);
}

/* A machine of 64 CPUs and 512 GiB has a pod of two ranks, and six ranks with no limits. */
static void a_limit_is_divided_only_among_the_ranks_under_it(test_rank *me) {
    (void)me;
    struct host in_pod = {
        .kernel = 1, .cpus = 64, .memory = 512 * GIB, .limits = {{32 * GIB, 7}, {6500, 7}}};
    struct host outside = in_pod;
    outside.limits = (struct cgroup_limits){{UINT64_MAX, 0}, {UINT64_MAX, 0}};
    struct host elsewhere = in_pod;
    elsewhere.kernel = 2;
    struct host_sharing pod = {0};
    struct host_sharing machine = {0};
    for (int rank = 0; rank < 12; rank++) {
        const struct host *other = rank < 2 ? &in_pod : rank < 8 ? &outside : &elsewhere;
        host_count_rank(&in_pod, other, &pod);
        host_count_rank(&outside, other, &machine);
    }
    CHECK_EQUAL(host_cpus_per_rank(&in_pod, pod), 3);
    CHECK_EQUAL(host_memory_per_rank(&in_pod, pod), 16 * GIB);
    CHECK_EQUAL(host_cpus_per_rank(&outside, machine), 8);
    CHECK_EQUAL(host_memory_per_rank(&outside, machine), 64 * GIB);
    in_pod.limits.millicpus.amount = 500;
    CHECK_EQUAL(host_cpus_per_rank(&in_pod, pod), 1);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(1, no_files_mean_no_limits),
        TEST_ON(1, the_smallest_limit_above_a_slurm_task_counts),
        TEST_ON(1, version_1_has_a_tree_for_each_controller),
        TEST_ON(1, a_container_has_its_limit_at_the_root),
        TEST_ON(1, a_limit_is_divided_only_among_the_ranks_under_it),
    };
    return TEST_MAIN(tests, argc, argv);
}
