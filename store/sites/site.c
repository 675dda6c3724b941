#include "sites/site.h"

#include "history/catalog.h"

static bool is_prefixed(const char *name, const char *prefix, const char *rest) {
    return strncmp(name, prefix, strlen(prefix)) == 0 && strcmp(name + strlen(prefix), rest) == 0;
}

cairn_status site_has_name(const struct site *site, const char *name, bool *has,
                           cairn_error *error) {
    *has =
        is_prefixed(name, "id:", id_text(site->id).text) || is_prefixed(name, "host:", site->host);
    if (*has || site->volume == NULL) return CAIRN_OK;
    struct volume *volume = NULL;
    uint64_t wanted = 0;
    uint64_t own = 0;
    cairn_status status = volume_open(name, &volume, error);
    if (status == CAIRN_OK) status = volume_identify(volume, &wanted, error);
    if (status == CAIRN_OK) status = volume_identify(site->volume, &own, error);
    volume_close(volume);
    *has = wanted != 0 && wanted == own;
    return status;
}
