#include "s3/client.h"

#include <libdeflate.h>
#include <math.h>
#include <nettle/base64.h>
#include <stdlib.h>

#include "base/host.h"

#define FIRST_PAUSE_SECONDS 0.05
#define LONGEST_PAUSE_SECONDS 5.0
/* Until the server has answered once, a failure is more likely a wrong endpoint than an outage. */
#define FIRST_CONTACT_SECONDS 5.0

struct s3_client {
    struct s3_settings settings;
    struct credential_cache credentials;
    struct http_pool *pool;
    struct arena arena;
    atomic_bool has_answered;
    _Atomic double outage_until; /* By seconds_monotonic(). */
};

cairn_status s3_client_open(const char *bucket, struct s3_client **client, cairn_error *error) {
    struct s3_client *made = *client = malloc(sizeof *made);
    if (made == NULL) return fail_memory(error);
    *made = (struct s3_client){.credentials = CREDENTIAL_CACHE_INITIALIZER};
    cairn_status status = s3_settings_read(&made->settings, bucket, &made->arena, error);
    if (status == CAIRN_OK) status = http_pool_open(made->settings.ca_bundle, &made->pool, error);
    if (status != CAIRN_OK) {
        s3_client_close(made);
        *client = NULL;
    }
    return status;
}

void s3_client_close(struct s3_client *client) {
    if (client == NULL) return;
    http_pool_close(client->pool);
    credential_cache_free(&client->credentials);
    arena_free(&client->arena);
    free(client);
}

const struct s3_settings *s3_client_settings(const struct s3_client *client) {
    return &client->settings;
}

bool s3_client_is_in_outage(const struct s3_client *client) {
    return seconds_monotonic() < client->outage_until;
}

const char *s3_checksum(const struct s3_client *client, const void *body, size_t size,
                        struct s3_checksum *checksum) {
    if (!client->settings.sends_crc32) return NULL;
    uint32_t crc = htobe32(libdeflate_crc32(0, body, size));
    *checksum = (struct s3_checksum){""};
    base64_encode_raw(checksum->text, sizeof crc, (const uint8_t *)&crc);
    return checksum->text;
}

static struct unsigned_request prepare(const struct s3_settings *settings,
                                       const struct s3_request *request, struct arena *arena) {
    struct unsigned_request prepared = {request->method, settings->host,   settings->path,
                                        request->query,  request->headers, "UNSIGNED-PAYLOAD"};
    if (request->key != NULL || settings->path[0] == '\0') {
        prepared.path =
            arena_format(arena, "%s/%s", settings->path, request->key != NULL ? request->key : "");
    }
    struct field *unused = prepared.headers.items;
    while (unused->name != NULL) unused++;
    *unused = (struct field){"x-amz-checksum-crc32", request->crc32};
    if (request->crc32 == NULL)
        prepared.payload_hash = sha256_hex(arena, request->body, request->body_size);
    return prepared;
}

static cairn_status send_once(struct s3_client *client, const struct s3_request *request,
                              const struct credentials *credentials, struct arena *arena,
                              struct s3_reply *reply, cairn_error *error) {
    const struct s3_settings *settings = &client->settings;
    struct unsigned_request prepared = prepare(settings, request, arena);
    struct signed_request sent =
        sign_request(arena, &prepared, credentials, settings->region, time(NULL));
    struct http_request http = {
        .method = request->method,
        .url = arena_format(arena, "%s://%s%s", settings->scheme, settings->host, sent.target),
        .headers = sent.headers,
        .header_count = sent.header_count,
        .body = request->body,
        .body_size = request->body_size,
        .sink = request->sink,
        .sink_size = request->sink_size,
        .stall_seconds = settings->retry_seconds / 3,
        .cancelled = request->cancelled};
    if (arena->failed) return fail_memory(error);
    http_send(client->pool, &http, &reply->http);
    xml_parse(&reply->xml, &reply->http.body);
    return CAIRN_OK;
}

/* One attempt. With VERDICT_BAD_CREDENTIALS, there are now others to try. */
static enum verdict attempt(struct s3_client *client, const struct s3_request *request,
                            struct s3_reply *reply, cairn_error *error) {
    struct arena arena = {0};
    struct credentials credentials;
    enum verdict verdict = VERDICT_REFUSED;
    if (credentials_get(&client->credentials, &arena, &credentials, error) == CAIRN_OK &&
        send_once(client, request, &credentials, &arena, reply, error) == CAIRN_OK) {
        verdict = s3_reply_judge(reply, request->required);
        if (verdict == VERDICT_BAD_CREDENTIALS &&
            !credentials_replace(&client->credentials, &credentials))
            verdict = VERDICT_REFUSED;
        if (verdict != VERDICT_SUCCESS)
            s3_reply_explain(reply, &client->settings, &credentials, error);
        if (verdict == VERDICT_SUCCESS || xml_find(&reply->xml, "Error") != NULL)
            client->has_answered = true;
    }
    arena_free(&arena);
    return verdict;
}

static double patience(const struct s3_client *client) {
    if (s3_client_is_in_outage(client)) return 0;
    return fmin(client->settings.retry_seconds,
                client->has_answered ? INFINITY : FIRST_CONTACT_SECONDS);
}

static bool is_cancelled(const struct s3_request *request) {
    return request->cancelled != NULL && *request->cancelled;
}

/* Anywhere up to a limit that doubles, so that ranks which failed together do not return together.
 */
static void back_off(const struct s3_request *request, int failures, double deadline) {
    double limit = fmin(ldexp(FIRST_PAUSE_SECONDS, failures - 1), LONGEST_PAUSE_SECONDS);
    double end = fmin(seconds_monotonic() + limit * ldexp((double)random_id(), -64), deadline);
    while (!is_cancelled(request)) {
        double left = end - seconds_monotonic();
        if (left <= 0) break;
        sleep_seconds(fmin(left, 0.1));
    }
}

/* Returns whether the request succeeded. */
static bool send_with_retries(struct s3_client *client, const struct s3_request *request,
                              struct s3_reply *reply, cairn_error *error) {
    enum { MOST_RENEWALS = 2 };
    double start = seconds_monotonic();
    int renewals = 0;
    for (int attempts = 1;; attempts++) {
        s3_reply_free(reply);
        enum verdict verdict = attempt(client, request, reply, error);
        if (verdict != VERDICT_RETRY && reply->http.outcome == HTTP_ANSWERED)
            client->outage_until = 0;
        if (verdict == VERDICT_SUCCESS) return true;
        if (verdict == VERDICT_REFUSED || is_cancelled(request)) return false;
        if (verdict == VERDICT_BAD_CREDENTIALS) {
            if (++renewals > MOST_RENEWALS) return false;
            continue;
        }
        double now = seconds_monotonic();
        double deadline = start + patience(client);
        if (now >= deadline) {
            if (!s3_client_is_in_outage(client)) client->outage_until = now + patience(client);
            if (attempts > 1)
                error_append(error, " (%d attempts in %.0f s)", attempts, now - start);
            return false;
        }
        back_off(request, attempts, deadline);
    }
}

cairn_status s3_send(struct s3_client *client, const struct s3_request *request,
                     struct s3_reply *reply, cairn_error *error) {
    cairn_error failure;
    *reply = (struct s3_reply){0};
    if (send_with_retries(client, request, reply, &failure)) return CAIRN_OK;
    *error = failure;
    error_prefix(error, "cannot %s s3://%s/%s: ", request->action, client->settings.bucket,
                 request->subject != NULL ? request->subject : request->key);
    return error_status(error);
}
