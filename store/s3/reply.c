#include "s3/reply.h"

#define IS_ONE_OF(reply, ...) is_one_of(reply, (const char *const[]){__VA_ARGS__, NULL})

void s3_reply_free(struct s3_reply *reply) {
    http_reply_free(&reply->http);
    xml_free(&reply->xml);
}

bool s3_reply_is(const struct s3_reply *reply, const char *code) {
    const char *found = xml_find(&reply->xml, "Error/Code");
    return found != NULL && strcmp(found, code) == 0;
}

static bool is_one_of(const struct s3_reply *reply, const char *const *codes) {
    while (*codes != NULL && !s3_reply_is(reply, *codes)) codes++;
    return *codes != NULL;
}

static bool is_full(const struct s3_reply *reply) {
    return reply->http.status == 507 ||
           IS_ONE_OF(reply, "QuotaExceeded", "XMinioAdminBucketQuotaExceeded");
}

static bool has_expired(const struct s3_reply *reply) {
    return IS_ONE_OF(reply, "ExpiredToken", "TokenRefreshRequired");
}

static bool has_bad_token(const struct s3_reply *reply) {
    return IS_ONE_OF(reply, "InvalidToken", "InvalidTokenId");
}

enum verdict s3_reply_judge(const struct s3_reply *reply, const char *required) {
    int status = reply->http.status;
    bool is_error = xml_find(&reply->xml, "Error") != NULL;
    /* A server that refuses an upload may hang up before the upload ends. */
    if (reply->http.outcome != HTTP_ANSWERED && !is_error)
        return reply->http.outcome == HTTP_INTERRUPTED ? VERDICT_RETRY : VERDICT_REFUSED;
    if (http_is_success(&reply->http) && !is_error) {
        bool is_whole = required == NULL || xml_find(&reply->xml, required) != NULL;
        return is_whole ? VERDICT_SUCCESS : VERDICT_RETRY;
    }
    if (status == 403 || has_expired(reply) || has_bad_token(reply)) return VERDICT_BAD_CREDENTIALS;
    if (is_full(reply) || status == 501) return VERDICT_REFUSED;
    /* 409 is a race between conditional writes. A wrong digest is an upload changed on its way. */
    bool is_passing = status >= 500 || status == 408 || status == 409 || status == 429 ||
                      IS_ONE_OF(reply, "InternalError", "ServiceUnavailable", "SlowDown",
                                "RequestTimeout", "IncompleteBody", "BadDigest",
                                "XAmzContentSHA256Mismatch", "XAmzContentChecksumMismatch");
    return is_passing ? VERDICT_RETRY : VERDICT_REFUSED;
}

/* The bucket's region, if the server named one that is not the one in use. */
static const char *other_region(const struct s3_reply *reply, const struct s3_settings *settings) {
    if (reply->http.status / 100 != 3 &&
        !IS_ONE_OF(reply, "AuthorizationHeaderMalformed", "InvalidRegion",
                   "IllegalLocationConstraintException")) {
        return NULL;
    }
    const char *region = xml_find(&reply->xml, "Error/Region");
    if (region == NULL) region = http_header(&reply->http, "x-amz-bucket-region");
    return region[0] != '\0' && strcmp(region, settings->region) != 0 ? region : NULL;
}

/* The cause, in the user's terms. Appends nothing if it knows no more than the server's words. */
static void append_cause(const struct s3_reply *reply, const struct s3_settings *settings,
                         const struct credentials *credentials, cairn_error *error) {
    const char *origin = credentials->origin;
    const char *region = other_region(reply, settings);
    if (s3_reply_is(reply, "NoSuchBucket")) {
        error_append(error, "the bucket \"%s\" does not exist, and Cairn creates none; ",
                     settings->bucket);
    } else if (region != NULL) {
        error_append(error, "the bucket is in the region %.40s, not %s: set AWS_REGION=%.40s; ",
                     region, settings->region, region);
    } else if (s3_reply_is(reply, "RequestTimeTooSkewed")) {
        error_append(error,
                     "this machine's clock differs too much from the server's, which reads %.40s; ",
                     http_header(&reply->http, "date"));
    } else if (s3_reply_is(reply, "InvalidAccessKeyId")) {
        error_append(error, "the access key id from %s is unknown%s; ", origin,
                     credentials->token != NULL ? ", or has expired" : "");
    } else if (s3_reply_is(reply, "SignatureDoesNotMatch")) {
        error_append(error, "the secret access key from %s is wrong; ", origin);
    } else if (has_expired(reply) || has_bad_token(reply)) {
        error_append(error, "the session token from %s %s; ", origin,
                     has_expired(reply) ? "has expired" : "is not valid");
    } else if (s3_reply_is(reply, "NoSuchUpload")) {
        error_append(error, "another job, a prune or a lifecycle rule aborted the upload; ");
    } else if (s3_reply_is(reply, "AccessDenied")) {
        error_append(error, "the credentials from %s lack a permission that this needs; ", origin);
    }
}

static bool holds_secret(const char *text, const struct credentials *credentials) {
    return strstr(text, credentials->secret) != NULL ||
           (credentials->token != NULL && strstr(text, credentials->token) != NULL);
}

cairn_status s3_reply_explain(const struct s3_reply *reply, const struct s3_settings *settings,
                              const struct credentials *credentials, cairn_error *error) {
    const struct http_reply *http = &reply->http;
    const char *code = xml_find(&reply->xml, "Error/Code");
    const char *message = xml_find(&reply->xml, "Error/Message");
    error_set(error, is_full(reply) ? CAIRN_NO_SPACE : CAIRN_IO, "%s", "");
    append_cause(reply, settings, credentials, error);
    error_append(error, "%s://%s ", settings->scheme, settings->host);
    if (code != NULL) {
        error_append(error, "answered %d %.60s", http->status, code);
        if (message != NULL && !holds_secret(message, credentials))
            error_append(error, ": %.250s", message);
    } else if (http->outcome == HTTP_UNTRUSTED) {
        error_append(error, "is not trusted; AWS_CA_BUNDLE can name the certificate to trust: %s",
                     http->problem);
    } else if (http->outcome != HTTP_ANSWERED) {
        error_append(error, "gave no usable reply: %s", http->problem);
    } else {
        error_append(error, "answered %d%s", http->status,
                     http->status < 500 ? ", but not as an S3 server does" : "");
    }
    return error_status(error);
}
