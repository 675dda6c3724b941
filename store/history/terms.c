#include "history/terms.h"

struct position catalog_position(const struct catalog *catalog) {
    if (catalog->term_count == 0) return (struct position){0};
    const struct term *last = &catalog->terms[catalog->term_count - 1];
    return (struct position){last->id, last->moves};
}

bool catalog_follows(const struct catalog *catalog, const struct catalog *other) {
    if (other->term_count == 0) return true;
    if (catalog->term_count < other->term_count) return false;
    const struct term *same_place = &catalog->terms[other->term_count - 1];
    struct position position = catalog_position(other);
    return same_place->id == position.term && same_place->moves >= position.moves;
}

static bool rolled_back_since_parting(const struct catalog *catalog, const struct catalog *other) {
    for (size_t i = 0; i < catalog->term_count; i++) {
        bool is_shared = i < other->term_count && other->terms[i].id == catalog->terms[i].id;
        if (!is_shared && catalog->terms[i].is_rollback) return true;
    }
    return false;
}

static uint64_t head_iteration(const struct catalog *catalog) {
    return catalog->head != 0 ? catalog_head(catalog)->iteration : 0;
}

bool catalog_outranks(const struct catalog *a, const struct catalog *b) {
    if (catalog_follows(a, b) != catalog_follows(b, a)) return catalog_follows(a, b);
    bool a_rolled_back = rolled_back_since_parting(a, b);
    if (a_rolled_back != rolled_back_since_parting(b, a)) return a_rolled_back;
    if (head_iteration(a) != head_iteration(b)) return head_iteration(a) > head_iteration(b);
    return a->generation != b->generation ? a->generation > b->generation : a->run > b->run;
}

void catalog_begin_term(struct catalog *catalog, uint64_t id, bool is_rollback) {
    struct term *terms =
        arena_extend(&catalog->arena, catalog->terms, catalog->term_count, 1, sizeof *terms);
    if (terms == NULL) return;
    terms[catalog->term_count++] = (struct term){.id = id, .is_rollback = is_rollback};
    catalog->terms = terms;
}

void catalog_move_head(struct catalog *catalog, uint64_t number) {
    catalog->head = number;
    if (catalog->term_count > 0) catalog->terms[catalog->term_count - 1].moves++;
}
