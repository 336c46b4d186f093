/* SPDX-License-Identifier: MIT */
/* The inside of a stream. */
#ifndef PB_FILE_STREAM_H
#define PB_FILE_STREAM_H

#include <pinbuf/stream.h>

#include "base/workers.h"
#include "file/stream/packing.h"
#include "file/read/reader.h"

/* One of the buffers. It goes from free to ready to handed out, and is free with its last chunk. */
struct pb_stream_slot {
	struct pb_list link; /* in the free, the ready or the aside list */
	struct pinbuf_stream *stream;
	struct pinbuf *memory; /* around the data; the slot and each chunk have a reference */
	char *data;
	uint64_t lent, returned; /* its first chunk and its last, by pb_fork_clock() */
	size_t users; /* its chunks, and the ready list */
	size_t next_part;
	struct pb_pack pack;
};

struct pinbuf_stream {
	struct pb_ref ref; /* the caller, the queued work and each chunk */
	struct pinbuf_opts memory_opts;
	struct pb_packing packing;
	struct pb_reader reader;
	struct pb_work work;
	struct pb_stream_slot *slots;
	size_t slot_count;
	pid_t owner; /* a forked child has no worker, and may find a fill half done */
	bool has_workers;

	struct pb_lock lock; /* guards the rest, and the slots but for one that is being filled */
	struct pb_cond changed;
	struct pb_list free, ready;
	struct pb_list aside; /* given back, but a forked child may read them */
	struct pb_packing_cursor cursor;
	struct pb_error error; /* of the last fill, until the caller hears of it */
	bool paused; /* from then to the next call, so that no stale error awaits the retry */
	bool filling, work_queued, closed;
};

/* A stream with no pieces or slots yet, which pinbuf_stream_close() takes at any stage. */
struct pinbuf_stream *pb_stream_new(const struct pinbuf_stream_opts *opts);

/* Begins to read ahead, once it has both. */
void pb_stream_start(struct pinbuf_stream *stream);

#endif
