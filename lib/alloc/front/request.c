// SPDX-License-Identifier: MIT
/* Checking requests, and making room when a heap refuses one. */
#include "alloc/front/pools.h"
#include "alloc/front/front.h"
#include "base/error.h"
#include "base/settings.h"

size_t pb_pick_alignment(size_t alignment, size_t size)
{
	if (!alignment && size && !(size % PB_PAGE) && !(size % pb_page_size()))
		return pb_page_size();
	if (alignment & (alignment - 1)) {
		pb_set_error(EINVAL,
			     "alignment %zu is not a power of two; pass one, or 0 for the default",
			     alignment);
		return 0;
	}
	return pb_max(alignment, PB_MIN_ALIGNMENT);
}

int pb_check_block_size(size_t size, size_t alignment)
{
	if (size <= PB_MAX_BLOCK && alignment <= PB_MAX_BLOCK)
		return 0;
	return pb_fail(
		ENOMEM,
		"%zu bytes aligned to %zu exceed the largest block or region, of %zu; ask for less",
		size, alignment, PB_MAX_BLOCK);
}

size_t pb_reclaim(struct pinbuf_heap *only, enum pb_release which)
{
	size_t before = pb_released_bytes;
	struct pinbuf_heap *heap;

	if (!only || only->id == PB_PRIVATE_HEAP)
		pinbuf_scratch_release();

	pb_pause_threads();
	pb_for_each_heap(heap) {
		if (!only || heap == only) {
			pb_cache_flush_all(heap);
			pb_cut_headroom(heap);
			pb_heap_forget(heap);
		}
	}
	pb_check_heaps();
	pb_resume_threads();
	pb_for_each_heap(heap) {
		if (!only || heap == only) {
			pb_heap_take_back(heap);
			pb_release_spans(heap, which, SIZE_MAX);
		}
	}
	return pb_released_bytes - before;
}

void pb_retire_weaker(void)
{
	struct pinbuf_settings settings;
	struct pinbuf_heap *heap;

	/* A bad value of another setting leaves this one good. */
	pb_settings(&settings);
	pb_pause_threads();
	pb_for_each_heap(heap)
		if (pb_heap_retire(heap, settings.require) && heap->id == PB_PRIVATE_HEAP)
			pb_scratch_end_all();
	pb_resume_threads();
	pb_pools_collect(true);
	pb_settle_all();
}

/* What has been given up for a request so far. */
enum sacrifice {
	NOTHING,
	OWN_IDLE,
	ALL_IDLE,
	OWN_RESERVE,
};

/* After a refusal of @size: gives up the next thing that could help, up to @most. False if none. */
static bool make_room(struct pinbuf_heap *heap, size_t size, enum sacrifice *done,
		      enum sacrifice most)
{
	size_t before = pb_released_bytes;
	struct pinbuf_settings settings;
	bool own_limit_allows;

	if (errno != ENOMEM || *done == most || pb_settings(&settings) || size > heap->limit ||
	    size > settings.limit)
		return false;
	pb_alloc_lock();
	own_limit_allows = size <= pb_room_under(&heap->holdings, heap->limit);
	pb_alloc_unlock();

	/* While a heap's own limit stands in the way, the others have nothing that it could use. */
	if (*done == NOTHING || (*done == OWN_IDLE && own_limit_allows)) {
		*done = own_limit_allows ? ALL_IDLE : OWN_IDLE;
		pb_reclaim(own_limit_allows ? NULL : heap, PB_RELEASE_IDLE);
		return true;
	}
	*done = most;
	if (most == OWN_RESERVE)
		pb_release_spans(heap, PB_RELEASE_RESERVED, SIZE_MAX);
	return pb_released_bytes != before;
}

void *pb_request_block(struct pb_block_request *request)
{
	struct pinbuf_heap *heap = request->heap;
	enum sacrifice done = NOTHING;
	void *ptr = NULL;

	request->alignment = pb_pick_alignment(request->alignment, request->size);
	if (!request->alignment)
		return NULL;

	if (likely(request->size <= heap->max_region && request->alignment <= PB_MAX_BLOCK)) {
		ptr = pb_block_take(request, PB_MAY_GROW);
		while (unlikely(!ptr) &&
		       make_room(heap, pb_pages_for(request->size) * PB_PAGE, &done, OWN_RESERVE))
			ptr = pb_block_take(request, PB_FRUGAL);
		if (unlikely(!ptr) && errno == ENOMEM && heap->aside_units)
			pb_set_error(
				ENOMEM,
				"%s; or let forked children end, for whom part of the heap is set aside",
				pinbuf_last_error());
	} else {
		pb_set_error(
			ENOMEM,
			"%zu bytes aligned to %zu exceed the heap's largest region, of %zu; ask for less, or %s",
			request->size, request->alignment, heap->max_region,
			heap->style.flags & PINBUF_REGION_CONTIGUOUS ?
				"use a heap that is not contiguous" :
				"raise max_region");
	}
	if (unlikely(!ptr))
		heap->totals.failures++;
	return ptr;
}

struct pb_span *pb_request_span(struct pinbuf_heap *heap, struct pb_span_order *order)
{
	bool adopts = order->region;
	enum sacrifice done = NOTHING;
	struct pb_span *span;

	do
		span = pb_span_create(heap, order);
	while (!span && adopts == !!order->region &&
	       make_room(heap, order->request.size, &done, ALL_IDLE));

	if (order->region)
		pb_region_destroy(order->region);
	if (!span)
		heap->totals.failures++;
	return span;
}
