/* SPDX-License-Identifier: MIT */
/* Spans coming and going. Hooks may be called, so none of this runs under a lock, unless it says. */
#ifndef PB_ALLOC_HEAP_SPAN_H
#define PB_ALLOC_HEAP_SPAN_H

#include "alloc/heap/space.h"

/* A span to make. With neither a @head nor @reserved, it is dedicated. */
struct pb_span_order {
	struct pb_region_request request;
	struct pb_region *region; /* from elsewhere: taken over, once the limits have let it in */
	size_t head; /* the pages at its start that its maker takes */
	bool reserved; /* it comes with its maker as a visitor */
	struct pb_extent *taken; /* receives the head */
};

/* Makes a span under the limits. */
struct pb_span *pb_span_create(struct pinbuf_heap *heap, struct pb_span_order *order);
/* Frees a span that is on no list, with its region. */
void pb_span_destroy(struct pb_span *span);

/*
 * Adds a region, and takes its start for @want: through @filler, if there is one. If instead the
 * heap has grown since its count was @growths, *@taken is NULL: look in the bins again.
 */
int pb_heap_grow(struct pinbuf_heap *heap, const struct pb_want *want,
		 const struct pb_filler *filler, unsigned int growths, struct pb_extent **taken);

/* Each of these releases more than the one before. */
enum pb_release {
	PB_RELEASE_DUE, /* dead spans, and idle ones past the limit */
	PB_RELEASE_IDLE,
	PB_RELEASE_RESERVED,
};

/* Gives empty spans back to the kernel. */
void pb_release_spans(struct pinbuf_heap *heap, enum pb_release which);
/* The bytes that this thread has given back so far. */
extern pb_thread_local size_t pb_released_bytes;

/* Does what a change under a lock has left to do. It keeps errno. */
void pb_settle(struct pinbuf_heap *heap);
void pb_settle_all(void);

/* Gives back a dedicated span. */
void pb_span_release(struct pb_span *span);

/* Drops a user of the heap. Needs the allocator lock. */
void pb_heap_put(struct pinbuf_heap *heap);

/* These two need the threads paused, and a pb_settle() afterwards. */

/* Takes back what the caches hold, and bars the blocks that are out, as pb_pages_bar(). */
void pb_heap_drain(struct pinbuf_heap *heap, bool shared);
/* Ends allocation from the spans that are unpinned or below @least. True if there were any. */
bool pb_heap_retire(struct pinbuf_heap *heap, enum pinbuf_guarantee least);
#define PB_RETIRE_ALL (PINBUF_PINNED + 1)

#endif
