// SPDX-License-Identifier: MIT
/*
 * A load under way. A thread takes a batch of pieces from one file, makes their memory and reads
 * into it. So regions are made on several threads, and some read while others clear.
 */
#include <stdlib.h>

#include "alloc/alloc.h"
#include "base/fence.h"
#include "file/load/loading.h"
#include "file/options.h"
#include "file/read/landing.h"

struct pb_outcome {
	struct pinbuf *buf;
	struct pinbuf_fence *fence; /* NULL unless the load is in the background */
	bool is_read; /* under the lock */
};

struct pb_loading_work {
	struct pb_work work;
	struct pb_loading *loading;
};

struct batch {
	size_t start, end;
};

struct pb_loading *pb_loading_new(const struct pinbuf_load_opts *opts, struct pinbuf **bufs)
{
	struct pinbuf_load_opts ours;
	struct pb_loading *loading;

	if (pb_load_opts(&ours, opts) || pb_tally_report(&(struct pb_tally){ 0 }, ours.report))
		return NULL;
	loading = pb_zalloc(sizeof(*loading));
	if (!loading)
		return NULL;
	loading->opts = ours;
	loading->bufs = bufs;
	loading->manifest.mode = pb_final_mode(&ours);
	loading->manifest.flags = ours.flags;
	loading->manifest.unsized_limit = ours.unsized_limit;
	pb_reader_init(&loading->reader, ours.depth, ours.read_size);
	loading->reader.tally.progress = ours.progress;
	loading->reader.tally.context = ours.context;
	loading->reader.tally.cancel = pinbuf_fence_ref(ours.cancel);
	return loading;
}

void pb_loading_free(struct pb_loading *loading)
{
	int saved = errno;

	pinbuf_fence_unref(loading->opts.cancel);
	pb_reader_destroy(&loading->reader);
	pb_manifest_destroy(&loading->manifest);
	free(loading->outcomes);
	free(loading->works);
	free(loading);
	errno = saved;
}

/* In bytes read. Even an empty piece takes a buffer and a segment. */
static size_t cost_of(const struct pb_piece *piece)
{
	return piece->read.size + PB_KIB;
}

static size_t threads_for(const struct pb_manifest *manifest)
{
	uint64_t cost = manifest->input_count * PB_SMALL_TRANSFER;
	size_t threads;

	for (size_t i = 0; i < manifest->count; i++)
		cost += cost_of(&manifest->pieces[i]);
	threads = pb_min(pb_min(cost / PB_CACHED_REQUEST, manifest->count), PB_LOADING_THREADS);
	return threads > 1 ? pb_min(threads, pb_parallelism()) : 1;
}

/* Called with the lock, while pieces are left. */
static struct batch take_batch(struct pb_loading *loading)
{
	const struct pb_manifest *manifest = &loading->manifest;
	struct batch batch = { loading->next, loading->next };
	uint32_t input = manifest->pieces[batch.start].input;
	size_t limit = pb_landing_step(&loading->reader, manifest->inputs[input].direct);
	size_t cost = cost_of(&manifest->pieces[batch.start]);

	/* Then the threads share the reading of each. */
	if (loading->on_caller)
		limit *= 4 * pb_parallelism();
	while (++batch.end < manifest->count && manifest->pieces[batch.end].input == input) {
		cost += cost_of(&manifest->pieces[batch.end]);
		if (cost > limit)
			break;
	}
	loading->next = batch.end;
	return batch;
}

static void read_batch(struct pb_loading *loading, struct batch batch)
{
	const struct pb_piece *pieces = loading->manifest.pieces;
	struct pb_file *source = pb_manifest_open(&loading->manifest, &pieces[batch.start]);
	struct pb_reader *reader = &loading->reader;
	struct pb_schedule schedule;
	struct pb_landing landing = { reader, &schedule, &loading->opts,
				      loading->manifest.count > 1 };

	if (!source) {
		pb_reader_fail(reader);
		return;
	}
	pb_schedule_init(&schedule, source, reader->read_size);
	for (size_t i = batch.start; i < batch.end && !pb_load(&reader->failed); i++) {
		size_t alignment = pieces[i].alignment ?: loading->opts.alignment;

		if (pieces[i].read.data || !loading->bufs)
			pb_reader_add(reader, &schedule, &pieces[i].read);
		else
			loading->outcomes[i].buf =
				pb_landing_new(&landing, pieces[i].read, alignment);
	}
	pb_reader_run(reader, &schedule);
	pb_file_put(source);
}

static void hand_over(struct pb_loading *loading, size_t at)
{
	if (loading->bufs)
		loading->bufs[loading->manifest.pieces[at].index] = loading->outcomes[at].buf;
}

/* With @error, or with success if that is zeroes. */
static void signal_outcome(const struct pb_outcome *outcome, const struct pb_error *error)
{
	if (error->code) {
		pb_error_raise(error);
		pb_fence_fail(outcome->fence);
	} else {
		pb_fence_succeed(outcome->fence);
	}
	pinbuf_fence_unref(outcome->fence);
}

/*
 * Called with the lock, which it drops meanwhile. One thread at a time signals, to keep the order.
 * The last fence is left for the end of the whole load.
 */
static void deliver_in_order(struct pb_loading *loading, struct batch batch)
{
	for (size_t i = batch.start; i < batch.end; i++)
		loading->outcomes[i].is_read = true;
	if (loading->delivering)
		return;
	loading->delivering = true;
	while (loading->delivered + 1 < loading->manifest.count &&
	       loading->outcomes[loading->delivered].is_read) {
		size_t at = loading->delivered++;

		pb_unlock(&loading->lock);
		hand_over(loading, at);
		signal_outcome(&loading->outcomes[at], &(struct pb_error){ 0 });
		pb_lock(&loading->lock);
	}
	loading->delivering = false;
}

/* False if no batch was left. */
static bool step(struct pb_loading *loading)
{
	struct pb_reader *reader = &loading->reader;
	struct batch batch;

	pb_lock(&loading->lock);
	if (loading->next == loading->manifest.count || pb_load(&reader->failed)) {
		pb_unlock(&loading->lock);
		return false;
	}
	batch = take_batch(loading);
	loading->busy++;
	pb_unlock(&loading->lock);

	read_batch(loading, batch);

	pb_lock(&loading->lock);
	if (reader->tally.in_background && !pb_load(&reader->failed))
		deliver_in_order(loading, batch);
	loading->busy--;
	pb_cond_wake_all(&reader->tally.moved);
	pb_unlock(&loading->lock);
	return true;
}

/* Only the caller's thread may call its callback, so it stays until the others are done. */
static void watch_others(struct pb_loading *loading)
{
	struct pb_reader *reader = &loading->reader;

	pb_lock(&loading->lock);
	while (loading->busy && !pb_load(&reader->failed)) {
		pb_cond_wait(&reader->tally.moved, &loading->lock, PB_FOREVER);
		pb_unlock(&loading->lock);
		if (pb_tally_advance(&reader->tally, 0, pb_manifest_name(&loading->manifest)))
			pb_reader_fail(reader);
		pb_lock(&loading->lock);
	}
	pb_unlock(&loading->lock);
}

static void run_on_thread(void *context, size_t index)
{
	struct pb_loading *loading = context;

	while (step(loading))
		;
	if (loading->opts.progress && pthread_equal(pthread_self(), loading->reader.tally.caller))
		watch_others(loading);
}

static int begin(struct pb_loading *loading)
{
	size_t count = pb_max(loading->manifest.count, 1);

	loading->outcomes = pb_zalloc(count * sizeof(*loading->outcomes));
	if (!loading->outcomes)
		return -ENOMEM;
	return pb_tally_tell(&loading->reader.tally, pb_manifest_name(&loading->manifest));
}

/* Once no thread is reading: the caller gets all the buffers that are left, or none and @error. */
static void conclude(struct pb_loading *loading, struct pb_error *error)
{
	struct pb_tally *tally = &loading->reader.tally;

	if (pb_reader_result(&loading->reader) ||
	    pb_tally_tell(tally, pb_manifest_name(&loading->manifest)) ||
	    pb_tally_report(tally, loading->opts.report))
		pb_error_save(error);
	for (size_t at = loading->delivered; at < loading->manifest.count; at++) {
		if (error->code)
			pinbuf_unref(loading->outcomes[at].buf);
		else
			hand_over(loading, at);
	}
}

int pb_loading_run(struct pb_loading *loading)
{
	struct pb_error error = { 0 };
	int err = begin(loading);

	if (err)
		return err;
	pb_sort_pieces(loading->manifest.pieces, loading->manifest.count);
	loading->on_caller = loading->bufs &&
			     pb_has_foreign_hook(loading->opts.heap ?:
							 pinbuf_default_heap(PINBUF_MEMORY_SHARED));
	pb_parallel(loading->on_caller ? 1 : threads_for(&loading->manifest), run_on_thread,
		    loading);
	conclude(loading, &error);
	return error.code ? pb_error_restore(&error) : 0;
}

/* Whoever sees the last fence finds the files closed, and the memory of a failed load free. */
static void end_in_background(struct pb_loading *loading)
{
	size_t first = loading->delivered, count = loading->manifest.count;
	struct pb_outcome *outcomes = loading->outcomes;
	struct pb_error error = { 0 };

	conclude(loading, &error);
	loading->outcomes = NULL;
	pb_loading_free(loading);
	for (size_t at = first; at < count; at++)
		signal_outcome(&outcomes[at], &error);
	pb_error_clear(&error);
	free(outcomes);
}

/* It gives way between batches, or copies of the first pieces would wait for the last. */
static void work_in_background(struct pb_work *work)
{
	struct pb_loading *loading = container_of(work, struct pb_loading_work, work)->loading;

	while (step(loading)) {
		if (pb_work_yield(work))
			return;
	}
	if (!--loading->works_left)
		end_in_background(loading);
}

static int make_fences(struct pb_loading *loading, struct pinbuf_fence **fences)
{
	struct pb_outcome *outcomes = loading->outcomes;
	size_t count = loading->manifest.count;

	for (size_t i = 0; i < count; i++) {
		outcomes[i].fence = pb_fence_new();
		if (!outcomes[i].fence) {
			while (i--)
				pinbuf_fence_unref(outcomes[i].fence);
			return pb_fail_metadata();
		}
	}
	for (size_t i = 0; i < count; i++)
		fences[i] = pinbuf_fence_ref(outcomes[i].fence);
	return 0;
}

int pb_loading_start(struct pb_loading *loading, struct pinbuf_fence **fences)
{
	size_t threads = threads_for(&loading->manifest);
	int err;

	loading->works = pb_zalloc(threads * sizeof(*loading->works));
	err = loading->works ? begin(loading) ?: make_fences(loading, fences) : -ENOMEM;
	if (err)
		return err;
	/* With no fence to wait for, nothing may be left for later. */
	if (!loading->manifest.count) {
		end_in_background(loading);
		return 0;
	}
	loading->reader.tally.in_background = true;
	loading->works_left = threads;
	for (size_t i = 0; i < threads; i++) {
		loading->works[i] =
			(struct pb_loading_work){ { .run = work_in_background }, loading };
		pb_work_submit(&loading->works[i].work);
	}
	return 0;
}
