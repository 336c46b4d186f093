/* SPDX-License-Identifier: MIT */
/* Page entries: a word for each 4 KiB, which leads from an address to the metadata of its block. */
#ifndef PB_ALLOC_PAGES_PAGE_H
#define PB_ALLOC_PAGES_PAGE_H

#include "registry/map.h"

#define PB_MIN_ALIGNMENT 64
#define PB_CLASSES 32

/* What a page is used for: one of these, or the size class of its slab, from 1 to PB_CLASSES. */
enum {
	PB_USE_NONE = 0, /* it is free, foreign, or not the first of its block */
	PB_USE_BLOCK = PB_CLASSES + 1, /* the first of a tract that is one block */
	PB_USE_POOL,
};

/*
 * From the lowest bit, an entry holds which of a thread's caches takes a block that is freed here;
 * bits 12 to 15 of where its tract starts; its use; and the address of the tract, slab or pool.
 * Storing it publishes that record. All fits in one word, so no reader can see half of a change.
 */
#define PB_NO_CACHE 0x3ffU /* a cache that no thread has */
#define PB_START_BITS 0xf000U
#define PB_USE_SHIFT 16
#define PB_RECORD_ALIGNMENT 64

static inline uint64_t pb_entry(const void *record, unsigned int use, const char *start,
				unsigned int cache)
{
	return ((uint64_t)(uintptr_t)record | use) << PB_USE_SHIFT |
	       ((uintptr_t)start & PB_START_BITS) | cache;
}

static inline unsigned int pb_entry_cache(uint64_t entry)
{
	return entry & PB_NO_CACHE;
}

static inline unsigned int pb_entry_use(uint64_t entry)
{
	return (entry >> PB_USE_SHIFT) % PB_RECORD_ALIGNMENT;
}

static inline void *pb_entry_record(uint64_t entry)
{
	return (void *)pb_align_down((uintptr_t)(entry >> PB_USE_SHIFT), PB_RECORD_ALIGNMENT);
}

static inline bool pb_use_is_slab(unsigned int use)
{
	return use - 1 < PB_CLASSES;
}

static inline _Atomic(uint64_t) *pb_page_in(struct pb_leaf *leaf, const void *ptr)
{
	return &leaf->pages[(uintptr_t)ptr % PB_LEAF_SPAN / PB_PAGE];
}

/* The place of the entry, for an address in a heap. */
static inline _Atomic(uint64_t) *pb_page_at(const void *ptr)
{
	return pb_page_in(pb_load(&pb_leaves[(uintptr_t)ptr >> PB_LEAF_SHIFT]), ptr);
}

/* For any address. Its record stays mapped for a section, for a grace period, or for its owner. */
static inline uint64_t pb_entry_at(const void *ptr)
{
	struct pb_leaf *leaf = pb_leaf_at((uintptr_t)ptr);

	return likely(leaf) ? pb_acquire(pb_page_in(leaf, ptr)) : 0;
}

static inline void pb_set_entries(char *start, size_t count, uint64_t entry)
{
	for (size_t i = 0; i < count; i++)
		pb_publish(pb_page_at(start + i * PB_PAGE), entry);
}

static inline size_t pb_pages_for(size_t size)
{
	return pb_max((size + PB_PAGE - 1) / PB_PAGE, 1);
}

#endif
