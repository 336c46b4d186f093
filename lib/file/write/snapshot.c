// SPDX-License-Identifier: MIT
/* The copy runs on the worker threads, and into fresh memory while that is in the CPU's cache. */
#include <stdlib.h>

#include "base/workers.h"
#include "buffer/buffer.h"
#include "file/write/snapshot.h"
#include "region/region.h"

#define SLICE (2 * PB_MIB)

struct part {
	struct pb_bytes bytes; /* zeroes if the fill function makes them */
	size_t start, end; /* in the snapshot */
};

struct snapshot {
	struct pb_filler filler;
	struct part *parts;
	size_t count;
	char *data;
	struct pb_reader *failure; /* carries the first error of any thread */
};

static const struct part *part_at(const struct snapshot *snapshot, size_t offset)
{
	size_t low = 0, high = snapshot->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (snapshot->parts[middle].end > offset)
			high = middle;
		else
			low = middle + 1;
	}
	return &snapshot->parts[low];
}

static bool copy_span(const struct pb_filler *filler, size_t offset, size_t size, void *data)
{
	const struct snapshot *snapshot = container_of(filler, struct snapshot, filler);

	for (size_t at = offset, step; at < offset + size; at += step) {
		const struct part *part = part_at(snapshot, at);

		step = pb_min(part->end, offset + size) - at;
		if (!part->bytes.data && !part->bytes.source)
			continue;
		if (pb_bytes_copy(&part->bytes, at - part->start, step,
				  (char *)data + (at - offset))) {
			pb_reader_fail(snapshot->failure);
			return false;
		}
	}
	return true;
}

static void copy_slice(void *context, size_t index)
{
	const struct snapshot *snapshot = context;
	size_t offset = index * SLICE;

	if (!pb_load(&snapshot->failure->failed))
		copy_span(&snapshot->filler, offset, pb_min(SLICE, snapshot->filler.size - offset),
			  snapshot->data + offset);
}

static int lay_out(struct snapshot *snapshot, const struct pb_parts *parts)
{
	int err = 0;

	for (size_t i = 0; !err && i < snapshot->count; i++) {
		struct part *part = &snapshot->parts[i];

		part->start = snapshot->filler.size;
		part->end = part->start + pb_part_size(parts, i);
		snapshot->filler.size = part->end;
		if (parts->bufs[i])
			err = pb_bytes_of(&part->bytes, parts->bufs[i]);
	}
	return err;
}

struct pinbuf *pb_snapshot(const struct pb_parts *parts, const struct pinbuf_opts *memory)
{
	struct pb_reader failure = { 0 };
	struct snapshot snapshot = {
		.filler.fill = copy_span,
		.parts = pb_zalloc(pb_max(parts->count, 1) * sizeof(*snapshot.parts)),
		.count = parts->count,
		.failure = &failure,
	};
	struct pinbuf *buf = NULL;
	bool filled = false;

	if (snapshot.parts && !lay_out(&snapshot, parts))
		buf = snapshot.filler.size > SLICE ?
			      pb_buffer_new_filled(memory, &snapshot.filler, &filled) :
			      pinbuf_new(snapshot.filler.size, memory);
	if (buf && !filled) {
		snapshot.data = pinbuf_data(buf);
		pb_parallel((snapshot.filler.size + SLICE - 1) / SLICE, copy_slice, &snapshot);
	}
	for (size_t i = 0; buf && i < parts->count && !pb_load(&failure.failed); i++) {
		if (!parts->bufs[i] && pb_part_fill(parts, i, buf, snapshot.parts[i].start))
			pb_reader_fail(&failure);
	}
	free(snapshot.parts);
	if (!pb_load(&failure.failed))
		return buf;
	pinbuf_unref(buf);
	pb_reader_result(&failure);
	return NULL;
}
