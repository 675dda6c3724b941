/* A control group (cgroup) limits the memory and CPU time of the processes in it and in the groups
 * below it. Slurm and Kubernetes set their limits on a group above the process's own, so every
 * group up to the root counts. Both versions of the interface are read. */
#ifndef CAIRN_BASE_CGROUP_H
#define CAIRN_BASE_CGROUP_H

#include <stdint.h>

struct cgroup_limit {
    uint64_t amount; /* UINT64_MAX if there is no limit. */
    uint64_t group;  /* Equal for the processes of one kernel that share this limit. */
};

/* The smallest limits that apply to this process. */
struct cgroup_limits {
    struct cgroup_limit memory;    /* In bytes. */
    struct cgroup_limit millicpus; /* In thousandths of one CPU's time. */
};

/* `root` is the folder that has proc/ and sys/, which is "" outside tests. */
struct cgroup_limits cgroup_limits_read(const char *root);

#endif
