#include "s3/multipart.h"

#include <stdio.h>

#define UPLOAD_ID "InitiateMultipartUploadResult/UploadId"

cairn_status s3_multipart_begin(struct s3_client *client, struct s3_write write,
                                struct arena *arena, const char **upload_id, cairn_error *error) {
    char id[17];
    const char *algorithm = s3_client_settings(client)->sends_crc32 ? "CRC32" : NULL;
    struct s3_request request = {
        .action = "write",
        .method = "POST",
        .key = write.key,
        .query = {{{"uploads", ""}}},
        .headers = {{s3_write_header(write, id), {"x-amz-checksum-algorithm", algorithm}}},
        .required = UPLOAD_ID};
    struct s3_reply reply;
    cairn_status status = s3_send(client, &request, &reply, error);
    *upload_id = arena_string(arena, xml_find(&reply.xml, UPLOAD_ID));
    s3_reply_free(&reply);
    return status == CAIRN_OK && *upload_id == NULL ? fail_memory(error) : status;
}

cairn_status s3_multipart_send(struct s3_client *client, const char *key, const char *upload_id,
                               size_t index, const void *data, size_t size,
                               const atomic_bool *cancelled, struct s3_receipt *receipt,
                               cairn_error *error) {
    char number[24];
    (void)snprintf(number, sizeof number, "%zu", index + 1);
    *receipt = (struct s3_receipt){0};
    struct s3_request request = {.action = "write",
                                 .method = "PUT",
                                 .key = key,
                                 .query = {{{"partNumber", number}, {"uploadId", upload_id}}},
                                 .body = data,
                                 .body_size = size,
                                 .crc32 = s3_checksum(client, data, size, &receipt->checksum),
                                 .cancelled = cancelled};
    struct s3_reply reply;
    cairn_status status = s3_send(client, &request, &reply, error);
    (void)snprintf(receipt->etag, sizeof receipt->etag, "%s", http_header(&reply.http, "etag"));
    s3_reply_free(&reply);
    return status;
}

static void put_string(struct buffer *body, const char *text) {
    put_bytes(body, text, strlen(text));
}

static void put_element(struct buffer *body, const char *name, const char *text) {
    char element[2 * MAX_ETAG];
    (void)snprintf(element, sizeof element, "<%s>%s</%s>", name, text, name);
    if (text[0] != '\0') put_string(body, element);
}

cairn_status s3_multipart_complete(struct s3_client *client, struct s3_write write,
                                   const char *upload_id, const struct s3_receipt *receipts,
                                   size_t count, bool if_absent, cairn_error *error) {
    struct buffer body = {0};
    put_string(&body,
               "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (size_t i = 0; i < count; i++) {
        char number[24];
        (void)snprintf(number, sizeof number, "%zu", i + 1);
        put_string(&body, "<Part>");
        put_element(&body, "PartNumber", number);
        put_element(&body, "ETag", receipts[i].etag);
        put_element(&body, "ChecksumCRC32", receipts[i].checksum.text);
        put_string(&body, "</Part>");
    }
    put_string(&body, "</CompleteMultipartUpload>");
    struct s3_request request = {.action = "write",
                                 .method = "POST",
                                 .key = write.key,
                                 .query = {{{"uploadId", upload_id}}},
                                 .headers = {{{"if-none-match", if_absent ? "*" : NULL}}},
                                 .body = body.data,
                                 .body_size = body.size,
                                 .required = "CompleteMultipartUploadResult"};
    cairn_status status = buffer_status(&body, error);
    if (status == CAIRN_OK) status = s3_write_send(client, write, &request, error);
    buffer_free(&body);
    return status;
}

cairn_status s3_multipart_abort(struct s3_client *client, const char *key, const char *upload_id,
                                cairn_error *error) {
    struct s3_request request = {.action = "abort the upload of",
                                 .method = "DELETE",
                                 .key = key,
                                 .query = {{{"uploadId", upload_id}}}};
    struct s3_reply reply;
    cairn_status status = s3_send(client, &request, &reply, error);
    if (s3_reply_is(&reply, "NoSuchUpload")) status = CAIRN_OK;
    s3_reply_free(&reply);
    return status;
}

/* One page is enough: it holds 1,000 uploads, and those of the key itself sort first. */
cairn_status s3_multipart_abort_all(struct s3_client *client, const char *key, cairn_error *error) {
    struct s3_request request = {.action = "list the uploads of",
                                 .subject = key,
                                 .method = "GET",
                                 .query = {{{"uploads", ""}, {"prefix", key}}},
                                 .required = "ListMultipartUploadsResult"};
    struct s3_reply reply;
    cairn_status status = s3_send(client, &request, &reply, error);
    struct xml_element *elements = buffer_items(&reply.xml.elements, struct xml_element);
    size_t count = buffer_count(&reply.xml.elements, struct xml_element);
    const char *found_key = "";
    const char *upload_id = "";
    for (size_t i = 0; i < count && status == CAIRN_OK; i++) {
        const char *path = elements[i].path + strcspn(elements[i].path, "/");
        if (strcmp(path, "/Upload/Key") == 0) found_key = elements[i].text;
        if (strcmp(path, "/Upload/UploadId") == 0) upload_id = elements[i].text;
        if (strcmp(path, "/Upload") == 0 && strcmp(found_key, key) == 0 && upload_id[0] != '\0')
            status = s3_multipart_abort(client, key, upload_id, error);
    }
    s3_reply_free(&reply);
    return status;
}
