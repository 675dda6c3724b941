#include "volume/bucket_private.h"

#include <stdio.h>

struct bucket_key bucket_key(const struct bucket *bucket, const char *name) {
    struct bucket_key key;
    (void)snprintf(key.text, sizeof key.text, "%s%s", bucket->prefix, name);
    return key;
}

cairn_status bucket_check_conditions(struct bucket *bucket, cairn_error *error) {
    if (bucket->honours_conditions) return CAIRN_OK;
    struct bucket_key key = bucket_key(bucket, PROBE_NAME);
    cairn_error outcome;
    cairn_status status = CAIRN_OK;
    for (int attempt = 0; attempt < 2 && status == CAIRN_OK; attempt++)
        status = s3_object_put(bucket->client, (struct s3_write){.key = key.text}, NULL, 0, true,
                               &outcome);
    if (status == CAIRN_CONFLICT) {
        bucket->honours_conditions = true;
        return CAIRN_OK;
    }
    if (status == CAIRN_OK) {
        return fail(error, CAIRN_UNSUPPORTED,
                    "cannot write to %s: the server ignores conditional writes (If-None-Match), so "
                    "two jobs could overwrite each other's commits",
                    bucket->base.address);
    }
    *error = outcome;
    return status;
}
