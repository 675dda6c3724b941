#include "s3/http.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <strings.h>

#include "base/host.h"
#include "s3/libcurl.h"

enum { MAX_BODY = 16 << 20, SOCKET_STEP = 256 << 10 };

struct http_pool {
    const struct libcurl *curl;
    const char *ca_bundle;
    pthread_mutex_t mutex;
    struct buffer idle; /* Of CURL *, each with its open connection. */
};

/* What libcurl's callbacks share during one request. */
struct transfer {
    const struct http_request *request;
    struct http_reply *reply;
    curl_off_t moved;
    double moved_at;
    char problem[CURL_ERROR_SIZE];
};

cairn_status http_pool_open(const char *ca_bundle, struct http_pool **pool, cairn_error *error) {
    const struct libcurl *curl = NULL;
    cairn_status status = libcurl_load(&curl, error);
    if (status != CAIRN_OK) return status;
    *pool = malloc(sizeof **pool);
    if (*pool == NULL) return fail_memory(error);
    **pool = (struct http_pool){curl, ca_bundle, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return CAIRN_OK;
}

static CURL *take_idle(struct http_pool *pool) {
    CURL *handle = NULL;
    pthread_mutex_lock(&pool->mutex);
    if (pool->idle.size > 0) {
        pool->idle.size -= sizeof handle;
        memcpy(&handle, pool->idle.data + pool->idle.size, sizeof handle);
    }
    pthread_mutex_unlock(&pool->mutex);
    return handle;
}

static void keep_idle(struct http_pool *pool, CURL *handle) {
    pool->curl->easy_reset(handle);
    pthread_mutex_lock(&pool->mutex);
    put_bytes(&pool->idle, &handle, sizeof handle);
    bool is_kept = !pool->idle.failed;
    pthread_mutex_unlock(&pool->mutex);
    if (!is_kept) pool->curl->easy_cleanup(handle);
}

/* Before 7.88, libcurl with OpenSSL can raise SIGPIPE, which would end the trainer. */
static sigset_t block_sigpipe(void) {
    sigset_t pipe;
    sigset_t before;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before);
    return before;
}

static void discard_sigpipe(const sigset_t *before) {
    sigset_t pipe;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    if (!sigismember(before, SIGPIPE)) (void)sigtimedwait(&pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

void http_pool_close(struct http_pool *pool) {
    if (pool == NULL) return;
    sigset_t signals = block_sigpipe();
    for (CURL *handle = NULL; (handle = take_idle(pool)) != NULL;) pool->curl->easy_cleanup(handle);
    discard_sigpipe(&signals);
    buffer_free(&pool->idle);
    free(pool);
}

static size_t on_header(char *data, size_t one, size_t size, void *context) {
    (void)one;
    struct http_reply *reply = ((struct transfer *)context)->reply;
    char *line = arena_text(&reply->arena, data, size);
    if (line == NULL) return 0;
    char *colon = strchr(line, ':');
    if (text_starts_with(line, "HTTP/")) {
        /* A proxy's own reply can come before the server's. */
        reply->status = (int)strtol(line + strcspn(line, " "), NULL, 10);
        reply->headers.size = 0;
    } else if (colon != NULL) {
        *colon = '\0';
        put_bytes(&reply->headers, &(struct field){line, text_trim(colon + 1)},
                  sizeof(struct field));
    }
    return reply->headers.failed ? 0 : size;
}

static size_t on_body(char *data, size_t one, size_t size, void *context) {
    (void)one;
    const struct http_request *request = ((struct transfer *)context)->request;
    struct http_reply *reply = ((struct transfer *)context)->reply;
    bool is_for_sink = request->sink != NULL && http_is_success(reply);
    if (size >
        (is_for_sink ? request->sink_size - reply->sink_filled : MAX_BODY - reply->body.size)) {
        reply->problem = "it sent more than was asked for";
        return 0;
    }
    if (is_for_sink) {
        memcpy((char *)request->sink + reply->sink_filled, data, size);
        reply->sink_filled += size;
    } else {
        put_bytes(&reply->body, data, size);
    }
    return reply->body.failed ? 0 : size;
}

/* Called whenever bytes move, and otherwise once a second. */
static int on_progress(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent) {
    (void)to_receive;
    (void)to_send;
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    double now = seconds_monotonic();
    if (received + sent != transfer->moved) transfer->moved_at = now;
    transfer->moved = received + sent;
    if (now - transfer->moved_at > request->stall_seconds) {
        transfer->reply->problem =
            arena_format(&transfer->reply->arena, "no answer for %.3g s", request->stall_seconds);
        return 1;
    }
    return request->cancelled != NULL && *request->cancelled;
}

static int on_socket(void *context, curl_socket_t fd, curlsocktype purpose) {
    (void)context;
    (void)purpose;
    (void)fcntl(fd, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

static struct curl_slist *header_list(const struct http_request *request, struct arena *arena) {
    /* With no value, these take away headers that libcurl would add. */
    static const struct field unwanted[] = {{"Expect", ""}, {"Content-Type", ""}};
    enum { UNWANTED = sizeof unwanted / sizeof *unwanted };
    size_t count = UNWANTED + request->header_count;
    struct curl_slist *list = arena_new(arena, struct curl_slist, count);
    for (size_t i = 0; list != NULL && i < count; i++) {
        struct field header = i < UNWANTED ? unwanted[i] : request->headers[i - UNWANTED];
        list[i].data = (char *)arena_format(arena, "%s: %s", header.name, header.value);
        list[i].next = i + 1 < count ? &list[i + 1] : NULL;
    }
    return list;
}

static void set_options(const struct http_pool *pool, CURL *handle, struct transfer *transfer) {
    const struct http_request *request = transfer->request;
    __typeof__(pool->curl->easy_setopt) set = pool->curl->easy_setopt;
    set(handle, CURLOPT_URL, request->url);
    set(handle, CURLOPT_CUSTOMREQUEST, request->method);
    set(handle, CURLOPT_HTTPHEADER, header_list(request, &transfer->reply->arena));
    if (strcmp(request->method, "PUT") == 0 || strcmp(request->method, "POST") == 0) {
        set(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
        set(handle, CURLOPT_POSTFIELDS, request->body_size > 0 ? request->body : "");
    }
    if (pool->ca_bundle != NULL) set(handle, CURLOPT_CAINFO, pool->ca_bundle);
    set(handle, CURLOPT_USERAGENT, "cairn/" CAIRN_VERSION);
    set(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    set(handle, CURLOPT_NOSIGNAL, 1L);
    set(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)(request->stall_seconds * 1000));
    set(handle, CURLOPT_BUFFERSIZE, (long)SOCKET_STEP);
    set(handle, CURLOPT_UPLOAD_BUFFERSIZE, (long)SOCKET_STEP);
    set(handle, CURLOPT_ERRORBUFFER, transfer->problem);
    set(handle, CURLOPT_SOCKOPTFUNCTION, on_socket);
    set(handle, CURLOPT_HEADERFUNCTION, on_header);
    set(handle, CURLOPT_HEADERDATA, transfer);
    set(handle, CURLOPT_WRITEFUNCTION, on_body);
    set(handle, CURLOPT_WRITEDATA, transfer);
    set(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
    set(handle, CURLOPT_XFERINFODATA, transfer);
    set(handle, CURLOPT_NOPROGRESS, 0L);
}

static enum http_outcome outcome_of(CURLcode code) {
    switch (code) {
    case CURLE_OK:
        return HTTP_ANSWERED;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return HTTP_UNTRUSTED;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_OUT_OF_MEMORY:
    case CURLE_WRITE_ERROR:
        return HTTP_FAILED;
    default:
        return HTTP_INTERRUPTED;
    }
}

void http_send(struct http_pool *pool, const struct http_request *request,
               struct http_reply *reply) {
    struct transfer transfer = {request, reply, .moved_at = seconds_monotonic()};
    CURLcode code = CURLE_OUT_OF_MEMORY;
    CURL *handle = take_idle(pool);
    if (handle == NULL) handle = pool->curl->easy_init();
    if (handle != NULL) {
        sigset_t signals = block_sigpipe();
        set_options(pool, handle, &transfer);
        if (!reply->arena.failed) code = pool->curl->easy_perform(handle);
        keep_idle(pool, handle);
        discard_sigpipe(&signals);
    }
    reply->outcome = outcome_of(code);
    if (code != CURLE_OK && reply->problem == NULL) {
        bool has_detail = transfer.problem[0] != '\0';
        reply->problem = arena_format(
            &reply->arena, "%s", has_detail ? transfer.problem : pool->curl->easy_strerror(code));
    }
}

void http_reply_free(struct http_reply *reply) {
    buffer_free(&reply->headers);
    buffer_free(&reply->body);
    arena_free(&reply->arena);
    *reply = (struct http_reply){0};
}

const char *http_header(const struct http_reply *reply, const char *name) {
    const struct field *headers = buffer_items(&reply->headers, struct field);
    for (size_t i = 0; i < buffer_count(&reply->headers, struct field); i++) {
        if (strcasecmp(headers[i].name, name) == 0) return headers[i].value;
    }
    return "";
}
