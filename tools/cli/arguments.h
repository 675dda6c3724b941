/* The parsed command line. An option is a flag that the program knows, a setting is one use of an
 * option with its value, and an operand is a positional argument. */
#ifndef CAIRN_CLI_ARGUMENTS_H
#define CAIRN_CLI_ARGUMENTS_H

#include "cairn.h"

enum option {
    END_OF_OPTIONS,
    /* Options that every verb accepts. */
    OPT_ARCHIVE,
    OPT_DIR,
    OPT_DOMAIN,
    OPT_TIMEOUT,
    OPT_HELP,
    /* Options that only the verbs that list them accept. */
    OPT_ABOVE,
    OPT_ALL,
    OPT_BELOW,
    OPT_BRANCH,
    OPT_CANONICAL,
    OPT_CAST,
    OPT_CHECK,
    OPT_COMPRESS,
    OPT_COPIES,
    OPT_DELTA,
    OPT_DETACHED,
    OPT_DRY_RUN,
    OPT_FIRST_BAD,
    OPT_FOLLOW,
    OPT_FROM,
    OPT_ITERATION,
    OPT_JSON,
    OPT_KEEP,
    OPT_KEEP_ALL,
    OPT_KEEP_BEST,
    OPT_KEEP_EVERY,
    OPT_KEEP_FULL,
    OPT_KEEP_LAST,
    OPT_LEAVING,
    OPT_LIMIT,
    OPT_MAX_AGE,
    OPT_MAX_FILE_SIZE,
    OPT_MAX_LAG,
    OPT_MEASURE,
    OPT_METRIC_FILTER,
    OPT_METRIC_VALUE,
    OPT_MOVE,
    OPT_NEW_ROOT,
    OPT_NOTE,
    OPT_ONLY,
    OPT_OUTPUT_DIRECTORY,
    OPT_OUTPUT_FILE,
    OPT_PARTIAL,
    OPT_PLOT,
    OPT_PREFIX,
    OPT_PROGRESS,
    OPT_REMEMBER,
    OPT_RESET,
    OPT_SET,
    OPT_SKIP,
    OPT_TAG,
    OPT_TENSOR,
    OPT_THIN_TO,
    OPT_TO,
    OPT_TRY,
    OPT_UNCHANGED,
    OPT_UNDER,
    OPT_WAIT,
    OPTION_COUNT
};

/* One use of an option. Its kind decides which fields are set. */
struct setting {
    enum option option;
    char *text;
    uint64_t count;
    double number;
};

struct option_spec {
    const char *name;
    const char *placeholder; /* NULL for a flag. */
    /* Fills the setting from its text. Returns NULL, or what was expected instead. */
    const char *(*parse)(struct setting *setting);
    const char *help;
    char letter;
    bool repeats;
};

extern const struct option_spec option_specs[OPTION_COUNT];
extern const enum option common_options[];

enum { MAX_OPERANDS = 3 };

struct arguments {
    const struct verb *verb;            /* NULL if none was recognised. */
    const char *operands[MAX_OPERANDS]; /* The first is the store. NULL where left out. */
    struct setting *settings;
    size_t count;
    int (*least)(int number); /* The minimum over all ranks, for verbs that divide their work. */
    bool wants_help;
    bool wants_version;
    char problem[512]; /* Empty unless the usage is wrong. */
};

void arguments_parse(int argc, char **argv, struct arguments *arguments);
void arguments_free(struct arguments *arguments);

/* The first use of an option, or the one that follows `previous`. NULL if there is none. */
const struct setting *setting_of(const struct arguments *arguments, enum option option);
const struct setting *setting_after(const struct arguments *arguments,
                                    const struct setting *previous);

bool has(const struct arguments *arguments, enum option option);
const char *text_of(const struct arguments *arguments, enum option option); /* Or NULL. */
uint64_t count_of(const struct arguments *arguments, enum option option, uint64_t otherwise);

/* The values of every use of an option. The caller frees `items`. */
cairn_names texts_of(const struct arguments *arguments, enum option option);
/* Those of --metric NAME=VALUE. The caller frees the result. */
cairn_metric *metrics_of(const struct arguments *arguments, size_t *count);

#endif
