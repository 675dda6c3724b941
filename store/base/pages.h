/* Large buffers that come straight from the kernel, and go straight back. malloc() would keep them
 * in the arena of each thread that ever freed one, so a process would grow far past what it uses.
 *
 * A page pool keeps buffers of one size for their next use, since fresh pages are slow to fill. */
#ifndef CAIRN_BASE_PAGES_H
#define CAIRN_BASE_PAGES_H

#include <stddef.h>
#include <stdint.h>

/* Zeros, aligned to a page, or NULL. A forked child does not inherit them. */
uint8_t *pages_map(size_t size);
/* `size` is what they were mapped with. NULL is ignored. */
void pages_unmap(uint8_t *pages, size_t size);

/* Set `size`, and leave the rest zero. Only one thread may use a pool at a time. */
struct page_pool {
    size_t size;
    uint8_t *spare; /* Each spare buffer begins with the address of the next. */
};

/* A buffer of `size` bytes, with any content, or NULL. */
uint8_t *page_pool_take(struct page_pool *pool);
/* NULL is ignored. */
void page_pool_give(struct page_pool *pool, uint8_t *buffer);
/* Give the spare buffers back to the kernel. The pool stays usable. */
void page_pool_empty(struct page_pool *pool);

#endif
