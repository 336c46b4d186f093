/* SPDX-License-Identifier: MIT */
/* Requests for blocks and regions: checking them, and making room before they fail. */
#ifndef PB_ALLOC_FRONT_REQUEST_H
#define PB_ALLOC_FRONT_REQUEST_H

#include "alloc/heap/block.h"
#include "alloc/heap/span.h"

/* The alignment that a request gets, or 0 with EINVAL set. */
size_t pb_pick_alignment(size_t alignment, size_t size);

/* The same for the usual request, in a section: at most PB_PAGE, or else 0 with no error. */
static pb_inline size_t pb_plain_alignment(const struct pb_thread *self, size_t alignment,
					   size_t size)
{
	if (!alignment)
		alignment = likely(size & (self->page_size - 1)) || !size ? 1 : self->page_size;
	if (unlikely(alignment > PB_PAGE || (alignment & (alignment - 1))))
		return 0;
	return pb_max(alignment, PB_MIN_ALIGNMENT);
}

/* Refuses with -ENOMEM a size or an alignment past PB_MAX_BLOCK. */
int pb_check_block_size(size_t size, size_t alignment);

/* The whole way to a block. The request's alignment and size are as the user gave them. */
void *pb_request_block(struct pb_request *request);

/* pb_span_create(), which takes over the order's region even on failure. */
struct pb_span *pb_request_span(struct pinbuf_heap *heap, struct pb_span_order *order);

/* A dedicated span for a region from elsewhere. */
static inline struct pb_span *pb_adopt_region(struct pinbuf_heap *heap, struct pb_region *region)
{
	return pb_request_span(heap, &(struct pb_span_order){ .request.size = region->size,
							      .region = region });
}

/* Empties the caches and pools of @only, or of every heap. Returns the bytes that it released. */
size_t pb_reclaim(struct pinbuf_heap *only, enum pb_release which);

/* The state of a heap or scratch block that the caller has. */
static inline struct pb_state *pb_block_state(const void *ptr)
{
	return pb_entry_state(pb_entry_at(ptr), ptr);
}

#endif
