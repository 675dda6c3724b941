#include "device/copier.h"

#include <errno.h>

#include "base/workers.h"
#include "device/runtime.h"
#include "kernels/copy.h"
#include "volume/io.h"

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
        struct device_copy copy = {to, from->data + offset, size, 1, .direction = COPY_TO_HOST};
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

cairn_status copier_read_on_device(struct copier *copier, const struct location *from,
                                   uint64_t offset, void *to, size_t size, cairn_error *error) {
    struct device_copy copy = {to, from->data + offset, size, 1, .direction = COPY_WITHIN_DEVICE};
    return copier_enqueue(copier, from->device, &copy, error);
}

cairn_status copier_write(struct copier *copier, const uint8_t *from, const struct location *to,
                          struct block block, cairn_error *error) {
    from += block.stored;
    if (to->memory == CAIRN_CUDA) {
        struct device_copy copy = {
            to->data + block.wanted, from,          block.width, block.rows, block.wanted_pitch,
            block.stored_pitch,      COPY_TO_DEVICE};
        return copier_enqueue(copier, to->device, &copy, error);
    }
    if (to->memory == CAIRN_HOST) {
        copy_rows(to->data + block.wanted, block.wanted_pitch, from, block.stored_pitch,
                  block.width, block.rows);
        return CAIRN_OK;
    }
    for (uint64_t row = 0; row < block.rows; row++) {
        const uint8_t *run = from + row * block.stored_pitch;
        uint64_t at = block.wanted + row * block.wanted_pitch;
        int code = write_at(to->fd, run, block.width, to->file_offset + at);
        if (code != 0) return fail_system(error, code, "cannot write a shard's file");
    }
    return CAIRN_OK;
}

cairn_status copier_read_block(struct copier *copier, const struct location *from, uint8_t *to,
                               struct block block, cairn_error *error) {
    to += block.stored;
    if (from->memory == CAIRN_CUDA) {
        struct device_copy copy = {to,          from->data + block.wanted, block.width,
                                   block.rows,  block.stored_pitch,        block.wanted_pitch,
                                   COPY_TO_HOST};
        return copier_enqueue(copier, from->device, &copy, error);
    }
    cairn_status status = CAIRN_OK;
    for (uint64_t row = 0; row < block.rows && status == CAIRN_OK; row++) {
        status = copier_read(copier, from, block.wanted + row * block.wanted_pitch,
                             to + row * block.stored_pitch, block.width, error);
    }
    return status;
}

cairn_status copier_wait(struct copier *copier, cairn_error *error) {
    if (!copier->busy) return CAIRN_OK;
    copier->busy = false;
    work_begin_io();
    cairn_status status = device_queue_wait(copier->queue, error);
    work_end_io();
    return status;
}

void copier_free(struct copier *copier) {
    if (copier->queue != NULL) device_queue_free(copier->queue);
    *copier = (struct copier){0};
}
