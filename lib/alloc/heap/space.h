/* SPDX-License-Identifier: MIT */
/*
 * A heap's free space, which all threads share: extents, slabs, and the sums of its spans. Each
 * call takes its own lock, in a section or under the allocator lock. What empties a span does not
 * release it, but marks the heap as unsettled.
 */
#ifndef PB_ALLOC_HEAP_SPACE_H
#define PB_ALLOC_HEAP_SPACE_H

#include "alloc/heap/heap.h"

/* What a block needs of the heap, in pages. */
struct pb_want {
	size_t length;
	size_t room; /* at least @length: what it takes if that can be had */
	size_t alignment; /* in bytes */
	bool frugal; /* memory is short: look at every free extent, and accept a small region */
};

/* NULL if nothing fits. */
struct pb_extent *pb_space_take(struct pinbuf_heap *heap, const struct pb_want *want);
/* Gives back a chain of extents, linked by next. */
void pb_space_give(struct pinbuf_heap *heap, struct pb_extent *chain);
bool pb_space_resize(struct pb_extent *extent, size_t length);

/* So much is buried that the region is worth replacing. */
#define pb_pages_are_spent(pages) ((pages)->buried > (pages)->count / 2)

/* Adds a new span's pages. Returns the first @length of them, unless that is 0. */
struct pb_extent *pb_space_add(struct pb_span *span, size_t length);

/* These need the heap's lock. */

/* Makes a reserved span an ordinary one. */
void pb_space_unreserve(struct pb_span *span);
/* Ends allocation from a span, which is dead once it is empty. */
void pb_space_close(struct pb_span *span);
/* True if the empty spans exceed the idle limit. */
bool pb_space_is_too_idle(const struct pinbuf_heap *heap);

/* Fills up to @count slots, and returns how many. A @fresh extent, if any, becomes a slab first. */
size_t pb_arena_take(struct pb_arena *arena, unsigned int class, struct pb_extent *fresh,
		     struct pb_slot *slots, size_t count);
void pb_arena_give(const struct pb_slot *slots, size_t count);

#endif
