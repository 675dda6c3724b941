#include "model/rules.h"

#include <strings.h>

#include "base/numbers.h"

const char default_rules[] = "drop module\n"
                             "drop _orig_mod\n"
                             "drop _fsdp_wrapped_module\n"
                             "drop _checkpoint_wrapped_module\n";

/* A prefix rule. Both `from` and `to` may be empty. */
struct prefix_rule {
    const char *from;
    const char *to;
    size_t line;
};

static bool is_dropped(const struct rules *rules, const char *part, size_t length) {
    for (size_t i = 0; i < buffer_count(&rules->drops, const char *); i++) {
        const char *drop = buffer_items(&rules->drops, const char *)[i];
        if (strncmp(drop, part, length) == 0 && drop[length] == '\0') return true;
    }
    return false;
}

/* Apply the drop rules. The last part of a name is never dropped. The last part of a prefix can be,
 * because other parts follow it in the names that it matches. */
static const char *drop_parts(const struct rules *rules, const char *name, bool is_prefix,
                              struct arena *arena) {
    char *kept = NULL;
    size_t used = 0;
    for (const char *part = name; *part != '\0';) {
        size_t length = strcspn(part, ".");
        size_t step = length + (part[length] == '.');
        if ((step > length || is_prefix) && is_dropped(rules, part, length)) {
            if (kept == NULL) kept = arena_string(arena, name);
            if (kept == NULL) return NULL;
        } else {
            if (kept != NULL) memcpy(kept + used, part, step);
            used += step;
        }
        part += step;
    }
    if (kept == NULL) return name;
    if (is_prefix && used > 0 && kept[used - 1] == '.') used--;
    kept[used] = '\0';
    return kept;
}

static const struct prefix_rule *longest_prefix(const struct rules *rules, const char *name) {
    const struct prefix_rule *best = NULL;
    for (size_t i = 0; i < buffer_count(&rules->prefixes, struct prefix_rule); i++) {
        const struct prefix_rule *rule = &buffer_items(&rules->prefixes, struct prefix_rule)[i];
        size_t length = strlen(rule->from);
        if (strncmp(rule->from, name, length) != 0) continue;
        if (length > 0 && name[length] != '.' && name[length] != '\0') continue;
        if (name[length] == '\0' && rule->to[0] == '\0') continue; /* No name would be left. */
        if (best == NULL || length > strlen(best->from)) best = rule;
    }
    return best;
}

static const char *replace_prefix(const struct prefix_rule *rule, const char *name,
                                  struct arena *arena) {
    const char *rest = name + strlen(rule->from);
    if (rest > name && *rest == '.') rest++;
    size_t length = strlen(rule->to);
    char *result = arena_extend(arena, rule->to, length, strlen(rest) + 2, 1);
    if (result == NULL) return NULL;
    if (length > 0 && *rest != '\0') result[length++] = '.';
    memcpy(result + length, rest, strlen(rest) + 1);
    return result;
}

const char *rules_apply(const struct rules *rules, const char *name, struct arena *arena) {
    name = drop_parts(rules, name, false, arena);
    const struct prefix_rule *rule = name != NULL ? longest_prefix(rules, name) : NULL;
    return rule != NULL ? replace_prefix(rule, name, arena) : name;
}

const char *rules_rename(const struct rules *renames, const struct rules *table, const char *name,
                         struct arena *arena) {
    name = drop_parts(renames, name, false, arena);
    if (name == NULL || renames->prefixes.size == 0) return name;
    const struct prefix_rule *rule = longest_prefix(renames, name);
    if (rule != NULL) return replace_prefix(rule, name, arena);
    const char *bare = drop_parts(table, name, false, arena);
    if (bare == NULL) return NULL;
    rule = longest_prefix(renames, bare);
    return rule != NULL ? replace_prefix(rule, bare, arena) : name;
}

/* How many bytes of white space begin `text`. Rules get pasted from web pages, whose no-break
 * spaces look like any other. */
static size_t space_length(const char *text) {
    if (*text == ' ' || *text == '\t') return 1;
    return strncmp(text, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

/* Split a line into words, in place. Returns their number, and stores the first three. */
static size_t split_words(char *line, char *words[3]) {
    size_t count = 0;
    line[strcspn(line, "#")] = '\0';
    for (;;) {
        for (size_t space = 0; (space = space_length(line)) > 0; line += space) *line = '\0';
        if (*line == '\0') return count;
        if (count < 3) words[count] = line;
        count++;
        while (*line != '\0' && space_length(line) == 0) line++;
    }
}

/* People write a prefix as "model." as often as "model". */
static const char *trim_dots(char *word) {
    word += strspn(word, ".");
    size_t length = strlen(word);
    while (length > 0 && word[length - 1] == '.') word[--length] = '\0';
    return word;
}

static cairn_status parse_line(struct rules *rules, char *line, size_t number, cairn_error *error) {
    char *words[3];
    size_t count = split_words(line, words);
    if (count == 0) return CAIRN_OK;
    for (size_t i = 1; i < count && i < 3; i++) {
        if (strpbrk(words[i], "*\"") != NULL || strstr(trim_dots(words[i]), "..") != NULL ||
            strlen(words[i]) > CAIRN_MAX_NAME) {
            return fail(
                error, CAIRN_INVALID,
                "%.80s is not a part of a name; rules take no wildcards, quotes or empty parts",
                words[i]);
        }
    }
    if (strcasecmp(words[0], "drop") == 0) {
        const char *part = count == 2 ? trim_dots(words[1]) : "";
        if (part[0] == '\0' || strchr(part, '.') != NULL) {
            return fail(error, CAIRN_INVALID, "\"drop\" takes one part of a name, with no dot");
        }
        put_bytes(&rules->drops, &part, sizeof part);
        return buffer_status(&rules->drops, error);
    }
    if (strcasecmp(words[0], "prefix") == 0) {
        if (count != 3) {
            return fail(error, CAIRN_INVALID,
                        "\"prefix\" takes a prefix and its replacement; write . for an empty one");
        }
        struct prefix_rule rule = {trim_dots(words[1]), trim_dots(words[2]), number};
        put_bytes(&rules->prefixes, &rule, sizeof rule);
        return buffer_status(&rules->prefixes, error);
    }
    return fail(error, CAIRN_INVALID, "\"%.80s\" is no rule; expected \"drop\" or \"prefix\"",
                words[0]);
}

static int compare_prefixes(const void *left, const void *right) {
    const struct prefix_rule *a = left;
    const struct prefix_rule *b = right;
    int order = strcmp(a->from, b->from);
    return order != 0 ? order : compare_u64(a->line, b->line);
}

/* Apply the drop rules to the prefix rules, and refuse two rules for one prefix. Prefixes are
 * matched against names after the drops, so one that contained a dropped part would never match. */
static cairn_status normalize_prefixes(struct rules *rules, cairn_error *error) {
    struct prefix_rule *prefixes = buffer_items(&rules->prefixes, struct prefix_rule);
    size_t count = buffer_count(&rules->prefixes, struct prefix_rule);
    for (size_t i = 0; i < count; i++) {
        prefixes[i].from = drop_parts(rules, prefixes[i].from, true, &rules->arena);
        prefixes[i].to = drop_parts(rules, prefixes[i].to, true, &rules->arena);
        if (prefixes[i].from == NULL || prefixes[i].to == NULL) return fail_memory(error);
    }
    sort(prefixes, count, sizeof *prefixes, compare_prefixes);
    for (size_t i = 1; i < count; i++) {
        const struct prefix_rule *a = &prefixes[i - 1];
        const struct prefix_rule *b = &prefixes[i];
        if (strcmp(a->from, b->from) == 0 && strcmp(a->to, b->to) != 0) {
            return fail(error, CAIRN_INVALID,
                        "line %zu of the rules: line %zu already replaces the prefix \"%s\"",
                        b->line, a->line, a->from);
        }
    }
    return CAIRN_OK;
}

static cairn_status parse_text(struct rules *rules, const char *text, cairn_error *error) {
    if (strnlen(text, CAIRN_MAX_TEXT + 1) > CAIRN_MAX_TEXT) {
        return fail(error, CAIRN_INVALID, "the rules are longer than %d bytes", CAIRN_MAX_TEXT);
    }
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0) text += 3;
    char *line = arena_string(&rules->arena, text);
    if (line == NULL) return fail_memory(error);
    for (size_t number = 1; *line != '\0'; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        cairn_status status = parse_line(rules, line, number, error);
        if (status == CAIRN_INVALID) error_prefix(error, "line %zu of the rules: ", number);
        if (status != CAIRN_OK) return status;
        line = next;
    }
    return normalize_prefixes(rules, error);
}

cairn_status rules_parse(struct rules *rules, const char *text, cairn_error *error) {
    cairn_status status = parse_text(rules, text, error);
    if (status == CAIRN_INVALID) error->cause = CAIRN_CAUSE_BAD_RULES;
    return status;
}

void rules_clear(struct rules *rules) {
    arena_free(&rules->arena);
    buffer_free(&rules->drops);
    buffer_free(&rules->prefixes);
}
