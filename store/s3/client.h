/* A client sends requests to one bucket. It signs them, and repeats those that fail in a way that
 * may pass, after pauses that grow and are random. So the server may carry out a request more than
 * once, and a request that failed may have been carried out. Threads may share a client. */
#ifndef CAIRN_S3_CLIENT_H
#define CAIRN_S3_CLIENT_H

#include "s3/reply.h"
#include "s3/signature.h"

struct s3_client;

struct s3_request {
    const char *action;  /* For messages: "cannot ACTION s3://BUCKET/KEY". */
    const char *subject; /* Optional. Takes the key's place in messages. */
    const char *method;
    const char *key; /* NULL for a request to the bucket itself. */
    struct fields query;
    struct fields headers;
    const void *body;
    size_t body_size;
    const char *crc32; /* Optional, from s3_checksum(). Without it the body's SHA-256 is signed. */
    const char *required; /* Optional. The path of an XML element that a whole reply has. */
    void *sink;           /* This and the rest are optional, and as in struct http_request. */
    size_t sink_size;
    const atomic_bool *cancelled;
};

/* Read the settings and load libcurl. Sends nothing, and does not yet look for credentials. */
cairn_status s3_client_open(const char *bucket, struct s3_client **client, cairn_error *error);
/* NULL is allowed. */
void s3_client_close(struct s3_client *client);

const struct s3_settings *s3_client_settings(const struct s3_client *client);

/* Whether a request has lately used up its retries, and none has succeeded since. Requests then get
 * one attempt each, so that a run of them does not wait out the same outage again and again. */
bool s3_client_is_in_outage(const struct s3_client *client);

/* CAIRN_OK for a success. Otherwise `reply` holds the last reply, for s3_reply_is(), and the status
 * is never one that says anything about stored data. Free the reply whatever the status. */
cairn_status s3_send(struct s3_client *client, const struct s3_request *request,
                     struct s3_reply *reply, cairn_error *error);

struct s3_checksum {
    char text[9];
};

/* The CRC-32 of a body in Base64, kept in `checksum`. NULL if the settings ask for none. */
const char *s3_checksum(const struct s3_client *client, const void *body, size_t size,
                        struct s3_checksum *checksum);

#endif
