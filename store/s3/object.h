/* The requests that read, write, list and delete objects. An object is a bucket's word for a file,
 * and its key is its whole name in the bucket. */
#ifndef CAIRN_S3_OBJECT_H
#define CAIRN_S3_OBJECT_H

#include "s3/client.h"

enum { MAX_ETAG = 128 };

/* An object as it was when first read. */
struct s3_object {
    const char *key;
    uint64_t size;
    char etag[MAX_ETAG]; /* Changes when the object is replaced. */
    uint64_t write_id;   /* See struct s3_write. 0 if another program wrote it. */
};

/* Describe the object `key`, and read its last `tail_size` bytes, or all of it if it is shorter,
 * in one request. CAIRN_NOT_FOUND only if the bucket exists and has no such object. */
cairn_status s3_object_open(struct s3_client *client, const char *key, struct s3_object *object,
                            void *tail, size_t tail_size, cairn_error *error);

/* Read a range that is within the object and not empty. CAIRN_DAMAGED if the object has since been
 * replaced or deleted. `cancelled` is optional. */
cairn_status s3_object_read(struct s3_client *client, const struct s3_object *object,
                            uint64_t offset, void *data, size_t size, const atomic_bool *cancelled,
                            cairn_error *error);

/* One writer's attempt to create an object. */
struct s3_write {
    const char *key;
    /* Random, and stored with the object. When a reply is lost, the repeated request is refused,
     * and this tells that the object which is in its way is its own. 0 for none. */
    uint64_t id;
};

/* With `if_absent`, CAIRN_CONFLICT if another write has taken the key. */
cairn_status s3_object_put(struct s3_client *client, struct s3_write write, const void *data,
                           size_t size, bool if_absent, cairn_error *error);

/* For the ways of writing an object: the header that stores the id, with its value in `text`. */
struct field s3_write_header(struct s3_write write, char text[static 17]);

/* For the ways of writing an object: send the request that creates it, and settle the outcome. */
cairn_status s3_write_send(struct s3_client *client, struct s3_write write,
                           const struct s3_request *request, cairn_error *error);

/* Succeeds also if there is no such object. */
cairn_status s3_object_delete(struct s3_client *client, const char *key, cairn_error *error);

/* Call `found` for each key that begins with `prefix` and has no "/" after it, and once for each
 * "folder" of the other keys, with a name that ends in "/" and a size of 0. */
cairn_status s3_object_list(struct s3_client *client, const char *prefix,
                            void (*found)(void *context, const char *key, uint64_t size),
                            void *context, cairn_error *error);

#endif
