#include "format/seal.h"

#include "format/skeleton.h"

/* Every format ends with this footer, so that any release can tell a newer file from a damaged
 * one: the size of the seal's body, the format, the magic, and a hash of the body and those. */
static const char magic[8] = "CAIRN\r\n\x1a";
enum { HASH_BYTES = 16, FOOTER_BYTES = 4 + 4 + sizeof magic + HASH_BYTES };

enum { SMALLEST_PAGE = 512, LARGEST_PAGE = 32 << 10 };

/* A range is hashed in steps of this size, which is part of the format. */
enum { HASH_STEP = 32 << 10 };

/* The fields of a directory entry around its key: the key's size, the value's offset and size. */
enum { ENTRY_BYTES = 4 + 8 + 4 };

struct seal seal_new(struct file_label label, uint32_t page_size) {

    if (file_has_twin(label.file)) label.file.slot = TWIN_A;
    return (struct seal){.format = FORMAT_VERSION,
                         .lmdb = skeleton_lmdb_version(),
                         .platform = sizeof(size_t) | (BYTE_ORDER == BIG_ENDIAN ? 0x100U : 0U),
                         .page_size = page_size,
                         .label = label};
}

static void put_directory(struct buffer *buffer, const struct seal *seal) {
    put_u32(buffer, (uint32_t)seal->record_count);
    for (size_t i = 0; i < seal->record_count; i++) {
        const struct record *record = &seal->records[i];
        put_u32(buffer, record->key_size);
        put_bytes(buffer, record->key, record->key_size);
        put_u64(buffer, record->offset);
        put_u32(buffer, record->size);
        if (record->key[0] == RECORD_METADATA) put_bytes(buffer, record->data, record->size);
    }
}

void seal_encode(struct buffer *buffer, const struct seal *seal) {
    size_t start = buffer->size;
    put_u32(buffer, seal->lmdb);
    put_u32(buffer, seal->platform);
    put_u32(buffer, seal->page_size);
    put_hash(buffer, seal->label.store);
    put_file(buffer, seal->label.file);
    put_u64(buffer, seal->length);
    put_u64(buffer, seal->anchor);
    put_hash(buffer, seal->tree);
    put_hash(buffer, seal->slack);
    put_u32(buffer, (uint32_t)seal->chunk_count);
    for (size_t i = 0; i < seal->chunk_count; i++) {
        put_u64(buffer, seal->chunks[i].offset);
        put_u64(buffer, seal->chunks[i].size);
    }
    if (seal->format > 1) put_directory(buffer, seal);
    buffer->failed |= buffer->size - start > UINT32_MAX;
    put_u32(buffer, (uint32_t)(buffer->size - start));
    put_u32(buffer, seal->format);
    put_bytes(buffer, magic, sizeof magic);
    if (!buffer->failed) put_hash(buffer, hash_bytes(buffer->data + start, buffer->size - start));
}

struct extent seal_chunk_pages(const struct seal *seal, struct extent chunk) {
    uint64_t first = chunk.offset - chunk.offset % seal->page_size;
    return (struct extent){first, round_up(chunk.offset + chunk.size, seal->page_size) - first};
}

struct extent seal_tree_range(const struct seal *seal, size_t index) {
    struct extent before = {0};
    struct extent after = {seal->length, 0};
    if (index > 0) before = seal_chunk_pages(seal, seal->chunks[index - 1]);
    if (index < seal->chunk_count) after = seal_chunk_pages(seal, seal->chunks[index]);
    return (struct extent){extent_end(before), after.offset - extent_end(before)};
}

static bool is_inside(const struct seal *seal, uint64_t offset, uint64_t size) {
    return offset <= seal->length && size <= seal->length - offset;
}

static void get_chunks(struct reader *reader, struct seal *seal, struct arena *arena) {
    seal->chunk_count = get_count(reader, sizeof(struct extent));
    seal->chunks = arena_new(arena, struct extent, seal->chunk_count);
    uint64_t end = 0;
    for (size_t i = 0; i < seal->chunk_count && !arena->failed; i++) {
        struct extent *chunk = &seal->chunks[i];
        chunk->offset = get_u64(reader);
        chunk->size = get_u64(reader);
        if (!reader_require(reader, is_inside(seal, chunk->offset, chunk->size))) return;
        if (!reader_require(reader, seal_chunk_pages(seal, *chunk).offset >= end)) return;
        end = extent_end(seal_chunk_pages(seal, *chunk));
    }
}

static void get_directory(struct reader *reader, struct seal *seal, struct arena *arena) {
    seal->record_count = get_count(reader, ENTRY_BYTES);
    seal->records = arena_new(arena, struct record, seal->record_count);
    for (size_t i = 0; i < seal->record_count && !arena->failed; i++) {
        struct record *record = &seal->records[i];
        record->key_size = get_u32(reader);
        record->key = get_bytes(reader, record->key_size);
        record->offset = get_u64(reader);
        record->size = get_u32(reader);
        bool is_valid = !reader->failed && record->key_size > 0 &&
                        record->key_size <= LONGEST_KEY &&
                        is_inside(seal, record->offset, record->size) &&
                        (i == 0 || compare_record_keys(record - 1, record) < 0);
        if (!reader_require(reader, is_valid)) return;
        if (record->key[0] == RECORD_METADATA) record->data = get_bytes(reader, record->size);
    }
}

cairn_status seal_decode(struct seal *seal, struct arena *arena, const void *data, size_t size,
                         cairn_error *error) {
    struct reader reader = reader_of(data, size);
    seal->lmdb = get_u32(&reader);
    seal->platform = get_u32(&reader);
    seal->page_size = get_u32(&reader);
    seal->label.store = get_hash(&reader);
    seal->label.file = get_file(&reader);
    seal->length = get_u64(&reader);
    seal->anchor = get_u64(&reader);
    seal->tree = get_hash(&reader);
    seal->slack = get_hash(&reader);
    if (seal->page_size < SMALLEST_PAGE || seal->page_size > LARGEST_PAGE ||
        seal->length % seal->page_size != 0 || seal->length > INT64_MAX ||
        seal->anchor >= seal->length) {
        return fail(error, CAIRN_DAMAGED, "its seal is malformed");
    }
    get_chunks(&reader, seal, arena);
    if (seal->format > 1) get_directory(&reader, seal, arena);
    if (arena->failed) return fail_memory(error);
    return reader_is_done(&reader) ? CAIRN_OK : fail(error, CAIRN_DAMAGED, "its seal is malformed");
}

static cairn_status check_support(const struct seal *seal, const char *path, cairn_error *error) {
    struct seal ours = seal_new(seal->label, seal->page_size);
    if (seal->lmdb != ours.lmdb) {
        return fail(error, CAIRN_UNSUPPORTED,
                    "%s was written with LMDB %u.%u, whose files LMDB %u.%u here cannot read", path,
                    seal->lmdb / 1000, seal->lmdb % 1000, ours.lmdb / 1000, ours.lmdb % 1000);
    }
    if (seal->platform != ours.platform) {
        return fail(error, CAIRN_UNSUPPORTED,
                    "%s was written on a machine of another word size or byte order", path);
    }
    return CAIRN_OK;
}

/* The trailer is the seal's body and the footer. */
struct trailer {
    uint8_t *bytes;
    uint64_t size;
    uint32_t format;
};

/* Read it into the arena, and check it against its hash. */
static cairn_status read_trailer(const struct volume_file *file, uint64_t file_size,
                                 struct arena *arena, struct trailer *trailer, cairn_error *error) {
    uint8_t tail[16 << 10];
    const char *path = volume_file_name(file);
    size_t tail_size = max_u64(min_u64(file_size, sizeof tail), FOOTER_BYTES);
    cairn_status status =
        volume_read(file, file_size - min_u64(file_size, tail_size), tail, tail_size, error);
    if (status != CAIRN_OK) return status;
    struct reader footer = reader_of(tail + tail_size - FOOTER_BYTES, FOOTER_BYTES);
    uint64_t size = (uint64_t)get_u32(&footer) + FOOTER_BYTES;
    uint32_t format = get_u32(&footer);
    if (memcmp(get_bytes(&footer, sizeof magic), magic, sizeof magic) != 0 || size > file_size) {
        return fail(error, CAIRN_DAMAGED, "%s is damaged: it does not end in a seal", path);
    }
    uint8_t *bytes = arena_new(arena, uint8_t, size);
    if (bytes == NULL) return fail_memory(error);
    size_t known = min_u64(size, tail_size);
    memcpy(bytes + size - known, tail + tail_size - known, known);
    if (known < size) status = volume_read(file, file_size - size, bytes, size - known, error);
    if (status != CAIRN_OK) return status;
    if (!hash_equal(hash_bytes(bytes, size - HASH_BYTES), get_hash(&footer))) {
        return fail(error, CAIRN_DAMAGED, "%s is damaged: its seal fails its checksum", path);
    }
    *trailer = (struct trailer){bytes, size, format};
    return CAIRN_OK;
}

cairn_status seal_read(struct seal *seal, struct arena *arena, const struct volume_file *file,
                       cairn_error *error) {
    const char *path = volume_file_name(file);
    struct trailer trailer = {0};
    uint64_t size = 0;
    cairn_status status = volume_file_size(file, &size, error);
    if (status == CAIRN_OK) status = read_trailer(file, size, arena, &trailer, error);
    if (status != CAIRN_OK) return status;
    *seal = (struct seal){.format = trailer.format};
    if (seal->format == 0 || seal->format > FORMAT_VERSION) {
        return fail(error, CAIRN_UNSUPPORTED,
                    "%s is in format %u, and this release reads formats 1 to %d; upgrade Cairn",
                    path, seal->format, FORMAT_VERSION);
    }
    status = seal_decode(seal, arena, trailer.bytes, trailer.size - FOOTER_BYTES, error);
    if (status == CAIRN_DAMAGED) error_prefix(error, "%s is damaged: ", path);
    if (status == CAIRN_OK && seal->length + trailer.size != size) {
        status = fail(error, CAIRN_DAMAGED, "%s is damaged: its length has changed", path);
    }
    return status == CAIRN_OK ? check_support(seal, path, error) : status;
}

static struct hash chain_range(struct hash hash, const uint8_t *bytes, uint64_t size) {
    for (uint64_t done = 0; done < size; done += HASH_STEP) {
        hash = hash_chain(hash, bytes + done, min_u64(HASH_STEP, size - done));
    }
    return hash;
}

struct hash seal_hash_tree(const struct seal *seal, const uint8_t *database) {
    struct hash hash = {0};
    for (size_t i = 0; i <= seal->chunk_count; i++) {
        struct extent range = seal_tree_range(seal, i);
        hash = chain_range(hash, database + range.offset, range.size);
    }
    return hash;
}

cairn_status seal_hash_file_tree(const struct seal *seal, const struct volume_file *file,
                                 struct hash *hash, cairn_error *error) {
    enum { READ_STEP = 32 * HASH_STEP };
    uint8_t *bytes = malloc(min_u64(READ_STEP, seal->length));
    cairn_status status = bytes != NULL ? CAIRN_OK : fail_memory(error);
    *hash = (struct hash){0};
    for (size_t i = 0; i <= seal->chunk_count && status == CAIRN_OK; i++) {
        struct extent range = seal_tree_range(seal, i);
        for (uint64_t done = 0; done < range.size && status == CAIRN_OK; done += READ_STEP) {
            size_t size = min_u64(READ_STEP, range.size - done);
            status = volume_read(file, range.offset + done, bytes, size, error);
            if (status == CAIRN_OK) *hash = chain_range(*hash, bytes, size);
        }
    }
    free(bytes);
    return status;
}

/* Each range is shorter than a page, and so is one step. */
struct chunk_slack seal_chunk_slack(const struct seal *seal, struct extent chunk,
                                    const uint8_t *pages) {
    struct extent all = seal_chunk_pages(seal, chunk);
    uint64_t end = extent_end(chunk) - all.offset;
    return (struct chunk_slack){hash_bytes(pages, chunk.offset - all.offset),
                                hash_bytes(pages + end, all.size - end)};
}

struct hash seal_hash_slack(const struct seal *seal, const struct chunk_slack *slack) {
    struct hash hash = {0};
    for (size_t i = 0; i < seal->chunk_count; i++) {
        struct extent chunk = seal->chunks[i];
        if (chunk.offset % seal->page_size != 0) hash = hash_pair(hash, slack[i].before);
        if (extent_end(chunk) % seal->page_size != 0) hash = hash_pair(hash, slack[i].after);
    }
    return hash;
}
