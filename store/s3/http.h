/* One HTTP request and its reply, with no retries and no redirects. A pool keeps connections open
 * between requests. Threads may share a pool, and each request runs on its caller's thread. */
#ifndef CAIRN_S3_HTTP_H
#define CAIRN_S3_HTTP_H

#include <stdatomic.h>

#include "base/bytes.h"
#include "s3/text.h"

struct http_pool;

struct http_request {
    const char *method;
    const char *url;
    const struct field *headers;
    size_t header_count;
    const void *body; /* For PUT and POST. */
    size_t body_size;
    void *sink; /* Optional. The body of a 2xx reply goes here, and not to `http_reply.body`. */
    size_t sink_size;
    double stall_seconds;         /* Give up when no byte has moved for this long. */
    const atomic_bool *cancelled; /* Optional. Give up within a second of its being set. */
};

enum http_outcome {
    HTTP_ANSWERED,    /* The whole reply came, whatever its status. */
    HTTP_INTERRUPTED, /* The server may or may not have acted. Another attempt may succeed. */
    HTTP_UNTRUSTED,   /* The server's certificate was not accepted. */
    HTTP_FAILED       /* Another attempt would fail too. */
};

/* Zero is empty. */
struct http_reply {
    enum http_outcome outcome;
    const char *problem; /* In words, unless the outcome is HTTP_ANSWERED. */
    int status;
    struct buffer headers; /* Of struct field. */
    struct buffer body;
    size_t sink_filled;
    struct arena arena;
};

/* `ca_bundle` is a file of trusted certificates, or NULL for the system's. It must outlive the
 * pool. CAIRN_UNSUPPORTED if libcurl is absent. */
cairn_status http_pool_open(const char *ca_bundle, struct http_pool **pool, cairn_error *error);
/* NULL is allowed. */
void http_pool_close(struct http_pool *pool);

/* `reply` must be empty. Free it whatever the outcome. */
void http_send(struct http_pool *pool, const struct http_request *request,
               struct http_reply *reply);
void http_reply_free(struct http_reply *reply);

/* The value of a header, or "". */
const char *http_header(const struct http_reply *reply, const char *name);

static inline bool http_is_success(const struct http_reply *reply) {
    return reply->status / 100 == 2;
}

#endif
