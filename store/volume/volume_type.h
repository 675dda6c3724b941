/* What a kind of volume implements. Each function has the contract of its namesake in volume.h.
 * An implementation's own structs begin with the ones below. */
#ifndef CAIRN_VOLUME_VOLUME_TYPE_H
#define CAIRN_VOLUME_VOLUME_TYPE_H

#include "volume/volume.h"

struct volume {
    const struct volume_type *type;
    const char *address;
};

struct volume_file {
    const struct volume_type *type;
    const char *name; /* For messages. */
};

struct volume_type {
    void (*close)(struct volume *volume);
    cairn_status (*identify)(const struct volume *volume, uint64_t *identity, cairn_error *error);
    cairn_status (*create)(struct volume *volume, bool durably, cairn_error *error);
    void (*undo_create)(struct volume *volume); /* NULL if a volume needs no making. */

    cairn_status (*list)(const struct volume *volume, const char *prefix,
                         struct volume_listing *listing, cairn_error *error);
    cairn_status (*examine)(const struct volume *volume, const char *name,
                            struct volume_facts *facts, cairn_error *error);
    void (*remove)(struct volume *volume, const char *name);
    cairn_status (*sync)(struct volume *volume, const char *folder, cairn_error *error);

    cairn_status (*open_file)(const struct volume *volume, const char *name,
                              struct volume_file **file, cairn_error *error);
    void (*close_file)(struct volume_file *file);
    cairn_status (*file_size)(const struct volume_file *file, uint64_t *size, cairn_error *error);
    cairn_status (*read)(const struct volume_file *file, uint64_t offset, void *data, size_t size,
                         cairn_error *error);
    void (*hint)(const struct volume_file *file, enum volume_hint hint, uint64_t offset,
                 uint64_t size);
    /* Either of these two may be NULL. */
    cairn_status (*read_direct)(const struct volume_file *file, uint64_t offset, void *data,
                                size_t size, cairn_error *error);
    bool (*is_cached)(const struct volume_file *file, uint64_t offset);

    cairn_status (*begin_draft)(struct volume *volume, const char *name, struct volume_file **draft,
                                cairn_error *error);
    cairn_status (*write)(struct volume_file *draft, uint64_t offset, const void *data, size_t size,
                          cairn_error *error);
    cairn_status (*flush)(struct volume_file *draft, cairn_error *error);
    cairn_status (*publish)(struct volume_file *draft, enum publish_mode mode, cairn_error *error);

    uint64_t (*free_space)(const struct volume *volume);
    void (*reserve)(struct volume *volume, uint64_t size);

    cairn_status (*try_lock)(struct volume *volume, struct volume_lock **lock, uint64_t *token,
                             cairn_error *error);
    void (*unlock)(struct volume_lock *lock);
};

/* For `list`. Copies the strings. Running out of memory is reported by volume_list(). */
void volume_listing_add(struct volume_listing *listing, const char *name, const char *draft_of,
                        uint64_t size);

#endif
