#include "base/host.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/kernel_file.h"
#include "base/numbers.h"

struct host host_describe(void) {
    struct host host = {.cpus = 1, .limits = cgroup_limits_read("")};
    host.memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

    (void)gethostname(host.name, sizeof host.name - 1);

    char boot[64];
    read_kernel_file("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    const char *identity = boot[0] != '\0' ? boot : host.name;
    host.kernel = hash_bytes(identity, strlen(identity)).low;

    char space[64] = "";
    if (readlink("/proc/self/ns/pid", space, sizeof space - 1) < 0) space[0] = '\0';
    host.pid_space = digest_text(digest_text(digest_of(identity), host.name), space).low;

    cpu_set_t cpus[8];
    if (sched_getaffinity(0, sizeof cpus, cpus) == 0) {
        host.cpus = (unsigned)CPU_COUNT_S(sizeof cpus, cpus);
        host.cpu_set = hash_bytes(cpus, sizeof cpus).low;
    }
    return host;
}

void host_count_rank(const struct host *host, const struct host *other,
                     struct host_sharing *sharing) {
    if (other->kernel != host->kernel) return;
    sharing->machine++;
    sharing->cpu_set += other->cpu_set == host->cpu_set;
    sharing->memory_limit += other->limits.memory.group == host->limits.memory.group;
    sharing->cpu_limit += other->limits.millicpus.group == host->limits.millicpus.group;
}

unsigned host_cpus_per_rank(const struct host *host, struct host_sharing sharing) {
    uint64_t by_affinity = host->cpus / max_u64(sharing.cpu_set, 1);
    uint64_t by_quota = host->limits.millicpus.amount / 1000 / max_u64(sharing.cpu_limit, 1);
    return (unsigned)max_u64(min_u64(by_affinity, by_quota), 1);
}

uint64_t host_memory_per_rank(const struct host *host, struct host_sharing sharing) {
    return min_u64(host->memory / max_u64(sharing.machine, 1),
                   host->limits.memory.amount / max_u64(sharing.memory_limit, 1));
}

uint64_t process_descriptor_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : 0;
}

bool process_is_gone(uint64_t pid) {
    if (pid == 0 || pid > INT_MAX || (kill((pid_t)pid, 0) != 0 && errno == ESRCH)) return true;
    /* A killed process keeps its id until its parent has waited for it. */
    char path[32];
    char status[128];
    (void)snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    read_kernel_file(path, status, sizeof status);
    const char *name_end = strrchr(status, ')');
    return name_end != NULL && strncmp(name_end, ") Z", 3) == 0;
}

uint64_t random_id(void) {
    /* Ids must be distinct, not secret, so the rest will do where a sandbox refuses entropy. */
    static atomic_uint_fast64_t calls;
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    uint64_t seed[] = {0, (uint64_t)now.tv_sec, (uint64_t)now.tv_nsec, (uint64_t)getpid(), calls++};
    if (getrandom(seed, sizeof *seed, GRND_NONBLOCK) < 0) seed[0] = (uintptr_t)&now;
    return max_u64(hash_bytes(seed, sizeof seed).low, 1);
}

static double read_clock(clockid_t clock) {
    struct timespec now;
    (void)clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double seconds_since_1970(void) {
    return read_clock(CLOCK_REALTIME);
}

double seconds_monotonic(void) {
    return read_clock(CLOCK_MONOTONIC);
}

void sleep_seconds(double seconds) {
    struct timespec span = {.tv_sec = (time_t)seconds};
    span.tv_nsec = (long)((seconds - (double)span.tv_sec) * 1e9);
    (void)nanosleep(&span, NULL);
}
