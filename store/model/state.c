#include "model/state.h"

#include <inttypes.h>
#include <stdlib.h>

static const uint64_t origin[CAIRN_MAX_AXES];

void spec_encode(struct buffer *buffer, const struct tensor_spec *spec) {
    put_text(buffer, spec->name);
    put_u8(buffer, spec->dtype);
    put_u8(buffer, spec->sharing);
    put_u8(buffer, spec->is_value);
    put_u8(buffer, (unsigned)spec->ndim);
    put_u32(buffer, spec->tag);
    put_u64s(buffer, spec_has_free_shape(spec) ? origin : spec->shape, (size_t)spec->ndim);
}

bool spec_decode(struct reader *reader, struct decoded_spec *decoded) {
    struct tensor_spec *spec = &decoded->spec;
    spec->name = get_text(reader, CAIRN_MAX_NAME);
    spec->dtype = (cairn_dtype)get_u8(reader);
    spec->sharing = (cairn_sharing)get_u8(reader);
    spec->is_value = get_bool(reader);
    spec->ndim = get_u8(reader);
    spec->tag = get_u32(reader);
    spec->shape = decoded->shape;
    bool sound = spec->name != NULL && cairn_dtype_bits(spec->dtype) > 0 &&
                 spec->sharing <= CAIRN_PER_RANK && spec->ndim <= CAIRN_MAX_AXES &&
                 (!spec->is_value || (spec->dtype == CAIRN_U8 && spec->ndim == 1));
    if (!reader_require(reader, sound)) return false;
    get_u64s(reader, decoded->shape, (size_t)spec->ndim);
    return reader_require(reader, shape_fits(spec->dtype, spec->ndim, spec->shape));
}

void spec_encode_box(struct buffer *buffer, const struct tensor_spec *spec, struct box box) {
    put_u64s(buffer, box.offset, (size_t)spec->ndim);
    put_u64s(buffer, spec->is_value ? origin : box.extent, (size_t)spec->ndim);
}

bool spec_decode_box(struct reader *reader, const struct tensor_spec *spec, uint64_t *corners) {
    get_u64s(reader, corners, 2 * (size_t)spec->ndim);
    struct box box = {corners, corners + spec->ndim};
    const uint64_t *shape = spec_has_free_shape(spec) ? box.extent : spec->shape;
    return reader_require(reader, (!spec->is_value || box.extent[0] == 0) &&
                                      shape_fits(spec->dtype, spec->ndim, shape) &&
                                      box_is_inside(spec->ndim, box, shape) &&
                                      box_is_byte_aligned(spec->dtype, spec->ndim, box, shape));
}

static cairn_status check_name(const char *name, cairn_sharing sharing, cairn_error *error) {
    if (name == NULL || name[0] == '\0') return fail(error, CAIRN_INVALID, "a name is missing");
    if (strnlen(name, CAIRN_MAX_NAME + 1) > CAIRN_MAX_NAME) {
        return fail(error, CAIRN_INVALID, "the name \"%.60s...\" is longer than %d bytes", name,
                    CAIRN_MAX_NAME);
    }
    if ((unsigned)sharing > CAIRN_PER_RANK) {
        return fail(error, CAIRN_INVALID, "\"%s\" has the unknown sharing %d", name, (int)sharing);
    }
    return CAIRN_OK;
}

static cairn_status check_tensor(const cairn_shard *shard, cairn_error *error) {
    const char *name = shard->name;
    cairn_status status = check_name(name, shard->sharing, error);
    if (status != CAIRN_OK) return status;
    if (cairn_dtype_bits(shard->dtype) == 0) {
        return fail(error, CAIRN_INVALID, "\"%s\" has the unknown dtype %d", name,
                    (int)shard->dtype);
    }
    if (shard->ndim < 0 || shard->ndim > CAIRN_MAX_AXES) {
        return fail(error, CAIRN_INVALID, "\"%s\" has %d axes; the limit is %d", name, shard->ndim,
                    CAIRN_MAX_AXES);
    }
    if (shard->ndim > 0 && shard->shape == NULL) {
        return fail(error, CAIRN_INVALID, "\"%s\" has axes but no shape", name);
    }
    if (!shape_fits(shard->dtype, shard->ndim, shard->shape)) {
        return fail(error, CAIRN_INVALID, "\"%s\" of shape %s overflows the limit of 2^50 bytes",
                    name, shape_text(shard->ndim, shard->shape).text);
    }
    return CAIRN_OK;
}

static cairn_status check_box(const struct tensor_spec *spec, struct box box, cairn_error *error) {
    const char *fault = NULL;
    if (!box_is_inside(spec->ndim, box, spec->shape)) {
        fault = "does not lie inside";
    } else if (!box_is_byte_aligned(spec->dtype, spec->ndim, box, spec->shape)) {
        fault = "splits a byte of";
    } else if (spec->sharing == CAIRN_PER_RANK &&
               shape_compare(spec->ndim, box.extent, spec->shape) != 0) {
        fault = "is per-rank, so it must be the whole of";
    }
    if (fault == NULL) return CAIRN_OK;
    return fail(error, CAIRN_INVALID, "the shard %s of \"%s\" %s its %s tensor of shape %s",
                box_text(spec->ndim, box).text, spec->name, fault, cairn_dtype_name(spec->dtype),
                shape_text(spec->ndim, spec->shape).text);
}

static cairn_status check_location(const struct entry *entry, cairn_error *error) {
    const struct location *at = &entry->location;
    const char *fault = NULL;
    if ((unsigned)at->memory > CAIRN_FILE) {
        fault = "an unknown kind of memory";
    } else if (entry->bytes == 0) {
        return CAIRN_OK;
    } else if (at->memory == CAIRN_FILE) {
        if (at->fd < 0) fault = "no file descriptor";
        if (at->file_offset > INT64_MAX - entry->bytes) fault = "a file offset that overflows";
    } else if (at->data == NULL) {
        fault = "elements but no data";
    } else if (at->memory == CAIRN_CUDA && at->device < 0) {
        fault = "a negative device";
    }
    if (fault == NULL) return CAIRN_OK;
    return fail(error, CAIRN_INVALID, "\"%s\" has %s", entry->spec.name, fault);
}

/* Append a copy of the entry. Its name, shape and box are copied too; its data is not. */
static cairn_status append(cairn_state *state, struct entry entry, cairn_error *error) {
    if (state_count(state) >= CAIRN_MAX_TENSORS) {
        return fail(error, CAIRN_INVALID, "a state holds at most %d shards", CAIRN_MAX_TENSORS);
    }
    size_t size = (size_t)entry.spec.ndim * sizeof(uint64_t);
    entry.spec.name = arena_string(&state->arena, entry.spec.name);
    entry.spec.shape = arena_copy(&state->arena, entry.spec.shape, size);
    entry.box.offset = arena_copy(&state->arena, entry.box.offset, size);
    entry.box.extent =
        entry.spec.is_value ? entry.spec.shape : arena_copy(&state->arena, entry.box.extent, size);
    if (state->arena.failed) return fail_memory(error);
    put_bytes(&state->entries, &entry, sizeof entry);
    return buffer_status(&state->entries, error);
}

/* Add a box whose bytes lie `skip` bytes into the shard's memory. */
static cairn_status add_box(cairn_state *state, const cairn_shard *shard, struct box box,
                            uint64_t skip, cairn_error *error) {
    struct entry entry = {.spec = {.name = shard->name,
                                   .shape = shard->shape,
                                   .dtype = shard->dtype,
                                   .ndim = shard->ndim,
                                   .sharing = shard->sharing},
                          .box = box,
                          .location = {shard->memory, shard->device, shard->fd, shard->data,
                                       shard->stream, shard->file_offset + skip}};
    cairn_status status = check_box(&entry.spec, box, error);
    if (status != CAIRN_OK) return status;
    entry.bytes = shape_bytes(shard->dtype, shard->ndim, box.extent);
    if (shard->data != NULL) entry.location.data += skip;
    status = check_location(&entry, error);
    return status == CAIRN_OK ? append(state, entry, error) : status;
}

cairn_status state_add(cairn_state *state, const cairn_shard *shard, cairn_error *error) {
    cairn_status status = check_tensor(shard, error);
    if (status != CAIRN_OK) return status;
    uint64_t rest[CAIRN_MAX_AXES] = {0};
    struct box box = {shard->offset != NULL ? shard->offset : origin,
                      shard->extent != NULL ? shard->extent : rest};
    for (int axis = 0; axis < shard->ndim; axis++) {
        if (box.offset[axis] < shard->shape[axis]) {
            rest[axis] = shard->shape[axis] - box.offset[axis];
        }
    }
    return add_box(state, shard, box, 0, error);
}

cairn_status state_add_flat(cairn_state *state, const cairn_shard *shard, uint64_t first,
                            uint64_t count, cairn_error *error) {
    cairn_status status = check_tensor(shard, error);
    if (status != CAIRN_OK) return status;
    if (shard->offset != NULL || shard->extent != NULL) {
        return fail(error, CAIRN_INVALID, "\"%s\" has both a flat range and a box", shard->name);
    }
    uint64_t elements = shape_elements(shard->ndim, shard->shape);
    if (first > elements || count > elements - first) {
        return fail(error, CAIRN_INVALID,
                    "%" PRIu64 " elements from %" PRIu64 " on do not lie inside \"%s\", which has "
                    "%" PRIu64,
                    count, first, shard->name, elements);
    }
    /* An empty range still declares the tensor, since it may have no elements on any rank. */
    if (count == 0 && shard->ndim > 0) {
        return add_box(state, shard, (struct box){origin, origin}, 0, error);
    }
    for (uint64_t done = 0; done < count && status == CAIRN_OK;) {
        uint64_t offset[CAIRN_MAX_AXES];
        uint64_t extent[CAIRN_MAX_AXES];
        uint64_t skip = done * cairn_dtype_bits(shard->dtype) / 8;
        done +=
            box_from_flat(shard->ndim, shard->shape, first + done, first + count, offset, extent);
        status = add_box(state, shard, (struct box){offset, extent}, skip, error);
    }
    return status;
}

void entry_take_value(struct entry *entry, void *data, uint64_t length, uint32_t tag) {
    free(entry->location.data);
    entry->location.data = data;
    entry->spec.tag = tag;
    entry->bytes = length;
    /* The shape lies in the state's arena, and the box's extent points to it too. */
    *(uint64_t *)entry->spec.shape = length;
}

static cairn_status find_or_add_value(cairn_state *state, const char *name, struct entry **entry,
                                      cairn_error *error) {
    size_t index = map_get(&state->values, name, strlen(name));
    if (index == MAP_ABSENT) {
        index = state_count(state);
        struct entry empty = {
            .spec = {.name = name, .shape = origin, .dtype = CAIRN_U8, .ndim = 1, .is_value = true},
            .box = {origin, origin}};
        cairn_status status = append(state, empty, error);
        if (status != CAIRN_OK) return status;
        if (!map_put(&state->values, name, strlen(name), index)) return fail_memory(error);
    }
    *entry = &state_entries(state)[index];
    return CAIRN_OK;
}

cairn_status state_set_value(cairn_state *state, const cairn_value *value, cairn_error *error) {
    cairn_status status = check_name(value->name, value->sharing, error);
    if (status != CAIRN_OK) return status;
    if (value->length > CAIRN_MAX_VALUE) {
        return fail(error, CAIRN_INVALID, "\"%s\" is longer than the limit of 2^40 bytes",
                    value->name);
    }
    if (value->length > 0 && value->data == NULL) {
        return fail(error, CAIRN_INVALID, "\"%s\" has a length but no data", value->name);
    }
    struct entry *entry = NULL;
    status = find_or_add_value(state, value->name, &entry, error);
    if (status != CAIRN_OK) return status;
    void *data = malloc(value->length + 1);
    if (data == NULL) return fail_memory(error);
    if (value->length > 0) memcpy(data, value->data, value->length);
    entry->spec.sharing = value->sharing;
    entry_take_value(entry, data, value->length, value->tag);
    return CAIRN_OK;
}

const struct entry *state_find_value(const cairn_state *state, const char *name) {
    size_t index = map_get(&state->values, name, strlen(name));
    return index != MAP_ABSENT ? &state_entries(state)[index] : NULL;
}

cairn_status state_copy(cairn_state *copy, const cairn_state *state, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < state_count(state) && status == CAIRN_OK; i++) {
        const struct entry *entry = &state_entries(state)[i];
        const struct tensor_spec *spec = &entry->spec;
        cairn_value value = {sizeof value, spec->name, entry->location.data,
                             entry->bytes, spec->tag,  spec->sharing};
        status =
            spec->is_value ? state_set_value(copy, &value, error) : append(copy, *entry, error);
    }
    return status;
}

void state_clear(cairn_state *state) {
    for (size_t i = 0; i < state_count(state); i++) {
        if (state_entries(state)[i].spec.is_value) free(state_entries(state)[i].location.data);
    }
    map_free(&state->values);
    buffer_free(&state->entries);
    arena_free(&state->arena);
}
