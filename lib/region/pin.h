/* SPDX-License-Identifier: MIT */
/* Pins and locks on memory that is not a region of ours. */
#ifndef PB_REGION_PIN_H
#define PB_REGION_PIN_H

#include <pinbuf/base.h>

#include "region/backing.h"

struct pb_pin {
	struct pb_backing backing;
	void *ptr; /* as the caller gave them */
	size_t size;
	void *anchor; /* the mapping that holds the module's pin, or a label */
	atomic_bool ready; /* publishes that pinning has succeeded */
};

static inline char *pb_pin_start(const struct pb_pin *pin)
{
	return (char *)pin->ptr - ((uintptr_t)pin->ptr - pin->backing.range.start);
}

/* pinbuf_pin() and pinbuf_unpin(), without the hooks. */
int pb_pin_pages(void *ptr, size_t size);
int pb_unpin_pages(void *ptr, size_t size);

/* mlock() that nests, on any back end: for file maps, which the module does not pin. */
int pb_lock_pages(void *ptr, size_t size);
/* Undoes one pb_lock_pages() with the same arguments; -ENOENT if none, as in a forked child. */
int pb_unlock_pages(void *ptr, size_t size);

struct pb_region;

/* Makes a private region, which no hook has, ordinary memory. */
void pb_region_unpin(struct pb_region *region);

#endif
