#include "redundancy/restore_pages.h"

#include "history/page.h"
#include "redundancy/copy.h"
#include "sites/page_writer.h"

static cairn_status plan_pages(const struct copy_job *job, struct placement *placement,
                               cairn_error *error) {
    (void)error;
    const struct buffer *pages = &job->needs->pages;
    for (size_t i = 0; i < buffer_count(pages, struct file_id); i++) {
        for (uint32_t site = 0; site < job->site_count; site++)
            (void)place_file(placement, buffer_items(pages, struct file_id)[i], site);
    }
    return CAIRN_OK;
}

/* Only a repair has to succeed: the archive's being down must not fail a save. */
static cairn_status write_lacking(struct copy_job *job, const struct catalog *catalog,
                                  bool is_repair, cairn_error *error) {
    struct inventory inventory = {0};
    struct inventory_request request = {job->sites, job->site_count, job->needs,
                                        .damaged = &job->damaged};
    cairn_status status = inventory_gather(job->tier, CAIRN_OK, &request, &inventory, error);
    for (size_t i = 0; i < catalog->page_count && status == CAIRN_OK; i++) {
        if (inventory_find(&inventory, page_file(catalog->pages[i].id)).count > 0) continue;
        status = page_write_again(job->tier, catalog, i, is_repair, error);
        job->copied += status == CAIRN_OK ? job->site_count : 0;
        if (status == CAIRN_DAMAGED) status = CAIRN_OK;
    }
    inventory_free(&inventory);
    if (status != CAIRN_IO || is_repair || group_is_broken(tier_group(job->tier))) return status;
    handle_warn(tier_handle(job->tier), "these directories lack some old history: %s",
                error->message);
    return CAIRN_OK;
}

cairn_status restore_pages(struct tier *tier, const struct catalog *catalog,
                           const struct inventory *damaged, uint64_t *copied, cairn_error *error) {
    if (!catalog_has_pages(catalog)) return CAIRN_OK;
    struct required_files needs = {0};
    required_files_add_pages(&needs, catalog);
    struct copy_job job = {tier_sites(tier), tier_site_count(tier), &needs, plan_pages,
                           .tier = tier};
    if (damaged != NULL) put_bytes(&job.damaged.list, damaged->list.data, damaged->list.size);
    cairn_status status = copy_files(&job, error);
    if (status == CAIRN_OK) {
        status = write_lacking(&job, catalog, damaged != NULL, error);
        *copied += job.copied;
    }
    inventory_free(&job.damaged);
    required_files_free(&needs);
    return status;
}
