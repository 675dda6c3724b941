/* A device that is as late as a real one may ever be: queued work happens only when someone waits
 * for it. Its addresses fault when touched, since the bytes lie elsewhere. It implements both the
 * engine's side (device/runtime.h) and the trainer's (accelerator.h). */
#include "device/simulated.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "device/accelerator.h"
#include "device/runtime.h"
#include "support/check.h"

enum { DEVICES = 2, POISON = 0xdb };

/* Device memory, or pinned host memory if it has no `bytes`. */
struct region {
    struct region *next;
    char *address;
    size_t size;
    char *bytes;
    int device;
};

struct work {
    struct work *next;
    const void *owner; /* A stream or a queue. */
    uint64_t ticket;
    struct device_copy copy;
    bool is_trainers;
};

struct device_event {
    const void *stream;
    uint64_t ticket;
};

struct device_queue {
    int device;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;

static struct {
    struct region *regions;
    struct work *pending; /* Oldest first. */
    uint64_t tickets;
    const void *held;
    int objects; /* Events, queues, pins and allocations. */
    bool refuses_pins;
    bool refuses_allocations;
    struct simulated_counts counts;
    int calls_to_failure;
    bool failed;
    const char *misuse;
} world;

/* Its address stands for a stream, when those copies are held. */
static char copies_to_host;

static void enter(void) {
    pthread_mutex_lock(&lock);
}

static void leave(void) {
    pthread_mutex_unlock(&lock);
}

static void require(bool condition, const char *misuse) {
    if (!condition && world.misuse == NULL) world.misuse = misuse;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

static bool overlap(const char *a, size_t a_size, const char *b, size_t b_size) {
    return (uintptr_t)a < (uintptr_t)b + b_size && (uintptr_t)b < (uintptr_t)a + a_size;
}

static struct region *region_holding(const char *address, size_t size) {
    for (struct region *region = world.regions; region != NULL; region = region->next) {
        size_t offset = (uintptr_t)address - (uintptr_t)region->address;
        if (offset < region->size && size <= region->size - offset) return region;
    }
    return NULL;
}

static char *bytes_at(const char *address, size_t size) {
    const struct region *region = region_holding(address, size);
    if (region == NULL || region->bytes == NULL) abort();
    return region->bytes + (address - region->address);
}

static void add_region(struct region region) {
    region.next = world.regions;
    world.regions = memcpy(test_alloc(sizeof region), &region, sizeof region);
}

static struct region take_region(const void *address) {
    struct region **link = &world.regions;
    while (*link != NULL && (*link)->address != address) link = &(*link)->next;
    if (*link == NULL) abort();
    struct region region = **link;
    free(*link);
    *link = region.next;
    return region;
}

/* ---- Queued work ----------------------------------------------------------------------------- */

static size_t span(const struct device_copy *copy, size_t pitch) {
    return (copy->rows - 1) * pitch + copy->width;
}

static void enqueue(const void *owner, struct device_copy copy, bool is_trainers) {
    struct work **link = &world.pending;
    while (*link != NULL) link = &(*link)->next;
    *link = test_alloc(sizeof **link);
    **link = (struct work){NULL, owner, ++world.tickets, copy, is_trainers};
}

static void perform(const struct work *work) {
    const struct device_copy *copy = &work->copy;
    char *to = copy->to;
    const char *from = copy->from;
    if (copy->direction != COPY_TO_HOST) to = bytes_at(to, span(copy, copy->to_pitch));
    if (copy->direction != COPY_TO_DEVICE) from = bytes_at(from, span(copy, copy->from_pitch));
    for (size_t row = 0; row < copy->rows; row++) {
        memcpy(to + row * copy->to_pitch, from + row * copy->from_pitch, copy->width);
    }
}

static void finish(const void *owner, uint64_t last_ticket) {
    struct timespec deadline = {.tv_sec = time(NULL) + HOLD_SECONDS};
    while (owner != NULL && world.held == owner) {
        if (pthread_cond_timedwait(&released, &lock, &deadline) == ETIMEDOUT) world.held = NULL;
    }
    for (struct work **link = &world.pending; *link != NULL;) {
        struct work *work = *link;
        if (work->owner == owner && work->ticket <= last_ticket) {
            perform(work);
            *link = work->next;
            free(work);
        } else {
            link = &work->next;
        }
    }
}

/* Whether a copy of the engine's that started now could collide with work of the trainer's. */
static bool races(const char *address, size_t size, bool writes) {
    for (const struct work *work = world.pending; work != NULL; work = work->next) {
        if (!work->is_trainers) continue;
        if (overlap(address, size, work->copy.to, work->copy.width)) return true;
        if (writes && overlap(address, size, work->copy.from, work->copy.width)) return true;
    }
    return false;
}

static void check_side(const struct device_queue *queue, const char *address, size_t size,
                       bool on_device, bool writes) {
    const struct region *region = region_holding(address, size);
    if (on_device) {
        require(region != NULL && region->device == queue->device, "a copy is outside its device");
        require(!races(address, size, writes), "a copy did not wait for the stream");
    } else {
        require(region != NULL || world.failed || world.refuses_pins, "a copy is not pinned");
    }
}

static void start_copy(const struct device_queue *queue, const struct device_copy *copy) {
    bool to_device = copy->direction != COPY_TO_HOST;
    check_side(queue, copy->to, span(copy, copy->to_pitch), to_device, true);
    check_side(queue, copy->from, span(copy, copy->from_pitch), copy->direction != COPY_TO_DEVICE,
               false);
    require(copy->rows == 1 || (copy->to_pitch >= copy->width && copy->from_pitch >= copy->width),
            "a pitch is less than the width");
    char *to = to_device ? bytes_at(copy->to, span(copy, copy->to_pitch)) : copy->to;
    for (size_t row = 0; row < copy->rows; row++)
        memset(to + row * copy->to_pitch, POISON, copy->width);
    world.counts.bytes_copied[copy->direction] += copy->rows * copy->width;
    enqueue(queue, *copy, false);
}

/* ---- The engine's side ----------------------------------------------------------------------- */

/* Like enter(), for a call that can fail. */
static cairn_status enter_call(cairn_error *error) {
    enter();
    if (world.calls_to_failure == 0 || --world.calls_to_failure > 0) return CAIRN_OK;
    world.failed = true;
    return fail(error, CAIRN_DEVICE, "the simulated device failed");
}

static void *new_object(cairn_status status, size_t size) {
    if (status != CAIRN_OK) return NULL;
    world.objects++;
    return test_alloc(size);
}

cairn_status device_event_record(int device, void *stream, struct device_event **event,
                                 cairn_error *error) {
    cairn_status status = enter_call(error);
    require(stream == NULL || *(int *)stream == device, "an event is recorded on another device");
    *event = new_object(status, sizeof **event);
    if (*event != NULL) **event = (struct device_event){stream, world.tickets};
    leave();
    return status;
}

cairn_status device_event_wait(struct device_event *event, cairn_error *error) {
    cairn_status status = enter_call(error);
    if (status == CAIRN_OK) finish(event->stream, event->ticket);
    leave();
    return status;
}

void device_event_free(struct device_event *event) {
    enter();
    world.objects -= event != NULL;
    leave();
    free(event);
}

cairn_status device_queue_new(int device, struct device_queue **queue, cairn_error *error) {
    cairn_status status = enter_call(error);
    *queue = new_object(status, sizeof **queue);
    if (*queue != NULL) (*queue)->device = device;
    leave();
    return status;
}

cairn_status device_queue_copy(struct device_queue *queue, const struct device_copy *copy,
                               cairn_error *error) {
    cairn_status status = enter_call(error);
    if (copy->direction == COPY_TO_HOST) finish(&copies_to_host, 0);
    if (status == CAIRN_OK && copy->rows > 0 && copy->width > 0) start_copy(queue, copy);
    leave();
    return status;
}

cairn_status device_queue_wait(struct device_queue *queue, cairn_error *error) {
    cairn_status status = enter_call(error);
    finish(queue, UINT64_MAX);
    leave();
    return status;
}

void device_queue_free(struct device_queue *queue) {
    if (queue == NULL) return;
    enter();
    finish(queue, UINT64_MAX);
    world.objects--;
    leave();
    free(queue);
}

cairn_status device_pin(int device, void *memory, size_t size, cairn_error *error) {
    (void)device;
    cairn_status status = enter_call(error);
    require((uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE) == 0, "a pin is not page-aligned");
    world.counts.pins++;
    require(region_holding(memory, 1) == NULL, "memory is pinned twice");
    if (world.refuses_pins) status = fail(error, CAIRN_DEVICE, "the simulated device cannot pin");
    if (status == CAIRN_OK) {
        add_region((struct region){.address = memory, .size = size, .device = -1});
        world.objects++;
    }
    leave();
    return status;
}

void device_unpin(int device, void *memory) {
    (void)device;
    enter();
    take_region(memory);
    world.objects--;
    leave();
}

cairn_status device_allocate(int device, size_t size, void **memory, cairn_error *error) {
    cairn_status status = enter_call(error);
    if (world.refuses_allocations)
        status = fail(error, CAIRN_NO_MEMORY, "the simulated device is full");
    world.objects += status == CAIRN_OK;
    world.counts.allocations++;
    leave();
    *memory = status == CAIRN_OK ? accelerator_alloc(device, size) : NULL;
    return status;
}

void device_free(int device, void *memory) {
    (void)device;
    accelerator_free(memory);
    enter();
    world.objects--;
    leave();
}

const char *device_warning(void) {
    return NULL;
}

/* ---- The trainer's side ---------------------------------------------------------------------- */

int accelerator_count(void) {
    return DEVICES;
}

void *accelerator_alloc(int device, size_t size) {
    char *address = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(address != MAP_FAILED);
    enter();
    add_region((struct region){NULL, address, size, test_alloc(size), device});
    leave();
    return address;
}

void accelerator_free(void *memory) {
    enter();
    struct region region = take_region(memory);
    leave();
    munmap(memory, region.size);
    free(region.bytes);
}

void accelerator_write(void *to, const void *host, size_t size) {
    enter();
    memcpy(bytes_at(to, size), host, size);
    leave();
}

void accelerator_read(void *host, const void *from, size_t size) {
    enter();
    memcpy(host, bytes_at(from, size), size);
    leave();
}

void *accelerator_stream_new(int device) {
    return memcpy(test_alloc(sizeof device), &device, sizeof device);
}

void accelerator_stream_free(void *stream) {
    free(stream);
}

void accelerator_copy_late(void *stream, void *to, const void *from, size_t size) {
    enter();
    enqueue(stream,
            (struct device_copy){
                .to = to, .from = from, .width = size, .rows = 1, .direction = COPY_WITHIN_DEVICE},
            true);
    leave();
}

void accelerator_finish(void *stream) {
    enter();
    finish(stream, UINT64_MAX);
    leave();
}

void accelerator_hold(void *stream) {
    enter();
    world.held = stream;
    leave();
}

bool accelerator_release(void *stream) {
    enter();
    bool was_held = world.held == stream;
    world.held = NULL;
    pthread_cond_broadcast(&released);
    leave();
    return was_held;
}

void accelerator_check(void) {
    enter();
    require(world.objects == 0, "an event, a queue, a pin or an allocation has leaked");
    const char *misuse = world.misuse;
    world.misuse = NULL;
    world.objects = 0;
    leave();
    if (misuse != NULL) FAIL("%s", misuse);
}

void simulated_fail_call(int call) {
    enter();
    world.calls_to_failure = call;
    world.failed = false;
    leave();
}

bool simulated_has_failed(void) {
    enter();
    world.calls_to_failure = 0;
    bool failed = world.failed;
    leave();
    return failed;
}

void simulated_refuse(bool pins, bool allocations) {
    enter();
    world.refuses_pins = pins;
    world.refuses_allocations = allocations;
    leave();
}

struct simulated_counts simulated_take_counts(void) {
    enter();
    struct simulated_counts counts = world.counts;
    world.counts = (struct simulated_counts){0};
    leave();
    return counts;
}

void simulated_hold_copies_to_host(void) {
    accelerator_hold(&copies_to_host);
}

bool simulated_release_copies_to_host(void) {
    return accelerator_release(&copies_to_host);
}
