/* SPDX-License-Identifier: MIT */
/* A region's pages as a whole: their metadata, and finding their blocks. */
#ifndef PB_ALLOC_PAGES_PAGES_H
#define PB_ALLOC_PAGES_PAGES_H

#include "alloc/pages/pool.h"
#include "alloc/pages/slab.h"

/* Maps the metadata for @region, and enters it in the registry. Zero @pages first. */
int pb_pages_enter(struct pb_pages *pages, struct pb_region *region, struct pinbuf_heap *owner,
		   unsigned int cache);
/* Unmaps the metadata, if there is any. Sections and readers have been outwaited. */
void pb_pages_free(struct pb_pages *pages);
/* The ordinary memory that the metadata takes. */
size_t pb_pages_overhead(const struct pb_pages *pages);

/* Sets aside the units around some pages, for the forks from @first to @last. Sort afterwards. */
void pb_pages_show(struct pb_pages *pages, size_t page, size_t count, uint64_t first,
		   uint64_t last);

/*
 * Sends the frees of the blocks that are out now past the caches. Nothing else may run, and no cache
 * may hold any. Returns the tracts seen.
 */
size_t pb_pages_bar(struct pb_pages *pages);

/* Where the block of one of their states starts. The caller has that block. */
char *pb_pages_base_of(const struct pb_pages *pages, const struct pb_state *state);

/* The state of the block that may start at @ptr, whose page has @entry; or NULL. */
static pb_inline struct pb_state *pb_entry_state(uint64_t entry, const void *ptr)
{
	unsigned int use = pb_entry_use(entry);

	if (pb_use_is_slab(use))
		return pb_slab_state(entry, ptr);
	if (use == PB_USE_POOL)
		return pb_pool_state(pb_entry_record(entry), ptr);
	if (use != PB_USE_BLOCK || (uintptr_t)ptr % PB_PAGE)
		return NULL;
	return &((struct pb_tract *)pb_entry_record(entry))->state;
}

/* The state of a block that the caller has. */
static inline struct pb_state *pb_block_state(const void *ptr)
{
	return pb_entry_state(pb_entry_at(ptr), ptr);
}

extern const struct pb_area_ops pb_pages_area_ops;

#endif
