// SPDX-License-Identifier: MIT
/* When a heap gets another region, and how large. */
#include "alloc/heap/cache.h"
#include "alloc/heap/span.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/settings.h"

/* The last step is mostly unused: doubling would hold twice what is live. */
#define GROWTH_SHARE 32
/* A heap with this share free lacks only a fit, and soon has enough: it takes smaller steps. */
#define FRAGMENTED_SHARE 12
#define FRAGMENTED_GROWTH_SHARE 128
/* The largest buffer that io_uring registers. */
#define LARGEST_STEP (1024 * PB_MIB)
/* Not for ever, since the grower's hook may be waiting for this very thread. */
#define GROWER_PATIENCE_NS NS_PER_SECOND

/* The most idle bytes that are added to a step, in blocks of the size that it is for. */
#define MERGED_BLOCKS 4
/* A heap that has handed out each byte so often has shown what it needs. */
#define PROVEN_TURNOVER 8

/* The size of a region for @bytes alone: whole chunks, unless the rest would be lost or in the way. */
static size_t own_size(const struct pinbuf_heap *heap, size_t bytes, const struct pb_filler *filler)
{
	size_t chunks = pb_align_up(bytes, PB_CHUNK);

	return heap->stopgap || (filler && chunks - bytes > bytes / 8) ? bytes : chunks;
}

/* Cuts @size to what the limits allow, but not below @least. */
static size_t within_limits(const struct pinbuf_heap *heap, size_t size, size_t least,
			    uint64_t process_limit)
{
	uint64_t own = pb_room_under(&heap->holdings, heap->limit);
	uint64_t process = pb_room_under(&pb_holdings, process_limit);
	uint64_t most = own < process ? own : process;

	size = pb_min(pb_region_round(&heap->style, size), heap->max_region);
	if (most < size)
		size = pb_align_down((size_t)most, pb_region_round(&heap->style, 1));
	return pb_max(size, least);
}

struct stock {
	size_t open, taken, idle;
};

/* If the heap needs again what it has shed, it keeps that from now on. */
static struct stock take_stock(struct pinbuf_heap *heap)
{
	struct stock stock = { 0 };
	uint64_t turnover = 0;
	struct pb_zone *zone;

	pb_alloc_lock();
	stock.open = heap->open_bytes;
	pb_for_each_zone(zone, heap) {
		pb_lock(&zone->lock);
		stock.taken += zone->taken_pages * PB_PAGE;
		stock.idle += zone->idle_bytes;
		turnover += zone->turnover * PB_PAGE;
		pb_unlock(&zone->lock);
	}
	if (heap->shed_bytes) {
		/* Replacing some regions keeps them apt, so that ends only if each round is heavy. */
		bool partly = heap->shed_bytes < heap->holdings.peak_held / 3 * 2;

		if (turnover - (partly ? heap->earlier_turnover : 0) >=
		    PROVEN_TURNOVER * heap->holdings.peak_held)
			heap->regrown_bytes += heap->shed_bytes;
		heap->shed_bytes = 0;
		heap->earlier_turnover = turnover;
	}
	pb_alloc_unlock();
	return stock;
}

/*
 * The size of the next region for blocks of @bytes. The idle spans are all too small, or one would
 * have served. So it replaces as much of them, and is larger for that: the heap loses no room.
 */
static size_t plan_step(struct pinbuf_heap *heap, size_t bytes, const struct pb_filler *filler)
{
	struct stock stock = take_stock(heap);
	bool fragmented = stock.taken < stock.open - stock.open / FRAGMENTED_SHARE;
	size_t step = stock.open / (fragmented ? FRAGMENTED_GROWTH_SHARE : GROWTH_SHARE);
	size_t idle = stock.idle;
	size_t size = pb_max(step, bytes) + (idle > step ? pb_min(idle, MERGED_BLOCKS * bytes) : 0);

	/* A multiple of the request, as more of the same size are likely to follow. */
	size = filler ? 0 : pb_min(size, LARGEST_STEP);
	size = own_size(heap, pb_max(size - size % bytes, bytes), filler);
	/* The next fork may set all of it aside too. */
	if (heap->aside_units)
		size = pb_min(size, pb_max(pb_load(&heap->grown_since_fork), bytes));
	if (idle > step)
		pb_release_spans(heap, PB_RELEASE_IDLE, size);
	return size;
}

int pb_heap_grow(struct pinbuf_heap *heap, const struct pb_want *want,
		 const struct pb_filler *filler, unsigned int chances, struct pb_tract **taken)
{
	struct pb_span_order order = { { &heap->style, 0, pb_max(want->alignment, PB_CHUNK),
					 .filler = filler },
				       .head = want->room };
	size_t least = pb_region_round(&heap->style, want->length * PB_PAGE);
	int64_t deadline = pb_deadline_ns(pb_in_hook_of(heap) ? 0 : GROWER_PATIENCE_NS);
	size_t size, bytes = want->room * PB_PAGE;
	struct pinbuf_settings settings;
	int err = pb_settings(&settings);
	int64_t began;
	bool leads;

	*taken = NULL;
	if (err)
		return err;
	if (least > heap->max_region)
		return pb_fail(ENOMEM, "the block needs %zu bytes, but max_region is %zu; raise it",
			       least, heap->max_region);
	if (heap->chances != chances)
		return 0;
	err = pb_refusal_repeat(heap, least);
	if (err || (want->hopeful && (pb_heap_take_back(heap) || pb_cache_sweep(heap))))
		return err;
	size = least <= heap->limit ? plan_step(heap, bytes, filler) : 0;

	/* Of the threads that race here, one takes a step. Small blocks wait, and large ones go alone. */
	pb_alloc_lock();
	while (heap->growing && heap->chances == chances && bytes <= PB_CHUNK / 2 &&
	       pb_alloc_wait(deadline))
		;
	if (heap->chances != chances) {
		pb_alloc_unlock();
		return 0;
	}
	leads = !heap->growing && !heap->stopgap && size / 2 >= bytes;
	heap->growing |= leads;
	if (!leads)
		size = pb_min(size, own_size(heap, bytes, filler));
	size = within_limits(heap, size, least, settings.limit);
	pb_alloc_unlock();

	for (began = pb_now_ns();;) {
		order.request.size = size;
		err = pb_span_create(heap, &order) ? 0 : pb_errno();
		if (err != -ENOMEM || !want->frugal || size == least)
			break;
		size = pb_max(pb_region_round(&heap->style, size / 4), least);
	}
	if (err && err != -EDEADLK && (want->frugal || err != -ENOMEM))
		pb_refusal_note(heap, least, began);
	if (leads) {
		pb_alloc_lock();
		heap->growing = false;
		pb_alloc_unlock();
		pb_alloc_wake();
	}
	*taken = order.taken;
	return err;
}
