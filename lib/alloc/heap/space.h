/* SPDX-License-Identifier: MIT */
/*
 * A heap's free space: tracts in zones, and slabs in arenas. Each call takes its own lock, in a
 * section or under the allocator lock. What empties a span does not release it, but marks the heap
 * as unsettled.
 */
#ifndef PB_ALLOC_HEAP_SPACE_H
#define PB_ALLOC_HEAP_SPACE_H

#include "alloc/heap/heap.h"

/* What a block needs of the heap, in pages. */
struct pb_want {
	size_t length;
	size_t room; /* at least @length: what it takes if that can be had */
	size_t alignment; /* in bytes */
	bool frugal; /* memory is short: look at every free tract, and accept a small region */
	bool hopeful; /* before growing, look for what children and idle threads have left */
};

/* From @zone, or else from any other. NULL if nothing fits. */
struct pb_tract *pb_space_take(struct pinbuf_heap *heap, struct pb_zone *zone,
			       const struct pb_want *want);
/* Gives back a chain of tracts, linked by next. */
void pb_space_give(struct pinbuf_heap *heap, struct pb_tract *chain);
bool pb_space_resize(struct pb_tract *tract, size_t length);

/*
 * Adds a new span's pages, and returns the first @length of them, unless that is 0. It was begun at
 * the time @since, and is set aside if there has been a fork. Needs the allocator lock.
 */
struct pb_tract *pb_space_add(struct pb_span *span, size_t length, uint64_t since);

/* True if the empty spans may exceed the idle limit. */
bool pb_space_is_too_idle(const struct pinbuf_heap *heap);

/* Locks and returns the zone of a span. */
struct pb_zone *pb_zone_lock(struct pb_span *span);

/* These three need the zone's lock. */

/* Makes the zone's part of the heap's idle_bound exact. */
void pb_space_bound_idle(struct pinbuf_heap *heap, struct pb_zone *zone);
/* Makes a reserved span an ordinary one. */
void pb_space_unreserve(struct pb_span *span);
/* Ends allocation from a span, which is dead once it is empty. */
void pb_space_close(struct pb_span *span);

/* Fills up to @count slots, and returns how many. A @fresh tract, if any, becomes a slab first. */
size_t pb_arena_take(struct pb_arena *arena, unsigned int class, struct pb_tract *fresh,
		     struct pb_slot *slots, size_t count);
void pb_arena_give(const struct pb_slot *slots, size_t count);
/* Lists a slab just if it can give a block. The threads are paused. */
void pb_arena_relist(struct pb_slab *slab);

#endif
