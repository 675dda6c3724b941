#include "help.h"

#include <string.h>

#include "text.h"

enum { WIDTH = 80, HELP_COLUMN = 28 };

static const char selectors[] =
    "A VERSION is one of:\n"
    "  latest      the head\n"
    "  300         that iteration, on the head's line\n"
    "  @17         that version number, on any branch\n"
    "  id:ID       the version with that id, which never changes\n"
    "  min:loss    the best on the head's line that has data; max: likewise\n"
    "  clean       the newest there with no NaN and no new infinities\n"
    "  full:clean  the same, but not partial; latest, min: and max: likewise\n"
    "  NAME        a tag\n";

static void print_usage(FILE *stream, const char *program, const struct verb *verb) {
    fprintf(stream, "Usage: %s %s", program, verb->name);
    for (size_t i = 0; i < MAX_OPERANDS && verb->operands[i] != NULL; i++) {
        fprintf(stream, " %s", verb->operands[i]);
    }
    const struct option_spec *required = &option_specs[verb->required];
    if (required->letter != '\0') {
        fprintf(stream, " -%c %s", required->letter, required->placeholder);
    } else if (required->name != NULL) {
        fprintf(stream, " --%s %s", required->name, required->placeholder);
    }
    fputs(" [OPTION]...\n", stream);
}

static void print_wrapped(const char *text) {
    for (int column = 0; *text != '\0'; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column > 0) putchar(column + 1 + length > WIDTH ? '\n' : ' ');
        column = column > 0 && column + 1 + length <= WIDTH ? column + 1 + length : length;
        printf("%.*s", length, text);
        text += length;
    }
    putchar('\n');
}

static void print_options(const enum option *options) {
    for (; *options != END_OF_OPTIONS; options++) {
        const struct option_spec *spec = &option_specs[*options];
        char letter[sizeof "-x, "] = "";
        if (spec->letter != '\0') snprintf(letter, sizeof letter, "-%c, ", spec->letter);
        char spelling[WIDTH];
        snprintf(spelling, sizeof spelling, "%s--%s %s", letter, spec->name,
                 spec->placeholder != NULL ? spec->placeholder : "");
        printf("  %-*s  %s\n", HELP_COLUMN - 4, spelling, spec->help);
    }
}

static void print_verb(const char *program, const struct verb *verb) {
    print_usage(stdout, program, verb);
    putchar('\n');
    print_wrapped(verb->details);
    puts("\nOptions:");
    print_options(verb->options);
    print_options(common_options);
    if (verb->operands[1] != NULL && strstr(verb->operands[1], "VERSION") != NULL) {
        printf("\n%s", selectors);
    }
}

static void print_program(const char *program) {
    printf("Usage: %s VERB STORE [ARGUMENT]...\n\n"
           "Cairn is a versioned checkpoint store for distributed training.\n\nVerbs:\n",
           program);
    for (const struct verb *const *verb = verbs; *verb != NULL; verb++) {
        printf("  %-10s  %s\n", (*verb)->name, (*verb)->summary);
    }
    printf("\n%s\n"
           "STORE is a directory of the store, and --dir adds others. Under mpiexec, use\n"
           "cairn-mpi: each rank names its own, and {rank} stands for its number.\n\n"
           "Exit status: 0 for success, 1 for a failure or damage found, 2 for wrong usage.\n"
           "See also: %s VERB --help, %s --version, man cairn.\n",
           selectors, program, program);
}

void help_print(const char *program, const struct verb *verb) {
    if (verb != NULL) {
        print_verb(program, verb);
    } else {
        print_program(program);
    }
}

void help_with_problem(const char *program, const struct arguments *arguments) {
    complain("%s", arguments->problem);
    if (arguments->verb != NULL) {
        print_usage(stderr, program, arguments->verb);
        fprintf(stderr, "See `%s %s --help`.\n", program, arguments->verb->name);
        return;
    }
    fprintf(stderr, "Usage: %s VERB STORE [ARGUMENT]...\nVerbs:", program);
    for (const struct verb *const *verb = verbs; *verb != NULL; verb++) {
        fprintf(stderr, " %s", (*verb)->name);
    }
    fprintf(stderr, "\nSee `%s --help`.\n", program);
}
