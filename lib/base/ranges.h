/* SPDX-License-Identifier: MIT */
/* A set of address ranges, which may overlap, for readers that take no lock. */
#ifndef PB_BASE_RANGES_H
#define PB_BASE_RANGES_H

#include "base/util.h"

#define PB_RANGE_LEVELS 11
#define PB_RANGE_CLASSES 64

/* Fixed while it is in a set, and freed only through pb_grace_defer(). */
struct pb_range {
	uintptr_t start, end; /* start < end */
	_Atomic(struct pb_range *) next[PB_RANGE_LEVELS];
};

/* Zeroes are an empty set. Writers exclude each other; readers use pb_grace_enter(). */
struct pb_ranges {
	_Atomic(uint64_t) used_classes;
	struct pb_range heads[PB_RANGE_CLASSES];
};

void pb_ranges_add(struct pb_ranges *set, struct pb_range *range);
void pb_ranges_remove(struct pb_ranges *set, struct pb_range *range);

/*
 * Visits each range that overlaps [@start, @end), by rising power of two of length, until @visit
 * returns something other than 0. Returns that, or 0.
 */
int pb_ranges_visit(struct pb_ranges *set, uintptr_t start, uintptr_t end,
		    int (*visit)(struct pb_range *range, void *context), void *context);

#endif
