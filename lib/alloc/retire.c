// SPDX-License-Identifier: MIT
/* Retiring spans: their live blocks stay, but nothing in them is used again. */
#include "alloc/cache.h"
#include "alloc/extent.h"
#include "alloc/scratch.h"
#include "alloc/span.h"

/* Sends the frees of an extent's blocks past the caches, and offers its vacant slots no more. */
static int bar_extent(struct pb_span *span, char *extent, void *context)
{
	struct pb_page *first = pb_page_at(extent);
	size_t pages = 1;

	if (pb_use_is_slab(pb_load(&first->use))) {
		pb_list_del(&pb_slab_of(pb_load(&first->carving))->link);
		pages = pb_load(&first->length);
	}
	for (size_t i = 0; i < pages; i++)
		pb_store(&pb_page_at(extent + i * PB_PAGE)->cache, PB_NO_CACHE);
	return 0;
}

static void retire(struct pb_span *span)
{
	struct pinbuf_heap *heap = span->heap;

	if (span->used_pages) {
		heap->open_bytes -= pb_span_size(span);
	} else {
		pb_extent_close_span(span);
		pb_list_add(&span->empty_link, &heap->dead);
		pb_store(&heap->unsettled, true);
	}
	span->reserved = false;
	pb_store(&span->retired, true);
	pb_extents_in_use(span, bar_extent, NULL);
}

void pb_retire_spans(struct pinbuf_heap *heap,
		     bool (*doomed)(const struct pb_span *span, void *context), void *context)
{
	struct pb_span *span;
	bool any = false;

	pb_cache_flush_all(heap);
	pb_lock(&heap->lock);
	pb_list_for_each(span, &heap->spans, link) {
		if (!span->dedicated && !pb_load(&span->retired) &&
		    (!doomed || doomed(span, context))) {
			retire(span);
			any = true;
		}
	}
	if (any)
		pb_extent_drop_retired(heap);
	pb_unlock(&heap->lock);

	if (any && heap->id == PB_PRIVATE_HEAP)
		pb_scratch_abandon_pools();
}

static bool is_weaker(const struct pb_span *span, void *least)
{
	return pb_region_guarantee(span->region) < *(enum pinbuf_guarantee *)least;
}

void pb_retire_weaker(enum pinbuf_guarantee least)
{
	pb_pause_threads();
	for (unsigned int id = 0; id < pb_heap_count; id++)
		pb_retire_spans(pb_heaps[id], is_weaker, &least);
	pb_resume_threads();
	pb_pools_sweep();
	pb_settle_all();
}
