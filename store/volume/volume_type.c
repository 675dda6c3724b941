/* What every kind of volume calls. */
#include "volume/volume_type.h"

#include <stdio.h>

struct file_address volume_file_address(const char *address, const char *name) {
    struct file_address file;
    if (snprintf(file.text, sizeof file.text, "%s/%s", address, name) >= (int)sizeof file.text) {
        file.text[0] = '\0';
    }
    return file;
}

void volume_listing_add(struct volume_listing *listing, const char *name, const char *draft_of,
                        uint64_t size) {
    struct volume_entry entry = {arena_string(&listing->arena, name),
                                 arena_string(&listing->arena, draft_of), size};
    if (!listing->arena.failed) put_bytes(&listing->entries, &entry, sizeof entry);
}
