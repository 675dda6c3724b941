/* A prefix of an S3 bucket, as a volume. The file NAME of s3://BUCKET/PREFIX is the object with the
 * key PREFIX/NAME. A bucket has no locks, no folders to make and nothing to sync, and is never
 * full.
 *
 * bucket_file.h reads its files and bucket_draft.h writes them. A build without the libraries that
 * they need has no_bucket.c in place of all three. */
#ifndef CAIRN_VOLUME_BUCKET_H
#define CAIRN_VOLUME_BUCKET_H

#include "volume/volume.h"

#define BUCKET_SCHEME "s3://"

/* volume_open() for an address that begins with "s3:/". CAIRN_UNSUPPORTED without libcurl. */
cairn_status bucket_open(const char *address, struct volume **volume, cairn_error *error);

#endif
