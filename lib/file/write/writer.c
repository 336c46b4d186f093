// SPDX-License-Identifier: MIT
/* Writing buffers. What is small, out of step with the file's pages or still lazy is staged. */
#include <poll.h>
#include <stdlib.h>

#include "file/options.h"
#include "file/split.h"
#include "file/write/writer.h"

#define STAGE_SIZE (4 * PB_MIB)
/* The kernel cuts this into requests that are in flight together. */
#define LARGEST_WRITE (16 * PB_MIB)

struct writer {
	const struct pb_sink *sink;
	struct pb_tally *tally;
	size_t block; /* a page while the writes are direct, else 1 */
	uint64_t offset; /* of the first byte that is not written */
	char *stage; /* in step with the file's pages: its bytes start at @start */
	size_t start, end;
	struct pinbuf *room; /* for parts that the fill function makes */
};

/* After a write failed: 0 if it can be tried again, perhaps no longer *@direct. */
static int prepare_retry(struct writer *writer, bool *direct)
{
	const struct pb_sink *sink = writer->sink;
	struct pollfd writable = { .fd = sink->descriptor->fd, .events = POLLOUT };
	bool refused = *direct && pb_direct_was_refused(sink->descriptor, sink->must_be_direct);

	if (errno == EAGAIN)
		poll(&writable, 1, -1);
	else if (refused && sink->must_be_direct)
		return pb_fail_not_direct(sink->name);
	else if (refused)
		*direct = false;
	else if (errno != EINTR)
		return pb_fail_file(errno, "write", sink->name);
	return 0;
}

static int write_all(struct writer *writer, const char *data, size_t size, bool direct, bool staged)
{
	struct pb_descriptor *descriptor = writer->sink->descriptor;
	int err = 0;

	while (!err && size) {
		ssize_t put;

		pb_descriptor_set_direct(descriptor, direct);
		if (writer->sink->offset == PINBUF_AT_POSITION)
			put = write(descriptor->fd, data, size);
		else
			put = pwrite(descriptor->fd, data, size, (off_t)writer->offset);
		if (!put)
			return pb_fail_file(ENOSPC, "write", writer->sink->name);
		if (put < 0) {
			err = prepare_retry(writer, &direct);
			continue;
		}
		pb_tally_transfer(writer->tally, (size_t)put, atomic_load(&descriptor->direct),
				  staged);
		pb_tally_add(&writer->tally->done, (size_t)put);
		writer->offset += (size_t)put;
		data += put;
		size -= (size_t)put;
	}
	return err;
}

/* @data is in step with the file. Partial pages at the ends cannot be written directly. */
static int write_span(struct writer *writer, const char *data, size_t size, bool staged)
{
	struct pb_split whole = pb_split(writer->offset, size, writer->block);
	int err = write_all(writer, data, whole.start, false, staged);

	if (!err)
		err = write_all(writer, data + whole.start, whole.end - whole.start,
				writer->block > 1, staged);
	if (!err)
		err = write_all(writer, data + whole.end, size - whole.end, false, staged);
	return err ? err : pb_tally_tell(writer->tally, writer->sink->name);
}

static int flush(struct writer *writer)
{
	size_t size = writer->end - writer->start;

	writer->end = writer->start;
	return size ? write_span(writer, writer->stage + writer->start, size, true) : 0;
}

static int stage(struct writer *writer, const struct pb_bytes *bytes, size_t from, size_t to)
{
	int err = 0;

	if (from < to && !writer->stage) {
		writer->stage = aligned_alloc(pb_page_size(), STAGE_SIZE);
		if (!writer->stage)
			return pb_fail_metadata();
	}
	while (!err && from < to) {
		size_t size;

		if (writer->end == writer->start) {
			writer->start = writer->offset % writer->block;
			writer->end = writer->start;
		}
		size = pb_min(to - from, STAGE_SIZE - writer->end);
		err = pb_bytes_copy(bytes, from, size, writer->stage + writer->end);
		writer->end += size;
		from += size;
		if (!err && writer->end == STAGE_SIZE)
			err = flush(writer);
	}
	return err;
}

static int write_bytes(struct writer *writer, const struct pb_bytes *bytes, size_t size)
{
	uint64_t offset = writer->offset + (writer->end - writer->start);
	struct pb_split whole = pb_split(offset, size, writer->block);
	bool in_step = ((uintptr_t)bytes->data - offset) % writer->block == 0;
	int err;

	if (!bytes->data || !in_step || whole.end - whole.start < PB_SMALL_TRANSFER)
		return stage(writer, bytes, 0, size);
	err = stage(writer, bytes, 0, whole.start);
	if (!err)
		err = flush(writer);
	for (size_t at = whole.start; !err && at < whole.end; at += LARGEST_WRITE)
		err = write_span(writer, bytes->data + at, pb_min(whole.end - at, LARGEST_WRITE),
				 false);
	return err ? err : stage(writer, bytes, whole.end, size);
}

/* Enough for the largest such part, wherever in a page it starts. */
static struct pinbuf *make_room(const struct pb_parts *parts)
{
	struct pinbuf_opts memory = pb_memory_opts(pb_page_size(), NULL, PINBUF_FILE_PAGEABLE);
	size_t size = 0;

	for (size_t i = 0; i < parts->count; i++)
		size = pb_max(size, parts->bufs[i] ? 0 : pb_part_size(parts, i));
	return pinbuf_new(size + pb_page_size(), &memory);
}

static int write_part(struct writer *writer, const struct pb_parts *parts, size_t index)
{
	size_t lead = (writer->offset + (writer->end - writer->start)) % pb_page_size();
	struct pb_bytes bytes = { 0 };
	int err;

	if (parts->bufs[index]) {
		err = pb_bytes_of(&bytes, parts->bufs[index]);
	} else {
		writer->room = writer->room ?: make_room(parts);
		if (!writer->room)
			return pb_errno();
		bytes.data = (char *)pinbuf_data(writer->room) + lead;
		err = pb_part_fill(parts, index, writer->room, lead);
	}
	return err ?: write_bytes(writer, &bytes, pb_part_size(parts, index));
}

int pb_write_parts(const struct pb_sink *sink, const struct pb_parts *parts, struct pb_tally *tally)
{
	struct writer writer = {
		.sink = sink,
		.tally = tally,
		.block = atomic_load(&sink->descriptor->direct) ? pb_page_size() : 1,
		.offset = sink->offset == PINBUF_AT_POSITION ? 0 : sink->offset,
	};
	int err = pb_tally_tell(tally, sink->name);

	for (size_t i = 0; !err && i < parts->count; i++)
		err = write_part(&writer, parts, i);
	if (!err)
		err = flush(&writer);
	pinbuf_unref(writer.room);
	free(writer.stage);
	return err;
}
