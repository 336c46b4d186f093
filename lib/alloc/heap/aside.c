// SPDX-License-Identifier: MIT
/* Setting aside the units of a shared heap that a forked child can see, until it has gone. */
#include "alloc/heap/cache.h"
#include "alloc/heap/span.h"
#include "base/addresses.h"
#include "base/lifeline.h"

/* After a change to the units of a span, of which @before were aside. */
static void sort(struct pb_span *span, size_t before)
{
	if (!span->pages.open)
		return;
	span->heap->aside_units += span->pages.aside - before;
	pb_tracts_sort(&span->pages);
	for (struct pb_tract *at = span->pages.tracts; at; at = at->after) {
		uint64_t entry = pb_entry_at(pb_load(&at->base));

		if (pb_use_is_slab(pb_entry_use(entry)))
			pb_arena_relist(pb_entry_record(entry));
	}
}

static uint64_t this_fork(void)
{
	return pb_fork_clock() & 1 ? pb_fork_clock() : pb_lifeline_cast();
}

void pb_heap_set_aside(struct pinbuf_heap *heap)
{
	struct pb_span *span;

	pb_cache_flush_all(heap);
	heap->grown_since_fork = 0;
	/* The child gets what there is of the regions that are being made. */
	if (heap->holdings.promised)
		this_fork();
	pb_list_for_each(span, &heap->spans, link) {
		struct pb_pages *pages = &span->pages;
		size_t before = pages->aside;

		if (!pages->taken)
			continue;
		for (struct pb_tract *at = pages->tracts; at; at = at->after)
			if (at->status == PB_TRACT_TAKEN)
				pb_pages_show(pages, pb_tract_page(at), pb_load(&at->length),
					      this_fork(), this_fork());
		sort(span, before);
		pb_pages_bar(pages);
	}
}

void pb_span_hide(struct pb_span *span, uint64_t time)
{
	struct pb_pages *pages = &span->pages;
	size_t count = pb_unit_count(pages);

	for (size_t first = 0, end; first < count; first = end + 1) {
		for (end = first; end < count && pages->units[end].last != time; end++)
			;
		if (end > first)
			span->has_holes |= pb_reserve_over(
				pages->base + first * PB_CHUNK,
				pb_min(end * PB_CHUNK, pb_span_size(span)) - first * PB_CHUNK);
	}
}

/* Neighbours mostly wait for the same forks, so the last answer is kept. */
struct inquiry {
	struct pb_unit asked;
	bool live;
};

static bool is_due(const struct pb_unit *unit, struct inquiry *inquiry)
{
	if (unit->last &&
	    (unit->first != inquiry->asked.first || unit->last != inquiry->asked.last))
		*inquiry = (struct inquiry){ *unit, pb_descendants_live(unit->first, unit->last) };
	return unit->last && !inquiry->live;
}

/* True if any unit's descendants have gone. With @reopen, those units are opened. */
static bool review(struct pinbuf_heap *heap, bool reopen)
{
	struct inquiry inquiry = { 0 };
	struct pb_span *span;
	bool any = false;

	pb_list_for_each(span, &heap->spans, link) {
		struct pb_pages *pages = &span->pages;
		size_t before = pages->open ? pages->aside : 0;

		for (size_t i = 0; before && i < pb_unit_count(pages); i++) {
			if (!is_due(&pages->units[i], &inquiry))
				continue;
			if (!reopen)
				return true;
			pages->units[i] = (struct pb_unit){ 0 };
			pages->aside--;
			any = true;
		}
		if (reopen && before > pages->aside)
			sort(span, before);
	}
	return any;
}

bool pb_heap_take_back(struct pinbuf_heap *heap)
{
	bool any;

	if (!heap->aside_units)
		return false;
	pb_alloc_lock();
	any = review(heap, false);
	pb_alloc_unlock();
	if (any) {
		pb_pause_threads();
		review(heap, true);
		heap->chances++;
		pb_resume_threads();
	}
	return any;
}
