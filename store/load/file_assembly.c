#include "load/file_assembly.h"

#include "base/numbers.h"
#include "device/copier.h"

/* The chunks at a band's edges are read twice, which this size makes rare. */
enum { ASSEMBLY_MEMORY = 64 << 20 };

/* Rows this long are written to the file as they are. */
enum { WORTH_A_WRITE = 64 << 10 };

/* Elements smaller than a byte are left out, since a band might not begin at a byte. */
bool needs_assembly(const struct target *target, const struct shard *shard) {
    const struct tensor_spec *spec = &target->entry->spec;
    uint64_t element_size = cairn_dtype_bits(spec->dtype) / 8;
    struct overlap overlap;
    return target->location.memory == CAIRN_FILE && cairn_dtype_bits(spec->dtype) % 8 == 0 &&
           overlap_find(spec->ndim, shard_box(target->source, shard), target->box, &overlap) &&
           overlap.axes > 0 && overlap.run * element_size < WORTH_A_WRITE;
}

/* Add the next band of the current target, at `used` in the memory. Returns its size in bytes, or 0
 * if there is no room for one element. */
static uint64_t add_band(struct file_assembly *assembly, uint64_t used) {
    const struct target *whole =
        buffer_items(&assembly->targets, const struct target *)[assembly->next_target];
    int ndim = whole->entry->spec.ndim;
    uint64_t element_size = cairn_dtype_bits(whole->entry->spec.dtype) / 8;
    uint64_t elements = shape_elements(ndim, whole->box.extent);
    uint64_t first = assembly->next_element;
    uint64_t end = min_u64(elements, first + (ASSEMBLY_MEMORY - used) / element_size);
    uint64_t *corners = arena_new(&assembly->arena, uint64_t, 2 * (size_t)ndim);
    if (end == first || corners == NULL) return 0;
    end = first + box_from_flat(ndim, whole->box.extent, first, end, corners, corners + ndim);
    for (int axis = 0; axis < ndim; axis++) corners[axis] += whole->box.offset[axis];

    struct band band = {*whole, whole->location, (end - first) * element_size};
    band.target.box = (struct box){corners, corners + ndim};
    band.target.location = (struct location){CAIRN_HOST, .data = assembly->memory.data + used};
    band.destination.file_offset += first * element_size;
    put_bytes(&assembly->bands, &band, sizeof band);
    assembly->next_element = end < elements ? end : 0;
    assembly->next_target += end == elements;
    return band.size;
}

cairn_status file_assembly_next(struct file_assembly *assembly, cairn_error *error) {
    size_t count = buffer_count(&assembly->targets, const struct target *);
    arena_free(&assembly->arena);
    assembly->bands.size = 0;
    cairn_status status = buffer_status(&assembly->targets, error);
    if (status == CAIRN_OK && count > 0) {
        status = staging_reserve(&assembly->memory, ASSEMBLY_MEMORY, NO_DEVICE, error);
    }
    if (status != CAIRN_OK) return status;
    for (uint64_t used = 0, size = 1; size > 0 && assembly->next_target < count; used += size) {
        size = add_band(assembly, used);
    }
    return assembly->arena.failed || assembly->bands.failed ? fail_memory(error) : CAIRN_OK;
}

cairn_status file_assembly_write(const struct file_assembly *assembly, cairn_error *error) {
    struct copier copier = {0};
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < buffer_count(&assembly->bands, struct band) && status == CAIRN_OK; i++) {
        const struct band *band = &buffer_items(&assembly->bands, struct band)[i];
        status = copier_write(&copier, band->target.location.data, &band->destination,
                              (struct block){.width = band->size, .rows = 1}, error);
    }
    copier_free(&copier);
    return status;
}

void file_assembly_free(struct file_assembly *assembly) {
    buffer_free(&assembly->targets);
    staging_free(&assembly->memory);
    arena_free(&assembly->arena);
    buffer_free(&assembly->bands);
}
