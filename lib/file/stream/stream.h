/* SPDX-License-Identifier: MIT */
/* The inside of a stream. */
#ifndef PB_FILE_STREAM_H
#define PB_FILE_STREAM_H

#include <pthread.h>

#include <pinbuf/stream.h>

#include "base/workers.h"
#include "file/stream/packing.h"
#include "file/source.h"
#include "file/tally.h"

/* One of the buffers. It goes from free to ready to handed out, and is free with its last chunk. */
struct pb_stream_slot {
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
	struct pb_stream_slot *slots;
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

/* A stream with no file, ranges or slots yet, which pinbuf_stream_close() takes at any stage. */
struct pinbuf_stream *pb_stream_new(void);

/* Begins to read ahead, once it has all three. */
void pb_stream_start(struct pinbuf_stream *stream);

#endif
