#include "history/catalog.h"

void put_annotations(struct buffer *buffer, const struct version *version) {
    put_text(buffer, version->note);
    put_u32(buffer, (uint32_t)version->metric_count);
    for (size_t i = 0; i < version->metric_count; i++) {
        put_text(buffer, version->metrics[i].name);
        put_f64(buffer, version->metrics[i].value);
    }
}

static const char *get_label(struct reader *reader, struct arena *arena) {
    const char *label = get_text(reader, CAIRN_MAX_LABEL);
    reader_require(reader, label != NULL);
    return arena_string(arena, label);
}

void get_annotations(struct reader *reader, struct arena *arena, struct version *version) {
    version->note = arena_string(arena, get_text(reader, CAIRN_MAX_TEXT));
    size_t count = get_count(reader, 12);
    version->metrics = arena_new(arena, cairn_metric, count);
    version->metric_count = version->metrics != NULL ? count : 0;
    for (size_t i = 0; i < version->metric_count; i++) {
        version->metrics[i].name = get_label(reader, arena);
        version->metrics[i].value = get_f64(reader);
    }
}

static void put_version(struct buffer *buffer, const struct version *version) {
    put_u64(buffer, version->parent);
    put_u64(buffer, version->iteration);
    put_u64(buffer, version->id);
    put_u64(buffer, version->layout);
    put_f64(buffer, version->time);
    put_u64(buffer, version->logical_bytes);
    put_u64(buffer, version->stored_bytes);
    put_u32(buffer, version->ranks);
    put_u32(buffer, version->copies);
    put_u8(buffer, version->has_data);
    put_u8(buffer, version->clean);
    put_u8(buffer, version->refers);
    put_annotations(buffer, version);
}

enum { SMALLEST_VERSION = 75, SMALLEST_TAG = 13 };

static void get_version(struct reader *reader, struct arena *arena, struct version *version) {
    version->parent = get_u64(reader);
    version->iteration = get_u64(reader);
    version->id = get_u64(reader);
    version->layout = get_u64(reader);
    version->time = get_f64(reader);
    version->logical_bytes = get_u64(reader);
    version->stored_bytes = get_u64(reader);
    version->ranks = get_u32(reader);
    version->copies = get_u32(reader);
    version->has_data = get_bool(reader);
    version->clean = get_bool(reader);
    version->refers = get_bool(reader);
    get_annotations(reader, arena, version);
    reader_require(reader, version->parent < version->number && version->copies > 0);
}

static void put_ids(struct buffer *buffer, const uint64_t *ids, size_t count) {
    put_u32(buffer, (uint32_t)count);
    put_u64s(buffer, ids, count);
}

static uint64_t *get_ids(struct reader *reader, struct arena *arena, size_t *count) {
    *count = get_count(reader, 8);
    uint64_t *ids = arena_new(arena, uint64_t, *count);
    if (ids != NULL) get_u64s(reader, ids, *count);
    return ids;
}

void catalog_encode(struct buffer *buffer, const struct catalog *catalog) {
    put_u64(buffer, catalog->id);
    put_hash(buffer, catalog->store);
    put_u64(buffer, catalog->generation);
    put_u64(buffer, catalog->head);
    put_u64(buffer, catalog->head_move);
    put_u8(buffer, catalog->unsettled);
    put_text(buffer, catalog->rules);
    put_u64(buffer, catalog->retention.keep_last);
    put_u64(buffer, catalog->retention.keep_every);
    put_u64(buffer, catalog->retention.keep_best);
    put_text(buffer, catalog->retention.best_metric);
    put_ids(buffer, catalog->ancestors, catalog->ancestor_count);
    put_ids(buffer, catalog->directories, catalog->directory_count);
    put_u32(buffer, (uint32_t)catalog->version_count);
    for (size_t i = 0; i < catalog->version_count; i++) put_version(buffer, &catalog->versions[i]);
    put_u32(buffer, (uint32_t)catalog->tag_count);
    for (size_t i = 0; i < catalog->tag_count; i++) {
        put_text(buffer, catalog->tags[i].name);
        put_u64(buffer, catalog->tags[i].version);
    }
}

static void get_history(struct reader *reader, struct catalog *catalog) {
    struct arena *arena = &catalog->arena;
    catalog->version_count = get_count(reader, SMALLEST_VERSION);
    catalog->versions = arena_new(arena, struct version, catalog->version_count);
    for (size_t i = 0; i < catalog->version_count && !arena->failed; i++) {
        catalog->versions[i].number = i + 1;
        get_version(reader, arena, &catalog->versions[i]);
    }
    catalog->tag_count = get_count(reader, SMALLEST_TAG);
    catalog->tags = arena_new(arena, struct tag, catalog->tag_count);
    for (size_t i = 0; i < catalog->tag_count && !arena->failed; i++) {
        catalog->tags[i].name = get_label(reader, arena);
        catalog->tags[i].version = get_u64(reader);
        reader_require(reader, catalog_version(catalog, catalog->tags[i].version) != NULL);
    }
    reader_require(reader, catalog->head <= catalog->version_count &&
                               (catalog->head > 0) == (catalog->version_count > 0));
}

cairn_status catalog_decode(struct catalog *catalog, const void *data, size_t size,
                            cairn_error *error) {
    struct reader reader = reader_of(data, size);
    struct arena *arena = &catalog->arena;
    catalog->id = get_u64(&reader);
    catalog->store = get_hash(&reader);
    catalog->generation = get_u64(&reader);
    catalog->head = get_u64(&reader);
    catalog->head_move = get_u64(&reader);
    catalog->unsettled = get_bool(&reader);
    catalog->rules = arena_string(arena, get_text(&reader, CAIRN_MAX_TEXT));
    catalog->retention.keep_last = get_u64(&reader);
    catalog->retention.keep_every = get_u64(&reader);
    catalog->retention.keep_best = get_u64(&reader);
    catalog->retention.best_metric = arena_string(arena, get_text(&reader, CAIRN_MAX_TEXT));
    catalog->ancestors = get_ids(&reader, arena, &catalog->ancestor_count);
    catalog->directories = get_ids(&reader, arena, &catalog->directory_count);
    get_history(&reader, catalog);
    if (arena->failed) return fail_memory(error);
    if (!reader_is_done(&reader) || catalog->id == 0) {
        return fail(error, CAIRN_DAMAGED, "the catalog is malformed");
    }
    return CAIRN_OK;
}

uint64_t catalog_peek_id(const void *data, size_t size) {
    struct reader reader = reader_of(data, size);
    return get_u64(&reader);
}
