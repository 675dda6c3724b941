#include "history/terms.h"

#include "base/numbers.h"

struct position catalog_position(const struct catalog *catalog) {
    if (catalog->term_count == 0) return (struct position){0};
    const struct term *last = &catalog->terms[catalog->term_count - 1];
    return (struct position){last->id, last->moves};
}

static uint64_t chain_length(const struct catalog *catalog) {
    return catalog->forgotten_terms + catalog->term_count;
}

/* The term at that place of the chain, from 0. NULL if there is none, or it is forgotten. */
static const struct term *term_at(const struct catalog *catalog, uint64_t place) {
    bool is_known = place >= catalog->forgotten_terms && place < chain_length(catalog);
    return is_known ? &catalog->terms[place - catalog->forgotten_terms] : NULL;
}

bool catalog_follows(const struct catalog *catalog, const struct catalog *other) {
    if (chain_length(other) <= catalog->forgotten_terms) return true;
    const struct term *same_place = term_at(catalog, chain_length(other) - 1);
    struct position position = catalog_position(other);
    return same_place != NULL && same_place->id == position.term &&
           same_place->moves >= position.moves;
}

static bool rolled_back_since_parting(const struct catalog *catalog, const struct catalog *other) {
    for (uint64_t place = max_u64(catalog->forgotten_terms, other->forgotten_terms);
         place < chain_length(catalog); place++) {
        const struct term *ours = term_at(catalog, place);
        const struct term *theirs = term_at(other, place);
        if (ours->is_rollback && (theirs == NULL || theirs->id != ours->id)) return true;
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
