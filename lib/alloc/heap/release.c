// SPDX-License-Identifier: MIT
/* Giving memory back: letting spans empty, and releasing those that have. */
#include <errno.h>

#include "alloc/heap/cache.h"
#include "alloc/heap/span.h"

/* What pausing a thread costs, in tracts handed out. */
#define PAUSE_COST 64

pb_thread_local size_t pb_released_bytes;

void pb_heap_forget(struct pinbuf_heap *heap)
{
	struct pb_zone *zone;

	heap->shed_bytes = 0;
	heap->regrown_bytes = 0;
	heap->earlier_turnover = 0;
	pb_for_each_zone(zone, heap) {
		pb_lock(&zone->lock);
		zone->turnover = 0;
		pb_unlock(&zone->lock);
	}
}

void pb_heap_put(struct pinbuf_heap *heap)
{
	if (--heap->users)
		return;
	pb_heap_forget(heap);
	pb_hooks_free(heap);
	pb_process_totals.allocations += atomic_exchange(&heap->totals.allocations, 0);
	pb_process_totals.frees += atomic_exchange(&heap->totals.frees, 0);
	pb_process_totals.failures += atomic_exchange(&heap->totals.failures, 0);
	heap->totals.peak_live = 0;
	heap->holdings.peak_held = 0;
}

static struct pb_span *next_to_go(struct pinbuf_heap *heap, struct pb_zone *zone,
				  enum pb_release which)
{
	struct pb_span *span;

	pb_space_bound_idle(heap, zone);
	if (which == PB_RELEASE_DUE && pb_space_is_too_idle(heap))
		which = PB_RELEASE_IDLE;
	for (unsigned int i = PB_RELEASE_DUE; i <= which; i++)
		pb_list_for_each(span, &zone->empty[i], empty_link)
			if (!span->visitors)
				return span;
	return NULL;
}

/* Needs the allocator lock. Moves the zone's spans that are to be released to @going. */
static void gather(struct pinbuf_heap *heap, struct pb_zone *zone, enum pb_release which,
		   size_t *enough, struct pb_list *going)
{
	struct pb_span *span;

	pb_lock(&zone->lock);
	while ((span = next_to_go(heap, zone, *enough ? which : PB_RELEASE_DUE))) {
		*enough -= pb_min(*enough, span->charged);
		if (which == PB_RELEASE_DUE && span->pages.open)
			heap->shed_bytes += span->charged;
		pb_space_close(span);
		pb_list_del(&span->empty_link);
		pb_list_move(&span->link, going);
		pb_released_bytes += span->charged;
		pb_account(heap, 0, -(int64_t)span->charged);
	}
	pb_unlock(&zone->lock);
}

/* What has a visitor goes when that has left. */
static bool has_work_left(struct pinbuf_heap *heap)
{
	struct pb_zone *zone;
	bool dead = false;

	pb_for_each_zone(zone, heap) {
		pb_lock(&zone->lock);
		pb_space_bound_idle(heap, zone);
		dead |= !pb_list_empty(&zone->empty[PB_RELEASE_DUE]);
		pb_unlock(&zone->lock);
	}
	return dead || heap->sparse || pb_space_is_too_idle(heap);
}

void pb_release_spans(struct pinbuf_heap *heap, enum pb_release which, size_t enough)
{
	struct pb_list going = PB_LIST_INIT(going);
	bool has_pages = false;
	struct pb_span *span;
	struct pb_zone *zone;
	int code = errno;

	/* A hook must not be called from inside itself. The heap's next slow call settles. */
	if (pb_in_hook_of(heap))
		return;
	pb_alloc_lock();
	if (has_work_left(heap) || which != PB_RELEASE_DUE)
		pb_for_each_zone(zone, heap)
			gather(heap, zone, which, &enough, &going);
	heap->unsettled = false;
	if (has_work_left(heap))
		heap->unsettled = true;
	pb_alloc_unlock();

	pb_list_for_each(span, &going, link)
		has_pages |= span->pages.count;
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
	pb_lock(&heap->first_zone.lock);
	pb_space_close(span);
	pb_unlock(&heap->first_zone.lock);
	pb_alloc_unlock();
	pb_settle(heap);
}

/* Takes back what the caches hold, and bars the blocks that are out. The threads are paused. */
static void drain(struct pinbuf_heap *heap)
{
	size_t debt = PAUSE_COST * pb_thread_count;
	struct pb_span *span;
	struct pb_zone *zone;

	pb_cache_flush_all(heap);
	heap->sparse = false;
	pb_list_for_each(span, &heap->spans, link)
		debt += span->pages.open ? pb_pages_bar(&span->pages) : 0;
	pb_for_each_zone(zone, heap)
		zone->drain_debt = debt;
}

bool pb_heap_retire(struct pinbuf_heap *heap, enum pinbuf_guarantee least)
{
	struct pb_span *span;
	bool any = false;

	if (heap->style.flags & PB_REGION_LAX_FLAGS)
		least = PINBUF_PAGEABLE;
	pb_list_for_each(span, &heap->spans, link) {
		if (!span->pages.open ||
		    (!span->unpinned && pb_region_guarantee(span->region) >= least))
			continue;
		if (!any)
			pb_cache_flush_all(heap);
		pb_space_close(span);
		pb_pages_bar(&span->pages);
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
		drain(heap);
		pb_resume_threads();
	}
	pb_release_spans(heap, PB_RELEASE_DUE, SIZE_MAX);
}

void pb_settle_all(void)
{
	struct pinbuf_heap *heap;

	pb_for_each_heap(heap)
		if (pb_load(&heap->unsettled))
			pb_settle(heap);
}
