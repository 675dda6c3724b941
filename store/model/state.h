/* A state is what one rank saves or loads: a list of entries. An entry is a shard of a tensor or a
 * value, and has a spec (name, shape and dtype), a box, and the location of its bytes. */
#ifndef CAIRN_MODEL_STATE_H
#define CAIRN_MODEL_STATE_H

#include "base/bytes.h"
#include "base/map.h"
#include "model/box.h"

/* What all shards of one name agree on. A value is one axis of CAIRN_U8. */
struct tensor_spec {
    const char *name;
    const uint64_t *shape;
    cairn_dtype dtype;
    int ndim;
    cairn_sharing sharing;
    bool is_value;
    uint32_t tag;
};

/* Whether each rank's shard has a shape of its own, and is not a part of one global shape. */
static inline bool spec_has_free_shape(const struct tensor_spec *spec) {
    return spec->is_value || spec->sharing == CAIRN_PER_RANK;
}

static inline bool specs_can_be_tied(const struct tensor_spec *a, const struct tensor_spec *b) {
    return a->dtype == b->dtype && a->ndim == b->ndim && a->sharing == b->sharing && !a->is_value &&
           !b->is_value;
}

/* A decoded spec, with storage for its shape. Its name points into the reader's bytes. */
struct decoded_spec {
    struct tensor_spec spec;
    uint64_t shape[CAIRN_MAX_AXES];
};

/* The encoding leaves out a value's length, so that a change of length does not change the
 * layout. */
void spec_encode(struct buffer *buffer, const struct tensor_spec *spec);
bool spec_decode(struct reader *reader, struct decoded_spec *decoded);
void spec_encode_box(struct buffer *buffer, const struct tensor_spec *spec, struct box box);
/* `corners` receives the offset, then the extent. */
bool spec_decode_box(struct reader *reader, const struct tensor_spec *spec, uint64_t *corners);

struct location {
    cairn_memory memory;
    int device;
    int fd;
    uint8_t *data;
    void *stream;
    uint64_t file_offset;
};

struct entry {
    struct tensor_spec spec;
    struct box box;
    uint64_t bytes;
    struct location location; /* A value's data belongs to the state. */
};

struct cairn_state {
    struct arena arena;
    struct buffer entries;
    struct map values; /* From name to entry. */
    /* The first error in adding an entry. Every save or load of this state fails with it. */
    cairn_error refusal;
};

static inline struct entry *state_entries(const cairn_state *state) {
    return buffer_items(&state->entries, struct entry);
}

static inline size_t state_count(const cairn_state *state) {
    return buffer_count(&state->entries, struct entry);
}

cairn_status state_add(cairn_state *state, const cairn_shard *shard, cairn_error *error);
cairn_status state_add_flat(cairn_state *state, const cairn_shard *shard, uint64_t first,
                            uint64_t count, cairn_error *error);
cairn_status state_set_value(cairn_state *state, const cairn_value *value, cairn_error *error);
const struct entry *state_find_value(const cairn_state *state, const char *name);

/* Give a value new bytes, which come from malloc() and now belong to the state. */
void entry_take_value(struct entry *entry, void *data, uint64_t length, uint32_t tag);

/* Copy a state into a zeroed one. The bytes of values are copied, and those of tensors are not. */
cairn_status state_copy(cairn_state *copy, const cairn_state *state, cairn_error *error);
void state_clear(cairn_state *state);

#endif
