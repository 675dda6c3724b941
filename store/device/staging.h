/* Staging memory is host memory that data passes through on its way to or from a file or a device.
 */
#ifndef CAIRN_DEVICE_STAGING_H
#define CAIRN_DEVICE_STAGING_H

#include "base/error.h"

enum { NO_DEVICE = -1 };

/* Memory that a handle keeps between calls, because fresh pages fill ten times slower than used
 * ones and pinning them takes longer still. Zero is empty. */
struct staging {
    uint8_t *data;
    size_t size;
    bool pinned;
    int device;
};

/* At least `size` bytes, pinned unless `device` is NO_DEVICE. Its content is not kept. */
cairn_status staging_reserve(struct staging *staging, size_t size, int device, cairn_error *error);
void staging_free(struct staging *staging);

#endif
