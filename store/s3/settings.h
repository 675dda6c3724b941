/* Where a bucket is and how to talk to it, from the environment and the AWS profile.
 * docs/buckets.md lists the settings. */
#ifndef CAIRN_S3_SETTINGS_H
#define CAIRN_S3_SETTINGS_H

#include "base/arena.h"
#include "base/error.h"

struct s3_settings {
    const char *bucket;
    const char *region;
    const char *scheme;    /* "http" or "https". */
    const char *host;      /* With its port. Under virtual-host addressing it names the bucket. */
    const char *path;      /* What precedes "/KEY". Under path addressing it names the bucket. */
    const char *ca_bundle; /* NULL for the system's certificates. */
    bool sends_crc32;      /* Otherwise a signed SHA-256 protects uploads, which is slower. */
    unsigned connections;  /* For one upload, or for reading ahead. */
    double retry_seconds;  /* How long a failing request is repeated. */
};

/* The strings live in `arena`. CAIRN_INVALID if a setting is malformed. */
cairn_status s3_settings_read(struct s3_settings *settings, const char *bucket, struct arena *arena,
                              cairn_error *error);

#endif
