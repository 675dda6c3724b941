/* A verb of the program: its usage, and its work on an open store. */
#ifndef CAIRN_CLI_VERB_H
#define CAIRN_CLI_VERB_H

#include "arguments.h"

#define OPTIONS(...) ((const enum option[]){__VA_ARGS__, END_OF_OPTIONS})

struct verb {
    const char *name;
    const char *operands[MAX_OPERANDS]; /* In brackets if optional. */
    const enum option *options;         /* Up to END_OF_OPTIONS. */
    enum option required;
    const char *summary;
    const char *details;
    const char *activity; /* The word beside its progress. */
    bool open_ended;      /* See struct progress. */
    /* Whether these arguments may begin a new store. NULL: never. */
    bool (*creates)(const struct arguments *arguments);
    /* What is wrong with this mixture of options, or NULL. May itself be NULL. */
    const char *(*check)(const struct arguments *arguments);
    /* Runs on every rank. Only rank 0's output is seen. */
    cairn_status (*run)(cairn_store *store, const struct arguments *arguments, cairn_error *error);
};

/* In the order of the help, up to NULL. */
extern const struct verb *const verbs[];

extern const struct verb import_verb, export_verb, log_verb, show_verb, status_verb, diff_verb,
    rollback_verb, tag_verb, untag_verb, note_verb, prune_verb, rules_verb, verify_verb,
    repair_verb, archive_verb;

#endif
