#include "format/lease_files.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LEASE_FOLDER LEASE_FOLDER_NAME "/"

static const char *const kind_names[LEASE_KINDS] = {"job", "writer", "reader"};

struct lease_name {
    char text[NAME_MAX];
};

/* The version's id comes last, so that no host's name makes a lease look like a draft. */
static struct lease_name name_of(const struct lease *lease) {
    struct lease_name name;
    (void)snprintf(name.text, sizeof name.text,
                   LEASE_FOLDER "%s.%016" PRIx64 ".%" PRIu64 ".%016" PRIx64 ".%" PRIu64
                                ".%s.%016" PRIx64,
                   kind_names[lease->kind], lease->id, lease->renewed, lease->pid_space, lease->pid,
                   lease->host, lease->version_id);
    return name;
}

/* Whatever is not spelled exactly as name_of() would is no lease. */
static bool parse_name(const char *name, struct lease *lease) {
    *lease = (struct lease){0};
    char *rest = strchr(name, '.');
    const char *last = strrchr(name, '.');
    uint64_t *numbers[] = {&lease->id, &lease->renewed, &lease->pid_space, &lease->pid};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        if (rest == NULL || *rest != '.') return false;
        *numbers[i] = strtoull(rest + 1, &rest, i % 2 == 0 ? 16 : 10);
    }
    if (rest >= last) return false;
    (void)snprintf(lease->host, sizeof lease->host, "%.*s", (int)(last - rest - 1), rest + 1);
    lease->version_id = strtoull(last + 1, NULL, 16);
    for (int kind = 0; kind < LEASE_KINDS; kind++) {
        lease->kind = kind;
        if (strcmp(name_of(lease).text, name) == 0) return true;
    }
    return false;
}

struct lease lease_make(const struct host *host, enum lease_kind kind, uint64_t id,
                        uint64_t version_id) {
    struct lease lease = {kind,
                          id,
                          version_id,
                          (uint64_t)seconds_since_1970(),
                          host->pid_space,
                          .pid = (uint64_t)getpid()};
    for (size_t i = 0; host->name[i] != '\0'; i++) {
        unsigned char each = (unsigned char)host->name[i];
        bool is_plain = (each < 0x80 && isalnum(each)) || each == '.' || each == '-';
        lease.host[i] = is_plain ? (char)each : '_';
    }
    return lease;
}

cairn_status lease_write(struct volume *volume, const struct lease *lease, cairn_error *error) {
    struct volume_file *draft = NULL;
    cairn_status status = volume_begin_draft(volume, name_of(lease).text, &draft, error);
    if (status == CAIRN_OK) status = volume_flush(draft, error);
    if (status == CAIRN_OK) status = volume_publish(draft, PUBLISH_REPLACE, error);
    volume_close_file(draft);
    return status;
}

void lease_remove(struct volume *volume, const struct lease *lease) {
    volume_remove(volume, name_of(lease).text);
}

/* A time far ahead ends a lease too, or one wrong clock could make it last for years. */
static bool has_ended(const struct lease *lease, const struct host *host) {
    if (fabs(seconds_since_1970() - (double)lease->renewed) > LEASE_SECONDS) return true;
    return lease->pid_space == host->pid_space && process_is_gone(lease->pid);
}

cairn_status leases_list(struct volume *volume, const struct host *host, enum ended_leases ended,
                         struct buffer *leases, cairn_error *error) {
    struct volume_listing listing = {0};
    cairn_status status = volume_list(volume, LEASE_FOLDER, &listing, error);
    size_t count = status == CAIRN_OK ? buffer_count(&listing.entries, struct volume_entry) : 0;
    for (size_t i = 0; i < count; i++) {
        struct volume_entry entry = buffer_items(&listing.entries, struct volume_entry)[i];
        struct lease lease;
        if (!parse_name(entry.draft_of != NULL ? entry.draft_of : entry.name, &lease)) continue;
        if (!has_ended(&lease, host)) {
            put_bytes(leases, &lease, sizeof lease);
        } else if (ended == REMOVE_ENDED) {
            volume_remove(volume, entry.name);
        }
    }
    volume_listing_free(&listing);
    return status == CAIRN_OK ? buffer_status(leases, error) : status;
}
