/* The functions of libcurl, which is loaded when the first bucket is opened. It brings some thirty
 * other libraries with it, which a job that uses only directories should not need. */
#ifndef CAIRN_S3_LIBCURL_H
#define CAIRN_S3_LIBCURL_H

#include <curl/curl.h>

#include "base/error.h"

struct libcurl {
    __typeof__(curl_global_init) *global_init;
    __typeof__(curl_easy_init) *easy_init;
    __typeof__(curl_easy_cleanup) *easy_cleanup;
    __typeof__(curl_easy_reset) *easy_reset;
    __typeof__(curl_easy_setopt) *easy_setopt;
    __typeof__(curl_easy_perform) *easy_perform;
    __typeof__(curl_easy_strerror) *easy_strerror;
};

/* Never unloaded. CAIRN_UNSUPPORTED if it is not installed. */
cairn_status libcurl_load(const struct libcurl **loaded, cairn_error *error);

#endif
