#include "device/memory.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/numbers.h"
#include "device/runtime.h"
#include "volume/io.h"

void staging_free(struct staging *staging) {
    if (staging->pinned) device_unpin(staging->device, staging->data);
    if (staging->data != NULL) (void)munmap(staging->data, staging->size);
    *staging = (struct staging){0};
}

cairn_status staging_reserve(struct staging *staging, size_t size, int device, cairn_error *error) {
    enum { HUGE_PAGE = 2 << 20 };
    if (size > staging->size) {
        staging_free(staging);
        size = round_up(size, HUGE_PAGE);
        void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (data == MAP_FAILED) return fail_memory(error);
        /* A data loader's fork would otherwise have every page copied at its next use. */
        (void)madvise(data, size, MADV_DONTFORK);
        (void)madvise(data, size, MADV_HUGEPAGE);
        *staging = (struct staging){.data = data, .size = size};
    }
    if (device == NO_DEVICE || staging->pinned || staging->size == 0) return CAIRN_OK;
    cairn_status status = device_pin(device, staging->data, staging->size, error);
    staging->pinned = status == CAIRN_OK;
    staging->device = device;
    return status;
}

struct stream_event {
    int device;
    void *stream;
    struct device_event *event;
};

static bool is_recorded(const struct stream_events *events, const struct location *location) {
    const struct stream_event *placed = buffer_items(&events->list, struct stream_event);
    for (size_t i = 0; i < buffer_count(&events->list, struct stream_event); i++) {
        if (placed[i].device == location->device && placed[i].stream == location->stream) {
            return true;
        }
    }
    return false;
}

cairn_status stream_events_record(struct stream_events *events, const cairn_state *state,
                                  cairn_error *error) {
    events->device = NO_DEVICE;
    for (size_t i = 0; i < state_count(state); i++) {
        const struct entry *entry = &state_entries(state)[i];
        const struct location *at = &entry->location;
        if (at->memory != CAIRN_CUDA || entry->bytes == 0 || is_recorded(events, at)) continue;
        struct stream_event placed = {at->device, at->stream, NULL};
        cairn_status status = device_event_record(at->device, at->stream, &placed.event, error);
        if (status != CAIRN_OK) return status;
        put_bytes(&events->list, &placed, sizeof placed);
        if (events->list.failed) {
            device_event_free(placed.event);
            return fail_memory(error);
        }
        events->device = at->device;
    }
    return CAIRN_OK;
}

cairn_status stream_events_wait(const struct stream_events *events, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    size_t count = buffer_count(&events->list, struct stream_event);
    for (size_t i = 0; i < count && status == CAIRN_OK; i++) {
        status =
            device_event_wait(buffer_items(&events->list, struct stream_event)[i].event, error);
    }
    return status;
}

void stream_events_free(struct stream_events *events) {
    for (size_t i = 0; i < buffer_count(&events->list, struct stream_event); i++) {
        device_event_free(buffer_items(&events->list, struct stream_event)[i].event);
    }
    buffer_free(&events->list);
}

static cairn_status copier_enqueue(struct copier *copier, int device,
                                   const struct device_copy *copy, cairn_error *error) {
    if (copier->queue == NULL || copier->device != device) {
        cairn_status status = copier_wait(copier, error);
        copier_free(copier);
        if (status == CAIRN_OK) status = device_queue_new(device, &copier->queue, error);
        if (status != CAIRN_OK) return status;
        copier->device = device;
    }
    copier->busy = true;
    return device_queue_copy(copier->queue, copy, error);
}

cairn_status copier_read(struct copier *copier, const struct location *from, uint64_t offset,
                         void *to, size_t size, cairn_error *error) {
    if (from->memory == CAIRN_CUDA) {
        struct device_copy copy = {.to = to, .from = from->data + offset, .width = size, .rows = 1};
        return copier_enqueue(copier, from->device, &copy, error);
    }
    if (from->memory == CAIRN_HOST) {
        memcpy(to, from->data + offset, size);
        return CAIRN_OK;
    }
    int code = read_at(from->fd, to, size, from->file_offset + offset);
    if (code == ENODATA) return fail(error, CAIRN_IO, "a shard's file ends before the shard does");
    return code == 0 ? CAIRN_OK : fail_system(error, code, "cannot read a shard's file");
}

cairn_status copier_write(struct copier *copier, const uint8_t *from, const struct location *to,
                          struct block block, cairn_error *error) {
    from += block.stored;
    if (to->memory == CAIRN_CUDA) {
        struct device_copy copy = {
            to->data + block.wanted, from, block.width, block.rows, block.wanted_pitch,
            block.stored_pitch,      true};
        return copier_enqueue(copier, to->device, &copy, error);
    }
    for (uint64_t row = 0; row < block.rows; row++) {
        const uint8_t *run = from + row * block.stored_pitch;
        uint64_t at = block.wanted + row * block.wanted_pitch;
        if (to->memory == CAIRN_HOST) {
            memcpy(to->data + at, run, block.width);
            continue;
        }
        int code = write_at(to->fd, run, block.width, to->file_offset + at);
        if (code != 0) return fail_system(error, code, "cannot write a shard's file");
    }
    return CAIRN_OK;
}

cairn_status copier_wait(struct copier *copier, cairn_error *error) {
    if (!copier->busy) return CAIRN_OK;
    copier->busy = false;
    return device_queue_wait(copier->queue, error);
}

void copier_free(struct copier *copier) {
    if (copier->queue != NULL) device_queue_free(copier->queue);
    *copier = (struct copier){0};
}
