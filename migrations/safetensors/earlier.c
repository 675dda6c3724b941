#include "earlier.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "source.h"

/* Where one tensor's bytes are. */
struct place {
    const char *name;
    int fd;
    off_t offset;
    uint64_t size;
};

static int by_name(const void *left, const void *right) {
    return strcmp(((const struct place *)left)->name, ((const struct place *)right)->name);
}

/* Sorted by name. NULL when out of memory. */
static struct place *list_places(const struct source *source, size_t *count) {
    *count = 0;
    for (size_t i = 0; i < source->count; i++) *count += source->files[i].header.count;
    struct place *places = calloc(*count + 1, sizeof *places);
    if (places == NULL) return NULL;
    struct place *next = places;
    for (const struct source_file *file = source->files; file < source->files + source->count;
         file++) {
        for (size_t i = 0; i < file->header.count; i++) {
            const struct safetensors_tensor *tensor = &file->header.tensors[i];
            *next++ =
                (struct place){tensor->name, file->fd, (off_t)(file->data_start + tensor->begin),
                               tensor->end - tensor->begin};
        }
    }
    qsort(places, *count, sizeof *places, by_name);
    return places;
}

static void copy(struct place from, int to, off_t offset) {
    for (ssize_t copied = 0; from.size > 0; from.size -= (uint64_t)copied) {
        copied = copy_file_range(from.fd, &from.offset, to, &offset, from.size, 0);
        if (copied <= 0) return;
    }
}

static void fill(const struct output_file *file, const struct place *places, size_t count) {
    uint64_t offset = file->data_start;
    for (const struct selected *tensor = file->tensors; tensor < file->tensors + file->count;
         offset += tensor++->bytes) {
        const struct place *found =
            bsearch(&(struct place){.name = tensor->name}, places, count, sizeof *places, by_name);
        if (found != NULL && found->size == tensor->bytes) copy(*found, file->fd, (off_t)offset);
    }
}

void earlier_export_copy(const struct output *output) {
    const char *path = access(output->index_path, F_OK) == 0 ? output->index_path : output->path;
    struct source source;
    cairn_error ignored;
    size_t count = 0;
    struct place *places = source_open(path, NULL, &source, &ignored) == CAIRN_OK
                               ? list_places(&source, &count)
                               : NULL;
    for (size_t i = 0; places != NULL && i < output->summary.files; i++) {
        if (output->files[i].fd >= 0) fill(&output->files[i], places, count);
    }
    free(places);
    source_close(&source);
}
