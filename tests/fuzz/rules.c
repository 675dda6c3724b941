/* A rewrite table, a NUL, and a name to pass through it. */
#include "model/rules.h"

#include <stdlib.h>

#include "fuzz/fuzz.h"

static void apply(const struct rules *rules, const char *name, size_t table_size) {
    struct arena arena = {0};
    struct rules usual = {0};
    cairn_error error;
    REQUIRE(rules_parse(&usual, default_rules, &error) == CAIRN_OK);

    /* One prefix at most is replaced, once. */
    const char *canonical = rules_apply(rules, name, &arena);
    REQUIRE(strlen(canonical) <= strlen(name) + table_size);
    REQUIRE(strlen(rules_rename(rules, &usual, name, &arena)) <= strlen(name) + table_size);
    if (rules->prefixes.size == 0) {
        const char *last_part = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
        REQUIRE(strcmp(canonical + strlen(canonical) - strlen(last_part), last_part) == 0);
        REQUIRE(strcmp(rules_apply(rules, canonical, &arena), canonical) == 0);
    }
    rules_clear(&usual);
    arena_free(&arena);
}

bool fuzz_one(const uint8_t *data, size_t size) {
    char *text = fuzz_text(data, size);
    size_t table_size = strlen(text);
    struct rules rules = {0};
    cairn_error error;
    bool accepted = fuzz_accepted(rules_parse(&rules, text, &error), CAIRN_INVALID, &error);
    if (accepted && table_size < size) apply(&rules, text + table_size + 1, table_size);
    rules_clear(&rules);
    free(text);
    return accepted;
}

static void offer_table(fuzz_offer *offer, const char *table, const char *name) {
    struct buffer input = {0};
    put_bytes(&input, table, strlen(table) + 1);
    put_bytes(&input, name, strlen(name));
    offer_buffer(offer, &input);
}

void fuzz_seeds(fuzz_offer *offer) {
    offer_table(offer, default_rules, "module._orig_mod.layers.0.module");
    offer_table(offer, "drop x # why\r\n\n\tprefix a.b c\nprefix a .\nprefix . top", "a.x.b.w");
}
