/* Implements the functions of format.h that parse the index of a safetensors set. */
#include <string.h>

#include "array.h"
#include "failure.h"
#include "format.h"
#include "json_reader.h"

enum { FILE_NAME_LIMIT = 1 << 12, IGNORED_LIMIT = 1 << 20 };

static cairn_status add_entry(struct safetensors_index *index, const char *name, const char *file,
                              cairn_error *error) {
    if (file == NULL) {
        return failure(error, CAIRN_INVALID, "the file of \"%.200s\" is not a string", name);
    }
    if (strncmp(file, "./", 2) == 0) file += 2;
    /* An index may come from a download, so it must not name files outside its folder. */
    if (strchr(file, '/') != NULL || file[strspn(file, ".")] == '\0') {
        return failure(error, CAIRN_INVALID,
                       "\"%.200s\" is mapped to \"%.200s\", which is not a file beside the index",
                       name, file);
    }
    struct safetensors_entry *grown = array_grow(index->entries, index->count, sizeof *grown);
    if (grown == NULL) return memory_failure(error);
    index->entries = grown;
    struct safetensors_entry *entry = &grown[index->count++];
    *entry = (struct safetensors_entry){.file = strdup(file), .name = strdup(name)};
    return entry->file != NULL && entry->name != NULL ? CAIRN_OK : memory_failure(error);
}

static cairn_status visit_weight(struct json_reader *reader, const char *name, void *index,
                                 cairn_error *error) {
    json_t *file = NULL;
    cairn_status status = json_read_value(reader, FILE_NAME_LIMIT, &file, error);
    if (status == CAIRN_OK) status = add_entry(index, name, json_plain_string(file), error);
    json_decref(file);
    return status;
}

static cairn_status visit_index(struct json_reader *reader, const char *key, void *index,
                                cairn_error *error) {
    if (strcmp(key, "weight_map") == 0) return json_read_object(reader, visit_weight, index, error);
    json_t *ignored = NULL;
    cairn_status status = json_read_value(reader, IGNORED_LIMIT, &ignored, error);
    json_decref(ignored);
    return status;
}

static int by_file_and_name(const void *left, const void *right) {
    const struct safetensors_entry *a = left;
    const struct safetensors_entry *b = right;
    int order = strcmp(a->file, b->file);
    return order != 0 ? order : strcmp(a->name, b->name);
}

cairn_status safetensors_parse_index(const void *json, size_t size, struct safetensors_index *index,
                                     cairn_error *error) {
    *index = (struct safetensors_index){0};
    const char *text = json;
    if (size >= 4 && memchr(text, '\0', 4) != NULL) {
        return failure(error, CAIRN_INVALID, "it is UTF-16 or binary; an index is UTF-8 text");
    }
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        size -= 3;
    }
    cairn_status status = json_read_document(text, size, visit_index, index, error);
    if (status == CAIRN_OK && index->count == 0) {
        status = failure(error, CAIRN_INVALID, "it has no \"weight_map\" that names a tensor");
    }
    if (status == CAIRN_OK) {
        qsort(index->entries, index->count, sizeof *index->entries, by_file_and_name);
    } else {
        safetensors_index_free(index);
    }
    return status;
}

void safetensors_index_free(struct safetensors_index *index) {
    for (size_t i = 0; i < index->count; i++) {
        free(index->entries[i].file);
        free(index->entries[i].name);
    }
    free(index->entries);
    *index = (struct safetensors_index){0};
}
