// SPDX-License-Identifier: MIT
/* The table of heaps, and making them. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "alloc/heap/heap.h"
#include "base/error.h"
#include "base/sized.h"

struct pinbuf_heap *pb_heaps[PB_MAX_HEAPS];
atomic_uint pb_heap_count;
unsigned int pb_arena_count = PB_ARENAS;

static struct pb_zone *init_zone(struct pb_zone *zone, unsigned int number)
{
	*zone = (struct pb_zone){ .number = number };
	for (size_t i = 0; i < ARRAY_SIZE(zone->empty); i++)
		pb_list_init(&zone->empty[i]);
	return zone;
}

struct pb_zone *pb_zone_for(struct pinbuf_heap *heap, const struct pb_thread *thread)
{
	unsigned int number = thread ? thread->number : 0, count = heap->zone_count;
	struct pb_zone *zone = heap->zones[number], *fresh;

	if (zone)
		return zone;
	fresh = aligned_alloc(PB_CACHE_LINE, sizeof(*fresh));
	if (!fresh)
		return &heap->first_zone;
	while (count <= number &&
	       !atomic_compare_exchange_weak(&heap->zone_count, &count, number + 1))
		;
	if (!atomic_compare_exchange_strong(&heap->zones[number], &zone, init_zone(fresh, number)))
		free(fresh);
	return heap->zones[number];
}

/* Gives a zeroed struct the next id. Needs the allocator lock. */
static struct pinbuf_heap *enrol(struct pinbuf_heap *heap)
{
	pb_list_init(&heap->spans);
	pb_list_init(&heap->hooks);
	heap->zones[0] = init_zone(&heap->first_zone, 0);
	heap->zone_count = 1;
	for (unsigned int arena = 0; arena < pb_arena_count; arena++)
		for (int i = 0; i <= PB_CLASSES; i++)
			pb_list_init(&heap->arenas[arena].partial[i]);
	heap->id = pb_heap_count;
	pb_heaps[heap->id] = heap;
	pb_heap_count++;
	return heap;
}

static void open_heap(struct pinbuf_heap *heap, const struct pb_region_style *style,
		      const struct pinbuf_heap_opts *opts)
{
	uint64_t largest = style->flags & PINBUF_REGION_CONTIGUOUS ? pb_huge_size() : PB_MAX_BLOCK;

	if (opts->max_region && opts->max_region < largest)
		largest = opts->max_region;
	heap->style = *style;
	heap->limit = opts->limit ? opts->limit : PINBUF_UNLIMITED;
	heap->max_region = pb_align_down((size_t)largest, pb_region_round(style, 1));
	heap->idle_limit = opts->idle_limit;
	heap->destroyed = false;
	heap->stopgap = false;
	heap->refusal.count = 0;
	heap->users = 1;
}

static void open_default_heaps(void)
{
	static const struct pb_region_style styles[] = {
		[PB_PRIVATE_HEAP] = { .memory = PINBUF_MEMORY_PRIVATE, .name = "malloc" },
		[PB_SHARED_HEAP] = { .memory = PINBUF_MEMORY_SHARED, .name = "buffers" },
	};
	static struct pinbuf_heap heaps[PB_DEFAULT_HEAPS];
	long cores = sysconf(_SC_NPROCESSORS_ONLN);

	pb_alloc_lock();
	/* Each arena holds slabs that are partly empty, so more than cores would only cost. */
	if (cores > 0 && cores < PB_ARENAS)
		pb_arena_count = (unsigned int)cores;
	for (int id = 0; id < PB_DEFAULT_HEAPS; id++)
		open_heap(enrol(&heaps[id]), &styles[id], &(struct pinbuf_heap_opts){ 0 });
	pb_alloc_unlock();
}

struct pinbuf_heap *pinbuf_default_heap(enum pinbuf_memory memory)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, open_default_heaps);
	return pb_heaps[memory == PINBUF_MEMORY_SHARED ? PB_SHARED_HEAP : PB_PRIVATE_HEAP];
}

static struct pinbuf_heap *spare_heap(void)
{
	struct pinbuf_heap *heap;

	pb_for_each_heap(heap)
		if (!heap->users)
			return heap;
	if (pb_heap_count == PB_MAX_HEAPS)
		return pb_fail_null(ENOSPC, "%d heaps exist, which is the limit; destroy one",
				    PB_MAX_HEAPS - PB_DEFAULT_HEAPS);
	heap = aligned_alloc(PB_CACHE_LINE, sizeof(*heap));
	if (heap)
		return enrol(memset(heap, 0, sizeof(*heap)));
	(void)pb_fail_metadata();
	return NULL;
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
	if (style.flags & (PINBUF_REGION_HUGETLB | PINBUF_REGION_RING))
		return pb_fail_null(
			EINVAL,
			"a heap cannot be made of hugetlb pages or rings; use pinbuf_new_region()");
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
