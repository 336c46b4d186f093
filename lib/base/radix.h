/* SPDX-License-Identifier: MIT */
/* A table with an entry for each stretch of the address space, read without a lock. */
#ifndef PB_BASE_RADIX_H
#define PB_BASE_RADIX_H

#include "base/util.h"

/* The kernel maps nothing higher unless asked to. */
#if UINTPTR_MAX > UINT32_MAX
#define PB_ADDRESS_BITS 48
#else
#define PB_ADDRESS_BITS 32
#endif

#define PB_LEAF_SHIFT 30
#define PB_LEAF_SPAN ((uintptr_t)1 << PB_LEAF_SHIFT)
#define PB_RADIX_LEAVES ((size_t)1 << (PB_ADDRESS_BITS - PB_LEAF_SHIFT))

/* A leaf holds the entries of 1 GiB. It starts as zeroes and is never unmapped. */
struct pb_radix {
	_Atomic(void *) leaves[PB_RADIX_LEAVES];
};

/* NULL if there is none. */
static inline void *pb_radix_leaf(struct pb_radix *radix, uintptr_t address)
{
	uintptr_t index = address >> PB_LEAF_SHIFT;

	return likely(index < PB_RADIX_LEAVES) ? pb_acquire(&radix->leaves[index]) : NULL;
}

/* Makes the leaves of a range. */
int pb_radix_cover(struct pb_radix *radix, const void *start, size_t size, size_t leaf_size);

/* Zeroed memory for books, of which only the touched pages count; NULL with the error set. */
void *pb_map_books(size_t size);

#endif
