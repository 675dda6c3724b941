#include "base/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/kernel_file.h"

/* Read the numbers of a group's file. One that is absent, "max" or -1 is given as 0. */
static void read_numbers(const char *folder, const char *file, uint64_t numbers[2]) {
    char path[PATH_MAX];
    char text[64] = "";
    if (snprintf(path, sizeof path, "%s/%s", folder, file) < (int)sizeof path) {
        read_kernel_file(path, text, sizeof text);
    }
    char *rest = text;
    for (int i = 0; i < 2; i++) {
        long long number = strtoll(rest, &rest, 10);
        numbers[i] = number > 0 ? (uint64_t)number : 0;
    }
}

/* Groups are visited upwards, so of equal limits this keeps the one that most processes share. */
static void lower(struct cgroup_limit *limit, const char *folder, uint64_t amount) {
    struct stat status;
    if (amount == 0 || amount > limit->amount || stat(folder, &status) != 0) return;
    *limit = (struct cgroup_limit){amount, status.st_ino};
}

static void read_group(struct cgroup_limits *limits, const char *folder) {
    uint64_t memory[2];
    read_numbers(folder, "memory.max", memory);
    if (memory[0] == 0) read_numbers(folder, "memory.limit_in_bytes", memory);
    lower(&limits->memory, folder, memory[0]);

    uint64_t cpu[2]; /* Microseconds of CPU time, and the period that they are for. */
    read_numbers(folder, "cpu.max", cpu);
    if (cpu[0] == 0) {
        read_numbers(folder, "cpu.cfs_quota_us", cpu);
        uint64_t period[2] = {0};
        if (cpu[0] > 0) read_numbers(folder, "cpu.cfs_period_us", period);
        cpu[1] = period[0];
    }
    if (cpu[1] > 0) lower(&limits->millicpus, folder, 1000 * cpu[0] / cpu[1]);
}

/* In a container the lower folders of `group` may be absent, and the mount's root has the limit. */
static void read_hierarchy(struct cgroup_limits *limits, const char *root, const char *controller,
                           const char *group) {
    char folder[PATH_MAX];
    int top = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s", root, controller);
    if (top + strlen(group) >= sizeof folder) return;
    memcpy(folder + top, group, strlen(group) + 1);
    for (char *end = folder + strlen(folder); end != NULL; end = strrchr(folder + top, '/')) {
        *end = '\0';
        read_group(limits, folder);
    }
}

static bool has_controller(const char *list, const char *name) {
    char padded_list[256];
    char padded_name[32];
    (void)snprintf(padded_list, sizeof padded_list, ",%s,", list);
    (void)snprintf(padded_name, sizeof padded_name, ",%s,", name);
    return strstr(padded_list, padded_name) != NULL;
}

/* Each line is "ID:CONTROLLERS:GROUP". Version 2 has one line, with no controllers. */
struct cgroup_limits cgroup_limits_read(const char *root) {
    struct cgroup_limits limits = {{UINT64_MAX, 0}, {UINT64_MAX, 0}};
    char path[PATH_MAX];
    char text[16 << 10];
    (void)snprintf(path, sizeof path, "%s/proc/self/cgroup", root);
    read_kernel_file(path, text, sizeof text);
    for (char *lines = text; lines != NULL;) {
        char *group = strsep(&lines, "\n");
        (void)strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (group == NULL) continue;
        if (controllers[0] == '\0') read_hierarchy(&limits, root, "", group);
        if (has_controller(controllers, "memory")) read_hierarchy(&limits, root, "memory", group);
        if (has_controller(controllers, "cpu")) read_hierarchy(&limits, root, "cpu", group);
    }
    return limits;
}
