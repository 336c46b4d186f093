// SPDX-License-Identifier: MIT
/* Reserving a heap's memory ahead of need, now or in the background. */
#include <stdlib.h>

#include "alloc/front/front.h"
#include "base/error.h"
#include "base/fence.h"
#include "base/settings.h"
#include "base/workers.h"

static int refuse(size_t size, const char *name, uint64_t limit)
{
	return pb_fail(ENOMEM, "a reserve of %zu bytes exceeds %s, %ju; ask for less", size, name,
		       (uintmax_t)limit);
}

static int prepare(struct pinbuf_heap *heap, size_t size)
{
	struct pb_thread *self;

	if (!heap)
		return pb_fail(EINVAL, "the heap is NULL; pass one, such as pinbuf_default_heap()");
	if (size > heap->limit || size > PB_MAX_BLOCK)
		return refuse(size, "the heap's limit",
			      heap->limit < PB_MAX_BLOCK ? heap->limit : PB_MAX_BLOCK);

	/* A thread's first use of a heap makes its cache, which may enter the kernel. */
	self = pb_enter();
	pb_cache_get(self, heap);
	pb_leave(self);
	return 0;
}

static int reserve(struct pinbuf_heap *heap, size_t size)
{
	struct pb_span_order order = { { &heap->style, .alignment = PB_CHUNK }, .reserved = true };
	size_t left = pb_region_round(&heap->style, size);
	struct pb_span *made = NULL, *span;
	struct pinbuf_settings settings;
	int err = pb_settings(&settings);

	/* It may take many regions: what can never fit is refused before the first is made. */
	if (err || left > settings.limit)
		return err ? err : refuse(left, "PINBUF_LIMIT", settings.limit);
	for (; left; left -= order.request.size) {
		order.request.size = pb_min(left, heap->max_region);
		span = pb_request_span(heap, &order);
		if (!span)
			break;
		span->made_before = made;
		made = span;
	}
	err = left ? pb_errno() : 0;

	pb_alloc_lock();
	for (; made; made = made->made_before) {
		struct pb_zone *zone = pb_zone_lock(made);

		made->visitors--;
		if (err)
			pb_space_unreserve(made);
		pb_unlock(&zone->lock);
	}
	pb_alloc_wake();
	pb_alloc_unlock();
	pb_release_spans(heap, err ? PB_RELEASE_IDLE : PB_RELEASE_DUE, SIZE_MAX);
	return err;
}

int pinbuf_heap_reserve(struct pinbuf_heap *heap, size_t size)
{
	int err = prepare(heap, size);

	return err ? err : reserve(heap, size);
}

struct background {
	struct pb_work work;
	struct pinbuf_heap *heap;
	size_t size;
	struct pinbuf_fence *fence;
};

static void count_reserving(struct pinbuf_heap *heap, int change)
{
	pb_alloc_lock();
	heap->reserving += change;
	pb_alloc_unlock();
	pb_alloc_wake();
}

static void reserve_in_background(struct pb_work *work)
{
	struct background *job = container_of(work, struct background, work);
	int err = reserve(job->heap, job->size);

	count_reserving(job->heap, -1);
	if (err)
		pb_fence_fail(job->fence);
	else
		pb_fence_succeed(job->fence);
	pinbuf_fence_unref(job->fence);
	free(job);
}

struct pinbuf_fence *pinbuf_heap_reserve_async(struct pinbuf_heap *heap, size_t size)
{
	struct background *job = prepare(heap, size) ? NULL : pb_zalloc(sizeof(*job));
	struct pinbuf_fence *fence = job ? pb_fence_new() : NULL;

	if (!fence) {
		free(job);
		return NULL;
	}
	job->work.run = reserve_in_background;
	job->heap = heap;
	job->size = size;
	job->fence = pinbuf_fence_ref(fence);
	count_reserving(heap, 1);
	pb_work_submit(&job->work);
	return fence;
}
