/* Replicas are checked by one sum. Each holder adds a digest of its bytes, and the first holder
 * takes its own away once for every holder, so equal replicas leave zero. Only if something is
 * left are the digests gathered, to name the tensor. */
#include "save/reduce.h"

struct tally {
    const struct layout *layout;
    const struct share *share;
    uint32_t rank;
};

static const struct holding *holdings(const struct tally *tally) {
    return buffer_items(&tally->share->holdings, struct holding);
}

static size_t holding_count(const struct tally *tally) {
    return buffer_count(&tally->share->holdings, struct holding);
}

static uint32_t tensor_number(const struct tally *tally, const struct holding *holding) {
    return (uint32_t)(holding->tensor - tally->layout->tensors);
}

static uint32_t shard_number(const struct holding *holding) {
    return (uint32_t)(holding->shard - holding->tensor->shards);
}

/* `next` is the holding's first task, and moves past its last. */
static struct hash holding_digest(const struct tally *tally, const struct holding *holding,
                                  size_t *next) {
    struct hash digest = {tensor_number(tally, holding), shard_number(holding)};
    digest = digest_number(digest, holding->entry->bytes);
    for (; *next < share_count(tally->share); ++*next) {
        const struct task *task = &share_tasks(tally->share)[*next];
        if (task->holding > holding) break;
        if (task->holding < holding) continue;
        digest = hash_chain(digest, &task->stored.facts.hash, sizeof(struct hash));
    }
    return digest;
}

static struct hash replica_sum(const struct tally *tally) {
    struct hash sum = {0};
    size_t next = 0;
    for (size_t i = 0; i < holding_count(tally); i++) {
        const struct holding *holding = &holdings(tally)[i];
        if (!holding_is_replica(holding)) continue;
        struct hash digest = holding_digest(tally, holding, &next);
        uint64_t weight = 1;
        if (holding->shard->owner == tally->rank) weight -= holding->shard->holders;
        sum.low += weight * digest.low;
        sum.high += weight * digest.high;
    }
    return sum;
}

/* The lengths of the values that this rank writes, and 0 for the others. */
static void put_lengths(struct buffer *buffer, const struct tally *tally) {
    for (size_t t = 0; t < tally->layout->count; t++) {
        const struct tensor *tensor = &tally->layout->tensors[t];
        for (size_t i = 0; tensor->form.is_value && i < tensor->shard_count; i++) {
            const struct shard *shard = &tensor->shards[i];
            put_u64(buffer, shard->owner == tally->rank ? shard_bytes(tensor, shard) : 0);
        }
    }
}

static void put_all_statistics(struct buffer *buffer, const struct tally *tally) {
    const struct task *tasks = share_tasks(tally->share);
    size_t next = 0;
    for (size_t t = 0; t < tally->layout->count; t++) {
        const struct tensor *tensor = &tally->layout->tensors[t];
        struct statistics total = statistics_empty();
        for (; next < share_count(tally->share) && tasks[next].holding->tensor == tensor; next++) {
            if (tasks[next].stores) statistics_merge(&total, &tasks[next].statistics);
        }
        put_statistics(buffer, &total);
    }
}

/* Numbers to add come first: the replica sum, the files' bytes and the lengths. */
static void combine(void *context, uint8_t *total, const uint8_t *part, size_t size) {
    const struct layout *layout = ((const struct tally *)context)->layout;
    struct reader a = reader_of(total, size);
    struct reader b = reader_of(part, size);
    struct buffer in_place = {.data = total, .capacity = size};
    for (size_t i = 0; i < 3 + layout->value_shards; i++) {
        uint64_t sum = get_u64(&a) + get_u64(&b);
        put_u64(&in_place, sum);
    }
    for (size_t t = 0; t < layout->count; t++) {
        struct statistics merged = get_statistics(&a);
        struct statistics other = get_statistics(&b);
        statistics_merge(&merged, &other);
        put_statistics(&in_place, &merged);
    }
}

static cairn_status name_difference(const struct layout *layout, const uint32_t place[2], int rank,
                                    cairn_error *error) {
    const struct tensor *tensor = &layout->tensors[place[0]];
    const struct shard *shard = &tensor->shards[place[1]];
    error_set(error, CAIRN_MISMATCH, "rank %u and rank %d hold different values for \"%s\"",
              shard->owner, rank, tensor->form.name);
    if (tensor->shard_count > 1) {
        error_append(error, " %s", box_text(tensor->form.ndim, shard_box(tensor, shard)).text);
    }
    error_append(error, "; give them different names, or mark it per-rank or lowest-rank");
    error->rank = NO_RANK_TO_BLAME;
    return CAIRN_MISMATCH;
}

static cairn_status compare_digests(const struct layout *layout, const struct parts *parts,
                                    cairn_error *error) {
    struct map first = {0};
    cairn_status status = CAIRN_OK;
    for (int rank = 0; rank < (int)layout->ranks; rank++) {
        struct reader reader = parts->of[rank];
        while (status == CAIRN_OK && reader_has_more(&reader)) {
            uint32_t place[2];
            place[0] = get_u32(&reader);
            place[1] = get_u32(&reader);
            size_t digest = get_u64(&reader) >> 1;
            if (place[0] >= layout->count || place[1] >= layout->tensors[place[0]].shard_count)
                break;
            size_t seen = map_get(&first, place, sizeof place);
            if (seen == MAP_ABSENT && !map_put(&first, place, sizeof place, digest)) {
                status = fail_memory(error);
            } else if (seen != MAP_ABSENT && seen != digest) {
                status = name_difference(layout, place, rank, error);
            }
        }
    }
    map_free(&first);
    return status != CAIRN_OK ? status : fail(error, CAIRN_MISMATCH, "replicas differ");
}

static cairn_status find_difference(struct group *group, const struct tally *tally,
                                    cairn_error *error) {
    struct buffer mine = {0};
    size_t next = 0;
    for (size_t i = 0; i < holding_count(tally); i++) {
        const struct holding *holding = &holdings(tally)[i];
        if (!holding_is_replica(holding)) continue;
        put_u32(&mine, tensor_number(tally, holding));
        put_u32(&mine, shard_number(holding));
        put_u64(&mine, holding_digest(tally, holding, &next).low);
    }
    struct parts parts = {0};
    cairn_status status = group_gather(group, CAIRN_OK, &mine, TO_RANK_0, &parts, error);
    if (status == CAIRN_OK) {
        if (group->rank == 0) status = compare_digests(tally->layout, &parts, error);
        status = group_vote(group, status, error);
    }
    parts_free(&parts);
    buffer_free(&mine);
    return status;
}

static cairn_status fill_table(struct table *table, const struct layout *layout,
                               struct reader *totals, cairn_error *error) {
    table->layout = layout->hash;
    table->length_count = layout->value_shards;
    table->lengths = arena_new(&table->arena, uint64_t, table->length_count);
    table->record_count = layout->count;
    table->records = arena_new(&table->arena, struct tensor_record, table->record_count);
    if (table->arena.failed) return fail_memory(error);
    get_u64s(totals, table->lengths, table->length_count);
    for (size_t t = 0; t < layout->count; t++) {
        struct tensor_record *record = &table->records[t];
        record->statistics = get_statistics(totals);
        record->statistics = table->records[layout->tensors[t].source].statistics;
        record->first_infinities = record->statistics.infinities;
    }
    return CAIRN_OK;
}

cairn_status tally_shares(cairn_store *store, cairn_status status, const struct share *share,
                          struct table *table, uint64_t *file_bytes, cairn_error *error) {
    struct tally tally = {&store->plan.layout, share, (uint32_t)store->group->rank};
    struct buffer bytes = {0};
    if (status == CAIRN_OK) {
        put_hash(&bytes, replica_sum(&tally));
        put_u64(&bytes, *file_bytes);
        put_lengths(&bytes, &tally);
        put_all_statistics(&bytes, &tally);
    }
    status =
        keep_failure(status, group_reduce(store->group, status, &bytes, combine, &tally, error));
    struct reader totals = reader_of(bytes.data, bytes.size);
    if (status == CAIRN_OK && !hash_equal(get_hash(&totals), (struct hash){0})) {
        status = find_difference(store->group, &tally, error);
    } else if (status == CAIRN_OK) {
        *file_bytes = get_u64(&totals);
        status = group_vote(store->group, fill_table(table, tally.layout, &totals, error), error);
    }
    buffer_free(&bytes);
    return status;
}
