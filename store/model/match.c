#include "model/match.h"

#include "base/numbers.h"

struct spelling {
    const char *canonical;
    const char *name;  /* After renames. */
    const char *given; /* Before. */
    size_t index;
};

/* Spellings that share a canonical name. */
struct family {
    const struct spelling *members;
    size_t count;
};

static int compare_spellings(const void *left, const void *right) {
    const struct spelling *a = left;
    const struct spelling *b = right;
    int order = strcmp(a->canonical, b->canonical);
    return order != 0 ? order : strcmp(a->name, b->name);
}

static struct spelling spell(struct naming naming, const char *given, size_t index,
                             struct arena *arena) {
    struct spelling spelling = {.name = given, .given = given, .index = index};
    if (naming.renames != NULL) {
        spelling.name = rules_rename(naming.renames, naming.table, given, arena);
    }
    if (spelling.name != NULL) spelling.canonical = rules_apply(naming.table, spelling.name, arena);
    if (spelling.canonical == NULL) arena->failed = true;
    return spelling;
}

/* Skip to, and past, the family of `canonical` in sorted spellings. It may be empty. */
static struct family take_family(const struct spelling **at, const struct spelling *end,
                                 const char *canonical) {
    while (*at < end && strcmp((*at)->canonical, canonical) < 0) ++*at;
    struct family family = {.members = *at};
    for (; *at < end && strcmp((*at)->canonical, canonical) == 0; ++*at) family.count++;
    return family;
}

static bool families_match(struct family saved, struct family wanted) {
    if (saved.count != wanted.count) return false;
    for (size_t i = 0; saved.count > 1 && i < saved.count; i++) {
        if (strcmp(saved.members[i].name, wanted.members[i].name) != 0) return false;
    }
    return true;
}

static void list_family(struct family family, cairn_error *error) {
    for (size_t i = 0; i < family.count; i++) {
        error_append(error, "%s\"%s\"", i > 0 ? ", " : "", family.members[i].given);
    }
}

static cairn_status refuse(struct family saved, struct family wanted, cairn_error *error) {
    error_set(error, CAIRN_MISMATCH, "\"%s\" is ambiguous: wanted as ", saved.members->canonical);
    list_family(wanted, error);
    error_append(error, " and saved as ");
    list_family(saved, error);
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
        struct family asking = take_family(&wanted, wanted_end, canonical);
        struct family offered = take_family(&saved, saved_end, canonical);
        if (offered.count > 0 && !families_match(offered, asking)) {
            return refuse(offered, asking, error);
        }
        for (size_t i = 0; i < asking.count; i++) {
            matches[asking.members[i].index] =
                offered.count > 0 ? &layout->tensors[offered.members[i].index] : NULL;
        }
    }
    return CAIRN_OK;
}

cairn_status match_names(const struct layout *layout, struct naming naming,
                         const char *const *wanted, size_t count, const struct tensor **matches,
                         cairn_error *error) {
    struct arena arena = {0};
    struct spelling *offered = arena_new(&arena, struct spelling, layout->count);
    struct spelling *asking = arena_new(&arena, struct spelling, count);
    for (size_t i = 0; i < layout->count && !arena.failed; i++) {
        offered[i] = spell(naming, layout->tensors[i].spec.name, i, &arena);
    }
    naming.renames = NULL;
    for (size_t i = 0; i < count && !arena.failed; i++) {
        asking[i] = spell(naming, wanted[i], i, &arena);
    }
    cairn_status status = arena.failed ? fail_memory(error) : CAIRN_OK;
    if (status == CAIRN_OK) {
        sort(offered, layout->count, sizeof *offered, compare_spellings);
        sort(asking, count, sizeof *asking, compare_spellings);
        status = match_sorted(layout, offered, asking, count, matches, error);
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

/* Levenshtein's, over the ends of the two names: that is where they tell tensors apart. */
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

/* Whether one name is the other behind a prefix: the usual mistake, however long the prefix. */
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
