/* A verb is a subcommand, such as `log`. An operand is one of its positional arguments. */
#ifndef CAIRN_CLI_VERB_H
#define CAIRN_CLI_VERB_H

#include "arguments.h"

#define OPTIONS(...) ((const enum option[]){__VA_ARGS__, END_OF_OPTIONS})

struct verb {
    const char *name;
    const char *operands[MAX_OPERANDS]; /* In brackets if optional. */
    const enum option *options;         /* Ends with END_OF_OPTIONS. */
    enum option required;
    const char *summary;
    const char *details;
    const char *activity; /* The label of its progress line, such as "importing". */
    bool open_ended;      /* See struct progress. */
    /* Whether the verb may create a store, given these arguments. NULL means never. */
    bool (*creates)(const struct arguments *arguments);
    /* Optional. Returns what is wrong with this combination of options, or NULL. */
    const char *(*check)(const struct arguments *arguments);
    /* Runs on every rank. Only rank 0's output is seen. */
    cairn_status (*run)(cairn_store *store, const struct arguments *arguments, cairn_error *error);
};

/* All verbs, in the order of the help. Ends with NULL. */
extern const struct verb *const verbs[];

extern const struct verb import_verb, export_verb, log_verb, show_verb, status_verb, diff_verb,
    rollback_verb, tag_verb, untag_verb, note_verb, metrics_verb, prune_verb, drop_verb, rules_verb,
    verify_verb, repair_verb, drain_verb, archive_verb;

#endif
