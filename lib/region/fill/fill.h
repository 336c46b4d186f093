/* SPDX-License-Identifier: MIT */
/* The one way in which a region gets its pages: a slice at a time, each after a claim. */
#ifndef PB_REGION_FILL_H
#define PB_REGION_FILL_H

#include "region/region.h"

struct pb_fill {
	struct pb_region *region;
	/* Gives a slice its pages, on any thread. Returns 0, or -errno with no text set. */
	int (*add)(struct pb_fill *fill, size_t offset, size_t size);
	_Atomic(const struct pb_filler *) filler; /* NULL without one, or once it has given up */
	size_t slice; /* 0 for a huge page */
	atomic_int err; /* from @add, for the caller to explain */
};

/* Fails, and sets the error, if a claim is refused. Look at fill->err too. */
int pb_fill(struct pb_fill *fill);

/*
 * pb_fill() for a mapped region that is not the module's. With @lock_slices it tries to lock each
 * slice once that is there.
 */
int pb_region_populate(struct pb_region *region, const struct pb_filler *filler, bool lock_slices);

/* Faults in a range for writing, or returns -errno with no text set. Overwrites nothing. */
int pb_fault_in(char *start, size_t size);

#endif
