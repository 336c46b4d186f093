/* SPDX-License-Identifier: MIT */
/* The page map: a descriptor for each 4 KiB of every heap, found from the address alone. */
#ifndef PB_ALLOC_PAGE_H
#define PB_ALLOC_PAGE_H

#include "base/radix.h"
#include "registry/block.h"

/* The heap's own unit. The system's pages are this size or a multiple of it. */
#define PB_PAGE_SHIFT 12
#define PB_PAGE ((size_t)1 << PB_PAGE_SHIFT)

#define PB_MIN_ALIGNMENT 64
#define PB_CLASSES 32

/* What a page is used for: one of these, or the size class of its slab, from 1 to PB_CLASSES. */
enum {
	PB_USE_PLAIN = 0, /* an extent that is one block, or nothing */
	PB_USE_POOL = PB_CLASSES + 1,
	PB_USE_FREE, /* only on the first and last page of an extent in the bins */
};

/* The start of a slab or a scratch pool, which cut an extent into smaller blocks. */
struct pb_carving {
	bool is_pool;
};

/* Atomic throughout, as lookups and wrong frees read descriptors that are changing. */
struct pb_page {
	union {
		struct pb_state state; /* of an extent's block, on its first page */
		_Atomic(char *) prev; /* in a bin; page-aligned, so it never reads as live */
	};
	_Atomic(struct pb_carving *) carving; /* on each of its pages; publishes it */
	union {
		_Atomic(char *) next; /* in a bin or a thread's cache */
		_Atomic(uint32_t) reciprocal; /* in a slab: 2^32 / its block size, rounded up */
		_Atomic(uint32_t) first_block; /* in a pool: the first that starts on this page */
	};
	_Atomic(uint32_t) length; /* in pages, on an extent's first page and a free one's last */
	_Atomic(uint16_t) cache; /* which of a thread's caches takes a block freed here */
	_Atomic(uint8_t) use;
	_Atomic(uint8_t) index; /* of the page in its slab */
};

extern struct pb_radix pb_pages;

static inline struct pb_page *pb_page_in(struct pb_page *leaf, const void *ptr)
{
	return &leaf[(uintptr_t)ptr % PB_LEAF_SPAN >> PB_PAGE_SHIFT];
}

/* For any address: NULL, or a descriptor, which outside the heaps is plain and not live. */
static inline struct pb_page *pb_page_lookup(const void *ptr)
{
	struct pb_page *leaf = pb_radix_leaf(&pb_pages, (uintptr_t)ptr);

	return likely(leaf) ? pb_page_in(leaf, ptr) : NULL;
}

/* For an address in a heap. */
static inline struct pb_page *pb_page_at(const void *ptr)
{
	return pb_page_in(pb_load(&pb_pages.leaves[(uintptr_t)ptr >> PB_LEAF_SHIFT]), ptr);
}

static inline size_t pb_pages_for(size_t size)
{
	return pb_max((size + PB_PAGE - 1) >> PB_PAGE_SHIFT, 1);
}

#endif
