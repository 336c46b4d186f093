// SPDX-License-Identifier: MIT
/*
 * Streams at work. One thread at a time fills slots: a worker that reads ahead, or else the caller,
 * who therefore never waits for a worker that has not started.
 */
#include <stdlib.h>

#include <pinbuf/threads.h>

#include "alloc/alloc.h"
#include "base/clock.h"
#include "base/lifeline.h"
#include "base/sized.h"
#include "file/read/reader.h"
#include "file/stream/stream.h"

static bool can_fill(const struct pinbuf_stream *stream)
{
	return !stream->closed && !stream->paused && !stream->filling && !stream->error.code &&
	       stream->cursor.piece < stream->packing.manifest.count &&
	       !pb_list_empty(&stream->free);
}

static int read_pack(struct pinbuf_stream *stream, const struct pb_pack *pack)
{
	const struct pb_manifest *manifest = &stream->packing.manifest;
	struct pb_file *source = pb_manifest_open(manifest, &manifest->pieces[pack->first_piece]);

	if (!source)
		return pb_errno();
	pb_reader_read(&stream->reader, source, pack->parts, pack->count);
	pb_file_put(source);
	return pb_reader_result(&stream->reader);
}

/* Called with the lock, which it drops meanwhile. */
static void fill(struct pinbuf_stream *stream)
{
	struct pb_stream_slot *slot = container_of(stream->free.next, struct pb_stream_slot, link);
	struct pb_packing_cursor cursor = stream->cursor;
	int err;

	pb_list_del(&slot->link);
	stream->filling = true;
	pb_unlock(&stream->lock);

	pb_pack(&stream->packing, &cursor, slot->data, &slot->pack);
	err = read_pack(stream, &slot->pack);

	pb_lock(&stream->lock);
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
	pb_cond_wake_all(&stream->changed);
}

static void read_ahead(struct pb_work *work)
{
	struct pinbuf_stream *stream = container_of(work, struct pinbuf_stream, work);

	pb_lock(&stream->lock);
	while (can_fill(stream))
		fill(stream);
	stream->work_queued = false;
	pb_unlock(&stream->lock);
	pb_ref_put(&stream->ref);
}

static void unlock_and_read_ahead(struct pinbuf_stream *stream)
{
	bool queue = stream->has_workers && !stream->work_queued && can_fill(stream);

	if (queue) {
		stream->work_queued = true;
		pb_ref_get(&stream->ref);
	}
	pb_unlock(&stream->lock);
	if (queue)
		pb_work_submit(&stream->work);
}

static bool is_seen_by_child(const struct pb_stream_slot *slot)
{
	return pinbuf_kind_of(slot->memory) == PINBUF_KIND_HEAP &&
	       pb_heap_is_inherited(pb_span_at(slot->data)->heap) &&
	       pb_descendants_live(slot->lent, slot->returned);
}

static void leave_slot(struct pb_stream_slot *slot)
{
	struct pinbuf_stream *stream = slot->stream;

	if (--slot->users)
		return;
	slot->returned = pb_fork_clock();
	pb_list_add_tail(&slot->link, is_seen_by_child(slot) ? &stream->aside : &stream->free);
	pb_cond_wake_all(&stream->changed);
}

static void take_back_slots(struct pinbuf_stream *stream)
{
	struct pb_stream_slot *slot;

	pb_list_for_each_safe(slot, &stream->aside, link)
		if (!is_seen_by_child(slot))
			pb_list_move(&slot->link, &stream->free);
}

/* A child may outlive the stream, so a slot that is set aside gets other memory. Drops the lock. */
static bool replace_slot(struct pinbuf_stream *stream)
{
	struct pb_stream_slot *slot = container_of(stream->aside.next, struct pb_stream_slot, link);
	struct pinbuf *old = slot->memory, *memory;

	pb_list_del(&slot->link);
	pb_unlock(&stream->lock);
	memory = pinbuf_new(stream->packing.buffer_size, &stream->memory_opts);
	if (memory) {
		slot->memory = memory;
		slot->data = pinbuf_data(memory);
		pinbuf_unref(old);
	}
	pb_lock(&stream->lock);
	pb_list_add_tail(&slot->link, memory ? &stream->free : &stream->aside);
	return memory;
}

static void release_chunk(void *data, size_t size, void *context)
{
	struct pb_stream_slot *slot = context;
	struct pinbuf_stream *stream = slot->stream;
	struct pinbuf *memory = slot->memory;

	if (stream->owner == getpid()) {
		pb_lock(&stream->lock);
		leave_slot(slot);
		unlock_and_read_ahead(stream);
	}
	pinbuf_unref(memory);
	pb_ref_put(&stream->ref);
}

/* A wrapper is in the registry, so a copy that is given only its address holds it too. */
static struct pinbuf *wrap_part(struct pb_stream_slot *slot, const struct pb_read *part)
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
		pinbuf_ref(slot->memory);
	}
	return buf;
}

static int hand_out(struct pinbuf_stream *stream, struct pinbuf_chunk *chunk)
{
	struct pb_stream_slot *slot = container_of(stream->ready.next, struct pb_stream_slot, link);
	const struct pb_read *part = &slot->pack.parts[slot->next_part];
	size_t index = slot->pack.first_piece + slot->next_part;

	if (!slot->next_part)
		slot->lent = pb_fork_clock();
	chunk->buf = wrap_part(slot, part);
	if (!chunk->buf)
		return pb_errno();
	chunk->range = index;
	chunk->range_offset = part->skip;
	chunk->range_size = stream->packing.manifest.pieces[index].read.size;
	chunk->file_offset = pb_read_offset(part, 0);
	if (++slot->next_part == slot->pack.count) {
		pb_list_del(&slot->link);
		leave_slot(slot);
	}
	return 0;
}

/* Drops the lock meanwhile. False once @deadline has passed. */
static bool wait_for_slot(struct pinbuf_stream *stream, int64_t deadline)
{
	int64_t patrol = pb_deadline_ns(PB_PATROL_NS);

	if (stream->filling || pb_list_empty(&stream->aside))
		return pb_cond_wait(&stream->changed, &stream->lock,
				    stream->filling ? PB_FOREVER : deadline);
	if (replace_slot(stream))
		return true;
	pb_cond_wait(&stream->changed, &stream->lock, patrol < deadline ? patrol : deadline);
	take_back_slots(stream);
	return !pb_list_empty(&stream->free) || !pb_list_empty(&stream->ready) ||
	       pb_now_ns() < deadline;
}

/* Returns 0 with a slot in the ready list, or with none at the end of the stream. */
static int wait_for_chunk(struct pinbuf_stream *stream, int64_t deadline)
{
	take_back_slots(stream);
	while (pb_list_empty(&stream->ready) &&
	       stream->cursor.piece < stream->packing.manifest.count) {
		if (stream->error.code) {
			stream->paused = true;
			return pb_error_restore(&stream->error);
		}
		stream->paused = false;
		if (can_fill(stream))
			fill(stream);
		else if (!wait_for_slot(stream, deadline))
			return pb_fail(ETIMEDOUT, "every buffer of the stream of %s is held%s",
				       pb_manifest_name(&stream->packing.manifest),
				       pb_list_empty(&stream->aside) ?
					       "; release a chunk" :
					       ", or set aside for a forked child; let that end");
	}
	return 0;
}

int pinbuf_stream_next(struct pinbuf_stream *stream, struct pinbuf_chunk *chunk, int64_t timeout_ns)
{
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

	pb_lock(&stream->lock);
	err = wait_for_chunk(stream, pb_deadline_ns(timeout_ns));
	if (!err && !pb_list_empty(&stream->ready))
		err = hand_out(stream, &ours);
	if (err) {
		pb_unlock(&stream->lock);
		return err;
	}
	unlock_and_read_ahead(stream);
	return pb_sized_out(chunk, &ours, "pinbuf_chunk");
}

int pinbuf_stream_release(struct pinbuf *buf, struct pinbuf_fence *fence)
{
	int err = buf && fence ? pinbuf_fence_keep(fence, buf) : 0;

	if (!err)
		pinbuf_unref(buf);
	return err;
}

int pinbuf_stream_report(struct pinbuf_stream *stream, struct pinbuf_file_report *report)
{
	if (!stream || !report)
		return pb_fail(EINVAL, "the stream or the report is NULL; pass both");
	return pb_tally_report(&stream->reader.tally, report);
}

static void release_stream(struct pb_ref *ref)
{
	struct pinbuf_stream *stream = container_of(ref, struct pinbuf_stream, ref);

	if (stream->owner == getpid())
		pb_error_clear(&stream->error);
	free(stream->slots);
	free(stream);
}

void pinbuf_stream_close(struct pinbuf_stream *stream)
{
	if (!stream)
		return;
	if (stream->owner == getpid()) {
		pb_lock(&stream->lock);
		stream->closed = true;
		while (stream->filling)
			pb_cond_wait(&stream->changed, &stream->lock, PB_FOREVER);
		pb_unlock(&stream->lock);
		pb_reader_destroy(&stream->reader);
	}
	pb_manifest_destroy(&stream->packing.manifest);
	for (size_t i = 0; i < stream->slot_count; i++)
		pinbuf_unref(stream->slots[i].memory);
	pb_ref_put(&stream->ref);
}

struct pinbuf_stream *pb_stream_new(const struct pinbuf_stream_opts *opts)
{
	struct pinbuf_stream *stream = pb_zalloc(sizeof(*stream));
	int workers = 0;

	if (!stream)
		return NULL;
	pb_ref_init(&stream->ref, release_stream);
	stream->work.run = read_ahead;
	stream->owner = getpid();
	pinbuf_get_threads(&workers);
	stream->has_workers = workers > 0;
	stream->packing = (struct pb_packing){
		.manifest = { .mode = opts->mode, .flags = opts->flags, .lasting = true },
		.alignment = opts->alignment,
	};
	pb_reader_init(&stream->reader, opts->depth, opts->read_size);
	pb_list_init(&stream->free);
	pb_list_init(&stream->ready);
	pb_list_init(&stream->aside);
	return stream;
}

void pb_stream_start(struct pinbuf_stream *stream)
{
	pb_lock(&stream->lock);
	unlock_and_read_ahead(stream);
}
