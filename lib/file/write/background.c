// SPDX-License-Identifier: MIT
/* A save in the background: a snapshot, the entry that it is to replace, and a fence. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include <pinbuf/heap.h>

#include "base/fence.h"
#include "base/sized.h"
#include "file/descriptor.h"
#include "file/options.h"
#include "file/pending.h"
#include "file/write/save.h"
#include "file/write/snapshot.h"

struct queued_save {
	struct pb_pending pending;
	struct pinbuf_save_opts opts;
	char *path, *name;
	struct pinbuf *snapshot;
	struct pb_error failure; /* to find the entry */
	struct pinbuf_fence *fence;
};

_Static_assert(!offsetof(struct queued_save, pending), "the queue frees it");

/* All but its fence and its own memory. */
static void clear(struct queued_save *save)
{
	struct pinbuf *snapshot = save->snapshot;

	save->snapshot = NULL;
	pinbuf_unref(snapshot);
	pb_entry_close(&save->pending.entry);
	pb_error_clear(&save->failure);
	free(save->path);
	free(save->name);
}

static int tell_unless_exiting(uint64_t done, uint64_t total, void *context)
{
	const struct pinbuf_save_opts *theirs = context;

	return pb_exit_has_begun() ? 0 : theirs->progress(done, total, theirs->context);
}

static int write_snapshot(struct queued_save *save)
{
	const struct pb_entry *entry = &save->pending.entry;
	struct pb_fd_path directory = pb_fd_path(entry->directory);
	char path[sizeof(directory.text) + sizeof(entry->name)];
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_save_opts opts = save->opts;
	int err;

	opts.struct_size = sizeof(opts);
	opts.progress = opts.progress ? tell_unless_exiting : NULL;
	opts.context = &save->opts;
	opts.report = &report;
	snprintf(path, sizeof(path), "%s/%s", directory.text, entry->name);
	err = pb_save(access(directory.text, F_OK) ? save->path : path, save->name, &save->snapshot,
		      1, &opts);
	if (err || !save->opts.report || pb_exit_has_begun())
		return err;
	return pb_sized_out(save->opts.report, &report, "pinbuf_file_report");
}

/* The snapshot goes first, so that whoever waits for the fence has its memory for the next. */
static void run(struct pb_pending *pending)
{
	struct queued_save *save = container_of(pending, struct queued_save, pending);
	int err;

	if (!save->snapshot)
		return;
	err = save->failure.code ? pb_error_raise(&save->failure) : write_snapshot(save);
	clear(save);
	if (err)
		pb_fence_fail(save->fence);
	else
		pb_fence_succeed(save->fence);
	pinbuf_fence_unref(save->fence);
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

static int prepare(struct queued_save *save, const char *path, const struct pb_parts *parts)
{
	uint64_t flags = save->opts.flags;
	struct pinbuf_opts memory = pb_memory_opts(pb_page_size(), save->opts.heap, flags);
	int err;

	save->name = pb_origin_name(PB_BY_PATH(path));
	save->path = save->name ? pb_absolute_path(path) : NULL;
	if (!save->path)
		return pb_errno();
	err = pb_pending_aim(&save->pending, path, !(flags & PINBUF_FILE_REPLACE_LINK));
	if (err) {
		pb_set_file_error(-err, "save to", save->name);
		pb_error_save(&save->failure);
	}
	if (!memory.heap && !memory.flags) {
		memory.heap = snapshot_heap();
		if (!memory.heap)
			return pb_errno();
	}
	save->snapshot = pb_snapshot(parts, &memory);
	save->fence = save->snapshot ? pb_fence_new() : NULL;
	return save->fence ? 0 : pb_errno();
}

/* Takes over @save, and uses up its place. */
static struct pinbuf_fence *start(struct queued_save *save, const char *path,
				  const struct pb_parts *parts)
{
	struct pinbuf_fence *fence;

	if (prepare(save, path, parts)) {
		clear(save);
		free(save);
		pb_pending_unreserve();
		return NULL;
	}
	fence = pinbuf_fence_ref(save->fence);
	pb_pending_add(&save->pending);
	return fence;
}

struct pinbuf_fence *pinbuf_save_async(const char *path, struct pinbuf *const *bufs, size_t count,
				       const struct pinbuf_save_opts *opts)
{
	struct queued_save *save = pb_zalloc(sizeof(*save));
	struct pb_parts parts = { .bufs = bufs, .count = count };
	struct pinbuf_fence *fence;
	int cancel_state;

	if (!save || pb_check_save(&save->opts, opts, &parts) || pb_pending_reserve()) {
		free(save);
		return NULL;
	}
	save->pending.run = run;
	save->pending.entry.directory = -1;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	fence = start(save, path, &parts);
	pthread_setcancelstate(cancel_state, NULL);
	return fence;
}
