#include "s3/signature.h"

#include <nettle/base16.h>
#include <nettle/hmac.h>
#include <nettle/sha2.h>

#include "base/numbers.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

struct digest {
    uint8_t bytes[SHA256_DIGEST_SIZE];
};

static const char *hex(struct arena *arena, struct digest digest) {
    char text[BASE16_ENCODE_LENGTH(sizeof digest.bytes) + 1] = "";
    base16_encode_update(text, sizeof digest.bytes, digest.bytes);
    return arena_format(arena, "%s", text);
}

const char *sha256_hex(struct arena *arena, const void *data, size_t size) {
    struct sha256_ctx context;
    struct digest digest;
    sha256_init(&context);
    if (size > 0) sha256_update(&context, size, data);
    sha256_digest(&context, sizeof digest.bytes, digest.bytes);
    return hex(arena, digest);
}

static struct digest hmac(const void *key, size_t key_size, const char *text) {
    struct hmac_sha256_ctx context;
    struct digest digest;
    hmac_sha256_set_key(&context, key_size, key);
    hmac_sha256_update(&context, strlen(text), (const uint8_t *)text);
    hmac_sha256_digest(&context, sizeof digest.bytes, digest.bytes);
    return digest;
}

static int compare_fields(const void *a, const void *b) {
    return strcmp(((const struct field *)a)->name, ((const struct field *)b)->name);
}

/* Append the fields that have a value to the `count` in `list`, and sort. Returns the new count. */
static size_t add_sorted(struct field *list, size_t count, const struct fields *fields) {
    for (size_t i = 0; i < MAX_FIELDS && fields->items[i].name != NULL; i++) {
        if (fields->items[i].value != NULL) list[count++] = fields->items[i];
    }
    sort(list, count, sizeof *list, compare_fields);
    return count;
}

static const char *canonical_query(struct arena *arena, const struct fields *fields) {
    struct field sorted[MAX_FIELDS];
    size_t count = add_sorted(sorted, 0, fields);
    const char *query = "";
    for (size_t i = 0; i < count; i++) {
        query = arena_format(arena, "%s%s%s=%s", query, i > 0 ? "&" : "", sorted[i].name,
                             percent_encode(arena, sorted[i].value, ""));
    }
    return query;
}

/* `timestamp` begins with the date. */
static const char *authorization(struct arena *arena, const struct credentials *credentials,
                                 const char *region, const char *timestamp,
                                 const char *header_names, const char *canonical_request) {
    const char *date = arena_format(arena, "%.8s", timestamp);
    const char *scope = arena_format(arena, "%s/%s/s3/aws4_request", date, region);
    const char *to_sign =
        arena_format(arena, ALGORITHM "\n%s\n%s\n%s", timestamp, scope,
                     sha256_hex(arena, canonical_request, strlen(canonical_request)));
    const char *secret = arena_format(arena, "AWS4%s", credentials->secret);
    struct digest digest = hmac(secret, strlen(secret), date);
    const char *steps[] = {region, "s3", "aws4_request", to_sign};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        digest = hmac(digest.bytes, sizeof digest.bytes, steps[i]);
    return arena_format(arena, ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                        credentials->key_id, scope, header_names, hex(arena, digest));
}

struct signed_request sign_request(struct arena *arena, const struct unsigned_request *request,
                                   const struct credentials *credentials, const char *region,
                                   time_t now) {
    struct field *headers = arena_new(arena, struct field, 2 * MAX_FIELDS);
    if (headers == NULL) return (struct signed_request){.target = ""};
    struct tm utc;
    char timestamp[32];
    (void)strftime(timestamp, sizeof timestamp, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
    struct fields required = {{{"host", request->host},
                               {"x-amz-content-sha256", request->payload_hash},
                               {"x-amz-date", arena_format(arena, "%s", timestamp)},
                               {"x-amz-security-token", credentials->token}}};
    size_t count = add_sorted(headers, add_sorted(headers, 0, &required), &request->headers);

    const char *lines = "";
    const char *names = "";
    for (size_t i = 0; i < count; i++) {
        lines = arena_format(arena, "%s%s:%s\n", lines, headers[i].name, headers[i].value);
        names = arena_format(arena, "%s%s%s", names, i > 0 ? ";" : "", headers[i].name);
    }
    const char *path = percent_encode(arena, request->path, "/");
    const char *query = canonical_query(arena, &request->query);
    const char *canonical = arena_format(arena, "%s\n%s\n%s\n%s\n%s\n%s", request->method, path,
                                         query, lines, names, request->payload_hash);
    headers[count++] = (struct field){
        "authorization", authorization(arena, credentials, region, timestamp, names, canonical)};
    return (struct signed_request){
        arena_format(arena, "%s%s%s", path, query[0] != '\0' ? "?" : "", query), headers, count};
}
