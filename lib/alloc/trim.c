// SPDX-License-Identifier: MIT
/* Giving memory back: releasing the spans that are empty. */
#include <errno.h>

#include <pinbuf/malloc.h>
#include <pinbuf/scratch.h>

#include "alloc/cache.h"
#include "alloc/extent.h"
#include "alloc/hook.h"
#include "alloc/limit.h"
#include "alloc/span.h"
#include "base/settings.h"

/* By this thread. Freeing a scratch pool may release spans too, so a trim takes a difference. */
static pb_thread_local size_t released_bytes;

static struct pb_span *first_unvisited(struct pb_list *empties)
{
	struct pb_span *span;

	pb_list_for_each(span, empties, empty_link)
		if (!span->visitors)
			return span;
	return NULL;
}

static struct pb_span *unused_reserve(struct pinbuf_heap *heap, size_t least_size)
{
	struct pb_span *span;

	pb_list_for_each(span, &heap->spans, link)
		if (span->reserved && !span->used_pages && !span->visitors &&
		    pb_span_size(span) >= least_size)
			return span;
	return NULL;
}

/* Takes one span that is to go off every list. */
static struct pb_span *pick(struct pinbuf_heap *heap, enum pb_release which)
{
	struct pb_span *span;

	pb_alloc_lock();
	pb_lock(&heap->lock);
	span = first_unvisited(&heap->dead);
	if (!span && (which > PB_RELEASE_DUE || pb_heap_is_too_idle(heap)))
		span = first_unvisited(&heap->idle);
	if (!span && which == PB_RELEASE_RESERVED)
		span = unused_reserve(heap, 0);

	if (!span)
		pb_store(&heap->unsettled, false);
	else if (pb_load(&span->retired))
		pb_list_del(&span->empty_link);
	else
		pb_extent_close_span(span);
	pb_unlock(&heap->lock);

	if (span) {
		released_bytes += span->charged;
		pb_list_del(&span->link);
		pb_limit_uncharge(span);
	}
	pb_alloc_unlock();
	return span;
}

void pb_release_spans(struct pinbuf_heap *heap, enum pb_release which)
{
	int code = errno;

	/* A hook must not be called from inside itself. The heap's next slow call settles. */
	if (pb_in_hook_of(heap))
		return;
	for (struct pb_span *span = pick(heap, which); span; span = pick(heap, which)) {
		pb_span_destroy(span);
		pb_alloc_lock();
		pb_heap_put(heap);
		pb_alloc_unlock();
	}
	errno = code;
}

void pb_settle_all(void)
{
	struct pinbuf_heap *heap;

	for (unsigned int id = 0; (heap = pb_heap_by_id(id)); id++)
		if (pb_load(&heap->unsettled))
			pb_settle(heap);
}

void pb_span_release(struct pb_span *span)
{
	struct pinbuf_heap *heap = span->heap;

	pb_alloc_lock();
	pb_lock(&heap->lock);
	pb_store(&span->retired, true);
	pb_list_add(&span->empty_link, &heap->dead);
	pb_store(&heap->unsettled, true);
	pb_unlock(&heap->lock);
	pb_alloc_unlock();
	pb_settle(heap);
}

/* Trims @only, or every heap if it is NULL. */
static size_t trim(struct pinbuf_heap *only, enum pb_release which)
{
	size_t before = released_bytes;
	struct pinbuf_heap *heap;

	if (!only || only->id == PB_PRIVATE_HEAP)
		pinbuf_scratch_release();

	pb_pause_threads();
	for (unsigned int id = 0; id < pb_heap_count; id++)
		if (!only || pb_heaps[id] == only)
			pb_cache_flush_all(pb_heaps[id]);
	pb_resume_threads();
	for (unsigned int id = 0; (heap = pb_heap_by_id(id)); id++)
		if (!only || heap == only)
			pb_release_spans(heap, which);
	return released_bytes - before;
}

size_t pinbuf_trim(void)
{
	return trim(NULL, PB_RELEASE_IDLE);
}

size_t pinbuf_heap_trim(struct pinbuf_heap *heap)
{
	return heap ? trim(heap, PB_RELEASE_RESERVED) : 0;
}

void pb_trim_for(struct pinbuf_heap *heap, size_t size)
{
	struct pinbuf_settings settings;
	bool reserve_fits;

	pinbuf_trim();

	/* A reserve is not given up for a request that must fail anyway, or that it can serve. */
	if (pb_settings(&settings) || size > heap->limit || size > settings.limit)
		return;
	pb_alloc_lock();
	pb_lock(&heap->lock);
	reserve_fits = unused_reserve(heap, size);
	pb_unlock(&heap->lock);
	pb_alloc_unlock();
	if (!reserve_fits)
		pb_release_spans(heap, PB_RELEASE_RESERVED);
}
