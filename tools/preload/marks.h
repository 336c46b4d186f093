/* SPDX-License-Identifier: MIT */
/* Marks: what a program has set on the pages of its blocks, and the next owner must not find. */
#ifndef TOOLS_PRELOAD_MARKS_H
#define TOOLS_PRELOAD_MARKS_H

#include <stdbool.h>
#include <stddef.h>

#include <pinbuf/region.h>

enum mark {
	MARK_PROTECTION = 1 << 0,
	MARK_LOCK = 1 << 1,
	MARK_DONTFORK = 1 << 2,
	MARK_WIPEONFORK = 1 << 3,
	MARK_DONTDUMP = 1 << 4,
};

/* Notes that some block may have @mark. Safe in a signal handler. */
void note_mark(enum mark mark);
bool may_have_mark(enum mark mark);

/* Takes every mark off a block that is about to be freed. */
void clear_marks(void *block, size_t size);

/*
 * A region must have no hole. The kernel would put other memory there, which free() would take for
 * the heap's, and which the heap would unmap with the region.
 */
#define PLUG_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
/* False if any of the range is mapped. */
bool plug_hole(void *start, size_t size);
/* For the holes that MADV_DONTFORK leaves. */
void plug_holes_in_child(void);

/* Whether mlock() may be what keeps the region in memory. */
static inline bool needs_mlock(const struct pinbuf_region_info *region)
{
	return region->backend == PINBUF_BACKEND_FALLBACK && region->guarantee != PINBUF_PAGEABLE;
}

#endif
