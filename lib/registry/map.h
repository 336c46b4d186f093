/* SPDX-License-Identifier: MIT */
/* The address map: a radix table over the address space, which is read without a lock. */
#ifndef PB_REGISTRY_MAP_H
#define PB_REGISTRY_MAP_H

#include "base/util.h"

/* The kernel maps nothing higher unless asked to. */
#if UINTPTR_MAX > UINT32_MAX
#define PB_ADDRESS_BITS 48
#else
#define PB_ADDRESS_BITS 32
#endif

/* The map's own units, whatever the system's pages and huge pages are. */
#define PB_PAGE ((size_t)4 << 10)
#define PB_CHUNK ((size_t)2 << 20)
#define PB_LEAF_SHIFT 30
#define PB_LEAF_SPAN ((uintptr_t)1 << PB_LEAF_SHIFT)
#define PB_LEAVES ((size_t)1 << (PB_ADDRESS_BITS - PB_LEAF_SHIFT))

struct pb_chunk {
	_Atomic(struct pb_area *) area;
	atomic_uintptr_t end; /* the area's, to tell foreign pointers without touching it */
};

/* The entries of 1 GiB. A leaf starts as zeroes, and is never unmapped. */
struct pb_leaf {
	_Atomic(uint64_t) pages[PB_LEAF_SPAN / PB_PAGE]; /* for whoever cuts up the area there */
	struct pb_chunk chunks[PB_LEAF_SPAN / PB_CHUNK];
};

extern pb_hidden _Atomic(struct pb_leaf *) pb_leaves[PB_LEAVES];

/* NULL if there is none. */
static inline struct pb_leaf *pb_leaf_at(uintptr_t address)
{
	uintptr_t index = address >> PB_LEAF_SHIFT;

	return likely(index < PB_LEAVES) ? pb_acquire(&pb_leaves[index]) : NULL;
}

/* Makes the leaves of a range. */
int pb_map_cover(const void *start, size_t size);
/* Lets the kernel have the page entries of a range that starts a chunk. They are all 0. */
void pb_map_shrink(const void *start, size_t size);

/* Zeroed memory, of which only the touched pages count; NULL with the error set. */
void *pb_map_metadata(size_t size);

#endif
