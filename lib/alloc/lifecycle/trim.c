// SPDX-License-Identifier: MIT
/* Giving memory back on request: trimming heaps, and destroying one. */
#include <pinbuf/malloc.h>

#include "alloc/front/front.h"
#include "base/lifeline.h"

size_t pinbuf_trim(void)
{
	/* This closes their descriptor if all have gone. */
	pb_descendants_live(0, pb_fork_clock());
	return pb_reclaim(NULL, PB_RELEASE_IDLE);
}

size_t pinbuf_heap_trim(struct pinbuf_heap *heap)
{
	return heap ? pb_reclaim(heap, PB_RELEASE_RESERVED) : 0;
}

struct clearance {
	pinbuf_block_fn report;
	void *context;
	size_t blocks;
};

static int clear_block(const struct pinbuf_info *info, void *context)
{
	struct clearance *clearance = context;

	clearance->blocks++;
	if (clearance->report && clearance->report(info, clearance->context))
		clearance->report = NULL;
	/* This refuses a buffer's block, which goes with the buffer. */
	if (info->kind == PINBUF_KIND_HEAP)
		pinbuf_free(info->base);
	return 0;
}

/* Ends all allocation from the heap. False if that was done before. */
static bool close_heap(struct pinbuf_heap *heap)
{
	struct pb_thread *thread;
	bool was_open;

	pb_alloc_lock();
	while (heap->reserving)
		pb_alloc_wait(PB_FOREVER);
	pb_alloc_unlock();

	pb_pause_threads();
	was_open = !heap->destroyed;
	heap->destroyed = true;
	pb_list_for_each(thread, &pb_threads, link)
		pb_cache_destroy(thread, heap);
	pb_heap_retire(heap, PB_RETIRE_ALL);
	pb_resume_threads();
	return was_open;
}

size_t pinbuf_heap_destroy(struct pinbuf_heap *heap, pinbuf_block_fn report, void *context)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };
	struct clearance clearance = { report, context, 0 };
	struct pb_span *span;

	if (!heap || heap->id < PB_DEFAULT_HEAPS || !close_heap(heap))
		return 0;

	pb_alloc_lock();
	pb_list_for_each(span, &heap->spans, link) {
		span->visitors++;
		pb_alloc_unlock();
		if (span->pages.count)
			pb_area_walk(&span->pages.area, clear_block, &clearance);
		else if (!pinbuf_lookup(span->region->base, &info))
			clear_block(&info, &clearance);
		pb_alloc_lock();
		span->visitors--;
	}
	pb_heap_put(heap);
	pb_alloc_unlock();
	pb_settle(heap);
	return clearance.blocks;
}
