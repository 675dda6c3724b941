#include "s3/settings.h"

#include <stdlib.h>
#include <strings.h>

#include "s3/profile.h"

#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ" LOWER_CASE_AND_DIGITS

struct source {
    struct profile profile;
    struct arena *arena;
};

/* The first of these settings that is set, by name and value. Names in capitals are environment
 * variables, and the others are the profile's. The value is NULL if none is set. */
#define FIRST_OF(source, ...) first_of(source, (const char *const[]){__VA_ARGS__, NULL})

static struct field first_of(const struct source *source, const char *const *names) {
    for (; *names != NULL; names++) {
        bool is_variable = **names >= 'A' && **names <= 'Z';
        char *value =
            arena_string(source->arena, is_variable ? environment_value(*names)
                                                    : profile_value(&source->profile, *names));
        if (value != NULL) return (struct field){*names, text_trim(value)};
    }
    return (struct field){0};
}

static bool consists_of(const char *text, const char *characters) {
    return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

static cairn_status refuse(struct field setting, const char *wanted, cairn_error *error) {
    return fail(error, CAIRN_INVALID, "%s is \"%.100s\", but must be %s", setting.name,
                setting.value, wanted);
}

static cairn_status read_count(struct field setting, unsigned most, unsigned *count,
                               cairn_error *error) {
    if (setting.value == NULL) return CAIRN_OK;
    unsigned long value = strtoul(setting.value, NULL, 10);
    if (!consists_of(setting.value, "0123456789") || value < 1 || value > most) {
        return fail(error, CAIRN_INVALID,
                    "%s is \"%.100s\", but must be a whole number from 1 to %u", setting.name,
                    setting.value, most);
    }
    *count = (unsigned)value;
    return CAIRN_OK;
}

static cairn_status parse_endpoint(struct s3_settings *settings, struct field endpoint,
                                   struct arena *arena, cairn_error *error) {
    const char *url = endpoint.value;
    if (strpbrk(url, "@?#") != NULL) {
        /* Not shown, since it may hold a password. */
        return fail(error, CAIRN_INVALID, "%s must not hold a user name, a password or a query",
                    endpoint.name);
    }
    if (strncasecmp(url, "http://", strlen("http://")) == 0) {
        settings->scheme = "http";
    } else if (strncasecmp(url, "https://", strlen("https://")) != 0) {
        return refuse(endpoint, "a URL that begins with https:// or http://", error);
    }
    const char *host = strstr(url, "://") + strlen("://");
    const char *path = host + strcspn(host, "/");
    int path_length = (int)strlen(path);
    while (path_length > 0 && path[path_length - 1] == '/') path_length--;
    settings->host = arena_format(arena, "%.*s", (int)(path - host), host);
    settings->path = arena_format(arena, "%.*s", path_length, path);
    if (consists_of(settings->host, LETTERS_AND_DIGITS "-_.:[]")) return CAIRN_OK;
    return refuse(endpoint, "a URL such as https://host:9000", error);
}

static cairn_status locate_bucket(struct s3_settings *settings, const struct source *source,
                                  cairn_error *error) {
    struct arena *arena = source->arena;
    struct field endpoint = FIRST_OF(source, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL",
                                     "s3.endpoint_url", "endpoint_url");
    settings->scheme = "https";
    settings->host = arena_format(arena, "s3.%s.amazonaws.com%s", settings->region,
                                  text_starts_with(settings->region, "cn-") ? ".cn" : "");
    settings->path = "";
    cairn_status status =
        endpoint.value != NULL ? parse_endpoint(settings, endpoint, arena, error) : CAIRN_OK;
    if (status != CAIRN_OK) return status;

    /* A name with a dot would not match AWS's certificate. */
    bool is_virtual =
        endpoint.value == NULL && consists_of(settings->bucket, LOWER_CASE_AND_DIGITS "-");
    struct field style = FIRST_OF(source, "AWS_S3_ADDRESSING_STYLE", "s3.addressing_style");
    if (style.value != NULL && strcasecmp(style.value, "auto") != 0) {
        is_virtual = strcasecmp(style.value, "virtual") == 0;
        if (!is_virtual && strcasecmp(style.value, "path") != 0)
            return refuse(style, "path, virtual or auto", error);
    }
    if (is_virtual) {
        settings->host = arena_format(arena, "%s.%s", settings->bucket, settings->host);
    } else {
        settings->path = arena_format(arena, "%s/%s", settings->path, settings->bucket);
    }
    return CAIRN_OK;
}

static cairn_status read_all(struct s3_settings *settings, const struct source *source,
                             cairn_error *error) {
    struct field region = FIRST_OF(source, "AWS_REGION", "AWS_DEFAULT_REGION", "region");
    settings->region = region.value != NULL ? region.value : "us-east-1";
    if (!consists_of(settings->region, LETTERS_AND_DIGITS "-_"))
        return refuse(region, "the name of a region, such as eu-west-1", error);
    settings->ca_bundle = FIRST_OF(source, "AWS_CA_BUNDLE", "ca_bundle").value;
    const char *checksums =
        FIRST_OF(source, "AWS_REQUEST_CHECKSUM_CALCULATION", "request_checksum_calculation").value;
    settings->sends_crc32 = checksums == NULL || strcasecmp(checksums, "when_required") != 0;

    settings->connections = 10;
    unsigned seconds = 60;
    cairn_status status =
        read_count(FIRST_OF(source, "CAIRN_S3_CONNECTIONS"), 256, &settings->connections, error);
    if (status == CAIRN_OK)
        status = read_count(FIRST_OF(source, "CAIRN_S3_RETRY_SECONDS"), 86400, &seconds, error);
    settings->retry_seconds = seconds;
    return status == CAIRN_OK ? locate_bucket(settings, source, error) : status;
}

cairn_status s3_settings_read(struct s3_settings *settings, const char *bucket, struct arena *arena,
                              cairn_error *error) {
    *settings = (struct s3_settings){.bucket = arena_format(arena, "%s", bucket)};
    struct source source = {.arena = arena};
    cairn_status status = profile_read(&source.profile, error);
    if (status == CAIRN_OK) status = read_all(settings, &source, error);
    profile_free(&source.profile);
    return arena->failed ? fail_memory(error) : status;
}
