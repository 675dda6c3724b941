/* What the modules of a bucket share. */
#ifndef CAIRN_VOLUME_BUCKET_PRIVATE_H
#define CAIRN_VOLUME_BUCKET_PRIVATE_H

#include "s3/object.h"
#include "volume/volume_type.h"

/* An empty object, which writers try to create twice to see that the server refuses. */
#define PROBE_NAME "cairn.probe"

struct bucket {
    struct volume base;
    struct s3_client *client;
    struct read_ahead *read_ahead;
    const char *prefix; /* Of every key: "" or "PREFIX/". */
    atomic_bool honours_conditions;
    struct arena arena;
};

/* The key of a file. A name too long for S3 gives a key that the server refuses. */
struct bucket_key {
    char text[1024 + 2];
};
struct bucket_key bucket_key(const struct bucket *bucket, const char *name);

/* CAIRN_UNSUPPORTED if the server lets a write with If-None-Match replace an object. Asks the
 * server only until that has once succeeded. */
cairn_status bucket_check_conditions(struct bucket *bucket, cairn_error *error);

#endif
