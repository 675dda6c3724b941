#include "volume/bucket_read_ahead.h"

#include "base/numbers.h"
#include "base/pages.h"
#include "base/workers.h"
#include "s3/multipart.h"

/* A span may bridge a small gap, which costs less than another request. It stays within one of the
 * parts in which the object was uploaded, since a server keeps and checks those one by one. */
enum { LARGEST_GAP = 64 << 10, LARGEST_SPAN = USUAL_PART_BYTES };

struct range {
    const struct s3_object *object;
    uint64_t offset;
    uint64_t size;
    uint64_t unread; /* Bytes that were expected and have not been read. */
    size_t order;    /* Of its earliest part, among the expected ranges. */
};

enum span_state { SPAN_PLANNED, SPAN_LOADING, SPAN_READY, SPAN_FAILED, SPAN_DROPPED };

struct span {
    struct read_ahead *ahead;
    struct range range;
    size_t position; /* In `spans`. */
    enum span_state state;
    unsigned readers;
    uint8_t *data;
    pthread_t thread;
    atomic_bool cancelled;
    struct span *next_started;
};

struct read_ahead {
    struct s3_client *client;
    size_t depth; /* How many spans the window reaches in each direction. */
    pthread_mutex_t mutex;
    pthread_cond_t loaded;
    struct buffer expected;  /* Of struct range, not yet made into spans. */
    struct buffer spans;     /* Of struct span *, in the order of reading. */
    struct arena arena;      /* Of the spans. Emptied when all have been dropped. */
    size_t live;             /* Spans that have not been dropped. */
    size_t position;         /* Of the span that was read last. */
    struct span *started;    /* The spans that have a thread and memory. */
    struct page_pool memory; /* For the spans. Emptied with the arena. */
};

cairn_status read_ahead_new(struct s3_client *client, struct read_ahead **ahead,
                            cairn_error *error) {
    *ahead = malloc(sizeof **ahead);
    if (*ahead == NULL) return fail_memory(error);
    **ahead = (struct read_ahead){client, s3_client_settings(client)->connections,
                                  .memory.size = LARGEST_SPAN, .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .loaded = PTHREAD_COND_INITIALIZER};
    return CAIRN_OK;
}

void read_ahead_free(struct read_ahead *ahead) {
    if (ahead == NULL) return;
    buffer_free(&ahead->expected);
    buffer_free(&ahead->spans);
    arena_free(&ahead->arena);
    free(ahead);
}

/* ---- Planning -------------------------------------------------------------------------------- */

void read_ahead_expect(struct read_ahead *ahead, const struct s3_object *object, uint64_t offset,
                       uint64_t size) {
    pthread_mutex_lock(&ahead->mutex);
    for (uint64_t done = 0, piece = 0; done < size; done += piece) {
        piece = min_u64(size - done, LARGEST_SPAN - (offset + done) % LARGEST_SPAN);
        struct range range = {object, offset + done, piece, piece,
                              buffer_count(&ahead->expected, struct range)};
        put_bytes(&ahead->expected, &range, sizeof range);
    }
    pthread_mutex_unlock(&ahead->mutex);
}

static int compare_places(const void *a, const void *b) {
    const struct range *one = a;
    const struct range *other = b;
    int order = compare_u64((uintptr_t)one->object, (uintptr_t)other->object);
    return order != 0 ? order : compare_u64(one->offset, other->offset);
}

static int compare_orders(const void *a, const void *b) {
    return compare_u64(((const struct range *)a)->order, ((const struct range *)b)->order);
}

/* Grow `into` to cover `next`, which begins no earlier, if they fit in one span. */
static bool merge(struct range *into, const struct range *next) {
    uint64_t end = into->offset + into->size;
    if (next->object != into->object || next->offset > end + LARGEST_GAP ||
        next->offset / LARGEST_SPAN != into->offset / LARGEST_SPAN)
        return false;
    into->size = max_u64(end, next->offset + next->size) - into->offset;
    into->unread += next->unread;
    into->order = min_u64(into->order, next->order);
    return true;
}

static void plan_spans(struct read_ahead *ahead) {
    struct range *ranges = buffer_items(&ahead->expected, struct range);
    size_t count = buffer_count(&ahead->expected, struct range);
    size_t merged = 0;
    sort(ranges, count, sizeof *ranges, compare_places);
    for (size_t i = 0; i < count; i++) {
        if (merged == 0 || !merge(&ranges[merged - 1], &ranges[i])) ranges[merged++] = ranges[i];
    }
    sort(ranges, merged, sizeof *ranges, compare_orders);
    for (size_t i = 0; i < merged; i++) {
        struct span *span = arena_new(&ahead->arena, struct span, 1);
        if (span == NULL) break;
        *span =
            (struct span){ahead, ranges[i], .position = buffer_count(&ahead->spans, struct span *)};
        put_bytes(&ahead->spans, &span, sizeof span);
        ahead->live += !ahead->spans.failed;
    }
    buffer_free(&ahead->expected);
}

/* ---- The window ------------------------------------------------------------------------------ */

static void *load(void *context) {
    struct span *span = context;
    struct read_ahead *ahead = span->ahead;
    cairn_error ignored;
    cairn_status status = s3_object_read(ahead->client, span->range.object, span->range.offset,
                                         span->data, span->range.size, &span->cancelled, &ignored);
    pthread_mutex_lock(&ahead->mutex);
    span->state = status == CAIRN_OK ? SPAN_READY : SPAN_FAILED;
    pthread_cond_broadcast(&ahead->loaded);
    pthread_mutex_unlock(&ahead->mutex);
    return NULL;
}

/* The span must not be loading, and have no readers. */
static void drop(struct span *span) {
    struct read_ahead *ahead = span->ahead;
    if (span->state != SPAN_PLANNED) {
        pthread_join(span->thread, NULL);
        struct span **link = &ahead->started;
        while (*link != span) link = &(*link)->next_started;
        *link = span->next_started;
    }
    page_pool_give(&ahead->memory, span->data);
    span->state = SPAN_DROPPED;
    ahead->live--;
}

static void start(struct span *span) {
    span->data = page_pool_take(&span->ahead->memory);
    if (span->data == NULL || !thread_start(&span->thread, load, span)) {
        drop(span);
        return;
    }
    span->state = SPAN_LOADING;
    span->next_started = span->ahead->started;
    span->ahead->started = span;
}

/* A reader may skip the padding between chunks. Once it has moved on, the span's memory is better
 * used again than kept for that. */
static bool is_passed(const struct span *span, size_t position) {
    return span->position + 1 < position && span->range.unread <= span->range.size / 64;
}

/* Spans outside the window were expected and then not read, or not read in time. */
static void move_window(struct read_ahead *ahead, size_t position) {
    ahead->position = position;
    size_t started = 0;
    for (struct span *span = ahead->started, *next = NULL; span != NULL; span = next) {
        next = span->next_started;
        bool is_outside = span->position + ahead->depth < position ||
                          span->position > position + 2 * ahead->depth || is_passed(span, position);
        if (is_outside && span->state != SPAN_LOADING && span->readers == 0) {
            drop(span);
        } else {
            started++;
        }
    }
    struct span **spans = buffer_items(&ahead->spans, struct span *);
    size_t end = min_u64(position + ahead->depth, buffer_count(&ahead->spans, struct span *));
    for (size_t i = position; i < end && (i == position || started < 2 * ahead->depth); i++) {
        if (spans[i]->state != SPAN_PLANNED) continue;
        start(spans[i]);
        started++;
    }
}

static void empty_if_done(struct read_ahead *ahead) {
    if (ahead->live > 0) return;
    buffer_free(&ahead->spans);
    arena_free(&ahead->arena);
    ahead->arena = (struct arena){0};
    page_pool_empty(&ahead->memory);
    ahead->position = 0;
}

/* ---- Reading --------------------------------------------------------------------------------- */

static struct span *find_span(const struct read_ahead *ahead, const struct s3_object *object,
                              uint64_t offset) {
    size_t count = buffer_count(&ahead->spans, struct span *);
    size_t first = ahead->position - min_u64(ahead->position, ahead->depth);
    for (size_t i = 0; i < count; i++) {
        struct span *span = buffer_items(&ahead->spans, struct span *)[(first + i) % count];
        if (span->state != SPAN_DROPPED && span->range.object == object &&
            offset >= span->range.offset && offset - span->range.offset < span->range.size) {
            return span;
        }
    }
    return NULL;
}

/* Gives up the mutex while it waits and copies. */
static size_t copy_out(struct span *span, uint64_t offset, uint8_t *data, size_t size) {
    struct read_ahead *ahead = span->ahead;
    span->readers++;
    while (span->state == SPAN_LOADING) pthread_cond_wait(&ahead->loaded, &ahead->mutex);
    uint64_t within = offset - span->range.offset;
    size_t taken = span->state == SPAN_READY ? min_u64(size, span->range.size - within) : 0;
    pthread_mutex_unlock(&ahead->mutex);
    memcpy(data, span->data + within, taken);
    pthread_mutex_lock(&ahead->mutex);
    span->range.unread -= min_u64(taken, span->range.unread);
    if (--span->readers == 0 && (span->range.unread == 0 || span->state == SPAN_FAILED)) drop(span);
    return taken;
}

bool read_ahead_has(struct read_ahead *ahead, const struct s3_object *object, uint64_t offset) {
    pthread_mutex_lock(&ahead->mutex);
    plan_spans(ahead);
    bool has = find_span(ahead, object, offset) != NULL;
    pthread_mutex_unlock(&ahead->mutex);
    return has;
}

size_t read_ahead_take(struct read_ahead *ahead, const struct s3_object *object, uint64_t offset,
                       uint8_t *data, size_t size) {
    size_t done = 0;
    pthread_mutex_lock(&ahead->mutex);
    plan_spans(ahead);
    for (size_t taken = 1; taken > 0 && done < size; done += taken) {
        struct span *span = find_span(ahead, object, offset + done);
        if (span != NULL) move_window(ahead, span->position);
        if (span == NULL || span->state == SPAN_DROPPED) break;
        taken = copy_out(span, offset + done, data + done, size - done);
    }
    empty_if_done(ahead);
    pthread_mutex_unlock(&ahead->mutex);
    return done;
}

/* Cancel the object's requests, and tell whether any are still under way. */
static bool cancel_loading(const struct read_ahead *ahead, const struct s3_object *object) {
    bool is_loading = false;
    for (struct span *span = ahead->started; span != NULL; span = span->next_started) {
        if (span->range.object != object || span->state != SPAN_LOADING) continue;
        span->cancelled = true;
        is_loading = true;
    }
    return is_loading;
}

void read_ahead_forget(struct read_ahead *ahead, const struct s3_object *object) {
    pthread_mutex_lock(&ahead->mutex);
    while (cancel_loading(ahead, object)) pthread_cond_wait(&ahead->loaded, &ahead->mutex);
    for (size_t i = 0; i < buffer_count(&ahead->spans, struct span *); i++) {
        struct span *span = buffer_items(&ahead->spans, struct span *)[i];
        if (span->state != SPAN_DROPPED && span->range.object == object) drop(span);
    }
    struct range *ranges = buffer_items(&ahead->expected, struct range);
    size_t kept = 0;
    for (size_t i = 0; i < buffer_count(&ahead->expected, struct range); i++) {
        if (ranges[i].object != object) ranges[kept++] = ranges[i];
    }
    ahead->expected.size = kept * sizeof *ranges;
    empty_if_done(ahead);
    pthread_mutex_unlock(&ahead->mutex);
}
