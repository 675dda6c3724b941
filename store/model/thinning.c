#include "model/thinning.h"

/* Whether the name is in the list, or continues one there after a dot. */
static bool is_named(const char *list, const char *name) {
    for (const char *item = list;; item++) {
        size_t length = strcspn(item, ",");
        if (strncmp(name, item, length) == 0 && (name[length] == '\0' || name[length] == '.'))
            return true;
        item += length;
        if (*item == '\0') return false;
    }
}

static void set_slots(struct layout *layout, const struct tensor *tensor, bool is_extra) {
    layout->has_extra_slots |= is_extra && tensor->shard_count > 0;
    for (size_t i = 0; i < tensor->shard_count; i++) {
        uint32_t *writers = tensor->shards[i].writers;
        for (size_t w = 0; w < tensor->shards[i].writer_count; w++)
            writers[w] = writers[w] % layout->ranks + (is_extra ? layout->ranks : 0);
    }
}

cairn_status thinning_divide(struct layout *layout, const char *thin_to, const struct rules *rules,
                             bool *names_any, cairn_error *error) {
    struct arena arena = {0};
    bool *stays = arena_new(&arena, bool, layout->count);
    *names_any = false;
    for (size_t t = 0; t < layout->count && thin_to != NULL && !arena.failed; t++) {
        const struct tensor *tensor = &layout->tensors[t];
        const char *canonical = rules_apply(rules, tensor->spec.name, &arena);
        if (is_named(thin_to, tensor->spec.name) ||
            (canonical != NULL && is_named(thin_to, canonical))) {
            stays[tensor->source] = *names_any = true;
        }
    }
    layout->has_extra_slots = false;
    for (size_t t = 0; t < layout->count && !arena.failed; t++) {
        if (layout->tensors[t].source == t)
            set_slots(layout, &layout->tensors[t], *names_any && !stays[t]);
    }
    cairn_status status = arena.failed ? fail_memory(error) : CAIRN_OK;
    arena_free(&arena);
    return status;
}

void table_thin(struct table *table, uint32_t ranks) {
    table->is_thinned = true;
    for (size_t slot = ranks; slot < table->slots; slot++) table->bundles[slot].count = 0;
}
