/* What the engine needs to know of the machine: its name, CPUs, memory, clocks and entropy. */
#ifndef CAIRN_BASE_HOST_H
#define CAIRN_BASE_HOST_H

#include <stddef.h>
#include <stdint.h>

#include "base/cgroup.h"

struct host {
    char name[65];
    uint64_t kernel;  /* Equal for processes that share a page cache, containers included. */
    uint64_t cpu_set; /* Equal for processes that may run on the same CPUs. */
    unsigned cpus;
    uint64_t memory; /* In bytes, within the control group's limit. */
    struct cgroup_limits limits;
};

struct host host_describe(void);

/* Never zero. */
uint64_t random_id(void);

double seconds_since_1970(void);
double seconds_monotonic(void);
void sleep_seconds(double seconds);

#endif
