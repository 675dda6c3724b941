#include "model/inventory.h"

#include "base/numbers.h"

void put_copy(struct buffer *buffer, struct copy copy) {
    put_file(buffer, copy.file);
    put_u64(buffer, copy.size);
    put_u32(buffer, copy.site);
    put_u64(buffer, copy.link);
}

struct copy get_copy(struct reader *reader) {
    struct copy copy;
    copy.file = get_file(reader);
    copy.size = get_u64(reader);
    copy.site = get_u32(reader);
    copy.link = get_u64(reader);
    return copy;
}

static int compare_copies(const void *left, const void *right) {
    const struct copy *a = left;
    const struct copy *b = right;
    int order = compare_u64(a->file.id, b->file.id);
    if (order == 0) order = compare_u64(a->file.kind, b->file.kind);
    if (order == 0) order = compare_u64(a->file.slot, b->file.slot);
    return order != 0 ? order : compare_u64(a->site, b->site);
}

void inventory_add(struct inventory *inventory, struct copy copy) {
    put_bytes(&inventory->list, &copy, sizeof copy);
}

void inventory_sort(struct inventory *inventory) {
    sort(inventory->list.data, inventory_all(inventory).count, sizeof(struct copy), compare_copies);
}

void inventory_free(struct inventory *inventory) {
    buffer_free(&inventory->list);
}

struct copies inventory_all(const struct inventory *inventory) {
    return (struct copies){buffer_items(&inventory->list, struct copy),
                           buffer_count(&inventory->list, struct copy)};
}

static size_t count_before(struct copies all, struct copy key) {
    size_t low = 0;
    size_t high = all.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_copies(&all.items[middle], &key) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static struct copies find_range(const struct inventory *inventory, struct file_id file,
                                uint32_t first_site, uint32_t end_site) {
    struct copies all = inventory_all(inventory);
    size_t first = count_before(all, (struct copy){.file = file, .site = first_site});
    size_t end = count_before(all, (struct copy){.file = file, .site = end_site});
    return first < end ? (struct copies){all.items + first, end - first} : (struct copies){0};
}

void inventory_remove(struct inventory *inventory, struct file_id file, uint32_t site) {
    struct copies gone = find_range(inventory, file, site, site + 1);
    if (gone.count == 0) return;
    struct copies all = inventory_all(inventory);
    size_t after = all.count - (size_t)(gone.items - all.items) - gone.count;
    memmove((void *)gone.items, gone.items + gone.count, after * sizeof(struct copy));
    inventory->list.size -= gone.count * sizeof(struct copy);
}

/* `earlier` are the copies that sort before `copy`. */
static bool is_link(struct copies earlier, const struct copy *copy) {
    for (size_t i = earlier.count; i > 0 && copy->link != 0; i--) {
        if (!file_equal(earlier.items[i - 1].file, copy->file)) break;
        if (earlier.items[i - 1].link == copy->link) return true;
    }
    return false;
}

void inventory_remove_links(struct inventory *inventory) {
    struct copy *copies = buffer_items(&inventory->list, struct copy);
    size_t kept = 0;
    for (size_t i = 0; i < inventory_all(inventory).count; i++) {
        if (!is_link((struct copies){copies, kept}, &copies[i])) copies[kept++] = copies[i];
    }
    inventory->list.size = kept * sizeof *copies;
}

bool inventory_has_as_link(const struct inventory *inventory, struct file_id file, uint32_t site) {
    struct copies own = find_range(inventory, file, site, site + 1);
    return own.count > 0 && is_link(find_range(inventory, file, 0, site), own.items);
}

struct copies inventory_find(const struct inventory *inventory, struct file_id file) {
    return find_range(inventory, file, 0, UINT32_MAX);
}

struct copies inventory_sources(const struct inventory *inventory, struct file_id file) {
    struct copies copies = inventory_find(inventory, file);
    if (copies.count > 0 || !file_has_twin(file)) return copies;
    file.slot = file.slot == TWIN_A ? TWIN_B : TWIN_A;
    return inventory_find(inventory, file);
}

bool inventory_has(const struct inventory *inventory, struct file_id file, uint32_t site) {
    return find_range(inventory, file, site, site + 1).count > 0;
}

size_t inventory_holders(const struct inventory *inventory, const struct bundle *bundle,
                         uint32_t *sites) {
    struct copies copies = inventory_find(inventory, bundle->files[0]);
    size_t count = 0;
    for (size_t i = 0; i < copies.count; i++) {
        uint32_t site = copies.items[i].site;
        size_t held = 1;
        while (held < bundle->count && inventory_has(inventory, bundle->files[held], site)) held++;
        if (held < bundle->count) continue;
        if (sites != NULL) sites[count] = site;
        count++;
    }
    return count;
}

const struct file_id *inventory_first_lost(const struct inventory *inventory,
                                           const struct bundle *bundle) {
    for (size_t i = 0; i < bundle->count; i++) {
        if (inventory_find(inventory, bundle->files[i]).count == 0) return &bundle->files[i];
    }
    return NULL;
}
