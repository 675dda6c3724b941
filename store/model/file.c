#include "model/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct file_name file_name(struct file_id file) {
    struct file_name name;
    char twin = file.slot == TWIN_A ? 'a' : 'b';
    if (file.kind == FILE_CATALOG) {
        (void)snprintf(name.text, sizeof name.text, "catalog.%c", twin);
    } else if (file.kind == FILE_LAYOUT) {
        (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%c.layout", file.id, twin);
    } else if (file.kind == FILE_TABLE) {
        (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 ".table", file.id);
    } else {
        (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%" PRIu32 "%s.chunks", file.id,
                       file.slot, file.kind == FILE_KEPT ? "-kept" : "");
    }
    return name;
}

/* Guess loosely, then see whether the guess has that name. */
bool file_parse(const char *name, struct file_id *file) {
    *file = (struct file_id){.kind = FILE_CATALOG, .slot = strcmp(name, "catalog.b") == 0};
    if (strncmp(name, "catalog.", strlen("catalog.")) != 0) {
        char *rest = NULL;
        file->id = strtoull(name, &rest, 16);
        if (rest[0] != '-') {
            file->kind = FILE_TABLE;
        } else if (rest[1] == 'a' || rest[1] == 'b') {
            file->kind = FILE_LAYOUT;
            file->slot = rest[1] == 'b';
        } else {
            file->slot = (uint32_t)strtoul(rest + 1, &rest, 10);
            file->kind = rest[0] == '-' ? FILE_KEPT : FILE_SEGMENT;
        }
    }
    return strcmp(file_name(*file).text, name) == 0;
}

void put_file(struct buffer *buffer, struct file_id file) {
    put_u8(buffer, file.kind);
    put_u64(buffer, file.id);
    put_u32(buffer, file.slot);
}

struct file_id get_file(struct reader *reader) {
    struct file_id file;
    file.kind = get_u8(reader);
    file.id = get_u64(reader);
    file.slot = get_u32(reader);
    return file;
}
