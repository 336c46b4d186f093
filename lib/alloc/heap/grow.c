// SPDX-License-Identifier: MIT
/* When a heap gets another region, and how large. */
#include "alloc/heap/span.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/settings.h"

/* The last step is mostly unused: doubling would hold twice what is live. */
#define GROWTH_SHARE 32
/* The largest buffer that io_uring registers. */
#define LARGEST_STEP (1024 * PB_MIB)
/* Not for ever, since the grower's hook may be waiting for this very thread. */
#define GROWER_PATIENCE_NS NS_PER_SECOND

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

int pb_heap_grow(struct pinbuf_heap *heap, const struct pb_want *want,
		 const struct pb_filler *filler, unsigned int growths, struct pb_extent **taken)
{
	struct pb_span_order order = { { &heap->style, 0, pb_max(want->alignment, PB_CHUNK),
					 .filler = filler },
				       .head = want->room };
	size_t least = pb_region_round(&heap->style, want->length * PB_PAGE);
	int64_t deadline = pb_deadline_ns(pb_in_hook_of(heap) ? 0 : GROWER_PATIENCE_NS);
	size_t size, bytes = want->room * PB_PAGE;
	struct pinbuf_settings settings;
	int err = pb_settings(&settings);
	bool leads;

	*taken = NULL;
	if (err)
		return err;
	if (least > heap->max_region)
		return pb_fail(ENOMEM, "the block needs %zu bytes, but max_region is %zu; raise it",
			       least, heap->max_region);
	/* The empty spans are all too small, or one would have served. */
	if (heap->growths == growths && least <= heap->limit)
		pb_release_spans(heap, PB_RELEASE_IDLE);

	/* Of the threads that race here, one takes a step. Small blocks wait, and large ones go alone. */
	pb_alloc_lock();
	while (heap->growing && heap->growths == growths && bytes <= PB_CHUNK / 2 &&
	       pb_alloc_wait(deadline))
		;
	if (heap->growths != growths) {
		pb_alloc_unlock();
		return 0;
	}
	/* A multiple of the request, as more of the same size are likely to follow. */
	size = pb_min(heap->open_bytes / GROWTH_SHARE, LARGEST_STEP);
	size = own_size(heap, pb_max(size - size % bytes, bytes), NULL);
	leads = !heap->growing && !heap->stopgap && !filler && size / 2 >= bytes;
	heap->growing |= leads;
	size = within_limits(heap, leads ? size : own_size(heap, bytes, filler), least,
			     settings.limit);
	pb_alloc_unlock();

	for (;;) {
		order.request.size = size;
		err = pb_span_create(heap, &order) ? 0 : pb_errno();
		if (err != -ENOMEM || !want->frugal || size == least)
			break;
		size = pb_max(pb_region_round(&heap->style, size / 4), least);
	}
	if (leads) {
		pb_alloc_lock();
		heap->growing = false;
		pb_alloc_unlock();
		pb_alloc_wake();
	}
	*taken = order.taken;
	return err;
}
