/* bucket.h, for a build without buckets. */
#include "volume/bucket.h"

cairn_status bucket_open(const char *address, struct volume **volume, cairn_error *error) {
    (void)address;
    (void)volume;
    return fail(
        error, CAIRN_UNSUPPORTED,
        "an s3:// address needs a Cairn that was built with libcurl, expat, nettle and libdeflate "
        "(Debian: libcurl4-openssl-dev libexpat1-dev nettle-dev libdeflate-dev)");
}
