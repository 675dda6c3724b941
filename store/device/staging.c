#include "device/staging.h"

#include "base/numbers.h"
#include "base/pages.h"
#include "base/workers.h"
#include "device/runtime.h"

enum { SMALLEST_PAGE = 4096, HUGE_PAGE = 2 << 20 };

void staging_free(struct staging *staging) {
    if (staging->pin == PINNED) device_unpin(staging->device, staging->data);
    pages_unmap(staging->data, staging->size);
    *staging = (struct staging){0};
}

static void pin(struct staging *staging, int device) {
    staging->device = device;
    staging->pin = PINNED;
    if (device_pin(device, staging->data, staging->size, &staging->warning) != CAIRN_OK) {
        staging->pin = PIN_REFUSED;
        error_append(&staging->warning, "; copies to and from the device will be slower");
    } else if (device_warning() != NULL) {
        error_set(&staging->warning, CAIRN_DEVICE, "%s", device_warning());
    }
}

cairn_status staging_reserve(struct staging *staging, size_t size, int device, cairn_error *error) {
    if (size > staging->size) {
        staging_free(staging);
        size = round_up(size, HUGE_PAGE);
        uint8_t *data = pages_map(size);
        if (data == NULL) return fail_memory(error);
        *staging = (struct staging){.data = data, .size = size};
    }
    if (device != NO_DEVICE && staging->pin == NOT_PINNED && staging->size > 0)
        pin(staging, device);
    return CAIRN_OK;
}

const char *staging_take_warning(struct staging *staging) {
    if (staging->warning.status == CAIRN_OK) return NULL;
    staging->warning.status = CAIRN_OK;
    return staging->warning.message;
}

static cairn_status touch_huge_page(void *context, unsigned worker, size_t index,
                                    cairn_error *error) {
    (void)worker;
    (void)error;
    uint8_t *page = (uint8_t *)context + index * HUGE_PAGE;
    for (size_t at = 0; at < HUGE_PAGE; at += SMALLEST_PAGE) page[at] = 0;
    return CAIRN_OK;
}

void staging_touch(const struct staging *staging, unsigned threads) {
    cairn_error ignored;
    struct work work = {staging->size / HUGE_PAGE, threads, staging->data, .run = touch_huge_page};
    (void)work_run(&work, &ignored);
}

cairn_status device_staging_reserve(struct device_staging *staging, size_t size, int device,
                                    cairn_error *error) {
    if (size == 0 || (size <= staging->size && device == staging->device)) return CAIRN_OK;
    device_staging_free(staging);
    void *data = NULL;
    cairn_status status = device_allocate(device, size, &data, error);
    if (status == CAIRN_OK) *staging = (struct device_staging){data, size, device};
    return status;
}

void device_staging_free(struct device_staging *staging) {
    if (staging->data != NULL) device_free(staging->device, staging->data);
    *staging = (struct device_staging){0};
}
