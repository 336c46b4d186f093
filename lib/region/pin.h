/* SPDX-License-Identifier: MIT */
/* Pins and locks on memory that is not a region of ours. */
#ifndef PB_REGION_PIN_H
#define PB_REGION_PIN_H

#include "region/region.h"

struct pb_pin {
	struct pb_backing backing;
	void *ptr; /* as the caller gave them */
	size_t size;
	atomic_bool ready; /* publishes that pinning has succeeded */
};

/* pinbuf_pin() and pinbuf_unpin(), without the hooks. */
int pb_pin_pages(void *ptr, size_t size);
int pb_unpin_pages(void *ptr, size_t size);

/* pb_mapped_mlock() that nests, for any bytes of a map of the file with this @name. */
int pb_mlock_pages(void *ptr, size_t size, const char *name, bool copies_on_write);
/* Undoes one pb_mlock_pages() of the same range; -ENOENT if none, as in a forked child. */
int pb_munlock_pages(void *ptr, size_t size);

/* Makes a private region, which no hook has, ordinary memory. */
void pb_region_unpin(struct pb_region *region);

#endif
