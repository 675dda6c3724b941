/* Staging memory is memory that data passes through on its way to or from a file or a device. A
 * handle keeps it between calls, because fresh pages fill ten times slower than used ones, and
 * pinning them takes longer still. Pinned memory is host memory that a device can copy at full
 * speed. */
#ifndef CAIRN_DEVICE_STAGING_H
#define CAIRN_DEVICE_STAGING_H

#include "base/error.h"

enum { NO_DEVICE = -1 };

/* Staging memory in the host, aligned to a page. Zero is empty. */
struct staging {
    uint8_t *data;
    size_t size;
    enum { NOT_PINNED, PINNED, PIN_REFUSED } pin;
    int device;          /* That it was pinned through. */
    cairn_error warning; /* See staging_take_warning(). */
};

/* Make it at least `size` bytes. Its content is not kept. It is pinned unless `device` is
 * NO_DEVICE, or the system refuses that. */
cairn_status staging_reserve(struct staging *staging, size_t size, int device, cairn_error *error);

/* Why copies through this memory will be slow, or NULL. Given once after each reason arises. */
const char *staging_take_warning(struct staging *staging);

/* Have the kernel supply all its pages now, on this many threads. Its content is not kept. */
void staging_touch(const struct staging *staging, unsigned threads);
void staging_free(struct staging *staging);

/* Staging memory on a device. Zero is empty. */
struct device_staging {
    uint8_t *data;
    size_t size;
    int device;
};

/* Make it at least `size` bytes on that device. Its content is not kept. */
cairn_status device_staging_reserve(struct device_staging *staging, size_t size, int device,
                                    cairn_error *error);
void device_staging_free(struct device_staging *staging);

#endif
