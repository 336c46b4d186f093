/* SPDX-License-Identifier: MIT */
/* What stands behind an address: our regions and pins, readable without a lock. */
#ifndef PB_REGION_BACKING_H
#define PB_REGION_BACKING_H

#include <pinbuf/base.h>

#include "base/grace.h"
#include "base/ranges.h"

enum pb_backing_type {
	PB_BACKING_REGION, /* what a zeroed one is */
	PB_BACKING_PIN, /* from pinbuf_pin() */
	PB_BACKING_MLOCK, /* from pb_mlock_pages() */
};

struct pb_backing {
	struct pb_range range; /* whole pages */
	char *start; /* of the range */
	enum pb_backing_type type;
	_Atomic(enum pinbuf_guarantee) guarantee;
	struct pb_deferred deferred;

	/* What holds the pages, hooks aside. Under the backing lock. */
	bool by_module; /* they are its own, or it pins them */
	bool mlocked;
	struct pb_uring_pin *uring;
	void *anchor; /* of the module's pin, or a label */
};

static inline size_t pb_backing_size(const struct pb_backing *backing)
{
	return backing->range.end - backing->range.start;
}

static inline enum pinbuf_guarantee pb_own_guarantee(const struct pb_backing *backing)
{
	if (backing->by_module || backing->uring)
		return PINBUF_PINNED;
	return backing->mlocked ? PINBUF_LOCKED : PINBUF_PAGEABLE;
}

/* The guarantee that every byte of the range has; of the byte at @ptr if @size is 0. */
enum pinbuf_guarantee pb_guarantee_of(const void *ptr, size_t size);

/* True if the range touches a region, a pin or locked pages. */
bool pb_is_backed(const void *ptr, size_t size);

/* How many of the @size bytes at @ptr come before the next start or end of a region or pin. */
size_t pb_bytes_to_edge(const void *ptr, size_t size);

/* The rest is for lib/region and the registry. */

/* As pb_ranges_visit(). The backing lock may be held, and @visit may then remove its backing. */
int pb_backings_visit(uintptr_t start, uintptr_t end,
		      int (*visit)(struct pb_backing *backing, void *context), void *context);

/* Orders changes to the backings, and each munlock() with the locks that overlap it. */
void pb_backing_lock(void);
void pb_backing_unlock(void);

/* Both need the lock. Removal frees the struct, which starts with @backing, once readers leave. */
void pb_backing_add(struct pb_backing *backing, char *start, size_t size);
void pb_backing_remove(struct pb_backing *backing);

#endif
