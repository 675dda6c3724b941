#include "s3/profile.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* Collects the settings of one section while a file is read line by line. */
struct section_reader {
    struct profile *profile;
    const char *kind; /* The word before the name, as in [profile NAME], or "" for none. */
    const char *name;
    bool is_inside;
    bool was_found;
    const char *parent; /* The last setting with no value. Deeper lines belong to it. */
    size_t parent_indent;
};

static bool is_wanted_section(const struct section_reader *reader, char *title) {
    title[strcspn(title, "]")] = '\0';
    title = text_trim(title);
    if (strcmp(title, "default") != 0 || strcmp(reader->kind, "services ") == 0) {
        if (!text_starts_with(title, reader->kind)) return false;
        title = text_trim(title + strlen(reader->kind));
    }
    size_t length = strlen(title);
    if (length >= 2 && strchr("\"'", title[0]) != NULL && title[length - 1] == title[0]) {
        title[length - 1] = '\0';
        title++;
    }
    return strcmp(title, reader->name) == 0;
}

static void read_line(struct section_reader *reader, char *line) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (text_starts_with(line, byte_order_mark)) line += strlen(byte_order_mark);
    size_t indent = strspn(line, " \t");
    line = text_trim(line);
    if (line[0] == '[') {
        reader->is_inside = is_wanted_section(reader, line + 1);
        reader->was_found |= reader->is_inside;
        reader->parent = NULL;
        return;
    }
    char *separator = strpbrk(line, "=:");
    if (!reader->is_inside || line[0] == '#' || line[0] == ';' || separator == NULL) return;
    *separator = '\0';
    for (char *letter = line; *letter != '\0'; letter++) {
        if (*letter >= 'A' && *letter <= 'Z') *letter += 'a' - 'A';
    }
    struct arena *arena = &reader->profile->arena;
    struct field setting = {arena_format(arena, "%s", text_trim(line)),
                            arena_format(arena, "%s", text_trim(separator + 1))};
    if (reader->parent != NULL && indent > reader->parent_indent) {
        setting.name = arena_format(arena, "%s.%s", reader->parent, setting.name);
    } else {
        reader->parent = setting.value[0] == '\0' ? setting.name : NULL;
        reader->parent_indent = indent;
    }
    put_bytes(&reader->profile->settings, &setting, sizeof setting);
}

static cairn_status read_section(struct profile *profile, const char *path, const char *kind,
                                 const char *name, bool *was_found, cairn_error *error) {
    FILE *file = fopen(path, "re");
    if (file == NULL && (errno == ENOENT || errno == ENOTDIR)) return CAIRN_OK;
    if (file == NULL) return fail_system(error, errno, "cannot read %s", path);
    struct section_reader reader = {.profile = profile, .kind = kind, .name = name};
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) >= 0) read_line(&reader, line);
    int code = feof(file) ? 0 : errno;
    free(line);
    (void)fclose(file);
    *was_found |= reader.was_found;
    return code == 0 ? CAIRN_OK : fail_system(error, code, "cannot read %s", path);
}

static const char *file_path(struct arena *arena, const char *variable, const char *usual) {
    const char *path = environment_value(variable) != NULL ? environment_value(variable) : usual;
    const char *home = environment_value("HOME");
    return home != NULL && text_starts_with(path, "~/")
               ? arena_format(arena, "%s%s", home, path + 1)
               : path;
}

cairn_status profile_read(struct profile *profile, cairn_error *error) {
    struct arena *arena = &profile->arena;
    const char *chosen = environment_value("AWS_PROFILE");
    if (chosen == NULL) chosen = environment_value("AWS_DEFAULT_PROFILE");
    profile->name = arena_format(arena, "%s", chosen != NULL ? chosen : "default");
    const char *config = file_path(arena, "AWS_CONFIG_FILE", "~/.aws/config");
    const char *secrets = file_path(arena, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");

    bool exists = strcmp(profile->name, "default") == 0;
    cairn_status status = read_section(profile, config, "profile ", profile->name, &exists, error);
    if (status == CAIRN_OK)
        status = read_section(profile, secrets, "", profile->name, &exists, error);
    const char *services = profile_value(profile, "services");
    if (status == CAIRN_OK && services != NULL)
        status = read_section(profile, config, "services ", services, &exists, error);
    if (status != CAIRN_OK) return status;
    if (arena->failed || profile->settings.failed) return fail_memory(error);
    if (exists) return CAIRN_OK;
    return fail(error, CAIRN_INVALID,
                "AWS_PROFILE is \"%s\", but neither %s nor %s has that profile", profile->name,
                config, secrets);
}

void profile_free(struct profile *profile) {
    buffer_free(&profile->settings);
    arena_free(&profile->arena);
    *profile = (struct profile){0};
}

const char *profile_value(const struct profile *profile, const char *name) {
    const struct field *settings = buffer_items(&profile->settings, struct field);
    for (size_t i = buffer_count(&profile->settings, struct field); i-- > 0;) {
        if (strcmp(settings[i].name, name) == 0)
            return settings[i].value[0] != '\0' ? settings[i].value : NULL;
    }
    return NULL;
}
