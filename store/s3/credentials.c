#include "s3/credentials.h"

#include <math.h>

#include "base/host.h"
#include "s3/credential_process.h"
#include "s3/profile.h"

#define FALLBACK_VARIABLE "CAIRN_CREDENTIAL_PROCESS"

/* A secret that was read from a file often ends in a line feed. */
static const char *trimmed_copy(struct arena *arena, const char *text) {
    char *copy = arena_string(arena, text);
    return copy != NULL ? text_trim(copy) : NULL;
}

static struct credentials copy_of(struct arena *arena, struct credentials from) {
    return (struct credentials){trimmed_copy(arena, from.key_id), trimmed_copy(arena, from.secret),
                                trimmed_copy(arena, from.token), arena_string(arena, from.origin),
                                from.expires_at};
}

/* A role or single sign-on takes requests to other services, which are left to AWS's own tools.
 * Keys that stand beside such a setting are not the ones that the user means. */
static bool names_a_role(const struct profile *profile) {
    return profile_value(profile, "role_arn") != NULL ||
           profile_value(profile, "sso_role_name") != NULL ||
           environment_value("AWS_WEB_IDENTITY_TOKEN_FILE") != NULL;
}

static cairn_status find_in_profile(const struct profile *profile, struct arena *arena,
                                    struct credentials *found, cairn_error *error) {
    const char *origin = arena_format(arena, "the profile \"%s\"", profile->name);
    const char *command = profile_value(profile, "credential_process");
    bool has_role = names_a_role(profile);
    if (!has_role && profile_value(profile, "aws_access_key_id") != NULL) {
        *found = copy_of(arena, (struct credentials){
                                    profile_value(profile, "aws_access_key_id"),
                                    profile_value(profile, "aws_secret_access_key"),
                                    profile_value(profile, "aws_session_token"), .origin = origin});
        return CAIRN_OK;
    }
    if (!has_role && command != NULL) {
        origin = arena_format(arena, "the credential_process of %s", origin);
        return credential_process_run(command, origin, arena, found, error);
    }
    command = environment_value(FALLBACK_VARIABLE);
    cairn_status status = CAIRN_IO;
    if (command != NULL) {
        status = credential_process_run(command, FALLBACK_VARIABLE, arena, found, error);
    } else {
        error_set(error, CAIRN_IO,
                  "for a role or single sign-on, install botocore beside Cairn's Python package, "
                  "or set " FALLBACK_VARIABLE "=\"aws configure export-credentials\"");
    }
    if (status != CAIRN_OK) {
        error_prefix(error, "no credentials: AWS_ACCESS_KEY_ID is not set, and %s %s; ", origin,
                     has_role ? "or the environment names a role" : "has no keys");
    }
    return status;
}

static bool is_printable(const char *text) {
    while (*text > ' ' && *text <= '~') text++;
    return *text == '\0';
}

static cairn_status check(const struct credentials *found, cairn_error *error) {
    if (found->key_id == NULL || found->secret == NULL) {
        return fail(error, CAIRN_IO, "the credentials from %s lack %s", found->origin,
                    found->key_id == NULL ? "an access key id" : "a secret access key");
    }
    if (!is_printable(found->key_id) || (found->token != NULL && !is_printable(found->token))) {
        return fail(error, CAIRN_IO,
                    "the access key id or session token from %s holds a space, a line break or a "
                    "character outside ASCII",
                    found->origin);
    }
    return CAIRN_OK;
}

static cairn_status find(struct arena *arena, struct credentials *found, cairn_error *error) {
    *found = copy_of(arena, (struct credentials){environment_value("AWS_ACCESS_KEY_ID"),
                                                 environment_value("AWS_SECRET_ACCESS_KEY"),
                                                 environment_value("AWS_SESSION_TOKEN"),
                                                 .origin = "the environment"});
    cairn_status status = CAIRN_OK;
    if (found->key_id == NULL) {
        struct profile profile = {0};
        status = profile_read(&profile, error);
        if (status == CAIRN_OK) status = find_in_profile(&profile, arena, found, error);
        profile_free(&profile);
    }
    if (arena->failed) return fail_memory(error);
    return status == CAIRN_OK ? check(found, error) : status;
}

/* On failure the cache keeps what it had. */
static cairn_status renew(struct credential_cache *cache, cairn_error *error) {
    enum { EARLY_SECONDS = 300 };
    struct arena arena = {0};
    struct credentials found;
    cairn_status status = find(&arena, &found, error);
    if (status == CAIRN_OK) {
        arena_free(&cache->arena);
        cache->arena = arena;
        cache->current = found;
    } else {
        arena_free(&arena);
    }
    /* Near the end, look again whenever half of the remaining time has passed. */
    double now = seconds_since_1970();
    double left = cache->current.expires_at - now;
    cache->renew_at =
        cache->current.expires_at != 0 ? now + fmax(left - EARLY_SECONDS, left / 2) : 0;
    return status;
}

cairn_status credentials_get(struct credential_cache *cache, struct arena *arena,
                             struct credentials *credentials, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    pthread_mutex_lock(&cache->mutex);
    if (cache->current.key_id == NULL ||
        (cache->renew_at != 0 && seconds_since_1970() >= cache->renew_at)) {
        cairn_error failure;
        if (renew(cache, &failure) != CAIRN_OK &&
            seconds_since_1970() >= cache->current.expires_at) {
            *error = failure;
            status = error_status(error);
        }
    }
    *credentials = copy_of(arena, cache->current);
    pthread_mutex_unlock(&cache->mutex);
    return status == CAIRN_OK && arena->failed ? fail_memory(error) : status;
}

static bool are_equal(const struct credentials *a, const struct credentials *b) {
    return strcmp(a->key_id, b->key_id) == 0 && strcmp(a->secret, b->secret) == 0 &&
           strcmp(a->token != NULL ? a->token : "", b->token != NULL ? b->token : "") == 0;
}

bool credentials_replace(struct credential_cache *cache, const struct credentials *rejected) {
    cairn_error ignored;
    pthread_mutex_lock(&cache->mutex);
    /* Another thread may have been rejected first. */
    if (are_equal(&cache->current, rejected)) (void)renew(cache, &ignored);
    bool has_others = !are_equal(&cache->current, rejected);
    pthread_mutex_unlock(&cache->mutex);
    return has_others;
}

void credential_cache_free(struct credential_cache *cache) {
    arena_free(&cache->arena);
}
