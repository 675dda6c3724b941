#include "format/seal.h"

#include <lmdb.h>

#include "base/numbers.h"

/* Every format ends with this footer, so that any release can tell a newer file from a damaged
 * one: the size of the seal's body, the format, the magic, and a hash of the body and those. */
static const char magic[8] = "CAIRN\r\n\x1a";
enum { HASH_BYTES = 16, FOOTER_BYTES = 4 + 4 + sizeof magic + HASH_BYTES };

enum { LARGEST_SEAL = 1 << 30, SMALLEST_PAGE = 512, LARGEST_PAGE = 1 << 16 };

struct seal seal_new(struct file_label label, uint32_t page_size) {
    int major = 0;
    int minor = 0;
    (void)mdb_version(&major, &minor, NULL);
    if (file_has_twin(label.file)) label.file.slot = TWIN_A;
    return (struct seal){.format = FORMAT_VERSION,
                         .lmdb = (uint32_t)(major * 1000 + minor),
                         .platform = sizeof(size_t) | (BYTE_ORDER == BIG_ENDIAN ? 0x100U : 0U),
                         .page_size = page_size,
                         .label = label};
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
    put_u32(buffer, (uint32_t)(buffer->size - start));
    put_u32(buffer, seal->format);
    put_bytes(buffer, magic, sizeof magic);
    if (!buffer->failed) put_hash(buffer, hash_bytes(buffer->data + start, buffer->size - start));
}

static uint64_t first_page(const struct seal *seal, struct extent chunk) {
    return chunk.offset - chunk.offset % seal->page_size;
}

static uint64_t end_of_pages(const struct seal *seal, struct extent chunk) {
    return round_up(chunk.offset + chunk.size, seal->page_size);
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
    seal->chunk_count = get_count(&reader, sizeof(struct extent));
    seal->chunks = arena_new(arena, struct extent, seal->chunk_count);
    if (seal->chunks == NULL) return fail_memory(error);
    uint64_t end = 0;
    for (size_t i = 0; i < seal->chunk_count; i++) {
        struct extent *chunk = &seal->chunks[i];
        chunk->offset = get_u64(&reader);
        chunk->size = get_u64(&reader);
        bool inside = chunk->offset < seal->length && chunk->size <= seal->length - chunk->offset;
        if (!reader_require(&reader, inside && first_page(seal, *chunk) >= end)) break;
        end = end_of_pages(seal, *chunk);
    }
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

/* Read the seal's body and footer, and check them against their hash. */
static cairn_status read_trailer(const struct volume_file *file, uint64_t file_size,
                                 struct buffer *bytes, uint32_t *format, cairn_error *error) {
    uint8_t footer[FOOTER_BYTES];
    const char *path = volume_file_name(file);
    uint64_t footer_offset = file_size - min_u64(file_size, sizeof footer);
    cairn_status status = volume_read(file, footer_offset, footer, sizeof footer, error);
    if (status != CAIRN_OK) return status;
    struct reader reader = reader_of(footer, sizeof footer);
    uint64_t size = (uint64_t)get_u32(&reader) + sizeof footer;
    *format = get_u32(&reader);
    if (memcmp(footer + 8, magic, sizeof magic) != 0 || size > min_u64(file_size, LARGEST_SEAL)) {
        return fail(error, CAIRN_DAMAGED, "%s is damaged: it does not end in a seal", path);
    }
    (void)get_bytes(&reader, sizeof magic);
    if (buffer_extend(bytes, size) == NULL) return fail_memory(error);
    status = volume_read(file, file_size - size, bytes->data, size, error);
    if (status != CAIRN_OK) return status;
    if (!hash_equal(hash_bytes(bytes->data, size - HASH_BYTES), get_hash(&reader))) {
        return fail(error, CAIRN_DAMAGED, "%s is damaged: its seal fails its checksum", path);
    }
    return CAIRN_OK;
}

cairn_status seal_read(struct seal *seal, struct arena *arena, const struct volume_file *file,
                       cairn_error *error) {
    const char *path = volume_file_name(file);
    struct buffer bytes = {0};
    uint64_t size = 0;
    cairn_status status = volume_file_size(file, &size, error);
    if (status == CAIRN_OK) status = read_trailer(file, size, &bytes, &seal->format, error);
    if (status == CAIRN_OK && seal->format != FORMAT_VERSION) {
        status = fail(error, CAIRN_UNSUPPORTED,
                      "%s is in format %u, and this release reads format %d; upgrade Cairn", path,
                      seal->format, FORMAT_VERSION);
    }
    if (status == CAIRN_OK) {
        status = seal_decode(seal, arena, bytes.data, bytes.size - FOOTER_BYTES, error);
        if (status == CAIRN_DAMAGED) error_prefix(error, "%s is damaged: ", path);
    }
    if (status == CAIRN_OK && seal->length + bytes.size != size) {
        status = fail(error, CAIRN_DAMAGED, "%s is damaged: its length has changed", path);
    }
    buffer_free(&bytes);
    return status == CAIRN_OK ? check_support(seal, path, error) : status;
}

/* Chain the bytes [first, end) onto a hash, in steps whose size is part of the format. */
static cairn_status hash_range(const struct volume_file *file, uint64_t first, uint64_t end,
                               struct hash *hash, cairn_error *error) {
    uint8_t step[32 << 10];
    for (; first < end; first += sizeof step) {
        size_t size = min_u64(sizeof step, end - first);
        cairn_status status = volume_read(file, first, step, size, error);
        if (status != CAIRN_OK) return status;
        *hash = hash_chain(*hash, step, size);
    }
    return CAIRN_OK;
}

cairn_status seal_hash_tree(const struct seal *seal, const struct volume_file *file,
                            struct hash *hash, cairn_error *error) {
    *hash = (struct hash){0};
    uint64_t at = 0;
    for (size_t i = 0; i < seal->chunk_count; i++) {
        cairn_status status = hash_range(file, at, first_page(seal, seal->chunks[i]), hash, error);
        if (status != CAIRN_OK) return status;
        at = end_of_pages(seal, seal->chunks[i]);
    }
    return hash_range(file, at, seal->length, hash, error);
}

cairn_status seal_hash_slack(const struct seal *seal, const struct volume_file *file,
                             struct hash *hash, cairn_error *error) {
    *hash = (struct hash){0};
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < seal->chunk_count && status == CAIRN_OK; i++) {
        struct extent chunk = seal->chunks[i];
        status = hash_range(file, first_page(seal, chunk), chunk.offset, hash, error);
        if (status == CAIRN_OK) {
            status =
                hash_range(file, chunk.offset + chunk.size, end_of_pages(seal, chunk), hash, error);
        }
    }
    return status;
}
