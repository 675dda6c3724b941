/* Implements the table of options that arguments.h declares, with a parser for each kind of
 * value. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "arguments.h"
#include "safetensors/safetensors.h"

#define SPACES " \t\r\n"

static bool is_blank(const char *text) {
    return text[strspn(text, SPACES)] == '\0';
}

/* Parse an unsigned number, and return the text after it, or NULL. strtoull() alone would accept
 * "-1" as a large number. */
static char *read_count(char *text, uint64_t *count) {
    text += strspn(text, SPACES);
    if (!isdigit((unsigned char)*text)) return NULL;
    errno = 0;
    *count = strtoull(text, &text, 10);
    return errno == 0 ? text : NULL;
}

static const char *read_number(const char *text, double *number) {
    char *rest = NULL;
    errno = 0;
    *number = strtod(text, &rest);
    if (rest != text && is_blank(rest) && !(errno == ERANGE && isinf(*number))) return NULL;
    if (strchr(text, ',') != NULL) return "a number with a decimal point and no comma";
    return "a number such as 0.25, 1e-3 or nan";
}

static const char *parse_output(struct setting *setting) {
    return strcmp(setting->text, "-") == 0 ? "a path, since it cannot be a stream" : NULL;
}

static const char *parse_count(struct setting *setting) {
    const char *rest = read_count(setting->text, &setting->count);
    return rest != NULL && is_blank(rest) ? NULL : "a whole number below 2^64, in digits alone";
}

static const char *parse_positive(struct setting *setting) {
    return parse_count(setting) == NULL && setting->count > 0 ? NULL : "a whole number, 1 or more";
}

static const char *parse_copies(struct setting *setting) {
    bool fits = parse_positive(setting) == NULL && setting->count <= UINT16_MAX;
    return fits ? NULL : "a number of directories, 1 or more";
}

static const char *parse_bound(struct setting *setting) {
    const char *expected = read_number(setting->text, &setting->number);
    return expected == NULL && isnan(setting->number) ? "a number other than nan" : expected;
}

static const char *parse_seconds(struct setting *setting) {
    bool valid = read_number(setting->text, &setting->number) == NULL && setting->number > 0;
    return valid && isfinite(setting->number) ? NULL : "a number of seconds, above 0";
}

static const char *parse_size(struct setting *setting) {
    static const char prefixes[] = "kmgt";
    const char *expected = "a size such as 500MB or 4GiB";
    char *unit = NULL;
    double size = strtod(setting->text, &unit);
    unit += strspn(unit, SPACES);
    const char *prefix = *unit != '\0' ? strchr(prefixes, *unit | 0x20) : NULL;
    if (prefix != NULL) {
        bool binary = (unit[1] | 0x20) == 'i';
        size *= pow(binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
        unit += 1 + binary;
    }
    if ((*unit | 0x20) == 'b') unit++;
    if (!is_blank(unit) || !(size >= 1 && size < 1e19)) return expected;
    setting->count = (uint64_t)round(size);
    return NULL;
}

static const char *parse_float_type(struct setting *setting) {
    setting->count = safetensors_float_named(setting->text);
    return setting->count != 0 ? NULL : "bf16, f16, f32 or f64";
}

/* Parses NAME=NUMBER, and leaves NAME in the setting's text. */
static const char *parse_metric(struct setting *setting) {
    char *name = setting->text + strspn(setting->text, SPACES);
    char *end = strrchr(name, '=');
    if (end == NULL || end == name) return "NAME=VALUE";
    const char *expected = read_number(end + 1, &setting->number);
    if (expected != NULL) return expected;
    while (strchr(SPACES, end[-1]) != NULL) end--;
    *end = '\0';
    setting->text = name;
    return NULL;
}

/* Parses COUNT:SELECTOR, and leaves SELECTOR in the setting's text. */
static const char *parse_best(struct setting *setting) {
    char *rest = read_count(setting->text, &setting->count);
    size_t length = strlen(":min:");
    if (rest == NULL || setting->count == 0 ||
        (strncmp(rest, ":min:", length) != 0 && strncmp(rest, ":max:", length) != 0) ||
        is_blank(rest + length)) {
        return "N:min:METRIC or N:max:METRIC, such as 3:min:loss";
    }
    setting->text = rest + 1;
    return NULL;
}

const enum option common_options[] = {OPT_ARCHIVE, OPT_DIR,  OPT_DOMAIN,
                                      OPT_TIMEOUT, OPT_HELP, END_OF_OPTIONS};

const struct option_spec option_specs[OPTION_COUNT] = {
    [OPT_ARCHIVE] = {"archive", "DIRECTORY",
                     .help = "the store's archive, to read and change both"},
    [OPT_DIR] = {"dir", "DIRECTORY", .help = "a further directory of the store; may be repeated",
                 .repeats = true},
    [OPT_DOMAIN] = {"domain", "NAME", .help = "what fails with this rank (default: its host)"},
    [OPT_TIMEOUT] = {"timeout", "SECONDS", parse_seconds,
                     .help = "how long to wait for another rank (default: 1800)"},
    [OPT_HELP] = {"help", .help = "show this help", .letter = 'h'},

    [OPT_ABOVE] = {"above", "NUMBER", parse_bound, .help = "only where --metric is above this"},
    [OPT_ALL] = {"all", .help = "every branch, not only the head's line"},
    [OPT_BELOW] = {"below", "NUMBER", parse_bound, .help = "only where --metric is below this"},
    [OPT_BRANCH] = {"branch", .help = "the whole branch that the version is on"},
    [OPT_CANONICAL] = {"canonical", .help = "write names as the store's rules rewrite them"},
    [OPT_CAST] = {"cast", "DTYPE", parse_float_type,
                  .help = "convert floats to bf16, f16, f32 or f64"},
    [OPT_CHECK] = {"check", .help = "exit with 1 if the store needs attention"},
    [OPT_COMPRESS] = {"compress", .help = "compress the chunks, losslessly"},
    [OPT_COPIES] = {"copies", "N", parse_copies,
                    .help = "directories that hold each segment (default: 1 or 2)"},
    [OPT_DELTA] = {"delta", .help = "store lossless differences from the head"},
    [OPT_DETACHED] = {"detached", .help = "leave the head where it is"},
    [OPT_DRY_RUN] = {"dry-run", .help = "say what would go and why, and change nothing"},
    [OPT_FIRST_BAD] = {"first-bad", .help = "the first version with a NaN or new infinities"},
    [OPT_FOLLOW] = {"follow", .help = "export again whenever the head moves"},
    [OPT_FROM] = {"from", "N", parse_count, .help = "only iterations from N on"},
    [OPT_ITERATION] = {"iteration", "N", parse_count, .help = "the iteration of the new version"},
    [OPT_JSON] = {"json", .help = "print JSON"},
    [OPT_KEEP] = {"keep", "DIRECTORY", .help = "whose head stays in a fork; or id:ID"},
    [OPT_KEEP_ALL] = {"keep-all", .help = "keep every version; with --remember, end retention"},
    [OPT_KEEP_BEST] = {"keep-best", "N:min:METRIC", parse_best,
                       .help = "keep the N best by a metric (min or max)"},
    [OPT_KEEP_EVERY] = {"keep-every", "N", parse_positive,
                        .help = "keep iterations that are a multiple of N"},
    [OPT_KEEP_FULL] = {"keep-full", "N", parse_positive,
                       .help = "keep the newest N full versions as they are"},
    [OPT_KEEP_LAST] = {"keep-last", "N", parse_positive,
                       .help = "keep the newest N on the head's line"},
    [OPT_LEAVING] = {"leaving", "DIRECTORY",
                     .help = "one that leaves, or host:NAME; may be repeated", .repeats = true},
    [OPT_LIMIT] = {"limit", "N", parse_positive, .help = "only the newest N versions",
                   .letter = 'n'},
    [OPT_MAX_AGE] = {"max-age", "SECONDS", parse_seconds,
                     .help = "with --check: how old the last save may be"},
    [OPT_MAX_FILE_SIZE] = {"max-file-size", "SIZE", parse_size,
                           .help = "write a set of files past this size (default: 50GB)"},
    [OPT_MAX_LAG] = {"max-lag", "SECONDS", parse_seconds,
                     .help = "with --check: how far the archive may be behind"},
    [OPT_MEASURE] = {"measure", .help = "find the size of each change"},
    [OPT_METRIC_FILTER] = {"metric", "NAME", .help = "only versions that have this metric"},
    [OPT_METRIC_VALUE] = {"metric", "NAME=VALUE", parse_metric,
                          .help = "record a metric; may be repeated", .repeats = true},
    [OPT_MOVE] = {"move", .help = "take the tag from the version that has it"},
    [OPT_NEW_ROOT] = {"new-root", .help = "start a line with no parent, at any iteration"},
    [OPT_NOTE] = {"note", "TEXT", .help = "record a note"},
    [OPT_ONLY] = {"only", "PATTERN", .help = "only tensors that match; may be repeated",
                  .repeats = true},
    [OPT_OUTPUT_DIRECTORY] = {"output", "DIRECTORY", parse_output, .help = "where to write",
                              .letter = 'o'},
    [OPT_OUTPUT_FILE] = {"output", "FILE", parse_output,
                         .help = "where to write; in a folder, as model.safetensors",
                         .letter = 'o'},
    [OPT_PARTIAL] = {"partial", .help = "mark it as only a part of the training state"},
    [OPT_PLOT] = {"plot", "METRIC", .help = "draw a chart; with --tensor, of min, max or norm"},
    [OPT_PREFIX] = {"prefix", "PREFIX", .help = "put PREFIX and a dot before every name"},
    [OPT_PROGRESS] = {"progress", .help = "show progress even off a terminal, as under mpiexec"},
    [OPT_REMEMBER] = {"remember", .help = "keep this policy, to apply after every save"},
    [OPT_RESET] = {"reset", .help = "restore the default rules"},
    [OPT_SET] = {"set", "FILE", .help = "replace the rules with those in FILE"},
    [OPT_SKIP] = {"skip", "PATTERN", .help = "leave out tensors that match; may be repeated",
                  .repeats = true},
    [OPT_TAG] = {"tag", "NAME", .help = "tag the new version, moving the tag if it is in use"},
    [OPT_TENSOR] = {"tensor", "NAME", .help = "follow one tensor, under any spelling of its name"},
    [OPT_THIN_TO] = {"thin-to", "NAMES", .help = "thin older versions to names such as model,ema"},
    [OPT_TO] = {"to", "N", parse_count, .help = "only iterations up to N"},
    [OPT_TRY] = {"try", "NAME", .help = "print the canonical form of NAME; may be repeated",
                 .repeats = true},
    [OPT_UNCHANGED] = {"unchanged", .help = "also list what did not change"},
    [OPT_UNDER] = {"under", "PREFIX", .help = "only tensors under PREFIX, which is stripped"},
    [OPT_WAIT] = {"wait", "SECONDS", parse_seconds,
                  .help = "end --follow after this long with no new version"},
};
