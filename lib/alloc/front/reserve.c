// SPDX-License-Identifier: MIT
/* Reserving a heap's memory ahead of need, now or in the background. */
#include <stdlib.h>

#include "alloc/front/request.h"
#include "base/error.h"
#include "base/fence.h"
#include "base/settings.h"
#include "base/workers.h"

static int prepare(struct pinbuf_heap *heap, size_t size)
{
	struct pb_thread *self;
	uint64_t most;

	if (!heap)
		return pb_fail(EINVAL, "the heap is NULL; pass one, such as pinbuf_default_heap()");
	most = heap->limit < PB_MAX_BLOCK ? heap->limit : PB_MAX_BLOCK;
	if (size > most)
		return pb_fail(ENOMEM,
			       "a reserve of %zu bytes exceeds the heap's limit, %ju; ask for less",
			       size, (uintmax_t)most);

	/* A thread's first use of a heap makes its cache, which may enter the kernel. */
	self = pb_enter();
	pb_cache_get(self, heap);
	pb_leave(self);
	return 0;
}

/* A reserve may take many regions: what can never fit is refused before the first is made. */
static int check_process_limit(size_t size)
{
	struct pinbuf_settings settings;
	int err = pb_settings(&settings);

	if (err || size <= settings.limit)
		return err;
	return pb_fail(ENOMEM, "a reserve of %zu bytes exceeds PINBUF_LIMIT, %ju; ask for less",
		       size, (uintmax_t)settings.limit);
}

static int reserve(struct pinbuf_heap *heap, size_t size)
{
	struct pb_span_order order = { .request.style = &heap->style, .reserved = true };
	size_t left = pb_region_round(&heap->style, size);
	struct pb_span **spans;
	size_t count = 0;
	int err = check_process_limit(left);

	if (err)
		return err;
	spans = pb_zalloc((left / heap->max_region + 1) * sizeof(void *));
	if (!spans)
		return -ENOMEM;
	for (; left && !err; left -= order.request.size) {
		order.request.size = pb_min(left, heap->max_region);
		spans[count] = pb_request_span(heap, &order);
		if (spans[count])
			count++;
		else
			err = pb_errno();
	}

	pb_alloc_lock();
	for (size_t i = 0; i < count; i++) {
		spans[i]->visitors--;
		if (err)
			pb_space_unreserve(spans[i]);
	}
	pb_alloc_wake();
	pb_alloc_unlock();
	free(spans);
	pb_release_spans(heap, err ? PB_RELEASE_IDLE : PB_RELEASE_DUE);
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
