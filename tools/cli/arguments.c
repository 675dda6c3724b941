/* Parsing the command line. getopt_long() would accept abbreviations, which scripts would come to
 * rely on and any new option could break. */
#include "arguments.h"

#include <stdlib.h>
#include <string.h>

#include "text.h"
#include "verb.h"

/* Record a usage error, unless there is one already. */
static void PRINTS(2, 3) refuse(struct arguments *arguments, const char *format, ...) {
    if (arguments->problem[0] != '\0') return;
    va_list values;
    va_start(values, format);
    vsnprintf(arguments->problem, sizeof arguments->problem, format, values);
    va_end(values);
}

static const struct setting *find_setting(const struct arguments *arguments, size_t from,
                                          enum option option) {
    for (size_t i = from; i < arguments->count; i++) {
        if (arguments->settings[i].option == option) return &arguments->settings[i];
    }
    return NULL;
}

const struct setting *setting_of(const struct arguments *arguments, enum option option) {
    return find_setting(arguments, 0, option);
}

const struct setting *setting_after(const struct arguments *arguments,
                                    const struct setting *previous) {
    return find_setting(arguments, (size_t)(previous - arguments->settings) + 1, previous->option);
}

bool has(const struct arguments *arguments, enum option option) {
    return setting_of(arguments, option) != NULL;
}

const char *text_of(const struct arguments *arguments, enum option option) {
    const struct setting *setting = setting_of(arguments, option);
    return setting != NULL ? setting->text : NULL;
}

uint64_t count_of(const struct arguments *arguments, enum option option, uint64_t otherwise) {
    const struct setting *setting = setting_of(arguments, option);
    return setting != NULL ? setting->count : otherwise;
}

/* Which of `options` the word is: "--name", "--name=VALUE", "-n" or "-nVALUE". */
static enum option match(const enum option *options, char *word, char **attached) {
    for (; *options != END_OF_OPTIONS; options++) {
        const struct option_spec *spec = &option_specs[*options];
        size_t length = strcspn(word + 2, "=");
        if (word[1] == spec->letter) {
            *attached = word[2] != '\0' ? word + 2 : NULL;
            break;
        }
        if (word[1] == '-' && length == strlen(spec->name) &&
            memcmp(word + 2, spec->name, length) == 0) {
            *attached = word[2 + length] == '=' ? word + 3 + length : NULL;
            break;
        }
    }
    return *options;
}

/* `words` ends with NULL. Returns how many of them the option takes. */
static int take_option(struct arguments *arguments, char **words) {
    struct setting setting = {0};
    setting.option = match(arguments->verb->options, words[0], &setting.text);
    if (setting.option == END_OF_OPTIONS)
        setting.option = match(common_options, words[0], &setting.text);
    if (setting.option == END_OF_OPTIONS) {
        refuse(arguments, "%s has no option %s", arguments->verb->name, words[0]);
        return 1;
    }
    const struct option_spec *spec = &option_specs[setting.option];
    bool takes_next = spec->placeholder != NULL && setting.text == NULL && words[1] != NULL &&
                      strncmp(words[1], "--", 2) != 0;
    if (takes_next) setting.text = words[1];

    if (spec->placeholder == NULL) {
        if (setting.text != NULL) refuse(arguments, "--%s takes no value", spec->name);
    } else if (setting.text == NULL || (setting.text[0] == '\0' && setting.option != OPT_NOTE)) {
        refuse(arguments, "--%s needs a value: %s", spec->name, spec->placeholder);
    } else if (!spec->repeats && has(arguments, setting.option)) {
        refuse(arguments, "--%s is given twice", spec->name);
    } else if (spec->parse != NULL) {
        const char *expected = spec->parse(&setting);
        if (expected)
            refuse(arguments, "--%s needs %s, not \"%s\"", spec->name, expected, setting.text);
    }
    arguments->settings[arguments->count++] = setting;
    return takes_next ? 2 : 1;
}

static void take_operand(struct arguments *arguments, const char *word) {
    const struct verb *verb = arguments->verb;
    size_t at = 0;
    while (at < MAX_OPERANDS && arguments->operands[at] != NULL) at++;
    if (at == MAX_OPERANDS || verb->operands[at] == NULL) {
        refuse(arguments, "\"%s\" is one argument too many", word);
        return;
    }
    /* An empty argument usually comes from an unset shell variable, so it is refused. */
    if (word[0] == '\0' && strcmp(verb->operands[at], "TEXT") != 0) {
        refuse(arguments, "%s is empty", verb->operands[at]);
    }
    arguments->operands[at] = word;
}

static void check_whole(struct arguments *arguments) {
    const struct verb *verb = arguments->verb;
    for (size_t i = 0; i < MAX_OPERANDS && verb->operands[i] != NULL; i++) {
        if (arguments->operands[i] != NULL || verb->operands[i][0] == '[') continue;
        refuse(arguments, "%s is missing", verb->operands[i]);
    }
    if (verb->required != END_OF_OPTIONS && !has(arguments, verb->required)) {
        refuse(arguments, "--%s is missing", option_specs[verb->required].name);
    }
    const char *clash = verb->check != NULL ? verb->check(arguments) : NULL;
    if (clash != NULL) refuse(arguments, "%s", clash);
}

static void parse_for_verb(char **words, struct arguments *arguments) {
    bool options_ended = false;
    while (*words != NULL) {
        const char *word = *words;
        if (options_ended || word[0] != '-' || word[1] == '\0') {
            take_operand(arguments, *words++);
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
            words++;
        } else {
            words += take_option(arguments, words);
        }
    }
    check_whole(arguments);
    arguments->wants_help = has(arguments, OPT_HELP);
    if (arguments->wants_help) arguments->problem[0] = '\0';
}

static void choose_verb(const char *name, struct arguments *arguments) {
    for (const struct verb *const *verb = verbs; *verb != NULL; verb++) {
        if (strcmp((*verb)->name, name) == 0) arguments->verb = *verb;
    }
    if (arguments->verb == NULL) refuse(arguments, "\"%s\" is not a verb", name);
}

void arguments_parse(int argc, char **argv, struct arguments *arguments) {
    *arguments = (struct arguments){0};
    arguments->settings = must(calloc((size_t)argc + 1, sizeof *arguments->settings));
    if (argc < 2) {
        refuse(arguments, "a verb is missing");
    } else if (strcmp(argv[1], "--version") == 0) {
        arguments->wants_version = true;
    } else if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 ||
               strcmp(argv[1], "-h") == 0) {
        arguments->wants_help = true;
        if (argc > 2) choose_verb(argv[2], arguments);
    } else {
        choose_verb(argv[1], arguments);
        if (arguments->verb != NULL) parse_for_verb(argv + 2, arguments);
    }
}

void arguments_free(struct arguments *arguments) {
    free(arguments->settings);
}

cairn_names texts_of(const struct arguments *arguments, enum option option) {
    const char **items = must(calloc(arguments->count, sizeof *items));
    cairn_names texts = {.items = items};
    for (const struct setting *setting = setting_of(arguments, option); setting != NULL;
         setting = setting_after(arguments, setting)) {
        items[texts.count++] = setting->text;
    }
    return texts;
}

cairn_metric *metrics_of(const struct arguments *arguments, size_t *count) {
    cairn_metric *metrics = must(calloc(arguments->count, sizeof *metrics));
    *count = 0;
    for (const struct setting *metric = setting_of(arguments, OPT_METRIC_VALUE); metric != NULL;
         metric = setting_after(arguments, metric)) {
        metrics[(*count)++] = (cairn_metric){metric->text, metric->number};
    }
    return metrics;
}
