/* What the engine needs to know of the machine: its name, CPUs, memory, clocks and entropy. */
#ifndef CAIRN_BASE_HOST_H
#define CAIRN_BASE_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cgroup.h"

struct host {
    char name[65];
    uint64_t kernel;    /* Equal for processes that share a page cache, containers included. */
    uint64_t cpu_set;   /* Equal for processes that may run on the same CPUs. */
    uint64_t pid_space; /* Equal for processes that know each other by the same process ids. */
    unsigned cpus;
    uint64_t memory; /* In bytes, of the whole machine. */
    struct cgroup_limits limits;
};

struct host host_describe(void);

/* How many ranks, this one included, share each of a host's resources. Start with zeros. */
struct host_sharing {
    unsigned machine;
    unsigned cpu_set;
    unsigned memory_limit;
    unsigned cpu_limit;
};

/* Count a rank, of whose host only the ids are known. */
void host_count_rank(const struct host *host, const struct host *other,
                     struct host_sharing *sharing);

/* One rank's part of the CPUs, which is at least 1, and of the memory. */
unsigned host_cpus_per_rank(const struct host *host, struct host_sharing sharing);
uint64_t host_memory_per_rank(const struct host *host, struct host_sharing sharing);

/* How many files this process may have open. */
uint64_t process_descriptor_limit(void);

/* Whether no process of this pid space is running under that id. */
bool process_is_gone(uint64_t pid);

/* Never zero. */
uint64_t random_id(void);

double seconds_since_1970(void);
double seconds_monotonic(void);
void sleep_seconds(double seconds);

#endif
