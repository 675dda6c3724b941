/* AWS Signature Version 4, for S3. libcurl has a signer too, but the releases that clusters have
 * get queries and some keys wrong. */
#ifndef CAIRN_S3_SIGNATURE_H
#define CAIRN_S3_SIGNATURE_H

#include <time.h>

#include "s3/credentials.h"
#include "s3/text.h"

enum { MAX_FIELDS = 12 };

/* A list that ends at its first NULL name. Fields with a NULL value are left out of a request. */
struct fields {
    struct field items[MAX_FIELDS];
};

struct unsigned_request {
    const char *method;
    const char *host;
    const char *path;         /* Not encoded. */
    struct fields query;      /* Not encoded. */
    struct fields headers;    /* Names are in lower case. Values have no runs of spaces. */
    const char *payload_hash; /* From sha256_hex(), or "UNSIGNED-PAYLOAD". */
};

struct signed_request {
    const char *target;    /* The encoded path and query. */
    struct field *headers; /* All that must be sent, including the signature. */
    size_t header_count;
};

/* The result lives in `arena`, and may be used unless that has failed. */
struct signed_request sign_request(struct arena *arena, const struct unsigned_request *request,
                                   const struct credentials *credentials, const char *region,
                                   time_t now);

const char *sha256_hex(struct arena *arena, const void *data, size_t size);

#endif
