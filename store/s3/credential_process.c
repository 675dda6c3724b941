#include "s3/credential_process.h"

#include <errno.h>
#include <jansson.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"

enum { TIMEOUT_SECONDS = 60 };

/* Returns 0 or an errno value. */
static int start(const char *command, int output, pid_t *child) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t no_signals;
    sigemptyset(&no_signals);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    /* The engine's threads block signals, and a child would inherit that. */
    posix_spawnattr_setsigmask(&attributes, &no_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    char *const words[] = {"sh", "-c", (char *)command, NULL};
    int code = posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    if (code == 0) code = posix_spawn(child, "/bin/sh", &files, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return code;
}

/* If the program reaps its children itself, the status is lost and the output alone decides. */
static cairn_status wait_for(pid_t child, const char *origin, cairn_error *error) {
    double deadline = seconds_monotonic() + TIMEOUT_SECONDS;
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (seconds_monotonic() > deadline) {
            (void)kill(child, SIGKILL);
            (void)waitpid(child, NULL, 0);
            return fail(error, CAIRN_IO, "%s did not end within %d s", origin, TIMEOUT_SECONDS);
        }
        sleep_seconds(0.005);
    }
    if (status == 0) return CAIRN_OK;
    return fail(error, CAIRN_IO, "%s failed with status %d", origin,
                WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/* An RFC 3339 time, in seconds since 1970. 0 if it is malformed. */
static double parse_time(const char *text) {
    struct tm parts = {0};
    const char *zone = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (zone == NULL) return 0;
    zone += strspn(zone, ".0123456789");
    if (zone[0] != '\0' && strptime(zone, "%z", &parts) == NULL) return 0;
    long offset = parts.tm_gmtoff;
    return (double)(timegm(&parts) - offset);
}

static const char *member(struct arena *arena, const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL && text[0] != '\0' ? arena_string(arena, text) : NULL;
}

static cairn_status parse(int output, const char *origin, struct arena *arena,
                          struct credentials *credentials, cairn_error *error) {
    json_t *object = lseek(output, 0, SEEK_SET) == 0 ? json_loadfd(output, 0, NULL) : NULL;
    bool is_known = json_integer_value(json_object_get(object, "Version")) == 1;
    const char *expiration = member(arena, object, "Expiration");
    *credentials = (struct credentials){member(arena, object, "AccessKeyId"),
                                        member(arena, object, "SecretAccessKey"),
                                        member(arena, object, "SessionToken"), origin,
                                        expiration != NULL ? parse_time(expiration) : 0};
    json_decref(object);
    if (!is_known)
        return fail(error, CAIRN_IO, "%s did not print a JSON object with \"Version\": 1", origin);
    if (expiration != NULL && credentials->expires_at == 0)
        return fail(error, CAIRN_IO, "%s printed an Expiration that is no RFC 3339 time", origin);
    return CAIRN_OK;
}

cairn_status credential_process_run(const char *command, const char *origin, struct arena *arena,
                                    struct credentials *credentials, cairn_error *error) {
    /* Not a pipe, which a data loader that was forked meanwhile would hold open. */
    int output = memfd_create("credentials", MFD_CLOEXEC);
    if (output < 0) return fail_system(error, errno, "cannot run %s", origin);
    pid_t child = 0;
    int code = start(command, output, &child);
    cairn_status status = code == 0 ? wait_for(child, origin, error)
                                    : fail_system(error, code, "cannot run %s", origin);
    if (status == CAIRN_OK) status = parse(output, origin, arena, credentials, error);
    (void)close(output);
    return status;
}
