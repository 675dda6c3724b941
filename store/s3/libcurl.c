#include "s3/libcurl.h"

#include <dlfcn.h>
#include <pthread.h>

static struct libcurl curl;
static cairn_error load_error;

#define FIND(library, name) (curl.name = (__typeof__(curl.name))dlsym(library, "curl_" #name))

static void load(void) {
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    bool is_complete = library != NULL && FIND(library, global_init) && FIND(library, easy_init) &&
                       FIND(library, easy_cleanup) && FIND(library, easy_reset) &&
                       FIND(library, easy_setopt) && FIND(library, easy_perform) &&
                       FIND(library, easy_strerror);
    if (!is_complete) {
        error_set(&load_error, CAIRN_UNSUPPORTED,
                  "an s3:// address needs libcurl (Debian and Ubuntu: libcurl4; Red Hat and conda: "
                  "libcurl), which could not be loaded: %s",
                  dlerror());
    } else if (curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        error_set(&load_error, CAIRN_IO, "libcurl failed to start");
    }
}

cairn_status libcurl_load(const struct libcurl **loaded, cairn_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    *loaded = &curl;
    if (load_error.status != CAIRN_OK) *error = load_error;
    return load_error.status;
}
