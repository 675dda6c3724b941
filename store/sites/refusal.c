#include "sites/refusal.h"

#include "history/terms.h"

/* More would not fit in a message. */
enum { MOST_SIDES = 3, MOST_NAMED = 3, LONGEST_ARGUMENTS = 400 };

void name_site(const struct tier *tier, size_t site, cairn_error *error) {
    error_append(error, "%s", tier->sites[site].address);
    if (tier_group(tier)->size > 1) error_append(error, " on rank %d", tier->sites[site].leader);
}

cairn_status refuse_different_stores(const struct tier *tier, size_t a, size_t b,
                                     cairn_error *error) {
    error_set(error, CAIRN_NOT_A_STORE, "the directories ");
    name_site(tier, a, error);
    error_append(error, " and ");
    name_site(tier, b, error);
    error_append(error, " belong to different stores");
    return CAIRN_NOT_A_STORE;
}

static bool is_on_one_host(const struct tier *tier) {
    bool same = true;
    for (size_t i = 1; i < tier->site_count; i++)
        same &= strcmp(tier->sites[i].host, tier->sites[0].host) == 0;
    return same;
}

static bool is_on_side(const struct site *site, const struct belief *belief,
                       const struct candidate *side) {
    bool is_on = false;
    for (size_t slot = 0; slot < CATALOG_SLOTS; slot++)
        is_on |= belief_find(belief, site->slots[slot].commit) == side;
    return is_on;
}

static void describe_side(const struct tier *tier, const struct belief *belief,
                          const struct candidate *side, cairn_error *error) {
    const struct version *head = catalog_head(&side->catalog);
    error_append(error, "%s in ", head != NULL ? version_text(head).text : "no version");
    size_t count = 0;
    for (const struct site *site = tier->sites; site < tier->sites + tier->site_count; site++) {
        if (!is_on_side(site, belief, side) || count++ >= MOST_NAMED) continue;
        error_append(error, "%s", count > 1 ? ", " : "");
        if (!is_on_one_host(tier)) error_append(error, "%s:", site->host);
        error_append(error, "%s", site->address);
    }
    if (count > MOST_NAMED) error_append(error, " and %zu more", count - MOST_NAMED);
    error_append(error, " (--keep id:%s)", id_text(tier->sites[side->site].id).text);
}

/* Append a space and one word of a shell command. */
static void append_quoted(const char *word, cairn_error *command) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+:=@,";
    if (word[strspn(word, plain)] == '\0') {
        error_append(command, " %s", word);
        return;
    }
    error_append(command, " '");
    for (const char *quote; (quote = strchr(word, '\'')) != NULL; word = quote + 1) {
        error_append(command, "%.*s'\\''", (int)(quote - word), word);
    }
    error_append(command, "%s'", word);
}

static void spell_for_one_host(const struct tier *tier, const char *keep, cairn_error *command) {
    error_append(command, "cairn repair");
    for (size_t i = 0; i < tier->site_count; i++) {
        if (i > 0) error_append(command, " --dir");
        append_quoted(tier->sites[i].address, command);
    }
    error_append(command, " --keep id:%s", keep);
}

/* One rank for each directory, on that directory's host. */
static void spell_for_many_hosts(const struct tier *tier, const char *keep, cairn_error *command) {
    bool same_address = true;
    error_append(command, "mpiexec -ppn 1 -hosts ");
    for (size_t i = 0; i < tier->site_count; i++) {
        error_append(command, "%s%s", i > 0 ? "," : "", tier->sites[i].host);
        same_address &= strcmp(tier->sites[i].address, tier->sites[0].address) == 0;
    }
    for (size_t i = 0; i < (same_address ? 1 : tier->site_count); i++) {
        error_append(command, "%s -n %zu cairn-mpi repair", i > 0 ? " :" : "",
                     same_address ? tier->site_count : 1);
        append_quoted(tier->sites[i].address, command);
        error_append(command, " --keep id:%s", keep);
    }
}

cairn_status refuse_fork(const struct tier *tier, const struct belief *belief,
                         const struct candidate *const *sides, size_t count, cairn_error *error) {
    const struct candidate *best = sides[0];
    for (size_t i = 1; i < count; i++) {
        if (catalog_outranks(&sides[i]->catalog, &best->catalog)) best = sides[i];
    }
    error_set(error, CAIRN_DIVERGED, "the directories hold histories that have diverged: ");
    describe_side(tier, belief, best, error);
    for (size_t i = 0, named = 1; i < count && named < MOST_SIDES; i++) {
        if (sides[i] == best) continue;
        named++;
        error_append(error, "; ");
        describe_side(tier, belief, sides[i], error);
    }
    struct id_text keep = id_text(tier->sites[best->site].id);
    cairn_error command = {0};
    (is_on_one_host(tier) ? spell_for_one_host : spell_for_many_hosts)(tier, keep.text, &command);
    error_append(error, "; to keep the first head, and the rest as branches, ");
    if (strlen(command.message) <= LONGEST_ARGUMENTS) {
        error_append(error, "run `%s`", command.message);
    } else {
        error_append(error, "start `cairn-mpi repair DIRECTORY --keep id:%s` as the job is started",
                     keep.text);
    }
    return CAIRN_DIVERGED;
}
