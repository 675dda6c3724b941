#include "operations/names.h"

#include "base/result.h"

cairn_status canonical_name(cairn_store *store, const char *name, const cairn_load_options *options,
                            char **canonical, cairn_error *error) {
    struct rules renames = {0};
    const struct rules no_rules = {0};
    const struct rules *table = &no_rules;
    cairn_status status = options->exact ? CAIRN_OK : tier_rules(store->nodes, &table, error);
    if (status == CAIRN_OK && options->renames != NULL) {
        status = rules_parse(&renames, options->renames, error);
    }
    if (status == CAIRN_OK) {
        name = rules_rename(&renames, table, name, &renames.arena);
        if (name != NULL) name = rules_apply(table, name, &renames.arena);
        if (name != NULL) *canonical = result_new(strlen(name) + 1);
        if (name != NULL && *canonical != NULL) memcpy(*canonical, name, strlen(name) + 1);
        status = result_status(*canonical, error);
    }
    rules_clear(&renames);
    return status;
}
