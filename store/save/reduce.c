/* One sum checks all replicas. Each rank that has a replicated shard adds a digest of its bytes,
 * and the lowest of those ranks also subtracts its digest once for each of them. Equal replicas
 * thus sum to zero. Only if the sum is not zero are the digests gathered, to name the tensor. */
#include "save/reduce.h"

#include "base/digest.h"

struct reduction {
    const struct layout *layout;
    const struct workload *workload;
    uint32_t rank;
};

static const struct local_shard *shards(const struct reduction *reduction) {
    return buffer_items(&reduction->workload->shards, struct local_shard);
}

static size_t local_shard_count(const struct reduction *reduction) {
    return buffer_count(&reduction->workload->shards, struct local_shard);
}

static uint32_t tensor_number(const struct reduction *reduction, const struct local_shard *local) {
    return (uint32_t)(local->tensor - reduction->layout->tensors);
}

static uint32_t shard_number(const struct local_shard *local) {
    return (uint32_t)(local->shard - local->tensor->shards);
}

/* `next` is a task at or before the shard's first, and is moved past its last. */
static struct hash local_shard_digest(const struct reduction *reduction,
                                      const struct local_shard *local, size_t *next) {
    struct hash digest = {tensor_number(reduction, local), shard_number(local)};
    digest = digest_number(digest, local->entry->bytes);
    for (; *next < workload_count(reduction->workload); ++*next) {
        const struct chunk_task *task = &workload_tasks(reduction->workload)[*next];
        if (task->local > local) break;
        if (task->local < local) continue;
        digest = hash_chain(digest, &task->stored.metadata.hash, sizeof(struct hash));
    }
    return digest;
}

static struct hash replica_sum(const struct reduction *reduction) {
    struct hash sum = {0};
    size_t next = 0;
    for (size_t i = 0; i < local_shard_count(reduction); i++) {
        const struct local_shard *local = &shards(reduction)[i];
        if (!local_shard_is_replica(local)) continue;
        struct hash digest = local_shard_digest(reduction, local, &next);
        uint64_t weight = 1;
        if (local->shard->owner == reduction->rank) weight -= local->shard->holders;
        sum.low += weight * digest.low;
        sum.high += weight * digest.high;
    }
    return sum;
}

/* The lengths of the values that this rank writes, and 0 for the others. */
static void put_lengths(struct buffer *buffer, const struct reduction *reduction) {
    for (size_t t = 0; t < reduction->layout->count; t++) {
        const struct tensor *tensor = &reduction->layout->tensors[t];
        for (size_t i = 0; tensor->spec.is_value && i < tensor->shard_count; i++) {
            const struct shard *shard = &tensor->shards[i];
            put_u64(buffer, shard->owner == reduction->rank ? shard_bytes(tensor, shard) : 0);
        }
    }
}

static void put_all_statistics(struct buffer *buffer, const struct reduction *reduction) {
    const struct chunk_task *tasks = workload_tasks(reduction->workload);
    size_t next = 0;
    for (size_t t = 0; t < reduction->layout->count; t++) {
        const struct tensor *tensor = &reduction->layout->tensors[t];
        struct statistics total = statistics_empty();
        for (; next < workload_count(reduction->workload) && tasks[next].local->tensor == tensor;
             next++) {
            if (tasks[next].stores) statistics_merge(&total, &tasks[next].statistics);
        }
        put_statistics(buffer, &total);
    }
}

/* A rank's part begins with numbers that are summed: the two halves of the replica sum, the files'
 * bytes, and the values' lengths. The tensors' statistics follow. */
static void combine(void *context, uint8_t *total, const uint8_t *part, size_t size) {
    const struct layout *layout = ((const struct reduction *)context)->layout;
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

static cairn_status name_difference(const struct layout *layout, const uint32_t ids[2], int rank,
                                    cairn_error *error) {
    const struct tensor *tensor = &layout->tensors[ids[0]];
    const struct shard *shard = &tensor->shards[ids[1]];
    error_set(error, CAIRN_MISMATCH, "rank %u and rank %d hold different values for \"%s\"",
              shard->owner, rank, tensor->spec.name);
    if (tensor->shard_count > 1) {
        error_append(error, " %s", box_text(tensor->spec.ndim, shard_box(tensor, shard)).text);
    }
    error_append(error, "; give them different names, or mark it per-rank or lowest-rank");
    error->rank = NO_RANK_TO_BLAME;
    error->cause = CAIRN_CAUSE_REPLICAS_DIFFER;
    return CAIRN_MISMATCH;
}

static cairn_status compare_digests(const struct layout *layout, const struct gathered *parts,
                                    cairn_error *error) {
    struct map first = {0};
    cairn_status status = CAIRN_OK;
    for (int rank = 0; rank < (int)layout->ranks; rank++) {
        struct reader reader = parts->of[rank];
        while (status == CAIRN_OK && reader_has_more(&reader)) {
            uint32_t ids[2]; /* Of the tensor, and of its shard. */
            ids[0] = get_u32(&reader);
            ids[1] = get_u32(&reader);
            size_t digest = get_u64(&reader) >> 1;
            if (ids[0] >= layout->count || ids[1] >= layout->tensors[ids[0]].shard_count) break;
            size_t seen = map_get(&first, ids, sizeof ids);
            if (seen == MAP_ABSENT && !map_put(&first, ids, sizeof ids, digest)) {
                status = fail_memory(error);
            } else if (seen != MAP_ABSENT && seen != digest) {
                status = name_difference(layout, ids, rank, error);
            }
        }
    }
    map_free(&first);
    return status != CAIRN_OK ? status : fail(error, CAIRN_MISMATCH, "replicas differ");
}

static cairn_status find_difference(struct group *group, const struct reduction *reduction,
                                    cairn_error *error) {
    struct buffer mine = {0};
    size_t next = 0;
    for (size_t i = 0; i < local_shard_count(reduction); i++) {
        const struct local_shard *local = &shards(reduction)[i];
        if (!local_shard_is_replica(local)) continue;
        put_u32(&mine, tensor_number(reduction, local));
        put_u32(&mine, shard_number(local));
        put_u64(&mine, local_shard_digest(reduction, local, &next).low);
    }
    struct gathered parts = {0};
    cairn_status status = group_gather(group, CAIRN_OK, &mine, TO_RANK_0, &parts, error);
    if (status == CAIRN_OK) {
        if (group->rank == 0) status = compare_digests(reduction->layout, &parts, error);
        status = group_vote(group, status, error);
    }
    gathered_free(&parts);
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

cairn_status reduce_workloads(struct group *group, cairn_status status, const struct layout *layout,
                              const struct workload *workload, struct table *table,
                              uint64_t *file_bytes, cairn_error *error) {
    struct reduction reduction = {layout, workload, (uint32_t)group->rank};
    struct buffer bytes = {0};
    if (status == CAIRN_OK) {
        put_hash(&bytes, replica_sum(&reduction));
        put_u64(&bytes, *file_bytes);
        put_lengths(&bytes, &reduction);
        put_all_statistics(&bytes, &reduction);
    }
    status = keep_failure(status, group_reduce(group, status, &bytes, combine, &reduction, error));
    struct reader totals = reader_of(bytes.data, bytes.size);
    if (status == CAIRN_OK && !hash_equal(get_hash(&totals), (struct hash){0})) {
        status = find_difference(group, &reduction, error);
    } else if (status == CAIRN_OK) {
        *file_bytes = get_u64(&totals);
        status = group_vote(group, fill_table(table, reduction.layout, &totals, error), error);
    }
    buffer_free(&bytes);
    return status;
}
