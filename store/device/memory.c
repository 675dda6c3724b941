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

struct placed_mark {
    int device;
    void *stream;
    struct device_mark *mark;
};

static bool is_marked(const struct marks *marks, const struct location *location) {
    const struct placed_mark *placed = buffer_items(&marks->list, struct placed_mark);
    for (size_t i = 0; i < buffer_count(&marks->list, struct placed_mark); i++) {
        if (placed[i].device == location->device && placed[i].stream == location->stream) {
            return true;
        }
    }
    return false;
}

cairn_status marks_place(struct marks *marks, const cairn_state *state, cairn_error *error) {
    marks->device = NO_DEVICE;
    for (size_t i = 0; i < state_count(state); i++) {
        const struct entry *entry = &state_entries(state)[i];
        const struct location *at = &entry->location;
        if (at->memory != CAIRN_CUDA || entry->bytes == 0 || is_marked(marks, at)) continue;
        struct placed_mark placed = {at->device, at->stream, NULL};
        cairn_status status = device_mark_new(at->device, at->stream, &placed.mark, error);
        if (status != CAIRN_OK) return status;
        put_bytes(&marks->list, &placed, sizeof placed);
        if (marks->list.failed) {
            device_mark_free(placed.mark);
            return fail_memory(error);
        }
        marks->device = at->device;
    }
    return CAIRN_OK;
}

cairn_status marks_wait(const struct marks *marks, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    size_t count = buffer_count(&marks->list, struct placed_mark);
    for (size_t i = 0; i < count && status == CAIRN_OK; i++) {
        status = device_mark_wait(buffer_items(&marks->list, struct placed_mark)[i].mark, error);
    }
    return status;
}

void marks_free(struct marks *marks) {
    for (size_t i = 0; i < buffer_count(&marks->list, struct placed_mark); i++) {
        device_mark_free(buffer_items(&marks->list, struct placed_mark)[i].mark);
    }
    buffer_free(&marks->list);
}

static cairn_status lane_copy(struct lane *lane, int device, const struct device_copy *copy,
                              cairn_error *error) {
    if (lane->queue == NULL || lane->device != device) {
        cairn_status status = lane_wait(lane, error);
        lane_free(lane);
        if (status == CAIRN_OK) status = device_queue_new(device, &lane->queue, error);
        if (status != CAIRN_OK) return status;
        lane->device = device;
    }
    lane->busy = true;
    return device_queue_copy(lane->queue, copy, error);
}

cairn_status lane_read(struct lane *lane, const struct location *from, uint64_t offset, void *to,
                       size_t size, cairn_error *error) {
    if (from->memory == CAIRN_CUDA) {
        struct device_copy copy = {.to = to, .from = from->data + offset, .width = size, .rows = 1};
        return lane_copy(lane, from->device, &copy, error);
    }
    if (from->memory == CAIRN_HOST) {
        memcpy(to, from->data + offset, size);
        return CAIRN_OK;
    }
    int code = read_at(from->fd, to, size, from->file_offset + offset);
    if (code == ENODATA) return fail(error, CAIRN_IO, "a shard's file ends before the shard does");
    return code == 0 ? CAIRN_OK : fail_system(error, code, "cannot read a shard's file");
}

cairn_status lane_write(struct lane *lane, const uint8_t *from, const struct location *to,
                        struct block block, cairn_error *error) {
    from += block.stored;
    if (to->memory == CAIRN_CUDA) {
        struct device_copy copy = {
            to->data + block.wanted, from, block.width, block.rows, block.wanted_pitch,
            block.stored_pitch,      true};
        return lane_copy(lane, to->device, &copy, error);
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

cairn_status lane_wait(struct lane *lane, cairn_error *error) {
    if (!lane->busy) return CAIRN_OK;
    lane->busy = false;
    return device_queue_wait(lane->queue, error);
}

void lane_free(struct lane *lane) {
    if (lane->queue != NULL) device_queue_free(lane->queue);
    *lane = (struct lane){0};
}
