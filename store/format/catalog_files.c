#include "format/catalog_files.h"

#include "base/numbers.h"
#include "format/document.h"
#include "format/store_files.h"

enum { MARKER_BYTES = 32, MOST_READS = 100 };

/* A seal's footer with no body before it. */
static void encode_marker(uint8_t marker[MARKER_BYTES]) {
    struct buffer bytes = {.data = marker, .capacity = MARKER_BYTES};
    put_u32(&bytes, 0);
    put_u32(&bytes, CATALOG_FORMAT_2);
    put_bytes(&bytes, "CAIRN\r\n\x1a", 8);
    put_hash(&bytes, hash_bytes(marker, bytes.size));
}

cairn_status marker_draft(struct volume *volume, uint32_t twin, struct volume_file **draft,
                          cairn_error *error) {
    uint8_t marker[MARKER_BYTES];
    encode_marker(marker);
    struct file_id file = {.slot = twin, .kind = FILE_MARKER};
    cairn_status status = volume_begin_draft(volume, file_name(file).text, draft, error);
    if (status == CAIRN_OK) status = volume_write(*draft, 0, marker, sizeof marker, error);
    if (status == CAIRN_OK) status = volume_flush(*draft, error);
    if (status == CAIRN_OK) return status;
    volume_close_file(*draft);
    *draft = NULL;
    return status;
}

static cairn_status check_marker(const struct volume *volume, struct file_id id, bool *is_marker,
                                 cairn_error *error) {
    uint8_t expected[MARKER_BYTES];
    uint8_t found[MARKER_BYTES] = {0};
    struct volume_file *file = NULL;
    uint64_t size = 0;
    cairn_status status = file_open(volume, id, &file, error);
    if (status == CAIRN_OK) status = volume_file_size(file, &size, error);
    if (status == CAIRN_OK && size == sizeof found)
        status = volume_read(file, 0, found, sizeof found, error);
    volume_close_file(file);
    encode_marker(expected);
    *is_marker = status == CAIRN_OK && memcmp(found, expected, sizeof found) == 0;
    return status;
}

/* The document is the catalog's encoding, and then the id of the directory. */
cairn_status catalog_file_draft(struct volume *volume, uint64_t directory,
                                const struct catalog *catalog, const struct buffer *encoding,
                                uint32_t twin, struct volume_file **draft, cairn_error *error) {
    struct buffer document = {.failed = encoding->failed};
    put_bytes(&document, encoding->data, encoding->size);
    put_u64(&document, directory);
    struct file_label label = {catalog->store, {catalog->generation, twin, FILE_CATALOG}};
    cairn_status status = document_draft(volume, label, &document, draft, error);
    buffer_free(&document);
    return status;
}

static cairn_status read_slot(const struct volume *volume, struct file_id file,
                              struct catalog_files *files, size_t slot, cairn_error *error) {
    struct slot_summary *summary = &files->slots[slot];
    struct buffer *bytes = &files->encodings[slot];
    struct file_label label = {.file = file};
    bool is_marker = false;
    cairn_status status =
        file.kind == FILE_MARKER ? check_marker(volume, file, &is_marker, error) : CAIRN_OK;
    if (status == CAIRN_OK && !is_marker) status = document_read(volume, &label, bytes, error);
    if (status == CAIRN_OK && !is_marker && bytes->size < sizeof(uint64_t)) status = CAIRN_DAMAGED;

    *summary = (struct slot_summary){is_marker ? SLOT_MARKER : SLOT_ABSENT, file, 0};
    if (status == CAIRN_DAMAGED) summary->state = SLOT_DAMAGED;
    if (status == CAIRN_DAMAGED || status == CAIRN_NOT_FOUND || is_marker) return CAIRN_OK;
    if (status != CAIRN_OK) return status;
    files->directory = label.file.id;
    if (file.kind == FILE_CATALOG) {
        bytes->size -= sizeof(uint64_t);
        struct reader directory = reader_of(bytes->data + bytes->size, sizeof(uint64_t));
        files->directory = get_u64(&directory);
    }
    summary->state = SLOT_SOUND;
    summary->commit = catalog_peek_id(bytes->data, bytes->size);
    return CAIRN_OK;
}

/* For each twin, one more than its highest generation, or 0 if there is none. */
static cairn_status list_generations(const struct volume *volume, uint64_t ends[TWINS],
                                     cairn_error *error) {
    struct file_listing listing = {0};
    cairn_status status = files_list_catalogs(volume, &listing, error);
    ends[TWIN_A] = ends[TWIN_B] = 0;
    for (size_t i = 0; i < listing.count; i++) {
        struct file_id file = listing.files[i].file;
        if (!listing.files[i].is_draft) ends[file.slot] = max_u64(ends[file.slot], file.id + 1);
    }
    file_listing_free(&listing);
    return status;
}

cairn_status catalog_files_next_generation(const struct volume *volume, uint64_t *generation,
                                           cairn_error *error) {
    uint64_t ends[TWINS];
    cairn_status status = list_generations(volume, ends, error);
    *generation = max_u64(ends[TWIN_A], ends[TWIN_B]);
    return status;
}

/* Sets `is_settled` unless a writer has got in the way.
 *
 * A slow writer can create a file a again after its generation was deleted, so a file a is believed
 * only if its generation is still the highest after it was read. Only the winner of a generation
 * ever writes its file b. A file that is listed and cannot be found may be one that this host has
 * yet to learn of, and a writer that skipped its generation would lose that commit. */
static cairn_status read_newest(const struct volume *volume, struct catalog_files *files,
                                bool *is_settled, cairn_error *error) {
    uint64_t ends[TWINS];
    cairn_status status = list_generations(volume, ends, error);
    bool lists_a = ends[TWIN_A] > 0 && ends[TWIN_A] >= ends[TWIN_B];
    ends[TWIN_A] = files->next_generation = max_u64(ends[TWIN_A], ends[TWIN_B]);
    for (uint32_t twin = TWINS; twin-- > 0 && status == CAIRN_OK;) {
        files->slots[NEWEST_A + twin] = (struct slot_summary){.file = {0, twin, FILE_CATALOG}};
        if (ends[twin] == 0) continue;
        struct file_id file = {ends[twin] - 1, twin, FILE_CATALOG};
        status = read_slot(volume, file, files, NEWEST_A + twin, error);
    }
    uint64_t a = files->slots[NEWEST_A].commit;
    *is_settled = files->next_generation == 0 || (a != 0 && a == files->slots[NEWEST_B].commit);
    bool lacks_a = lists_a && files->slots[NEWEST_A].state == SLOT_ABSENT;
    if (status != CAIRN_OK || *is_settled || lacks_a) return status;
    uint64_t again = 0;
    status = catalog_files_next_generation(volume, &again, error);
    *is_settled = again == files->next_generation;
    return status;
}

/* Saves two requests. The markers are written before any file b, so one of those vouches for them.
 */
static cairn_status read_without_markers(const struct volume *volume, struct catalog_files *files,
                                         bool *is_read, cairn_error *error) {
    cairn_status status = read_newest(volume, files, is_read, error);
    *is_read &= files->slots[NEWEST_B].state == SLOT_SOUND;
    for (uint32_t twin = 0; twin < TWINS; twin++) {
        files->slots[FORMAT_1_A + twin] =
            (struct slot_summary){SLOT_MARKER, {.slot = twin, .kind = FILE_MARKER}, 0};
    }
    return status;
}

/* An upgrade fills the folder before it writes the markers, so they are read in the other order. */
cairn_status catalog_files_read(const struct volume *volume, struct catalog_files *files,
                                cairn_error *error) {
    cairn_status status = CAIRN_OK;
    if (volume_traits(volume_address(volume)).is_remote) {
        bool is_read = false;
        status = read_without_markers(volume, files, &is_read, error);
        if (status != CAIRN_OK || is_read) return status;
    }
    for (uint32_t twin = TWINS; twin-- > 0 && status == CAIRN_OK;) {
        struct file_id file = {.slot = twin, .kind = FILE_MARKER};
        status = read_slot(volume, file, files, FORMAT_1_A + twin, error);
    }
    for (int reads = 0; reads < MOST_READS && status == CAIRN_OK; reads++) {
        bool is_settled = false;
        status = read_newest(volume, files, &is_settled, error);
        if (is_settled) return status;
    }
    if (status != CAIRN_OK) return status;
    return fail(error, CAIRN_BUSY, "%s changes faster than its catalog can be read",
                volume_address(volume));
}

void catalog_files_free(struct catalog_files *files) {
    for (size_t slot = 0; slot < CATALOG_SLOTS; slot++) buffer_free(&files->encodings[slot]);
    *files = (struct catalog_files){0};
}

void catalog_files_remove_before(struct volume *volume, uint64_t generation) {
    struct file_listing listing = {0};
    cairn_error ignored;
    (void)files_list_catalogs(volume, &listing, &ignored);
    for (size_t i = 0; i < listing.count; i++) {
        const struct listed_file *listed = &listing.files[i];
        if (listed->file.id < generation + listed->is_draft) volume_remove(volume, listed->name);
    }
    file_listing_free(&listing);
}
