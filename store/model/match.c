#include "model/match.h"

#include "base/numbers.h"

struct spelling {
    const char *canonical;
    const char *name;  /* After renames. */
    const char *given; /* Before renames. */
    size_t index;
};

/* The spellings that share one canonical name. */
struct name_group {
    const struct spelling *members;
    size_t count;
};

static int compare_spellings(const void *left, const void *right) {
    const struct spelling *a = left;
    const struct spelling *b = right;
    int order = strcmp(a->canonical, b->canonical);
    return order != 0 ? order : strcmp(a->name, b->name);
}

static struct spelling spelling_of(struct naming naming, const char *given, size_t index,
                                   struct arena *arena) {
    struct spelling spelling = {.name = given, .given = given, .index = index};
    if (naming.renames != NULL) {
        spelling.name = rules_rename(naming.renames, naming.table, given, arena);
    }
    if (spelling.name != NULL) spelling.canonical = rules_apply(naming.table, spelling.name, arena);
    if (spelling.canonical == NULL) arena->failed = true;
    return spelling;
}

/* Return the spellings of `canonical`, which may be none, from a sorted array. Moves `*at` past
 * them. */
static struct name_group take_group(const struct spelling **at, const struct spelling *end,
                                    const char *canonical) {
    while (*at < end && strcmp((*at)->canonical, canonical) < 0) ++*at;
    struct name_group group = {.members = *at};
    for (; *at < end && strcmp((*at)->canonical, canonical) == 0; ++*at) group.count++;
    return group;
}

static bool groups_match(struct name_group saved, struct name_group wanted) {
    if (saved.count != wanted.count) return false;
    for (size_t i = 0; saved.count > 1 && i < saved.count; i++) {
        if (strcmp(saved.members[i].name, wanted.members[i].name) != 0) return false;
    }
    return true;
}

static void append_names(struct name_group group, cairn_error *error) {
    for (size_t i = 0; i < group.count; i++) {
        error_append(error, "%s\"%s\"", i > 0 ? ", " : "", group.members[i].given);
    }
}

static cairn_status fail_ambiguous(struct name_group saved, struct name_group wanted,
                                   cairn_error *error) {
    error_set(error, CAIRN_MISMATCH, "\"%s\" is ambiguous: wanted as ", saved.members->canonical);
    append_names(wanted, error);
    error_append(error, " and saved as ");
    append_names(saved, error);
    error_append(error, "; load with renames, or with exact names");
    return CAIRN_MISMATCH;
}

static cairn_status match_sorted(const struct layout *layout, const struct spelling *saved,
                                 const struct spelling *wanted, size_t count,
                                 const struct tensor **matches, cairn_error *error) {
    const struct spelling *saved_end = saved + layout->count;
    const struct spelling *wanted_end = wanted + count;
    while (wanted < wanted_end) {
        const char *canonical = wanted->canonical;
        struct name_group wanted_group = take_group(&wanted, wanted_end, canonical);
        struct name_group saved_group = take_group(&saved, saved_end, canonical);
        if (saved_group.count > 0 && !groups_match(saved_group, wanted_group)) {
            return fail_ambiguous(saved_group, wanted_group, error);
        }
        for (size_t i = 0; i < wanted_group.count; i++) {
            matches[wanted_group.members[i].index] =
                saved_group.count > 0 ? &layout->tensors[saved_group.members[i].index] : NULL;
        }
    }
    return CAIRN_OK;
}

cairn_status match_names(const struct layout *layout, struct naming naming,
                         const char *const *wanted, size_t count, const struct tensor **matches,
                         cairn_error *error) {
    struct arena arena = {0};
    struct spelling *saved_spellings = arena_new(&arena, struct spelling, layout->count);
    struct spelling *wanted_spellings = arena_new(&arena, struct spelling, count);
    for (size_t i = 0; i < layout->count && !arena.failed; i++) {
        saved_spellings[i] = spelling_of(naming, layout->tensors[i].spec.name, i, &arena);
    }
    naming.renames = NULL;
    for (size_t i = 0; i < count && !arena.failed; i++) {
        wanted_spellings[i] = spelling_of(naming, wanted[i], i, &arena);
    }
    cairn_status status = arena.failed ? fail_memory(error) : CAIRN_OK;
    if (status == CAIRN_OK) {
        sort(saved_spellings, layout->count, sizeof *saved_spellings, compare_spellings);
        sort(wanted_spellings, count, sizeof *wanted_spellings, compare_spellings);
        status = match_sorted(layout, saved_spellings, wanted_spellings, count, matches, error);
    }
    arena_free(&arena);
    return status;
}

cairn_status match_one(const struct layout *layout, const struct rules *table, const char *name,
                       const struct tensor **match, cairn_error *error) {
    *match = layout_find(layout, name);
    if (*match != NULL) return CAIRN_OK;
    return match_names(layout, (struct naming){.table = table}, &name, 1, match, error);
}

/* The Levenshtein distance between the ends of two names, which is where tensor names differ
 * most. */
static size_t edit_distance(const char *a, const char *b) {
    enum { COMPARED = 96 };
    size_t a_length = min_u64(strlen(a), COMPARED);
    size_t b_length = min_u64(strlen(b), COMPARED);
    a += strlen(a) - a_length;
    b += strlen(b) - b_length;
    size_t row[COMPARED + 1];
    for (size_t j = 0; j <= b_length; j++) row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t replaced = diagonal + (a[i - 1] != b[j - 1]);
            diagonal = row[j];
            row[j] = min_u64(replaced, min_u64(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

/* Whether one name is the other with a prefix added. That is the most common mistake, so it counts
 * as the closest match however long the prefix is. */
static bool differs_by_prefix(const char *a, const char *b) {
    const char *longer = strlen(a) > strlen(b) ? a : b;
    const char *shorter = longer == a ? b : a;
    const char *tail = longer + strlen(longer) - strlen(shorter);
    return tail > longer && tail[-1] == '.' && strcmp(tail, shorter) == 0;
}

void match_suggest(const struct layout *layout, const struct rules *table, const char *name,
                   cairn_error *error) {
    struct arena arena = {0};
    const char *wanted = rules_apply(table, name, &arena);
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; wanted != NULL && i < layout->count; i++) {
        const char *saved = rules_apply(table, layout->tensors[i].spec.name, &arena);
        if (saved == NULL) break;
        size_t distance = differs_by_prefix(wanted, saved) ? 0 : edit_distance(wanted, saved);
        if (distance < least) {
            least = distance;
            nearest = layout->tensors[i].spec.name;
        }
    }
    if (nearest != NULL) error_append(error, "; the nearest is \"%s\"", nearest);
    if (least == 0)
        error_append(error, ", so nest the state as it was saved, or rename the prefix");
    arena_free(&arena);
}
