#include "volume/bucket.h"

#include <strings.h>

#include "base/numbers.h"
#include "volume/bucket_draft.h"
#include "volume/bucket_file.h"
#include "volume/bucket_private.h"
#include "volume/bucket_read_ahead.h"
#include "volume/directory_file.h"

/* Leaves room for any file's name within the 1,024 bytes of a key. */
enum { MAX_PREFIX = 900 };

static const struct bucket *as_bucket(const struct volume *volume) {
    return (const struct bucket *)volume;
}

static void bucket_close(struct volume *volume) {
    struct bucket *bucket = (struct bucket *)volume;
    read_ahead_free(bucket->read_ahead);
    s3_client_close(bucket->client);
    arena_free(&bucket->arena);
    free(bucket);
}

/* The same on all hosts, whatever name each has for the server. */
static cairn_status bucket_identify(const struct volume *volume, uint64_t *identity,
                                    cairn_error *error) {
    (void)error;
    *identity = max_u64(hash_bytes(volume->address, strlen(volume->address)).low, 1);
    return CAIRN_OK;
}

static cairn_status bucket_create(struct volume *volume, bool durably, cairn_error *error) {
    (void)durably;
    return bucket_check_conditions((struct bucket *)volume, error);
}

struct listing_context {
    const char *prefix;
    struct volume_listing *listing;
};

static void list_key(void *context, const char *key, uint64_t size) {
    const struct listing_context *into = context;
    if (!text_starts_with(key, into->prefix)) return;
    const char *name = key + strlen(into->prefix);
    struct arena *arena = &into->listing->arena;
    size_t length = strlen(name);
    size_t stem = directory_draft_stem(name);
    if (strcmp(name, PROBE_NAME) == 0) {
        into->listing->had_writer = true;
    } else if (length > 0) {
        volume_listing_add(into->listing,
                           arena_text(arena, name, length - (name[length - 1] == '/')),
                           stem > 0 ? arena_text(arena, name, stem) : NULL, size);
    }
}

static cairn_status bucket_list(const struct volume *volume, const char *prefix,
                                struct volume_listing *listing, cairn_error *error) {
    const struct bucket *bucket = as_bucket(volume);
    struct listing_context context = {bucket->prefix, listing};
    return s3_object_list(bucket->client, bucket_key(bucket, prefix).text, list_key, &context,
                          error);
}

static cairn_status bucket_examine(const struct volume *volume, const char *name,
                                   struct volume_facts *facts, cairn_error *error) {
    struct bucket_key key = bucket_key(as_bucket(volume), name);
    struct s3_object object;
    cairn_status status =
        s3_object_open(as_bucket(volume)->client, key.text, &object, &(char){0}, 1, error);
    facts->size = object.size;
    return status;
}

static void bucket_remove(struct volume *volume, const char *name) {
    const struct bucket *bucket = as_bucket(volume);
    cairn_error ignored;
    if (s3_client_is_in_outage(bucket->client)) return;
    if (directory_draft_stem(name) > 0) {
        bucket_remove_draft(bucket, name);
    } else {
        (void)s3_object_delete(bucket->client, bucket_key(bucket, name).text, &ignored);
    }
}

static cairn_status bucket_sync(struct volume *volume, const char *folder, cairn_error *error) {
    (void)volume;
    (void)folder;
    (void)error;
    return CAIRN_OK;
}

static uint64_t bucket_free_space(const struct volume *volume) {
    (void)volume;
    return UINT64_MAX;
}

static void bucket_reserve(struct volume *volume, uint64_t size) {
    (void)volume;
    (void)size;
}

/* Everyone gets the lock. Commits are safe without one, and a loser of a race gets a conflict. */
static cairn_status bucket_try_lock(struct volume *volume, struct volume_lock **lock,
                                    uint64_t *token, cairn_error *error) {
    *lock = (struct volume_lock *)volume;
    return bucket_identify(volume, token, error);
}

static void bucket_unlock(struct volume_lock *lock) {
    (void)lock;
}

static const struct volume_type bucket_type = {.close = bucket_close,
                                               .identify = bucket_identify,
                                               .create = bucket_create,
                                               .list = bucket_list,
                                               .examine = bucket_examine,
                                               .remove = bucket_remove,
                                               .sync = bucket_sync,
                                               .open_file = bucket_open_file,
                                               .begin_draft = bucket_begin_draft,
                                               .free_space = bucket_free_space,
                                               .reserve = bucket_reserve,
                                               .try_lock = bucket_try_lock,
                                               .unlock = bucket_unlock};

/* `prefix` begins and ends with "/". Returns what is wrong with it, or NULL. */
static const char *prefix_fault(const char *prefix) {
    if (strlen(prefix) > MAX_PREFIX) return "its prefix is too long";
    if (strstr(prefix, "//") != NULL || strstr(prefix, "/./") != NULL ||
        strstr(prefix, "/../") != NULL)
        return "servers disagree on what //, . and .. mean in a key";
    if (strstr(prefix, "{rank}") != NULL) return "{rank} is expanded only by cairn-mpi";
    return NULL;
}

static cairn_status parse_address(struct bucket *bucket, const char *address, const char **name,
                                  cairn_error *error) {
    if (strncasecmp(address, BUCKET_SCHEME, strlen(BUCKET_SCHEME)) != 0) {
        return fail(error, CAIRN_INVALID,
                    "an address that begins with s3:/ lacks a slash, which happens when it passes "
                    "through code for paths, such as Python's pathlib");
    }
    const char *rest = address + strlen(BUCKET_SCHEME);
    size_t name_length =
        strspn(rest, "abcdefghijklmnopqrstuvwxyz0123456789.-_ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (name_length == 0 || name_length > 255 ||
        (rest[name_length] != '/' && rest[name_length] != '\0')) {
        /* The address is not shown, since it may be s3://KEY:SECRET@BUCKET. */
        return fail(
            error, CAIRN_INVALID,
            "s3:// must be followed by a bucket's name, as in s3://bucket/prefix; keys and "
            "the server go in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL");
    }
    size_t length = strlen(rest);
    while (rest[length - 1] == '/') length--;
    const char *prefix =
        arena_format(&bucket->arena, "%.*s/", (int)(length - name_length), rest + name_length);
    *name = arena_format(&bucket->arena, "%.*s", (int)name_length, rest);
    bucket->base.address = arena_format(&bucket->arena, BUCKET_SCHEME "%.*s", (int)length, rest);
    if (bucket->arena.failed) return fail_memory(error);
    bucket->prefix = prefix + 1;
    const char *fault = prefix_fault(prefix);
    return fault == NULL
               ? CAIRN_OK
               : fail(error, CAIRN_INVALID, "%.200s is no address of a store: %s", address, fault);
}

cairn_status bucket_open(const char *address, struct volume **volume, cairn_error *error) {
    struct bucket *bucket = calloc(1, sizeof *bucket);
    if (bucket == NULL) return fail_memory(error);
    bucket->base.type = &bucket_type;
    const char *name = NULL;
    cairn_status status = parse_address(bucket, address, &name, error);
    if (status == CAIRN_OK) status = s3_client_open(name, &bucket->client, error);
    if (status == CAIRN_OK) status = read_ahead_new(bucket->client, &bucket->read_ahead, error);
    if (status == CAIRN_OK) {
        *volume = &bucket->base;
    } else {
        bucket_close(&bucket->base);
    }
    return status;
}
