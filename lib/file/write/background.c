// SPDX-License-Identifier: MIT
/* Saves in the background. They run one at a time, so the last to be asked for has the last word. */
#include <stdlib.h>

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
	struct pb_list saves;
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
	int err = pinbuf_save(save->path, &save->snapshot, 1, &save->opts);

	free_save(save);
	if (err)
		pb_fence_fail(fence);
	else
		pb_fence_succeed(fence);
	pinbuf_fence_unref(fence);
}

static void work_off_queue(struct pb_work *work)
{
	pb_lock(&queue.lock);
	while (!pb_list_empty(&queue.saves)) {
		struct queued_save *save = container_of(queue.saves.next, struct queued_save, link);

		pb_list_del(&save->link);
		pb_unlock(&queue.lock);
		run(save);
		pb_lock(&queue.lock);
	}
	queue.working = false;
	pb_unlock(&queue.lock);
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
	memory = pb_memory_opts(pb_page_size(), save->opts.heap, save->opts.flags);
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
