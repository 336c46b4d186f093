// SPDX-License-Identifier: MIT
/*
 * Streams. A slot is one of the buffers; it goes from free to ready to handed out, and is free
 * again when the last chunk in it is. One thread at a time fills slots: a worker that reads ahead,
 * or else the caller, who therefore never waits for a worker that has not started.
 */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include <pinbuf/stream.h>
#include <pinbuf/threads.h>

#include "base/clock.h"
#include "base/fence.h"
#include "base/sized.h"
#include "base/workers.h"
#include "file/options.h"
#include "file/packing.h"
#include "file/reader.h"

#define DEFAULT_BUFFERS 4
#define DEFAULT_BUFFER_SIZE (8 * PB_MIB)

struct slot {
	struct pb_list link; /* in the free or the ready list */
	struct pinbuf_stream *stream;
	char *data;
	size_t users; /* its chunks, and the ready list */
	size_t next_part;
	struct pb_pack pack;
};

struct pinbuf_stream {
	struct pb_ref ref; /* the caller, the queued work and each chunk */
	struct pinbuf *memory; /* the caller and each chunk have a reference */
	struct pb_file *source;
	struct pb_packing packing;
	struct pb_tally tally;
	struct pb_work work;
	struct slot *slots;
	pid_t owner; /* in a forked child, the mutex may be held for ever */
	bool has_workers;

	pthread_mutex_t mutex; /* guards the rest, and the slots but for one that is being filled */
	pthread_cond_t changed;
	struct pb_list free, ready;
	struct pb_cursor cursor;
	struct pb_error error; /* of the last fill, until the caller hears of it */
	bool paused; /* from then to the next call, so that no stale error awaits the retry */
	bool filling, work_queued, closed;
};

static bool can_fill(const struct pinbuf_stream *stream)
{
	return !stream->closed && !stream->paused && !stream->filling && !stream->error.code &&
	       stream->cursor.range < stream->packing.count && !pb_list_empty(&stream->free);
}

/* Called with the mutex, which it drops meanwhile. */
static void fill(struct pinbuf_stream *stream)
{
	struct slot *slot = container_of(stream->free.next, struct slot, link);
	struct pb_cursor cursor = stream->cursor;
	int err;

	pb_list_del(&slot->link);
	stream->filling = true;
	pthread_mutex_unlock(&stream->mutex);

	pb_pack(&stream->packing, &cursor, slot->data, &slot->pack);
	err = pb_read_ranges(stream->source, slot->pack.parts, slot->pack.count, &stream->tally);

	pthread_mutex_lock(&stream->mutex);
	stream->filling = false;
	if (err) {
		errno = -err;
		pb_error_save(&stream->error);
		pb_list_add(&slot->link, &stream->free);
	} else {
		stream->cursor = cursor;
		slot->users = 1;
		slot->next_part = 0;
		pb_list_add_tail(&slot->link, &stream->ready);
	}
	pthread_cond_broadcast(&stream->changed);
}

static void read_ahead(struct pb_work *work)
{
	struct pinbuf_stream *stream = container_of(work, struct pinbuf_stream, work);

	pthread_mutex_lock(&stream->mutex);
	while (can_fill(stream))
		fill(stream);
	stream->work_queued = false;
	pthread_mutex_unlock(&stream->mutex);
	pb_ref_put(&stream->ref);
}

static void unlock_and_read_ahead(struct pinbuf_stream *stream)
{
	bool queue = stream->has_workers && !stream->work_queued && can_fill(stream);

	if (queue) {
		stream->work_queued = true;
		pb_ref_get(&stream->ref);
	}
	pthread_mutex_unlock(&stream->mutex);
	if (queue)
		pb_work_submit(&stream->work);
}

static void leave_slot(struct slot *slot)
{
	if (--slot->users)
		return;
	pb_list_add_tail(&slot->link, &slot->stream->free);
	pthread_cond_broadcast(&slot->stream->changed);
}

static void release_chunk(void *data, size_t size, void *context)
{
	struct slot *slot = context;
	struct pinbuf_stream *stream = slot->stream;

	if (stream->owner == getpid()) {
		pthread_mutex_lock(&stream->mutex);
		leave_slot(slot);
		unlock_and_read_ahead(stream);
	}
	pinbuf_unref(stream->memory);
	pb_ref_put(&stream->ref);
}

/* A wrapper is in the registry, so a copy that is given only its address holds it too. */
static struct pinbuf *wrap_part(struct slot *slot, const struct pinbuf_file_read *part)
{
	static const struct pinbuf_opts pageable = { .struct_size = sizeof(pageable),
						     .flags = PINBUF_NEW_PAGEABLE };
	struct pinbuf *buf;

	/* An empty one would hide the chunk that starts at the same address. */
	if (!part->size)
		return pinbuf_new(0, &pageable);
	buf = pinbuf_wrap(part->data, part->size, release_chunk, slot);
	if (buf) {
		slot->users++;
		pb_ref_get(&slot->stream->ref);
		pinbuf_ref(slot->stream->memory);
	}
	return buf;
}

static int hand_out(struct pinbuf_stream *stream, struct pinbuf_chunk *chunk)
{
	struct slot *slot = container_of(stream->ready.next, struct slot, link);
	const struct pinbuf_file_read *part = &slot->pack.parts[slot->next_part];
	size_t index = slot->pack.first_range + slot->next_part;
	const struct pinbuf_file_range *range = &stream->packing.ranges[index];

	chunk->buf = wrap_part(slot, part);
	if (!chunk->buf)
		return pb_errno();
	chunk->range = index;
	chunk->range_offset = part->offset - range->offset;
	chunk->range_size = range->size;
	chunk->file_offset = part->offset;
	if (++slot->next_part == slot->pack.count) {
		pb_list_del(&slot->link);
		leave_slot(slot);
	}
	return 0;
}

static struct timespec deadline_after(int64_t timeout_ns)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	time.tv_nsec += timeout_ns % NS_PER_SECOND;
	time.tv_sec += timeout_ns / NS_PER_SECOND + time.tv_nsec / NS_PER_SECOND;
	time.tv_nsec %= NS_PER_SECOND;
	return time;
}

/* Returns 0 with a slot in the ready list, or with none at the end of the stream. */
static int wait_for_chunk(struct pinbuf_stream *stream, const struct timespec *deadline)
{
	while (pb_list_empty(&stream->ready) && stream->cursor.range < stream->packing.count) {
		if (stream->error.code) {
			int err = pb_error_raise(&stream->error);

			pb_error_clear(&stream->error);
			stream->paused = true;
			return err;
		}
		stream->paused = false;
		if (can_fill(stream))
			fill(stream);
		else if (stream->filling || !deadline)
			pthread_cond_wait(&stream->changed, &stream->mutex);
		else if (pthread_cond_timedwait(&stream->changed, &stream->mutex, deadline))
			return pb_fail(ETIMEDOUT,
				       "every buffer of the stream of %s is held; release a chunk",
				       stream->source->name);
	}
	return 0;
}

int pinbuf_stream_next(struct pinbuf_stream *stream, struct pinbuf_chunk *chunk, int64_t timeout_ns)
{
	struct timespec deadline = deadline_after(timeout_ns > 0 ? timeout_ns : 0);
	struct pinbuf_chunk ours = { 0 };
	int err = pb_sized_out(chunk, &ours, "pinbuf_chunk");

	if (err)
		return err;
	if (chunk->struct_size < offsetof(struct pinbuf_chunk, range))
		return pb_fail(EINVAL, "struct_size is %zu; set it to sizeof(struct pinbuf_chunk)",
			       chunk->struct_size);
	if (!stream || stream->owner != getpid())
		return pb_fail(EINVAL,
			       "the stream is NULL or was inherited; open one in this process");

	pthread_mutex_lock(&stream->mutex);
	err = wait_for_chunk(stream, timeout_ns < 0 ? NULL : &deadline);
	if (!err && !pb_list_empty(&stream->ready))
		err = hand_out(stream, &ours);
	if (err) {
		pthread_mutex_unlock(&stream->mutex);
		return err;
	}
	unlock_and_read_ahead(stream);
	return pb_sized_out(chunk, &ours, "pinbuf_chunk");
}

struct deferred_unref {
	struct pb_fence_callback callback;
	struct pinbuf *buf;
};

static void unref_on_signal(struct pb_fence_callback *callback, int status)
{
	struct deferred_unref *deferred = container_of(callback, struct deferred_unref, callback);

	pinbuf_unref(deferred->buf);
	free(deferred);
}

int pinbuf_stream_release(struct pinbuf *buf, struct pinbuf_fence *fence)
{
	struct deferred_unref *deferred;

	if (!buf || !fence) {
		pinbuf_unref(buf);
		return 0;
	}
	deferred = pb_zalloc(sizeof(*deferred));
	if (!deferred)
		return -ENOMEM;
	deferred->callback.run = unref_on_signal;
	deferred->buf = buf;
	pb_fence_on_signal(fence, &deferred->callback);
	return 0;
}

int pinbuf_stream_report(struct pinbuf_stream *stream, struct pinbuf_file_report *report)
{
	if (!stream || !report)
		return pb_fail(EINVAL, "the stream or the report is NULL; pass both");
	return pb_tally_report(&stream->tally, report);
}

static void release_stream(struct pb_ref *ref)
{
	struct pinbuf_stream *stream = container_of(ref, struct pinbuf_stream, ref);

	if (stream->owner == getpid()) {
		pthread_cond_destroy(&stream->changed);
		pthread_mutex_destroy(&stream->mutex);
		pb_error_clear(&stream->error);
	}
	free(stream->slots);
	free(stream->packing.ranges);
	free(stream);
}

void pinbuf_stream_close(struct pinbuf_stream *stream)
{
	if (!stream)
		return;
	if (stream->owner == getpid()) {
		pthread_mutex_lock(&stream->mutex);
		stream->closed = true;
		while (stream->filling)
			pthread_cond_wait(&stream->changed, &stream->mutex);
		pthread_mutex_unlock(&stream->mutex);
	}
	if (stream->source)
		pb_file_put(stream->source);
	pinbuf_unref(stream->memory);
	pb_ref_put(&stream->ref);
}

static int take_opts(struct pinbuf_stream_opts *ours, const struct pinbuf_stream_opts *theirs)
{
	int err = pb_sized_in(ours, theirs, "pinbuf_stream_opts");

	if (!err)
		err = pb_check_transfer(ours->mode, ours->flags, PB_READ_FLAGS);
	if (!err)
		err = pb_check_alignment(ours->alignment);
	if (!err && ours->buffers > PINBUF_MAX_STREAM_BUFFERS)
		return pb_fail(
			EINVAL,
			"%u buffers are more than PINBUF_MAX_STREAM_BUFFERS (%d); ask for fewer",
			ours->buffers, PINBUF_MAX_STREAM_BUFFERS);
	if (!ours->buffers)
		ours->buffers = DEFAULT_BUFFERS;
	return err;
}

static int take_ranges(struct pinbuf_stream *stream, const struct pinbuf_file_range *ranges,
		       size_t count, const struct pinbuf_stream_opts *opts)
{
	struct pb_packing *packing = &stream->packing;
	int err = 0;

	packing->alignment = pb_max(opts->alignment, PB_CACHE_LINE);
	packing->in_step = opts->mode == PINBUF_FILE_DIRECT && !opts->alignment;
	packing->count = count;
	packing->ranges = pb_zalloc(pb_max(count, 1) * sizeof(*ranges));
	if (!packing->ranges)
		return -ENOMEM;
	for (size_t i = 0; !err && i < count; i++) {
		packing->ranges[i] = ranges[i];
		err = pb_file_resolve(stream->source, stream->source->size, ranges[i].offset,
				      &packing->ranges[i].size);
	}
	return err;
}

static int allocate(struct pinbuf_stream *stream, size_t buffer_size,
		    const struct pinbuf_stream_opts *opts)
{
	struct pinbuf_opts memory = {
		.struct_size = sizeof(memory),
		.alignment = pb_max(opts->alignment, pb_page_size()),
		.heap = opts->heap,
		.flags = opts->flags & PINBUF_FILE_PAGEABLE ? PINBUF_NEW_PAGEABLE : 0,
	};
	size_t total;

	stream->packing.buffer_size = pb_align_up(buffer_size, memory.alignment);
	if (stream->packing.buffer_size < buffer_size ||
	    pb_mul_overflows(stream->packing.buffer_size, (size_t)opts->buffers, &total))
		return pb_fail(ENOMEM, "%u buffers of %zu bytes cannot exist; ask for smaller ones",
			       opts->buffers, buffer_size);
	stream->memory = pinbuf_new(total, &memory);
	return stream->memory ? 0 : pb_errno();
}

static int make_slots(struct pinbuf_stream *stream, const struct pinbuf_stream_opts *opts)
{
	size_t size = opts->buffer_size ? opts->buffer_size :
					  pb_packed_size(&stream->packing, DEFAULT_BUFFER_SIZE);
	int err = allocate(stream, size, opts);

	while (err == -ENOMEM && !opts->buffer_size && size > 64 * PB_KIB) {
		size /= 2;
		err = allocate(stream, size, opts);
	}
	if (err)
		return err;
	stream->slots = pb_zalloc(opts->buffers * sizeof(*stream->slots));
	if (!stream->slots)
		return -ENOMEM;
	for (size_t i = 0; i < opts->buffers; i++) {
		struct slot *slot = &stream->slots[i];

		slot->stream = stream;
		slot->data = (char *)pinbuf_data(stream->memory) + i * stream->packing.buffer_size;
		pb_list_add_tail(&slot->link, &stream->free);
	}
	return 0;
}

static struct pinbuf_stream *new_stream(void)
{
	struct pinbuf_stream *stream = pb_zalloc(sizeof(*stream));
	pthread_condattr_t monotonic;
	int workers = 0;

	if (!stream)
		return NULL;
	pb_ref_init(&stream->ref, release_stream);
	stream->work.run = read_ahead;
	stream->owner = getpid();
	pinbuf_get_threads(&workers);
	stream->has_workers = workers > 0;
	pthread_mutex_init(&stream->mutex, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&stream->changed, &monotonic);
	pthread_condattr_destroy(&monotonic);
	pb_list_init(&stream->free);
	pb_list_init(&stream->ready);
	return stream;
}

static struct pinbuf_stream *open_stream(struct pb_origin origin,
					 const struct pinbuf_file_range *ranges, size_t count,
					 const struct pinbuf_stream_opts *their_opts)
{
	struct pinbuf_stream_opts opts;
	struct pinbuf_stream *stream;
	int err;

	if (pb_check_range_list(ranges, count) || take_opts(&opts, their_opts))
		return NULL;
	stream = new_stream();
	if (!stream)
		return NULL;
	stream->source = pb_file_open(origin, opts.mode, opts.flags, true);
	err = stream->source ? take_ranges(stream, ranges, count, &opts) : pb_errno();
	if (!err)
		err = make_slots(stream, &opts);
	if (err) {
		pinbuf_stream_close(stream);
		errno = -err;
		return NULL;
	}
	pthread_mutex_lock(&stream->mutex);
	unlock_and_read_ahead(stream);
	return stream;
}

struct pinbuf_stream *pinbuf_stream_open(const char *path, const struct pinbuf_file_range *ranges,
					 size_t count, const struct pinbuf_stream_opts *opts)
{
	return open_stream(PB_BY_PATH(path), ranges, count, opts);
}

struct pinbuf_stream *pinbuf_stream_open_fd(int fd, const struct pinbuf_file_range *ranges,
					    size_t count, const struct pinbuf_stream_opts *opts)
{
	return open_stream(PB_BY_FD(fd), ranges, count, opts);
}
