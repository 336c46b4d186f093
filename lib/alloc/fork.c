// SPDX-License-Identifier: MIT
/* What fork() does to the heaps: neither process may reuse a block that the other can read. */
#include "alloc/fork.h"
#include "alloc/hook.h"
#include "alloc/limit.h"
#include "alloc/scratch.h"
#include "alloc/span.h"
#include "alloc/thread.h"

void pb_alloc_before_fork(void)
{
	/* So that no thread is halfway through making them. */
	pinbuf_default_heap(PINBUF_MEMORY_DEFAULT);
	pb_pause_threads();
}

/* The child drops an empty span at once, so the parent keeps those, and has none to release. */
static bool child_reads(const struct pb_span *span, void *context)
{
	return span->used_pages;
}

void pb_alloc_in_parent(void)
{
	for (unsigned int id = 0; id < pb_heap_count; id++) {
		const struct pb_region_style *style = &pb_heaps[id]->style;

		if (style->memory == PINBUF_MEMORY_SHARED &&
		    !(style->flags & PINBUF_REGION_NO_INHERIT))
			pb_retire_spans(pb_heaps[id], child_reads, NULL);
	}
	pb_resume_threads();
}

static void inherit(struct pinbuf_heap *heap)
{
	struct pb_span *span;

	/* Whatever other threads had begun, nobody will finish. */
	heap->holdings.promised = 0;
	heap->growing = false;
	heap->reserving = 0;

	pb_hooks_drop_in_child(heap);
	pb_retire_spans(heap, NULL, NULL);
	pb_list_for_each(span, &heap->spans, link)
		if (span->region->absent)
			pb_limit_uncharge(span);
}

void pb_alloc_in_child(void)
{
	pb_forget_other_threads();
	pb_holdings.promised = 0;
	for (unsigned int id = 0; id < pb_heap_count; id++)
		inherit(pb_heaps[id]);
	pb_resume_threads();
	pb_pools_sweep();
	pb_settle_all();
}
