#include "history/lineage.h"

#include "base/digest.h"
#include "base/map.h"
#include "base/numbers.h"

uint64_t commit_id(uint64_t run, uint64_t generation) {
    return max_u64(digest_number((struct hash){run, 0}, generation).low, 1);
}

/* From the end, where the runs that are asked for mostly are. */
static struct commit_run *find_run(const struct catalog *catalog, uint64_t id) {
    for (size_t i = catalog->run_count; i > 0; i--) {
        if (catalog->runs[i - 1].id == id) return &catalog->runs[i - 1];
    }
    return NULL;
}

bool lineage_includes(const struct catalog *catalog, const struct catalog *other) {
    const struct commit_run *run = find_run(catalog, other->run);
    return run != NULL && run->last >= other->generation;
}

bool lineage_is_shared(const struct catalog *a, const struct catalog *b) {
    return (a->run_count > 0 && find_run(b, a->runs[0].id) != NULL) ||
           (b->run_count > 0 && find_run(a, b->runs[0].id) != NULL);
}

static bool make_room_for_runs(struct catalog *catalog, size_t more) {
    struct commit_run *runs =
        arena_extend(&catalog->arena, catalog->runs, catalog->run_count, more, sizeof *runs);
    if (runs != NULL) catalog->runs = runs;
    return runs != NULL;
}

void lineage_advance(struct catalog *catalog, uint64_t run, uint64_t generation) {
    struct commit_run *continued = run == catalog->run ? find_run(catalog, run) : NULL;
    catalog->run = run;
    catalog->generation = generation;
    if (continued != NULL) {
        continued->last = generation;
    } else if (make_room_for_runs(catalog, 1)) {
        catalog->runs[catalog->run_count++] = (struct commit_run){run, generation};
    }
}

void lineage_join(struct catalog *catalog, const struct catalog *other) {
    if (!make_room_for_runs(catalog, other->run_count)) return;
    catalog->forgotten_generations =
        max_u64(catalog->forgotten_generations, other->forgotten_generations);
    struct map places = {0};
    for (size_t i = 0; i < catalog->run_count && !catalog->arena.failed; i++) {
        catalog->arena.failed = !map_put(&places, &catalog->runs[i].id, sizeof(uint64_t), i);
    }
    for (const struct commit_run *run = other->runs; run < other->runs + other->run_count; run++) {
        size_t place = map_get(&places, &run->id, sizeof run->id);
        if (place == MAP_ABSENT) {
            catalog->runs[catalog->run_count++] = *run;
        } else {
            catalog->runs[place].last = max_u64(catalog->runs[place].last, run->last);
        }
    }
    map_free(&places);
}

static bool is_newer(const struct candidate *a, const struct candidate *b) {
    if (b == NULL) return true;
    uint64_t generation = a->catalog.generation;
    return generation != b->catalog.generation ? generation > b->catalog.generation
                                               : a->catalog.run > b->catalog.run;
}

const struct candidate *lineage_newest(const struct candidate *candidates, size_t count) {
    const struct candidate *newest = NULL;
    for (size_t i = 0; i < count; i++) {
        if (is_newer(&candidates[i], newest)) newest = &candidates[i];
    }
    return newest;
}

const struct candidate *lineage_foreign(const struct candidate *candidates, size_t count) {
    const struct candidate *newest = lineage_newest(candidates, count);
    for (size_t i = 0; i < count; i++) {
        const struct catalog *catalog = &candidates[i].catalog;
        if (catalog->generation > 0 && !hash_equal(catalog->store, newest->catalog.store))
            return &candidates[i];
    }
    return NULL;
}

static bool includes_all_confirmed(const struct catalog *catalog,
                                   const struct candidate *candidates, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (candidates[i].confirmed && !lineage_includes(catalog, &candidates[i].catalog))
            return false;
    }
    return true;
}

/* The newest candidate that includes `base` or, if that is NULL, every confirmed one. */
static const struct candidate *newest_including(const struct catalog *base,
                                                const struct candidate *candidates, size_t count) {
    const struct candidate *newest = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct catalog *catalog = &candidates[i].catalog;
        bool includes = base != NULL ? lineage_includes(catalog, base)
                                     : includes_all_confirmed(catalog, candidates, count);
        if (includes && is_newer(&candidates[i], newest)) newest = &candidates[i];
    }
    return newest;
}

size_t lineage_tips(const struct candidate *candidates, size_t count,
                    const struct candidate **tips) {
    if (count == 0) return 0;
    tips[0] = newest_including(NULL, candidates, count);
    if (tips[0] != NULL) return 1;
    size_t found = 0;
    for (const struct candidate *each = candidates; each < candidates + count; each++) {
        const struct candidate *tip =
            each->confirmed ? newest_including(&each->catalog, candidates, count) : NULL;
        for (size_t j = 0; j < found && tip != NULL; j++) {
            if (tips[j] == tip) tip = NULL;
        }
        if (tip != NULL) tips[found++] = tip;
    }
    return found;
}
