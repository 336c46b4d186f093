// SPDX-License-Identifier: MIT
/* When a heap gets another region, and how large. */
#include "alloc/hook.h"
#include "alloc/limit.h"
#include "alloc/span.h"
#include "alloc/thread.h"
#include "base/error.h"

/* The last step is mostly unused: doubling would hold twice what is live. */
#define GROWTH_SHARE 32
/* The largest buffer that io_uring registers. */
#define LARGEST_STEP (1024 * PB_MIB)
/* About a second: the grower's hook may be waiting for this very thread. */
#define GROWER_PATIENCE (PB_SPIN_ROUNDS + 15000)

/* The size of the next region: whole 2 MiB pages if the limits allow, and no less than @bytes. */
static size_t step_for(struct pinbuf_heap *heap, size_t bytes)
{
	uint64_t room = pb_limit_room(heap);
	size_t most = room < heap->max_region ? (size_t)room : heap->max_region;
	size_t step;

	pb_alloc_lock();
	step = pb_min(heap->open_bytes / GROWTH_SHARE, LARGEST_STEP);
	pb_alloc_unlock();

	/* A multiple of the request, as more of the same size are likely to follow. */
	step = pb_align_up(pb_max(step - step % bytes, bytes), PB_HUGE_SIZE);
	most = pb_align_down(most, pb_region_round(&heap->style, 1));
	return pb_max(pb_min(step, most), bytes);
}

/* True if another thread was growing the heap, and has finished. */
static bool waited_for_grower(struct pinbuf_heap *heap)
{
	unsigned int rounds = 0;

	if (!atomic_exchange(&heap->growing, true))
		return false;
	for (int i = 0; i < GROWER_PATIENCE; i++) {
		if (!pb_load(&heap->growing))
			return true;
		pb_back_off(&rounds);
	}
	return false;
}

int pb_heap_grow(struct pinbuf_heap *heap, size_t bytes, size_t alignment, bool frugal)
{
	struct pb_region_request request = { .style = &heap->style, .alignment = alignment };
	/* One new region serves many threads' small blocks. */
	bool shared_step = bytes <= PB_HUGE_SIZE / 2;
	int err = pb_hooks_forbid_growth(heap);

	if (err)
		return err;
	bytes = pb_region_round(&heap->style, bytes);
	if (bytes > heap->max_region)
		return pb_fail(
			ENOMEM,
			"the block needs a region of %zu bytes, but the heap's largest is %zu; raise max_region",
			bytes, heap->max_region);
	if (shared_step && waited_for_grower(heap))
		return 0;

	/* The empty spans are all too small, or one would have served. */
	pb_release_spans(heap, PB_RELEASE_IDLE);
	request.size = step_for(heap, bytes);
	for (;;) {
		err = pb_span_create(heap, request, PB_SPAN_OPEN) ? 0 : pb_errno();
		if (err != -ENOMEM || !frugal || request.size == bytes)
			break;
		request.size = pb_max(pb_region_round(&heap->style, request.size / 4), bytes);
	}
	if (shared_step)
		pb_publish(&heap->growing, false);
	return err;
}

struct pb_span *pb_heap_grow_filled(struct pinbuf_heap *heap, size_t alignment,
				    const struct pb_filler *filler)
{
	struct pb_region_request request = {
		.style = &heap->style,
		.alignment = alignment,
		.filler = filler,
	};

	if (pb_hooks_forbid_growth(heap))
		return NULL;
	pb_release_spans(heap, PB_RELEASE_IDLE);
	request.size = step_for(heap, pb_region_round(&heap->style, filler->size));
	return pb_span_create(heap, request, PB_SPAN_TAKEN);
}
