#include "history/catalog_encoding.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "history/lineage.h"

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

void put_version(struct buffer *buffer, const struct version *version) {
    put_u64(buffer, version->parent);
    put_u64(buffer, version->iteration);
    put_u64(buffer, version->id);
    put_u64(buffer, version->layout);
    put_f64(buffer, version->time);
    put_u64(buffer, version->logical_bytes);
    put_u64(buffer, version->stored_bytes);
    put_u32(buffer, version->ranks);
    put_u32(buffer, version->copies);
    for (int tier = 0; tier < TIERS; tier++) put_u8(buffer, version->data[tier]);
    put_u8(buffer, version->clean);
    put_u8(buffer, version->refers);
    put_annotations(buffer, version);
    put_u64(buffer, version->note_edit);
    put_u8(buffer, version->detached);
    put_u8(buffer, version->dropped);
    put_u8(buffer, version->partial);
    for (int tier = 0; tier < TIERS; tier++) put_u8(buffer, version->thinned[tier]);
    put_u64(buffer, version->thinning);
    put_u8(buffer, version->metric_edits != NULL);
    if (version->metric_edits != NULL)
        put_u64s(buffer, version->metric_edits, version->metric_count);
}

static void put_retention(struct buffer *buffer, const cairn_retention *retention) {
    put_u64(buffer, retention->keep_last);
    put_u64(buffer, retention->keep_every);
    put_u64(buffer, retention->keep_best);
    put_text(buffer, retention->best_metric);
    put_u64(buffer, retention->keep_full);
    put_text(buffer, retention->thin_to);
}

static void put_tier(struct buffer *buffer, const struct catalog *catalog) {
    put_u32(buffer, (uint32_t)catalog->run_count);
    for (size_t i = 0; i < catalog->run_count; i++) {
        put_u64(buffer, catalog->runs[i].id);
        put_u64(buffer, catalog->runs[i].last);
    }
    put_u64(buffer, catalog->forgotten_generations);
    put_u8(buffer, catalog->is_archive);
    put_u8(buffer, catalog->has_archive);
    put_u8(buffer, catalog->unsettled);
    put_u64(buffer, catalog->epoch);
    put_u64(buffer, catalog->reclaim);
    put_u32(buffer, (uint32_t)catalog->directory_count);
    put_u64s(buffer, catalog->directories, catalog->directory_count);
    put_u64(buffer, catalog->domains);
    put_u32(buffer, (uint32_t)catalog->upload_count);
    for (size_t i = 0; i < catalog->upload_count; i++) {
        const struct upload *upload = &catalog->uploads[i];
        put_u64(buffer, upload->version_id);
        put_file(buffer, upload->file);
        put_u64(buffer, upload->epoch);
        put_u8(buffer, upload->is_reached);
    }
}

static void put_pages(struct buffer *buffer, const struct catalog *catalog) {
    put_u32(buffer, (uint32_t)catalog->page_count);
    for (size_t i = 0; i < catalog->page_count; i++) {
        put_u64(buffer, catalog->pages[i].id);
        put_u64(buffer, catalog->pages[i].lowest_iteration);
        put_u64(buffer, catalog->pages[i].highest_iteration);
        put_u8(buffer, catalog->pages[i].clean);
    }
}

static void put_resident(struct buffer *buffer, const struct version *version) {
    put_u64(buffer, version->number);
    put_u64(buffer, version->page);
    put_u64(buffer, version->page_digest);
    put_version(buffer, version);
}

static void put_history(struct buffer *buffer, const struct catalog *catalog) {
    put_u64(buffer, catalog->head);
    put_text(buffer, catalog->saved_on);
    put_u32(buffer, (uint32_t)catalog->term_count);
    for (size_t i = 0; i < catalog->term_count; i++) {
        put_u64(buffer, catalog->terms[i].id);
        put_u64(buffer, catalog->terms[i].moves);
        put_u8(buffer, catalog->terms[i].is_rollback);
    }
    put_u64(buffer, catalog->forgotten_terms);
    put_pages(buffer, catalog);
    put_u64(buffer, catalog->last_edit);
    put_text(buffer, catalog->rules);
    put_u64(buffer, catalog->rules_edit);
    for (int tier = 0; tier < TIERS; tier++) {
        put_retention(buffer, &catalog->retention[tier]);
        put_u64(buffer, catalog->retention_edit[tier]);
    }
    put_u32(buffer, (uint32_t)catalog->version_count);
    for (size_t i = 0; i < catalog->version_count; i++) put_resident(buffer, &catalog->versions[i]);
    put_u32(buffer, (uint32_t)catalog->tag_count);
    for (size_t i = 0; i < catalog->tag_count; i++) {
        put_text(buffer, catalog->tags[i].name);
        put_u64(buffer, catalog->tags[i].version);
        put_u64(buffer, catalog->tags[i].edit);
    }
}

/* Each bit names a feature that a reader must know. None has been given out. */
static const uint64_t known_features = 0;

void catalog_encode(struct buffer *buffer, const struct catalog *catalog) {
    put_u64(buffer, catalog->run);
    put_hash(buffer, catalog->store);
    put_u64(buffer, catalog->generation);
    put_u64(buffer, known_features);
    put_tier(buffer, catalog);
    put_history(buffer, catalog);
}

/* ---- Decoding -------------------------------------------------------------------------------- */

/* The fewest bytes that an item of each list takes. */
enum {
    PAGE_BYTES = 25,
    RUN_BYTES = 16,
    TERM_BYTES = 17,
    UPLOAD_BYTES = 30,
    VERSION_BYTES = 75,
    TAG_BYTES = 13
};

/* Read a list's length and allocate its items. The length is 0 if memory runs out. */
static void *get_list(struct reader *reader, struct arena *arena, size_t smallest, size_t item_size,
                      size_t *count) {
    *count = get_count(reader, smallest);
    void *items = arena_array(arena, *count, item_size);
    if (items == NULL) *count = 0;
    return items;
}

static uint64_t *get_ids(struct reader *reader, struct arena *arena, size_t *count) {
    uint64_t *ids = get_list(reader, arena, sizeof *ids, sizeof *ids, count);
    get_u64s(reader, ids, *count);
    return ids;
}

static enum presence get_presence(struct reader *reader) {
    uint8_t presence = get_u8(reader);
    return reader_require(reader, presence <= DATA_WHOLE) ? presence : DATA_NONE;
}

/* Format 1 does not number its edits, so whatever is set counts as the first. */
static uint64_t get_edit(struct reader *reader, enum catalog_format format, bool is_set) {
    return format == CATALOG_FORMAT_1 ? is_set : get_u64(reader);
}

static void get_marks(struct reader *reader, struct arena *arena, struct version *version) {
    version->detached = get_bool(reader);
    version->dropped = get_bool(reader);
    version->partial = get_bool(reader);
    for (int tier = 0; tier < TIERS; tier++) version->thinned[tier] = get_bool(reader);
    version->thinning = get_u64(reader);
    if (!get_bool(reader)) return;
    version->metric_edits = arena_new(arena, uint64_t, version->metric_count);
    if (version->metric_edits != NULL)
        get_u64s(reader, version->metric_edits, version->metric_count);
}

void get_version(struct reader *reader, enum catalog_format format, struct arena *arena,
                 struct version *version) {
    version->parent = get_u64(reader);
    version->iteration = get_u64(reader);
    version->id = get_u64(reader);
    version->layout = get_u64(reader);
    version->time = get_f64(reader);
    version->logical_bytes = get_u64(reader);
    version->stored_bytes = get_u64(reader);
    version->ranks = get_u32(reader);
    version->copies = get_u32(reader);
    if (format == CATALOG_FORMAT_1) {
        version->data[OWN_TIER] = get_bool(reader) ? DATA_WHOLE : DATA_PRUNED;
    } else {
        for (int tier = 0; tier < TIERS; tier++) version->data[tier] = get_presence(reader);
    }
    version->clean = get_bool(reader);
    version->refers = get_bool(reader);
    get_annotations(reader, arena, version);
    version->note_edit = get_edit(reader, format, version->note != NULL);
    if (format != CATALOG_FORMAT_1) get_marks(reader, arena, version);
    reader_require(reader, version->parent < version->number && version->copies > 0);
}

static void get_settings(struct reader *reader, enum catalog_format format,
                         struct catalog *catalog) {
    catalog->last_edit = get_edit(reader, format, true);
    catalog->rules = arena_string(&catalog->arena, get_text(reader, CAIRN_MAX_TEXT));
    catalog->rules_edit = get_edit(reader, format, catalog->rules != NULL);
    for (int tier = 0; tier < (format == CATALOG_FORMAT_1 ? 1 : TIERS); tier++) {
        cairn_retention *policy = &catalog->retention[tier];
        policy->keep_last = get_u64(reader);
        policy->keep_every = get_u64(reader);
        policy->keep_best = get_u64(reader);
        policy->best_metric = arena_string(&catalog->arena, get_text(reader, CAIRN_MAX_TEXT));
        if (format != CATALOG_FORMAT_1) {
            policy->keep_full = get_u64(reader);
            policy->thin_to = arena_string(&catalog->arena, get_text(reader, CAIRN_MAX_TEXT));
        }
        bool is_set = (policy->keep_last | policy->keep_every | policy->keep_best) != 0;
        catalog->retention_edit[tier] = get_edit(reader, format, is_set);
    }
}

/* Only versions that are in pages may be left out, and only those may have a digest. */
static void get_place(struct reader *reader, const struct catalog *catalog, uint64_t previous,
                      struct version *version) {
    version->number = get_u64(reader);
    version->page = get_u64(reader);
    version->page_digest = get_u64(reader);
    uint64_t paged = catalog_last_paged(catalog);
    reader_require(reader, version->number > previous &&
                               version->number - 1 <= max_u64(previous, paged) &&
                               (version->page_digest == 0 || version->number <= paged));
}

static void get_versions_and_tags(struct reader *reader, enum catalog_format format,
                                  struct catalog *catalog) {
    struct arena *arena = &catalog->arena;
    catalog->versions =
        get_list(reader, arena, VERSION_BYTES, sizeof(struct version), &catalog->version_count);
    for (size_t i = 0; i < catalog->version_count; i++) {
        struct version *version = &catalog->versions[i];
        version->number = i + 1;
        if (format != CATALOG_FORMAT_1)
            get_place(reader, catalog, i > 0 ? version[-1].number : 0, version);
        get_version(reader, format, arena, version);
    }
    if (!reader_require(reader, catalog->page_count == 0 ||
                                    catalog_last_number(catalog) > catalog_last_paged(catalog)))
        return;
    catalog->tags = get_list(reader, arena, TAG_BYTES, sizeof(struct tag), &catalog->tag_count);
    for (struct tag *tag = catalog->tags; tag < catalog->tags + catalog->tag_count; tag++) {
        tag->name = get_label(reader, arena);
        tag->version = get_u64(reader);
        tag->edit = get_edit(reader, format, true);
        reader_require(reader, tag->version == 0 || catalog_version(catalog, tag->version) != NULL);
    }
    reader_require(reader,
                   catalog->version_count > 0 ? catalog_head(catalog) != NULL : catalog->head == 0);
}

static void get_tier(struct reader *reader, struct catalog *catalog) {
    struct arena *arena = &catalog->arena;
    catalog->runs =
        get_list(reader, arena, RUN_BYTES, sizeof(struct commit_run), &catalog->run_count);
    for (size_t i = 0; i < catalog->run_count; i++) {
        catalog->runs[i].id = get_u64(reader);
        catalog->runs[i].last = get_u64(reader);
    }
    catalog->forgotten_generations = get_u64(reader);
    catalog->is_archive = get_bool(reader);
    catalog->has_archive = get_bool(reader);
    catalog->unsettled = get_bool(reader);
    catalog->epoch = get_u64(reader);
    catalog->reclaim = get_u64(reader);
    catalog->directories = get_ids(reader, arena, &catalog->directory_count);
    for (size_t i = 1; i < catalog->directory_count; i++)
        reader_require(reader, catalog->directories[i - 1] <= catalog->directories[i]);
    catalog->domains = get_u64(reader);
    catalog->uploads =
        get_list(reader, arena, UPLOAD_BYTES, sizeof(struct upload), &catalog->upload_count);
    for (size_t i = 0; i < catalog->upload_count; i++) {
        struct upload *upload = &catalog->uploads[i];
        upload->version_id = get_u64(reader);
        upload->file = get_file(reader);
        upload->epoch = get_u64(reader);
        upload->is_reached = get_bool(reader);
    }
}

static void get_pages(struct reader *reader, struct catalog *catalog) {
    catalog->pages =
        get_list(reader, &catalog->arena, PAGE_BYTES, sizeof(struct page), &catalog->page_count);
    for (size_t i = 0; i < catalog->page_count; i++) {
        catalog->pages[i].id = get_u64(reader);
        catalog->pages[i].lowest_iteration = get_u64(reader);
        catalog->pages[i].highest_iteration = get_u64(reader);
        catalog->pages[i].clean = get_bool(reader);
    }
}

static void get_format_2(struct reader *reader, struct catalog *catalog) {
    get_tier(reader, catalog);
    catalog->head = get_u64(reader);
    catalog->saved_on = arena_string(&catalog->arena, get_text(reader, CAIRN_MAX_LABEL));
    catalog->terms =
        get_list(reader, &catalog->arena, TERM_BYTES, sizeof(struct term), &catalog->term_count);
    for (size_t i = 0; i < catalog->term_count; i++) {
        catalog->terms[i].id = get_u64(reader);
        catalog->terms[i].moves = get_u64(reader);
        catalog->terms[i].is_rollback = get_bool(reader);
    }
    catalog->forgotten_terms = get_u64(reader);
    reader_require(reader, catalog->forgotten_terms <= (catalog->term_count > 0 ? INT64_MAX : 0));
    get_pages(reader, catalog);
    get_settings(reader, CATALOG_FORMAT_2, catalog);
    get_versions_and_tags(reader, CATALOG_FORMAT_2, catalog);
}

/* Format 1 has neither runs nor terms. Each of its commits becomes a run, and each of its versions
 * a term, so that one catalog follows another if it begins with the other's versions. */
static void get_format_1(struct reader *reader, struct catalog *catalog) {
    struct arena *arena = &catalog->arena;
    catalog->head = get_u64(reader);
    (void)get_u64(reader); /* The commit that last moved the head. */
    catalog->unsettled = get_bool(reader);
    get_settings(reader, CATALOG_FORMAT_1, catalog);
    size_t ancestor_count = 0;
    const uint64_t *ancestors = get_ids(reader, arena, &ancestor_count);
    catalog->directories = get_ids(reader, arena, &catalog->directory_count);
    catalog_sort_directories(catalog);
    get_versions_and_tags(reader, CATALOG_FORMAT_1, catalog);

    catalog->runs = arena_new(arena, struct commit_run, ancestor_count + 1);
    catalog->terms = arena_new(arena, struct term, catalog->version_count);
    if (arena->failed) return;
    for (size_t i = 0; i <= ancestor_count; i++) {
        uint64_t id = i < ancestor_count ? ancestors[i] : catalog->run;
        catalog->runs[catalog->run_count++] = (struct commit_run){id, catalog->generation};
    }
    for (size_t i = 0; i < catalog->version_count; i++) {
        catalog->terms[catalog->term_count++] =
            (struct term){.id = catalog->versions[i].id, .moves = 1};
    }
}

/* Both formats begin with these. */
static void get_commit(struct reader *reader, struct catalog *catalog) {
    catalog->run = get_u64(reader);
    catalog->store = get_hash(reader);
    catalog->generation = get_u64(reader);
}

cairn_status catalog_decode(struct catalog *catalog, enum catalog_format format, const void *data,
                            size_t size, cairn_error *error) {
    struct reader reader = reader_of(data, size);
    get_commit(&reader, catalog);
    uint64_t unknown = format == CATALOG_FORMAT_1 ? 0 : get_u64(&reader) & ~known_features;
    if (unknown != 0) {
        return fail(error, CAIRN_UNSUPPORTED,
                    "the store uses features (%#" PRIx64 ") that this release lacks; upgrade Cairn",
                    unknown);
    }
    if (format == CATALOG_FORMAT_1) {
        get_format_1(&reader, catalog);
    } else {
        get_format_2(&reader, catalog);
    }
    if (catalog->arena.failed) return fail_memory(error);
    if (!reader_is_done(&reader) || catalog->run == 0 || !lineage_includes(catalog, catalog)) {
        return fail(error, CAIRN_DAMAGED, "the catalog is malformed");
    }
    return CAIRN_OK;
}

uint64_t catalog_peek_id(const void *data, size_t size) {
    struct reader reader = reader_of(data, size);
    struct catalog catalog;
    get_commit(&reader, &catalog);
    return commit_id(catalog.run, catalog.generation);
}
