// SPDX-License-Identifier: MIT
/* Heaps as objects: the table of them, their making and their end. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/malloc.h>

#include "alloc/cache.h"
#include "alloc/fork.h"
#include "alloc/hook.h"
#include "alloc/span.h"
#include "alloc/stats.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/settings.h"
#include "base/sized.h"

struct pinbuf_heap *pb_heaps[PB_MAX_HEAPS];
unsigned int pb_heap_count;

static struct pinbuf_heap default_heaps[PB_DEFAULT_HEAPS];

/* Here, so that a static link brings the handlers in with any heap. */
PB_ON_FORK(PB_FORK_ALLOC, pb_alloc_before_fork, pb_alloc_in_parent, pb_alloc_in_child);

/* Gives a zeroed struct the next id. Needs the allocator lock. */
static void enrol(struct pinbuf_heap *heap)
{
	pb_list_init(&heap->spans);
	pb_list_init(&heap->hooks);
	pb_list_init(&heap->idle);
	pb_list_init(&heap->dead);
	for (int arena = 0; arena < PB_ARENAS; arena++)
		for (int i = 0; i <= PB_CLASSES; i++)
			pb_list_init(&heap->arenas[arena].partial[i]);
	heap->id = pb_heap_count++;
	pb_heaps[heap->id] = heap;
}

static void open_heap(struct pinbuf_heap *heap, const struct pb_region_style *style,
		      const struct pinbuf_heap_opts *opts)
{
	uint64_t largest = style->flags & PINBUF_REGION_CONTIGUOUS ? PB_HUGE_SIZE : PB_MAX_BLOCK;

	if (opts->max_region && opts->max_region < largest)
		largest = opts->max_region;
	heap->style = *style;
	heap->limit = opts->limit ? opts->limit : PINBUF_UNLIMITED;
	heap->max_region = pb_align_down((size_t)largest, pb_region_round(style, 1));
	heap->idle_limit = opts->idle_limit;
	heap->destroyed = false;
	heap->users = 1;
}

static void open_default_heaps(void)
{
	static const struct pb_region_style styles[] = {
		[PB_PRIVATE_HEAP] = { .memory = PINBUF_MEMORY_PRIVATE, .name = "malloc" },
		[PB_SHARED_HEAP] = { .memory = PINBUF_MEMORY_SHARED, .name = "buffers" },
	};

	pb_alloc_lock();
	for (int id = 0; id < PB_DEFAULT_HEAPS; id++) {
		enrol(&default_heaps[id]);
		open_heap(&default_heaps[id], &styles[id], &(struct pinbuf_heap_opts){ 0 });
	}
	pb_alloc_unlock();
}

static __attribute__((__constructor__(PB_FORK_ALLOC))) void follow_settings(void)
{
	pb_on_require(pb_retire_weaker);
}

struct pinbuf_heap *pinbuf_default_heap(enum pinbuf_memory memory)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, open_default_heaps);
	return &default_heaps[memory == PINBUF_MEMORY_SHARED ? PB_SHARED_HEAP : PB_PRIVATE_HEAP];
}

struct pinbuf_heap *pb_heap_by_id(unsigned int id)
{
	struct pinbuf_heap *heap;

	pb_alloc_lock();
	heap = id < pb_heap_count ? pb_heaps[id] : NULL;
	pb_alloc_unlock();
	return heap;
}

static struct pinbuf_heap *spare_heap(void)
{
	struct pinbuf_heap *heap;

	for (unsigned int id = 0; id < pb_heap_count; id++)
		if (!pb_heaps[id]->users)
			return pb_heaps[id];
	if (pb_heap_count == PB_MAX_HEAPS)
		return pb_fail_null(ENOSPC, "%d heaps exist, which is the limit; destroy one",
				    PB_MAX_HEAPS - PB_DEFAULT_HEAPS);

	heap = aligned_alloc(PB_CACHE_LINE, sizeof(*heap));
	if (!heap) {
		(void)pb_fail_books();
		return NULL;
	}
	enrol(memset(heap, 0, sizeof(*heap)));
	return heap;
}

struct pinbuf_heap *pinbuf_heap_create(const struct pinbuf_heap_opts *opts)
{
	struct pinbuf_heap_opts ours;
	struct pb_region_style style;
	struct pinbuf_heap *heap;

	if (pb_sized_in(&ours, opts, "pinbuf_heap_opts") ||
	    pb_region_style_init(&style, ours.memory ? ours.memory : PINBUF_MEMORY_PRIVATE,
				 ours.flags, ours.node, ours.name))
		return NULL;
	if (style.flags & PINBUF_REGION_SHAREABLE)
		return pb_fail_null(
			EINVAL,
			"a heap cannot be shareable, as a descriptor exposes a whole region; use pinbuf_new_region()");
	if (ours.max_region && ours.max_region < pb_region_round(&style, 1))
		return pb_fail_null(EINVAL,
				    "max_region is %ju, less than one page; make it %zu or more",
				    (uintmax_t)ours.max_region, pb_region_round(&style, 1));

	/* The default heaps must have the first ids. */
	pinbuf_default_heap(PINBUF_MEMORY_DEFAULT);
	pb_alloc_lock();
	heap = spare_heap();
	if (heap)
		open_heap(heap, &style, &ours);
	pb_alloc_unlock();
	return heap;
}

void pb_heap_put(struct pinbuf_heap *heap)
{
	if (--heap->users)
		return;
	pb_hooks_free(heap);
	pb_stats_close(heap);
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

static void clear_span(struct pb_span *span, struct clearance *clearance)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };

	if (!span->dedicated)
		pb_area_walk(&span->area, clear_block, clearance);
	else if (!pinbuf_lookup(span->base, &info))
		clear_block(&info, clearance);
}

/* Ends all allocation from the heap. False if that was done before. */
static bool close_heap(struct pinbuf_heap *heap)
{
	struct pb_thread *thread;
	bool was_open;

	for (unsigned int rounds = 0; pb_acquire(&heap->reserving);)
		pb_back_off(&rounds);

	pb_pause_threads();
	was_open = !heap->destroyed;
	heap->destroyed = true;
	pb_list_for_each(thread, &pb_threads, link)
		pb_cache_destroy(thread, heap->id);
	pb_retire_spans(heap, NULL, NULL);
	pb_resume_threads();
	return was_open;
}

size_t pinbuf_heap_destroy(struct pinbuf_heap *heap, pinbuf_block_fn report, void *context)
{
	struct clearance clearance = { report, context, 0 };
	struct pb_span *span;

	if (!heap || heap->id < PB_DEFAULT_HEAPS || !close_heap(heap))
		return 0;

	pb_alloc_lock();
	pb_list_for_each(span, &heap->spans, link) {
		span->visitors++;
		pb_alloc_unlock();
		clear_span(span, &clearance);
		pb_alloc_lock();
		span->visitors--;
	}
	pb_heap_put(heap);
	pb_alloc_unlock();
	pb_settle(heap);
	return clearance.blocks;
}
