#include "model/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char *segment_label(uint32_t kind) {
    if (kind == FILE_KEPT) return "-kept";
    if (kind == FILE_WIDE) return "-wide";
    return kind == FILE_WHOLE ? "-whole" : "";
}

static enum file_kind segment_kind(const char *rest_of_name) {
    for (uint32_t kind = FILE_SEGMENT; kind <= LAST_SEGMENT_KIND; kind++) {
        const char *label = segment_label(kind);
        if (*label != '\0' && strncmp(rest_of_name, label, strlen(label)) == 0) return kind;
    }
    return FILE_SEGMENT;
}

struct file_name file_name_in_epoch(struct file_id file, uint64_t epoch) {
    struct file_name name;
    char twin = file.slot == TWIN_A ? 'a' : 'b';
    if (file.kind == FILE_MARKER) {
        (void)snprintf(name.text, sizeof name.text, "catalog.%c", twin);
    } else if (file.kind == FILE_CATALOG) {
        (void)snprintf(name.text, sizeof name.text, CATALOG_FOLDER "%020" PRIu64 ".%c", file.id,
                       twin);
    } else if (file.kind == FILE_LAYOUT) {
        (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%c.layout", file.id, twin);
    } else if (file.kind == FILE_PAGE) {
        (void)snprintf(name.text, sizeof name.text, PAGE_FOLDER "%016" PRIx64 ".page", file.id);
    } else if (file.kind == FILE_TABLE) {
        (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 ".table", file.id);
    } else {
        char suffix[22] = "";
        if (epoch > 0) (void)snprintf(suffix, sizeof suffix, ".%" PRIu64, epoch);
        (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%" PRIu32 "%s%s.chunks",
                       file.id, file.slot, segment_label(file.kind), suffix);
    }
    return name;
}

struct file_name file_name(struct file_id file) {
    return file_name_in_epoch(file, 0);
}

/* Guess loosely, then see whether the guess has that name. */
bool file_parse_with_epoch(const char *name, struct file_id *file, uint64_t *epoch) {
    const char *dot = name + strcspn(name, ".");
    *file = (struct file_id){.kind = FILE_MARKER, .slot = strcmp(dot, ".b") == 0};
    *epoch = 0;
    if (strncmp(name, CATALOG_FOLDER, strlen(CATALOG_FOLDER)) == 0) {
        file->kind = FILE_CATALOG;
        file->id = strtoull(name + strlen(CATALOG_FOLDER), NULL, 10);
    } else if (strncmp(name, PAGE_FOLDER, strlen(PAGE_FOLDER)) == 0) {
        *file = page_file(strtoull(name + strlen(PAGE_FOLDER), NULL, 16));
    } else if (strncmp(name, "catalog.", strlen("catalog.")) != 0) {
        char *rest = NULL;
        file->id = strtoull(name, &rest, 16);
        if (rest[0] != '-') {
            file->kind = FILE_TABLE;
        } else if (rest[1] == 'a' || rest[1] == 'b') {
            file->kind = FILE_LAYOUT;
            file->slot = rest[1] == 'b';
        } else {
            file->slot = (uint32_t)strtoul(rest + 1, &rest, 10);
            file->kind = segment_kind(rest);
            if (*dot != '\0') *epoch = strtoull(dot + 1, NULL, 10);
        }
    }
    return strcmp(file_name_in_epoch(*file, *epoch).text, name) == 0;
}

bool file_parse(const char *name, struct file_id *file) {
    uint64_t epoch = 0;
    return file_parse_with_epoch(name, file, &epoch);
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
