/* The keys that sign requests. They come from the first of: the environment, the AWS profile's
 * keys, the profile's credential_process, and the command in CAIRN_CREDENTIAL_PROCESS. A cache
 * keeps them, and looks again before they expire or when the server has rejected them. */
#ifndef CAIRN_S3_CREDENTIALS_H
#define CAIRN_S3_CREDENTIALS_H

#include <pthread.h>

#include "base/arena.h"
#include "base/error.h"

/* Only `origin` may appear in a message. */
struct credentials {
    const char *key_id;
    const char *secret;
    const char *token;  /* NULL unless they are temporary. */
    const char *origin; /* Such as "the environment". */
    double expires_at;  /* In seconds since 1970, or 0 if that is unknown. */
};

/* Threads may share it. */
struct credential_cache {
    pthread_mutex_t mutex;
    struct credentials current; /* Its `key_id` is NULL until first use. */
    double renew_at;            /* In seconds since 1970, or 0 for never. */
    struct arena arena;
};

#define CREDENTIAL_CACHE_INITIALIZER \
    { .mutex = PTHREAD_MUTEX_INITIALIZER }
void credential_cache_free(struct credential_cache *cache);

/* Give a copy that lives in `arena`. */
cairn_status credentials_get(struct credential_cache *cache, struct arena *arena,
                             struct credentials *credentials, cairn_error *error);

/* Look again, because the server rejected these. Returns whether the cache now has others. */
bool credentials_replace(struct credential_cache *cache, const struct credentials *rejected);

#endif
