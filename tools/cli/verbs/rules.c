/* rules: print, replace or try the store's rewrite table. */
#include <stdlib.h>
#include <string.h>

#include "json.h"
#include "safetensors/failure.h"
#include "text.h"
#include "verb.h"

/* `text` has room for CAIRN_MAX_TEXT bytes and a NUL. */
static cairn_status read_rules(const char *path, char *text, cairn_error *error) {
    FILE *file = fopen(path, "re");
    if (file == NULL) return system_failure(error, "cannot read %s", path);
    size_t length = fread(text, 1, CAIRN_MAX_TEXT, file);
    text[length] = '\0';
    cairn_status status = CAIRN_OK;
    if (ferror(file)) {
        status = system_failure(error, "cannot read %s", path);
    } else if (strlen(text) < length) {
        status =
            failure(error, CAIRN_INVALID, "%s is UTF-16 or binary; save it as UTF-8 text", path);
    } else if (fgetc(file) != EOF) {
        status =
            failure(error, CAIRN_INVALID, "%s is over the limit of %d bytes", path, CAIRN_MAX_TEXT);
    }
    fclose(file);
    return status;
}

static cairn_status set_rules(cairn_store *store, const char *path, cairn_error *error) {
    char *text = must(malloc(CAIRN_MAX_TEXT + 1));
    cairn_status status = cairn_agree(store, read_rules(path, text, error), error);
    if (status == CAIRN_OK) {
        status = cairn_set_rules(store, text, error);
        if (status != CAIRN_OK && error->cause == CAIRN_CAUSE_BAD_RULES)
            failure_prefix(error, "%s: ", path);
    }
    free(text);
    return status;
}

/* Print the rules in the syntax that --set reads. */
static void print_rules(const char *rules) {
    char *copy = must(strdup(rules));
    for (char *tab = copy; (tab = strchr(tab, '\t')) != NULL;) *tab = ' ';
    char *rest = NULL;
    for (char *line = strtok_r(copy, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest))
        say("%s", line);
    free(copy);
}

/* Add the canonical name to the JSON `names` or, if that is NULL, print it. */
static cairn_status try_names(cairn_store *store, const struct arguments *arguments, json_t *names,
                              cairn_error *error) {
    for (const struct setting *name = setting_of(arguments, OPT_TRY); name != NULL;
         name = setting_after(arguments, name)) {
        char *canonical = NULL;
        cairn_status status = cairn_canonical_name(store, name->text, NULL, &canonical, error);
        if (status != CAIRN_OK) return status;
        if (names != NULL) {
            json_put(names, name->text, json_of_text(canonical));
        } else {
            say("%s", canonical);
        }
        cairn_free(canonical);
    }
    return CAIRN_OK;
}

static cairn_status print_json(cairn_store *store, const struct arguments *arguments,
                               const char *rules, cairn_error *error) {
    json_t *names = must(json_object());
    json_t *object = json_object();
    json_put(object, "rules", json_of_text(rules));
    json_put(object, "canonical", names);
    cairn_status status = try_names(store, arguments, names, error);
    if (status == CAIRN_OK) json_print(json_incref(object));
    json_decref(object);
    return status;
}

static cairn_status run_rules(cairn_store *store, const struct arguments *arguments,
                              cairn_error *error) {
    cairn_status status = CAIRN_OK;
    if (has(arguments, OPT_SET)) status = set_rules(store, text_of(arguments, OPT_SET), error);
    if (has(arguments, OPT_RESET)) status = cairn_set_rules(store, NULL, error);
    cairn_store_info *info = NULL;
    if (status == CAIRN_OK) status = cairn_describe(store, &info, error);
    if (status != CAIRN_OK) return status;
    if (info->rules[strspn(info->rules, " \t\r\n")] == '\0' && info->rank == 0) {
        warn_user("there are no rules, so names match only as saved; --reset restores the default");
    }
    if (has(arguments, OPT_JSON)) {
        status = print_json(store, arguments, info->rules, error);
    } else if (has(arguments, OPT_TRY)) {
        status = try_names(store, arguments, NULL, error);
    } else {
        print_rules(info->rules);
    }
    cairn_free(info);
    return status;
}

static bool sets_rules(const struct arguments *arguments) {
    return has(arguments, OPT_SET);
}

static const char *check_rules(const struct arguments *arguments) {
    return sets_rules(arguments) && has(arguments, OPT_RESET) ? "--set does not go with --reset"
                                                              : NULL;
}

const struct verb rules_verb = {
    .name = "rules",
    .operands = {"STORE"},
    .options = OPTIONS(OPT_SET, OPT_RESET, OPT_TRY, OPT_JSON),
    .summary = "print, replace or try the rules that match names",
    .details =
        "Print the rewrite table through which saved and wanted names are matched. A rule is "
        "a line, either \"drop PART\" or \"prefix OLD NEW\", and matches whole dot-separated "
        "parts. Rules never change stored data.",
    .creates = sets_rules,
    .check = check_rules,
    .run = run_rules,
};
