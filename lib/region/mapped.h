/* SPDX-License-Identifier: MIT */
/* Holding the pages of a mapped file where they are, in the page cache. */
#ifndef PB_REGION_MAPPED_H
#define PB_REGION_MAPPED_H

#include "region/region.h"

struct pb_mapped {
	char *base;
	size_t size; /* whole pages */
	const char *name; /* of the file, for messages */
	bool copies_on_write;
	/* May be NULL. Hears of each part that has been read in; its error ends the work. */
	int (*advance)(const struct pb_mapped *mapped, size_t bytes);
};

/* Reads the pages in and locks them, within the room. After a failure some may be locked. */
int pb_mapped_mlock(const struct pb_mapped *mapped);

/*
 * Reads the pages in, and makes them a region with the best guarantee that there is. That takes
 * over their addresses, even on failure. @flags are of PB_REGION_LAX_FLAGS.
 */
struct pb_region *pb_region_of_mapped(const struct pb_mapped *mapped, unsigned int flags);

#endif
