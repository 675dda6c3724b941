/* The first byte chooses: a layout and its table, or what two ranks say that they hold. Each part
 * but the last follows its length. A layout that decodes is then walked as a load walks it. */
#include "fuzz/fuzz.h"
#include "model/description.h"
#include "model/match.h"
#include "model/merge.h"
#include "model/table.h"

enum input { INDEX, DESCRIPTIONS, INPUTS };
enum { RANKS = 2 };

static void walk_shard(const struct layout *layout, const struct tensor *tensor,
                       const struct shard *shard) {
    const struct tensor_spec *spec = &tensor->spec;
    struct box box = shard_box(tensor, shard);
    uint64_t chunks = shard_chunks(layout, tensor, shard);
    REQUIRE(shard_bytes(tensor, shard) <= CAIRN_MAX_BYTES);
    REQUIRE(spec_has_free_shape(spec) || box_is_inside(spec->ndim, box, spec->shape));
    (void)tensor_find_shard(tensor, box.offset, shard->owner);
    if (chunks == 0) return;
    REQUIRE(shard_writer(layout, tensor, shard, chunks - 1) < layout->ranks);
    REQUIRE(chunk_bytes(layout, (struct chunk){tensor, shard, chunks - 1}) > 0);

    struct overlap overlap;
    if (!overlap_find(spec->ndim, box, shard_box(tensor, tensor->shards), &overlap)) return;
    uint64_t elements = shape_elements(spec->ndim, box.extent);
    REQUIRE(overlap_before(&overlap, elements) == overlap.elements);
    REQUIRE(overlap_block(&overlap, overlap.elements - 1, overlap.elements).stored < elements);
}

/* A load reports success once it has read the shards, so they must leave no gap. */
static void require_covered(const struct tensor *tensor) {
    if (spec_has_free_shape(&tensor->spec)) return;
    uint64_t bytes = 0;
    for (size_t i = 0; i < tensor->shard_count; i++)
        bytes += shard_bytes(tensor, &tensor->shards[i]);
    REQUIRE(bytes == tensor_bytes(tensor));
}

static void walk(const struct layout *layout) {
    struct rules rules = {0};
    cairn_error error = {0};
    REQUIRE(rules_parse(&rules, default_rules, &error) == CAIRN_OK);
    for (size_t t = 0; t < layout->count; t++) {
        const struct tensor *tensor = &layout->tensors[t];
        const struct tensor *match = NULL;
        REQUIRE(layout_find(layout, tensor->spec.name) == tensor);
        REQUIRE(match_one(layout, &rules, tensor->spec.name, &match, &error) == CAIRN_OK);
        REQUIRE(match == tensor);
        require_covered(tensor);
        for (size_t i = 0; i < tensor->shard_count; i++)
            walk_shard(layout, tensor, &tensor->shards[i]);
    }
    match_suggest(layout, &rules, "module.weight", &error);
    rules_clear(&rules);
}

static bool decode_table(struct reader input, struct layout *layout) {
    struct table table = {0};
    cairn_error error;
    bool accepted =
        fuzz_accepted(table_decode(&table, input.data, input.left, &error), CAIRN_DAMAGED, &error);
    if (accepted) {
        struct buffer encoded = {0};
        table_encode(&encoded, &table);
        require_same(&encoded, input.data, input.left);
        table.layout = layout->hash;
        accepted = fuzz_accepted(table_apply(&table, layout, &error), CAIRN_DAMAGED, &error);
    }
    table_clear(&table);
    return accepted;
}

static bool decode_index(const struct reader *parts) {
    struct layout layout = {0};
    cairn_error error;
    cairn_status status = layout_decode(&layout, parts[0].data, parts[0].left, &error);
    bool accepted = fuzz_accepted(status, CAIRN_DAMAGED, &error) && decode_table(parts[1], &layout);
    if (accepted) walk(&layout);
    layout_clear(&layout);
    return accepted;
}

/* Whatever a save agrees to write, a load must be able to read. */
static bool merge(const struct reader *descriptions, struct buffer *encoded,
                  struct layout *decoded) {
    struct layout merged = {0};
    cairn_error error;
    bool accepted = merge_layout(&merged, descriptions, RANKS, &error) == CAIRN_OK;
    if (accepted) {
        layout_encode(encoded, &merged);
        REQUIRE(layout_decode(decoded, encoded->data, encoded->size, &error) == CAIRN_OK);
        walk(decoded);
    }
    layout_clear(&merged);
    return accepted;
}

bool fuzz_one(const uint8_t *data, size_t size) {
    struct reader input = reader_of(data, size);
    enum input kind = get_u8(&input) % INPUTS;
    size_t first_size = get_count(&input, 1);
    const uint8_t *first = get_bytes(&input, first_size);
    struct reader parts[] = {reader_of(first, first_size), input};
    if (input.failed) return false;
    if (kind == INDEX) return decode_index(parts);

    struct buffer encoded = {0};
    struct layout layout = {0};
    bool accepted = merge(parts, &encoded, &layout);
    buffer_free(&encoded);
    layout_clear(&layout);
    return accepted;
}

static void describe(struct buffer *description, uint64_t rank) {
    static char memory[4];
    const uint64_t shape[] = {4, 300000};
    const uint64_t half[] = {2, 300000};
    const uint64_t offset[] = {2 * rank, 0};
    const uint64_t own[] = {rank + 1};
    const cairn_shard shards[] = {
        {sizeof *shards, "module.rows", CAIRN_F32, 2, shape, offset, half, .data = memory},
        {sizeof *shards, "tied", CAIRN_F32, 2, shape, offset, half, .data = memory},
        {sizeof *shards, "replica", CAIRN_F4, 2, shape, .data = memory + 1},
        {sizeof *shards, "scalar", CAIRN_I64, .data = memory + 2, .sharing = CAIRN_LOWEST_RANK},
        {sizeof *shards, "own", CAIRN_U8, 1, own, .data = memory + 3, .sharing = CAIRN_PER_RANK}};
    cairn_value value = {sizeof value, "value", memory, sizeof memory, 7, CAIRN_PER_RANK};
    cairn_state state = {0};
    cairn_error error;
    for (size_t i = 0; i < sizeof shards / sizeof *shards; i++)
        REQUIRE(state_add(&state, &shards[i], &error) == CAIRN_OK);
    REQUIRE(state_set_value(&state, &value, &error) == CAIRN_OK);
    value = (cairn_value){sizeof value, "common", memory, sizeof memory, 7, CAIRN_REPLICATED};
    REQUIRE(state_set_value(&state, &value, &error) == CAIRN_OK);
    REQUIRE(describe_state(description, &state, &error) == CAIRN_OK);
    state_clear(&state);
}

static void encode_table(struct buffer *encoded, const struct layout *layout) {
    struct file_id files[] = {{1, 0, FILE_SEGMENT}, {2, 1, FILE_KEPT}};
    struct table table = {.bundles = (struct bundle[RANKS]){{files, 2}},
                          .slots = RANKS,
                          .lengths = (uint64_t[RANKS + 1]){4, 4, 0},
                          .length_count = RANKS + 1,
                          .record_count = layout->count};
    table.records = arena_new(&table.arena, struct tensor_record, layout->count);
    table_encode(encoded, &table);
    table_clear(&table);
}

static void offer_parts(fuzz_offer *offer, enum input kind, struct buffer *parts) {
    struct buffer input = {0};
    put_u8(&input, kind);
    put_u32(&input, (uint32_t)parts[0].size);
    for (int i = 0; i < 2; i++) {
        put_bytes(&input, parts[i].data, parts[i].size);
        buffer_free(&parts[i]);
    }
    offer_buffer(offer, &input);
}

void fuzz_seeds(fuzz_offer *offer) {
    struct buffer descriptions[RANKS] = {{0}};
    struct reader readers[RANKS];
    for (uint64_t rank = 0; rank < RANKS; rank++) {
        describe(&descriptions[rank], rank);
        readers[rank] = reader_of(descriptions[rank].data, descriptions[rank].size);
    }
    struct buffer index[2] = {{0}};
    struct layout layout = {0};
    REQUIRE(merge(readers, &index[0], &layout));
    encode_table(&index[1], &layout);
    layout_clear(&layout);
    offer_parts(offer, INDEX, index);
    offer_parts(offer, DESCRIPTIONS, descriptions);
}
