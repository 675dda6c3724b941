#include "device/staging.h"

#include <sys/mman.h>

#include "base/numbers.h"
#include "device/runtime.h"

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
