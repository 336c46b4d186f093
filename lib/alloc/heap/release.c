// SPDX-License-Identifier: MIT
/* Giving memory back: letting spans empty, and releasing those that have. */
#include <errno.h>

#include "alloc/heap/cache.h"
#include "alloc/heap/span.h"

/* What pausing the threads costs, in extents handed out. */
#define PAUSE_COST 64

pb_thread_local size_t pb_released_bytes;

void pb_heap_put(struct pinbuf_heap *heap)
{
	if (--heap->users)
		return;
	pb_hooks_free(heap);
	pb_process_totals.allocations += atomic_exchange(&heap->totals.allocations, 0);
	pb_process_totals.frees += atomic_exchange(&heap->totals.frees, 0);
	pb_process_totals.failures += atomic_exchange(&heap->totals.failures, 0);
	heap->totals.peak_live = 0;
	heap->holdings.peak_held = 0;
}

static struct pb_span *next_to_go(struct pinbuf_heap *heap, enum pb_release which)
{
	struct pb_list *lists[] = { &heap->dead, &heap->idle, &heap->unused_reserves };
	struct pb_span *span;

	if (which == PB_RELEASE_DUE && pb_space_is_too_idle(heap))
		which = PB_RELEASE_IDLE;
	for (unsigned int i = PB_RELEASE_DUE; i <= which; i++)
		pb_list_for_each(span, lists[i], empty_link)
			if (!span->visitors)
				return span;
	return NULL;
}

void pb_release_spans(struct pinbuf_heap *heap, enum pb_release which)
{
	struct pb_list going = PB_LIST_INIT(going);
	bool has_pages = false;
	struct pb_span *span;
	int code = errno;

	/* A hook must not be called from inside itself. The heap's next slow call settles. */
	if (pb_in_hook_of(heap))
		return;
	pb_alloc_lock();
	pb_lock(&heap->lock);
	while ((span = next_to_go(heap, which))) {
		pb_space_close(span);
		pb_list_del(&span->empty_link);
		pb_list_move(&span->link, &going);
		pb_released_bytes += span->charged;
		pb_account(heap, 0, -(int64_t)span->charged);
		has_pages |= span->pages.count;
	}
	/* What has a visitor goes when that has left. */
	heap->unsettled = heap->sparse || !pb_list_empty(&heap->dead) || pb_space_is_too_idle(heap);
	pb_unlock(&heap->lock);
	pb_alloc_unlock();

	/* A wrong free may have read an entry just before it was cleared, and be about to use it. */
	if (has_pages)
		pb_await_sections();
	pb_list_for_each_safe(span, &going, link) {
		pb_span_destroy(span);
		pb_alloc_lock();
		pb_heap_put(heap);
		pb_alloc_unlock();
	}
	errno = code;
}

void pb_span_release(struct pb_span *span)
{
	struct pinbuf_heap *heap = span->heap;

	pb_alloc_lock();
	pb_lock(&heap->lock);
	pb_space_close(span);
	pb_unlock(&heap->lock);
	pb_alloc_unlock();
	pb_settle(heap);
}

void pb_heap_drain(struct pinbuf_heap *heap, bool shared)
{
	struct pb_span *span;

	pb_cache_flush_all(heap);
	heap->drain_debt = PAUSE_COST;
	heap->sparse = false;
	pb_list_for_each(span, &heap->spans, link) {
		if (!span->pages.bins)
			continue;
		/* New blocks in what is left of it would keep it from ever emptying. */
		if (pb_pages_are_spent(&span->pages))
			pb_space_close(span);
		heap->drain_debt += pb_pages_bar(&span->pages, shared);
	}
}

bool pb_heap_retire(struct pinbuf_heap *heap, enum pinbuf_guarantee least)
{
	struct pb_span *span;
	bool any = false;

	if (heap->style.flags & PB_REGION_LAX_FLAGS)
		least = PINBUF_PAGEABLE;
	pb_list_for_each(span, &heap->spans, link) {
		if (!span->pages.bins ||
		    (!span->unpinned && pb_region_guarantee(span->region) >= least))
			continue;
		if (!any)
			pb_cache_flush_all(heap);
		pb_space_close(span);
		pb_pages_bar(&span->pages, false);
		any = true;
	}
	return any;
}

void pb_settle(struct pinbuf_heap *heap)
{
	/*
	 * A few cached blocks could each keep a whole span of a heap that is emptying. So the blocks
	 * that are left skip the caches, once; later ones are cached as ever.
	 */
	if (atomic_exchange(&heap->sparse, false)) {
		pb_pause_threads();
		pb_heap_drain(heap, false);
		pb_resume_threads();
	}
	pb_release_spans(heap, PB_RELEASE_DUE);
}

void pb_settle_all(void)
{
	struct pinbuf_heap *heap;

	pb_for_each_heap(heap)
		if (pb_load(&heap->unsettled))
			pb_settle(heap);
}
