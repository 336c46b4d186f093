// SPDX-License-Identifier: MIT
/* Saves in the background, and their order: the last save of a file has the last word. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/heap.h>

#include "base/error.h"
#include "base/fence.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/workers.h"
#include "file/failure.h"
#include "file/options.h"
#include "file/write/save.h"
#include "file/write/snapshot.h"

struct queued_save {
	struct pb_list link;
	struct pinbuf_save_opts opts;
	char *path;
	struct pinbuf *snapshot;
	struct pinbuf_fence *fence;
};

static void work_off_queue(struct pb_work *work);

static struct {
	struct pb_lock lock; /* guards the rest */
	struct pb_list saves; /* the first may be running */
	bool working;
	struct pb_work work;
} queue = { .saves = PB_LIST_INIT(queue.saves), .work.run = work_off_queue };

/* The saves are the parent's. */
static void forget_in_child(void)
{
	pb_list_init(&queue.saves);
	queue.working = false;
}

PB_ON_FORK(PB_FORK_FILE, NULL, NULL, forget_in_child);

/* All but its fence. */
static void free_save(struct queued_save *save)
{
	pinbuf_unref(save->snapshot);
	free(save->path);
	free(save);
}

/* The snapshot goes first, so that whoever waits for the fence has its memory for the next. */
static void run(struct queued_save *save)
{
	struct pinbuf_fence *fence = save->fence;
	int err = pb_save(save->path, &save->snapshot, 1, &save->opts);

	pb_lock(&queue.lock);
	pb_list_del(&save->link);
	pb_unlock(&queue.lock);
	free_save(save);
	if (err)
		pb_fence_fail(fence);
	else
		pb_fence_succeed(fence);
	pinbuf_fence_unref(fence);
}

static void work_off_queue(struct pb_work *work)
{
	int cancel_state;

	/* With no worker this is the caller's thread, whose end would strand every later save. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pb_lock(&queue.lock);
	while (!pb_list_empty(&queue.saves)) {
		struct queued_save *save = container_of(queue.saves.next, struct queued_save, link);

		pb_unlock(&queue.lock);
		run(save);
		pb_lock(&queue.lock);
	}
	queue.working = false;
	pb_unlock(&queue.lock);
	pthread_setcancelstate(cancel_state, NULL);
}

static void enqueue(struct queued_save *save)
{
	bool was_working;

	pb_lock(&queue.lock);
	pb_list_add_tail(&save->link, &queue.saves);
	was_working = queue.working;
	queue.working = true;
	pb_unlock(&queue.lock);
	if (!was_working)
		pb_work_submit(&queue.work);
}

/* Private memory is the quickest to get. No child or GPU needs a snapshot, so it is kept from both. */
static struct pinbuf_heap *snapshot_heap(void)
{
	static const struct pinbuf_heap_opts opts = {
		.struct_size = sizeof(opts),
		.name = "snapshots",
		.flags = PINBUF_REGION_NO_INHERIT,
	};
	static _Atomic(struct pinbuf_heap *) the_heap;
	struct pinbuf_heap *heap = pb_acquire(&the_heap), *first = NULL;

	if (heap)
		return heap;
	heap = pinbuf_heap_create(&opts);
	if (!heap || atomic_compare_exchange_strong(&the_heap, &first, heap))
		return heap;
	pinbuf_heap_destroy(heap, NULL, NULL);
	return first;
}

struct pinbuf_fence *pinbuf_save_async(const char *path, struct pinbuf *const *bufs, size_t count,
				       const struct pinbuf_save_opts *opts)
{
	struct queued_save *save = pb_zalloc(sizeof(*save));
	struct pinbuf_fence *fence;
	struct pinbuf_opts memory;
	uint64_t total;

	if (!save)
		return NULL;
	if (pb_check_save(&save->opts, opts, bufs, count, &total))
		goto free_save;
	save->path = pb_absolute_path(path);
	if (!save->path)
		goto free_save;
	save->opts.struct_size = sizeof(save->opts);
	memory = pb_memory_opts(pb_page_size(), save->opts.heap ?: snapshot_heap(),
				save->opts.flags);
	if (!memory.heap)
		goto free_save;
	save->snapshot = pb_snapshot(bufs, count, &memory);
	fence = save->snapshot ? pb_fence_new() : NULL;
	if (!fence)
		goto free_save;
	save->fence = pinbuf_fence_ref(fence);
	enqueue(save);
	return fence;

free_save:
	free_save(save);
	return NULL;
}

static const char *last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* By the name alone, since a directory has many spellings. A false match costs only time. */
static void wait_for_earlier_saves(const char *path)
{
	struct pinbuf_fence *fence = NULL;
	struct queued_save *save;

	pb_lock(&queue.lock);
	pb_list_for_each(save, &queue.saves, link) {
		if (!strcmp(last_name(save->path), last_name(path)))
			fence = save->fence;
	}
	pinbuf_fence_ref(fence);
	pb_unlock(&queue.lock);
	if (fence)
		pinbuf_fence_wait(fence, PINBUF_FOREVER);
	pinbuf_fence_unref(fence);
}

int pinbuf_save(const char *path, struct pinbuf *const *bufs, size_t count,
		const struct pinbuf_save_opts *opts)
{
	if (path)
		wait_for_earlier_saves(path);
	return pb_save(path, bufs, count, opts);
}
