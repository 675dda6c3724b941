#include "model/table.h"

void put_statistics(struct buffer *buffer, const struct statistics *statistics) {
    put_u64(buffer, statistics->nans);
    put_u64(buffer, statistics->infinities);
    put_f64(buffer, statistics->min);
    put_f64(buffer, statistics->max);
    put_f64(buffer, statistics->norm);
}

struct statistics get_statistics(struct reader *reader) {
    struct statistics statistics;
    statistics.nans = get_u64(reader);
    statistics.infinities = get_u64(reader);
    statistics.min = get_f64(reader);
    statistics.max = get_f64(reader);
    statistics.norm = get_f64(reader);
    return statistics;
}

void put_bundle(struct buffer *buffer, const struct bundle *bundle) {
    put_u32(buffer, (uint32_t)bundle->count);
    for (size_t i = 0; i < bundle->count; i++) put_file(buffer, bundle->files[i]);
}

struct bundle get_bundle(struct reader *reader, struct arena *arena) {
    size_t count = get_count(reader, FILE_ID_BYTES);
    struct bundle bundle = {.files = arena_new(arena, struct file_id, count)};
    for (; bundle.files != NULL && bundle.count < count; bundle.count++) {
        bundle.files[bundle.count] = get_file(reader);
        reader_require(reader, file_is_segment(bundle.files[bundle.count]));
    }
    return bundle;
}

void table_encode(struct buffer *buffer, const struct table *table) {
    put_hash(buffer, table->layout);
    put_u32(buffer, (uint32_t)table->slots);
    for (size_t i = 0; i < table->slots; i++) put_bundle(buffer, &table->bundles[i]);
    put_u32(buffer, (uint32_t)table->length_count);
    put_u64s(buffer, table->lengths, table->length_count);
    put_u32(buffer, (uint32_t)table->record_count);
    for (size_t i = 0; i < table->record_count; i++) {
        put_statistics(buffer, &table->records[i].statistics);
        put_u64(buffer, table->records[i].first_infinities);
    }
}

cairn_status table_decode(struct table *table, const void *data, size_t size, cairn_error *error) {
    struct reader reader = reader_of(data, size);
    table->layout = get_hash(&reader);

    table->slots = get_count(&reader, 4);
    table->bundles = arena_new(&table->arena, struct bundle, table->slots);
    if (table->bundles == NULL) return fail_memory(error);
    for (size_t i = 0; i < table->slots; i++)
        table->bundles[i] = get_bundle(&reader, &table->arena);

    table->length_count = get_count(&reader, 8);
    table->lengths = arena_new(&table->arena, uint64_t, table->length_count);
    if (table->arena.failed) return fail_memory(error);
    for (size_t i = 0; i < table->length_count; i++) {
        table->lengths[i] = get_u64(&reader);
        reader_require(&reader, table->lengths[i] <= CAIRN_MAX_VALUE);
    }

    table->record_count = get_count(&reader, STATISTICS_BYTES + 8);
    table->records = arena_new(&table->arena, struct tensor_record, table->record_count);
    if (table->records == NULL) return fail_memory(error);
    for (size_t i = 0; i < table->record_count; i++) {
        table->records[i].statistics = get_statistics(&reader);
        table->records[i].first_infinities = get_u64(&reader);
    }
    return reader_is_done(&reader) ? CAIRN_OK
                                   : fail(error, CAIRN_DAMAGED, "the table is malformed");
}

void table_clear(struct table *table) {
    arena_free(&table->arena);
    *table = (struct table){0};
}

cairn_status table_apply(const struct table *table, struct layout *layout, cairn_error *error) {
    if (!hash_equal(table->layout, layout->hash) || table->slots != layout_slots(layout) ||
        table->length_count != layout->value_shards || table->record_count != layout->count) {
        return fail(error, CAIRN_DAMAGED, "the table does not fit its layout");
    }
    layout_set_lengths(layout, table->lengths);
    return CAIRN_OK;
}
