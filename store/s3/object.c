#include "s3/object.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"

#define WRITE_ID_HEADER "x-amz-meta-cairn-write-id"

static const char *bucket_of(const struct s3_client *client) {
    return s3_client_settings(client)->bucket;
}

/* ---- Reading --------------------------------------------------------------------------------- */

/* Where in the object the bytes of a reply begin, and the object's size. A server may answer with
 * the whole object, and no Content-Range, if the range covers it. */
static void parse_range(const struct http_reply *reply, uint64_t *offset, uint64_t *object_size) {
    const char *range = http_header(reply, "content-range");
    const char *slash = strchr(range, '/');
    bool is_partial = text_starts_with(range, "bytes ") && slash != NULL;
    *offset = is_partial ? strtoull(range + strlen("bytes "), NULL, 10) : 0;
    *object_size = is_partial ? strtoull(slash + 1, NULL, 10) : reply->sink_filled;
}

static cairn_status refuse_range(const struct s3_client *client, const char *key,
                                 cairn_error *error) {
    return fail(error, CAIRN_IO,
                "cannot read s3://%s/%s: the server sent other bytes than were asked for",
                bucket_of(client), key);
}

/* A GET, because the reply to a HEAD has no body to tell a missing key from a missing bucket. */
cairn_status s3_object_open(struct s3_client *client, const char *key, struct s3_object *object,
                            void *tail, size_t tail_size, cairn_error *error) {
    char range[64];
    (void)snprintf(range, sizeof range, "bytes=-%zu", tail_size);
    struct s3_request request = {.action = "read",
                                 .method = "GET",
                                 .key = key,
                                 .headers = {{{"range", range}}},
                                 .sink = tail,
                                 .sink_size = tail_size};
    struct s3_reply reply;
    *object = (struct s3_object){.key = key};
    cairn_status status = s3_send(client, &request, &reply, error);
    if (s3_reply_is(&reply, "NoSuchKey")) {
        status = fail(error, CAIRN_NOT_FOUND, "s3://%s/%s is missing", bucket_of(client), key);
    } else if (reply.http.status == 416) {
        status = CAIRN_OK; /* Only an empty object has no last byte. */
    } else if (status == CAIRN_OK) {
        uint64_t offset = 0;
        parse_range(&reply.http, &offset, &object->size);
        (void)snprintf(object->etag, sizeof object->etag, "%s", http_header(&reply.http, "etag"));
        object->write_id = strtoull(http_header(&reply.http, WRITE_ID_HEADER), NULL, 16);
        size_t expected = min_u64(tail_size, object->size);
        if (reply.http.sink_filled != expected || offset != object->size - expected)
            status = refuse_range(client, key, error);
    }
    s3_reply_free(&reply);
    return status;
}

cairn_status s3_object_read(struct s3_client *client, const struct s3_object *object,
                            uint64_t offset, void *data, size_t size, const atomic_bool *cancelled,
                            cairn_error *error) {
    char range[64];
    (void)snprintf(range, sizeof range, "bytes=%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
    struct s3_request request = {.action = "read",
                                 .method = "GET",
                                 .key = object->key,
                                 .headers = {{{"range", range}}},
                                 .sink = data,
                                 .sink_size = size,
                                 .cancelled = cancelled};
    struct s3_reply reply;
    cairn_status status = s3_send(client, &request, &reply, error);
    uint64_t found_offset = 0;
    uint64_t found_size = 0;
    parse_range(&reply.http, &found_offset, &found_size);
    bool is_another = status == CAIRN_OK &&
                      strncmp(http_header(&reply.http, "etag"), object->etag, MAX_ETAG - 1) != 0;
    if (is_another || s3_reply_is(&reply, "NoSuchKey") || reply.http.status == 416) {
        status =
            fail(error, CAIRN_DAMAGED, "s3://%s/%s was replaced or deleted while it was being read",
                 bucket_of(client), object->key);
    } else if (status == CAIRN_OK && (found_offset != offset || reply.http.sink_filled != size)) {
        status = refuse_range(client, object->key, error);
    }
    s3_reply_free(&reply);
    return status;
}

/* ---- Writing --------------------------------------------------------------------------------- */

struct field s3_write_header(struct s3_write write, char text[static 17]) {
    (void)snprintf(text, 17, "%016" PRIx64, write.id);
    return (struct field){WRITE_ID_HEADER, write.id != 0 ? text : NULL};
}

cairn_status s3_write_send(struct s3_client *client, struct s3_write write,
                           const struct s3_request *request, cairn_error *error) {
    struct s3_reply reply;
    cairn_status status = s3_send(client, request, &reply, error);
    bool is_taken = reply.http.status == 412 || s3_reply_is(&reply, "PreconditionFailed");
    bool may_be_own = write.id != 0 && (is_taken || s3_reply_is(&reply, "NoSuchUpload"));
    s3_reply_free(&reply);
    if (is_taken)
        status =
            fail(error, CAIRN_CONFLICT, "s3://%s/%s already exists", bucket_of(client), write.key);
    if (!may_be_own) return status;

    struct s3_object object;
    cairn_error failure;
    cairn_status found = s3_object_open(client, write.key, &object, &(char){0}, 1, &failure);
    if (found == CAIRN_OK && object.write_id == write.id) return CAIRN_OK;
    if (found != CAIRN_OK && found != CAIRN_NOT_FOUND) *error = failure;
    return error_status(error);
}

cairn_status s3_object_put(struct s3_client *client, struct s3_write write, const void *data,
                           size_t size, bool if_absent, cairn_error *error) {
    char id[17];
    struct s3_checksum checksum;
    struct s3_request request = {
        .action = "write",
        .method = "PUT",
        .key = write.key,
        .headers = {{s3_write_header(write, id), {"if-none-match", if_absent ? "*" : NULL}}},
        .body = data,
        .body_size = size,
        .crc32 = s3_checksum(client, data, size, &checksum)};
    return s3_write_send(client, write, &request, error);
}

cairn_status s3_object_delete(struct s3_client *client, const char *key, cairn_error *error) {
    struct s3_request request = {.action = "delete", .method = "DELETE", .key = key};
    struct s3_reply reply;
    cairn_status status = s3_send(client, &request, &reply, error);
    if (s3_reply_is(&reply, "NoSuchKey")) status = CAIRN_OK;
    s3_reply_free(&reply);
    return status;
}

/* ---- Listing --------------------------------------------------------------------------------- */

static void report_page(struct xml *page, void (*found)(void *, const char *, uint64_t),
                        void *context) {
    bool is_encoded = xml_find(page, "ListBucketResult/EncodingType") != NULL;
    const char *key = NULL;
    uint64_t size = 0;
    for (size_t i = 0; i < buffer_count(&page->elements, struct xml_element); i++) {
        struct xml_element element = buffer_items(&page->elements, struct xml_element)[i];
        if (!text_starts_with(element.path, "ListBucketResult/")) continue;
        const char *path = element.path + strlen("ListBucketResult/");
        if (strcmp(path, "Contents/Key") == 0 || strcmp(path, "CommonPrefixes/Prefix") == 0) {
            key = is_encoded ? percent_decode(&page->arena, element.text) : element.text;
        } else if (strcmp(path, "Contents/Size") == 0) {
            size = strtoull(element.text, NULL, 10);
        } else if (key != NULL && strchr(path, '/') == NULL) {
            found(context, key, size);
            key = NULL;
            size = 0;
        }
    }
}

cairn_status s3_object_list(struct s3_client *client, const char *prefix,
                            void (*found)(void *context, const char *key, uint64_t size),
                            void *context, cairn_error *error) {
    struct s3_reply page = {0};
    const char *token = NULL; /* Lives in `page`. */
    cairn_status status = CAIRN_OK;
    for (bool has_more = true; has_more && status == CAIRN_OK;) {
        struct s3_request request = {.action = "list",
                                     .subject = prefix,
                                     .method = "GET",
                                     .query = {{{"list-type", "2"},
                                                {"prefix", prefix},
                                                {"delimiter", "/"},
                                                {"encoding-type", "url"},
                                                {"continuation-token", token}}},
                                     .required = "ListBucketResult/IsTruncated"};
        struct s3_reply next;
        status = s3_send(client, &request, &next, error);
        const char *next_token = xml_find(&next.xml, "ListBucketResult/NextContinuationToken");
        bool advances = next_token != NULL && strcmp(next_token, token != NULL ? token : "") != 0;
        s3_reply_free(&page);
        page = next;
        token = next_token;
        if (status != CAIRN_OK) break;
        report_page(&page.xml, found, context);
        has_more = strcmp(xml_find(&page.xml, request.required), "false") != 0;
        if (has_more && !advances) {
            status =
                fail(error, CAIRN_IO,
                     "cannot list s3://%s/%s: the server does not say where the next page begins",
                     bucket_of(client), prefix);
        }
        if (page.xml.arena.failed) status = fail_memory(error);
    }
    s3_reply_free(&page);
    return status;
}
