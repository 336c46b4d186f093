/* SPDX-License-Identifier: MIT */
/* Spans coming and going. Hooks may be called, so none of this runs under a lock. */
#ifndef PB_ALLOC_SPAN_H
#define PB_ALLOC_SPAN_H

#include "alloc/heap.h"

/*
 * Makes room for @bytes at @alignment, or waits for another thread that is doing so: either way,
 * look in the bins again. If @frugal, a smaller step than usual will do.
 */
int pb_heap_grow(struct pinbuf_heap *heap, size_t bytes, size_t alignment, bool frugal);
/* Grows by a span that passes through @filler, and that is all one extent of the caller's. */
struct pb_span *pb_heap_grow_filled(struct pinbuf_heap *heap, size_t alignment,
				    const struct pb_filler *filler);

enum pb_span_kind {
	PB_SPAN_OPEN, /* others may empty and release it at once */
	PB_SPAN_RESERVED, /* has its maker as a visitor */
	PB_SPAN_TAKEN, /* is one extent, which its maker has */
	PB_SPAN_DEDICATED,
};

/* Makes a region under the limits, and a span of it. */
struct pb_span *pb_span_create(struct pinbuf_heap *heap, struct pb_region_request request,
			       enum pb_span_kind kind);
/* The same, but it trims before it fails, and counts a failure. */
struct pb_span *pb_span_create_or_trim(struct pinbuf_heap *heap, struct pb_region_request request,
				       enum pb_span_kind kind);

/* A dedicated span for a region from elsewhere, which it takes over even on failure. */
struct pb_span *pb_span_adopt(struct pinbuf_heap *heap, struct pb_region *region);

/* Frees a span that is on no list, with its region. */
void pb_span_destroy(struct pb_span *span);

/* Gives back a dedicated span. */
void pb_span_release(struct pb_span *span);

/* The ordinary memory that the books of a span take. Needs the heap's lock. */
size_t pb_span_overhead(const struct pb_span *span);

/* Each of these releases more than the one before. */
enum pb_release {
	PB_RELEASE_DUE, /* retired spans, and idle ones past the bound */
	PB_RELEASE_IDLE,
	PB_RELEASE_RESERVED,
};

/* Releases empty spans. */
void pb_release_spans(struct pinbuf_heap *heap, enum pb_release which);

static inline void pb_settle(struct pinbuf_heap *heap)
{
	pb_release_spans(heap, PB_RELEASE_DUE);
}

void pb_settle_all(void);

/* Frees what it can before an allocation of @size from @heap fails. */
void pb_trim_for(struct pinbuf_heap *heap, size_t size);

/* Ends allocation from the spans that @doomed picks, or all. Pause first, and settle after. */
void pb_retire_spans(struct pinbuf_heap *heap,
		     bool (*doomed)(const struct pb_span *span, void *context), void *context);

/* Retires the spans of every heap that have less than @least. */
void pb_retire_weaker(enum pinbuf_guarantee least);

extern const struct pb_area_ops pb_span_area_ops;

#endif
