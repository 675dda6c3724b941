#include "source.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "array.h"
#include "text.h"

static cairn_status open_regular(const char *path, int *fd, uint64_t *size, cairn_error *error) {
    /* Without O_NONBLOCK, a named pipe would hang here before it could be refused. */
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat facts;
    if (*fd < 0 || fstat(*fd, &facts) != 0) return failure(error, CAIRN_IO, "%m");
    *size = (uint64_t)facts.st_size;
    return S_ISREG(facts.st_mode) ? CAIRN_OK : failure(error, CAIRN_IO, "not a regular file");
}

static cairn_status read_range(int fd, uint64_t offset, void *bytes, size_t size,
                               cairn_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0) return failure(error, CAIRN_INVALID, "the file is cut short");
        if (got < 0 && errno != EINTR) return failure(error, CAIRN_IO, "%m");
        if (got > 0) done += (size_t)got;
    }
    return CAIRN_OK;
}

/* `text` ends in a NUL. The caller frees it whatever the status. */
static cairn_status read_json(int fd, uint64_t offset, uint64_t size, char **text,
                              cairn_error *error) {
    if (size > SAFETENSORS_MAX_HEADER) {
        return failure(error, CAIRN_INVALID, "%" PRIu64 " bytes of JSON are over the limit of %d",
                       size, SAFETENSORS_MAX_HEADER);
    }
    *text = calloc(size + 1, 1);
    return *text == NULL ? memory_failure(error) : read_range(fd, offset, *text, size, error);
}

/* Recognise other kinds of file that people import by mistake, from the first 8 bytes. */
static const char *other_file_kind(const char start[SAFETENSORS_LENGTH_BYTES]) {
    static const char *const kinds[][2] = {
        {"version ", "a Git LFS pointer; fetch the file with `git lfs pull`"},
        {"PK\3\4", "a zip archive, as torch.save writes; convert it with the Python package"},
        {"\x80\2", "a pickle; convert it with the Python package"},
        {"GGUF", "a GGUF file"},
        {"<!", "a web page; the download went wrong"},
        {"{", "JSON text; the name of an index ends in .json"},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (memcmp(start, kinds[i][0], strlen(kinds[i][0])) == 0) return kinds[i][1];
    }
    return "something else";
}

static cairn_status read_header_length(int fd, uint64_t size, uint64_t *length,
                                       cairn_error *error) {
    if (size == 0) return failure(error, CAIRN_INVALID, "the file is empty");
    char start[SAFETENSORS_LENGTH_BYTES];
    cairn_status status = read_range(fd, 0, start, sizeof start, error);
    if (status != CAIRN_OK) return status;
    memcpy(length, start, sizeof start);
    *length = le64toh(*length);
    if (*length > SAFETENSORS_MAX_HEADER) {
        return failure(error, CAIRN_INVALID,
                       "it does not begin with a safetensors header, and looks like %s",
                       other_file_kind(start));
    }
    if (*length + sizeof start <= size) return CAIRN_OK;
    return failure(error, CAIRN_INVALID, "the file is cut short, within its header");
}

bool source_data_start(int fd, uint64_t *data_start) {
    uint64_t length = 0;
    if (pread(fd, &length, sizeof length, 0) != sizeof length) return false;
    *data_start = SAFETENSORS_LENGTH_BYTES + le64toh(length);
    return true;
}

static cairn_status read_header(const char *path, struct source_file *file, cairn_error *error) {
    uint64_t size = 0;
    uint64_t length = 0;
    char *json = NULL;
    cairn_status status = open_regular(path, &file->fd, &size, error);
    if (status == CAIRN_OK) status = read_header_length(file->fd, size, &length, error);
    if (status == CAIRN_OK) {
        file->data_start = SAFETENSORS_LENGTH_BYTES + length;
        file->data_size = size - file->data_start;
        status = read_json(file->fd, SAFETENSORS_LENGTH_BYTES, length, &json, error);
    }
    if (status == CAIRN_OK) {
        status = safetensors_parse_header(json, length, file->data_size, &file->header, error);
    }
    free(json);
    return status;
}

/* The files of a set usually repeat one metadata object. Where they differ, the first wins. */
static cairn_status merge_metadata(struct source *source, json_t *metadata, const char *path,
                                   safetensors_warn warn, cairn_error *error) {
    if (source->metadata == NULL) source->metadata = json_incref(metadata);
    if (metadata == NULL || json_equal(source->metadata, metadata)) return CAIRN_OK;
    if (json_object_update_missing(source->metadata, metadata) != 0) return memory_failure(error);
    const char *key = NULL;
    json_t *text = NULL;
    json_object_foreach(metadata, key, text) {
        if (json_equal(text, json_object_get(source->metadata, key))) continue;
        warning(warn, "%s has another \"%s\" in its metadata; an earlier file's is kept", path,
                key);
    }
    if (json_object_size(source->metadata) <= SAFETENSORS_MAX_METADATA_KEYS &&
        json_dumpb(source->metadata, NULL, 0, JSON_COMPACT) <= SAFETENSORS_MAX_METADATA) {
        return CAIRN_OK;
    }
    return failure(error, CAIRN_INVALID,
                   "the set's metadata is over the limit of %d bytes or %d keys",
                   SAFETENSORS_MAX_METADATA, SAFETENSORS_MAX_METADATA_KEYS);
}

static cairn_status add_file(struct source *source, const char *path, safetensors_warn warn,
                             cairn_error *error) {
    struct source_file *grown = array_grow(source->files, source->count, sizeof *grown);
    if (grown == NULL) return memory_failure(error);
    source->files = grown;
    struct source_file *file = &grown[source->count++];
    *file = (struct source_file){.fd = -1};
    cairn_status status = read_header(path, file, error);
    if (status == CAIRN_OK) {
        status = merge_metadata(source, file->header.metadata, path, warn, error);
    }
    json_decref(file->header.metadata);
    file->header.metadata = NULL;
    if (status != CAIRN_OK) failure_prefix(error, "cannot import %s: ", path);
    return status;
}

static cairn_status read_json_file(const char *path, char **text, uint64_t *size,
                                   cairn_error *error) {
    int fd = -1;
    cairn_status status = open_regular(path, &fd, size, error);
    if (status == CAIRN_OK) status = read_json(fd, 0, *size, text, error);
    if (fd >= 0) close(fd);
    return status;
}

cairn_status source_read_index(const char *path, struct safetensors_index *index,
                               cairn_error *error) {
    uint64_t size = 0;
    char *json = NULL;
    *index = (struct safetensors_index){0};
    cairn_status status = read_json_file(path, &json, &size, error);
    if (status == CAIRN_OK) status = safetensors_parse_index(json, size, index, error);
    free(json);
    return status;
}

cairn_status source_read_config(const char *model, char **text, cairn_error *error) {
    const char *name = path_name(model);
    *text = NULL;
    bool is_folder = path_is_folder(model);
    if (!is_folder && strcmp(name, SAFETENSORS_USUAL_NAME) != 0 &&
        strcmp(name, SAFETENSORS_USUAL_NAME SAFETENSORS_INDEX_SUFFIX) != 0) {
        return CAIRN_OK;
    }
    char *path = is_folder
                     ? path_join(model, SAFETENSORS_CONFIG)
                     : text_format("%.*s" SAFETENSORS_CONFIG, path_folder_length(model), model);
    if (path == NULL) return memory_failure(error);
    uint64_t size = 0;
    cairn_status status = CAIRN_OK;
    if (access(path, F_OK) == 0) status = read_json_file(path, text, &size, error);
    if (status != CAIRN_OK) failure_prefix(error, "cannot import %s: ", path);
    free(path);
    return status;
}

/* The path of a file that an index names. In a download cache every file is a link, and the others
 * are beside the link. If a user made the link, they are beside its target. */
static char *sibling_path(const char *index, const char *name) {
    char *near = text_format("%.*s%s", path_folder_length(index), index, name);
    if (near == NULL || access(near, F_OK) == 0) return near;
    char *target = realpath(index, NULL);
    char *far = target ? text_format("%.*s%s", path_folder_length(target), target, name) : NULL;
    bool found = far != NULL && access(far, F_OK) == 0;
    free(target);
    free(found ? near : far);
    return found ? far : near;
}

static int by_text(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* The names of the tensors in these files, for free(); NULL when out of memory. */
static const char **sorted_names(const struct source_file *files, size_t file_count,
                                 size_t *count) {
    *count = 0;
    for (size_t i = 0; i < file_count; i++) *count += files[i].header.count;
    const char **names = calloc(*count + 1, sizeof *names);
    if (names == NULL) return NULL;
    const char **next = names;
    for (size_t i = 0; i < file_count; i++) {
        const struct safetensors_header *header = &files[i].header;
        for (size_t j = 0; j < header->count; j++) *next++ = header->tensors[j].name;
    }
    qsort(names, *count, sizeof *names, by_text);
    return names;
}

static cairn_status check_entries(const struct source_file *file, const char *path,
                                  const struct safetensors_entry *entries, size_t entry_count,
                                  safetensors_warn warn, cairn_error *error) {
    size_t count = 0;
    const char **names = sorted_names(file, 1, &count);
    if (names == NULL) return memory_failure(error);
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < entry_count && status == CAIRN_OK; i++) {
        if (bsearch(&entries[i].name, names, count, sizeof *names, by_text) != NULL) continue;
        status = failure(error, CAIRN_INVALID,
                         "cannot import %s: the index puts \"%.200s\" there, but it is not", path,
                         entries[i].name);
    }
    if (status == CAIRN_OK && count > entry_count) {
        warning(warn, "the index lists only %zu of the %zu tensors in %s; all are imported",
                entry_count, count, path);
    }
    free(names);
    return status;
}

static cairn_status check_no_name_repeats(const struct source *source, const char *path,
                                          cairn_error *error) {
    size_t count = 0;
    const char **names = sorted_names(source->files, source->count, &count);
    if (names == NULL) return memory_failure(error);
    cairn_status status = CAIRN_OK;
    for (size_t i = 1; i < count && status == CAIRN_OK; i++) {
        if (strcmp(names[i - 1], names[i]) != 0) continue;
        status = failure(error, CAIRN_INVALID,
                         "cannot import %s: \"%.200s\" is in two of its files", path, names[i]);
    }
    free(names);
    return status;
}

static int by_entry_name(const void *left, const void *right) {
    const struct safetensors_entry *a = left;
    const struct safetensors_entry *b = right;
    return strcmp(a->name, b->name);
}

/* Forget the tensors that the index takes from another file. `by_name` has its entries. */
static void drop_superseded(struct safetensors_header *header, const char *file,
                            const struct safetensors_entry *by_name, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < header->count; i++) {
        struct safetensors_tensor tensor = header->tensors[i];
        const struct safetensors_entry wanted = {.name = tensor.name};
        const struct safetensors_entry *entry =
            bsearch(&wanted, by_name, count, sizeof wanted, by_entry_name);
        if (entry == NULL || strcmp(entry->file, file) == 0) {
            header->tensors[kept++] = tensor;
        } else {
            free(tensor.name);
            free(tensor.shape);
        }
    }
    header->count = kept;
}

static cairn_status add_set(struct source *source, const char *path, safetensors_warn warn,
                            cairn_error *error) {
    struct safetensors_index index;
    cairn_status status = source_read_index(path, &index, error);
    if (status != CAIRN_OK) {
        failure_prefix(error, "cannot import %s: ", path);
        return status;
    }
    struct safetensors_entry *by_name = calloc(index.count + 1, sizeof *by_name);
    if (by_name == NULL) status = memory_failure(error);
    for (size_t i = 0; i < index.count && status == CAIRN_OK; i++) by_name[i] = index.entries[i];
    if (status == CAIRN_OK) qsort(by_name, index.count, sizeof *by_name, by_entry_name);
    for (size_t first = 0, end = 0; status == CAIRN_OK && first < index.count; first = end) {
        const struct safetensors_entry *entries = &index.entries[first];
        while (end < index.count && strcmp(index.entries[end].file, entries->file) == 0) end++;
        char *sibling = sibling_path(path, entries->file);
        status = sibling != NULL ? add_file(source, sibling, warn, error) : memory_failure(error);
        if (status == CAIRN_OK) {
            struct source_file *file = &source->files[source->count - 1];
            drop_superseded(&file->header, entries->file, by_name, index.count);
            status = check_entries(file, sibling, entries, end - first, warn, error);
        }
        free(sibling);
    }
    free(by_name);
    safetensors_index_free(&index);
    return status == CAIRN_OK ? check_no_name_repeats(source, path, error) : status;
}

static cairn_status add_path(struct source *source, const char *path, safetensors_warn warn,
                             cairn_error *error) {
    return (text_ends_with(path, ".json") ? add_set : add_file)(source, path, warn, error);
}

/* Find the model in a folder. Tries the names that Transformers' from_pretrained() tries, in the
 * same order. */
static cairn_status add_folder(struct source *source, const char *folder, safetensors_warn warn,
                               cairn_error *error) {
    static const char *const names[] = {SAFETENSORS_USUAL_NAME,
                                        SAFETENSORS_USUAL_NAME SAFETENSORS_INDEX_SUFFIX};
    if (access(folder, X_OK) != 0) return system_failure(error, "cannot import %s", folder);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char *path = path_join(folder, names[i]);
        if (path == NULL) return memory_failure(error);
        bool found = access(path, F_OK) == 0;
        cairn_status status = found ? add_path(source, path, warn, error) : CAIRN_OK;
        free(path);
        if (found) return status;
    }
    return failure(error, CAIRN_INVALID,
                   "cannot import %s: the folder has no %s and no %s; name the file to import",
                   folder, names[0], names[1]);
}

cairn_status source_open(const char *path, safetensors_warn warn, struct source *source,
                         cairn_error *error) {
    *source = (struct source){0};
    if (path_is_url(path)) {
        return failure(
            error, CAIRN_INVALID,
            "safetensors are imported from a file system, not from a URL; download them first");
    }
    return (path_is_folder(path) ? add_folder : add_path)(source, path, warn, error);
}

void source_drop_headers(struct source *source) {
    for (size_t i = 0; i < source->count; i++) safetensors_header_free(&source->files[i].header);
    json_decref(source->metadata);
    source->metadata = NULL;
}

void source_close(struct source *source) {
    source_drop_headers(source);
    for (size_t i = 0; i < source->count; i++) {
        if (source->files[i].fd >= 0) close(source->files[i].fd);
    }
    free(source->files);
}
