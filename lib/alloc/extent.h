/* SPDX-License-Identifier: MIT */
/* Extents: runs of whole pages, best fit from one set of bins a heap, merged when freed. */
#ifndef PB_ALLOC_EXTENT_H
#define PB_ALLOC_EXTENT_H

#include "alloc/heap.h"

/* Each takes the heap's lock, and is called in a section or under the allocator lock. */

/* NULL if nothing fits. Sets the length and cache of the first page. */
char *pb_extent_take(struct pinbuf_heap *heap, size_t pages, size_t alignment);
void pb_extent_give(char *extent);
/* Gives back a chain of one heap's extents, linked by next. */
void pb_extent_give_chain(struct pinbuf_heap *heap, char *first);
/* Changes the length without moving. Shrinking always works. */
bool pb_extent_resize(char *extent, size_t pages);

/* Puts a new span's pages into the bins, or if @taken makes them one extent in use. */
void pb_extent_open_span(struct pb_span *span, bool taken);
/* Makes a reserved span an ordinary one. */
void pb_extent_unreserve_span(struct pb_span *span);

/* These three need the heap's lock. */

/* Takes an empty span out of the bins. */
void pb_extent_close_span(struct pb_span *span);
/* Takes the free extents of retired spans out of the bins. */
void pb_extent_drop_retired(struct pinbuf_heap *heap);
/* True if the empty spans exceed the heap's bound. */
bool pb_heap_is_too_idle(const struct pinbuf_heap *heap);

/* Visits the extents that are out of the bins, without a lock, until @visit returns other than 0. */
int pb_extents_in_use(struct pb_span *span,
		      int (*visit)(struct pb_span *span, char *extent, void *context),
		      void *context);

/* The bin of free extents of this length. Lengths within 1/32 of each other share one. */
static inline size_t pb_bin_of(size_t pages)
{
	unsigned int shift = pb_log2(pages | 32) - 5;

	return (size_t)shift * 32 + (pages >> shift);
}

#endif
