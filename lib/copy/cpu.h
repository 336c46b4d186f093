/* SPDX-License-Identifier: MIT */
/* Large copies on the CPU: shared among threads, and streamed if they outgrow the cache. */
#ifndef PB_COPY_CPU_H
#define PB_COPY_CPU_H

#include "copy/stream.h"

/* Tests change these, before any copy runs, to reach every path with few bytes. */
struct pb_copy_tuning {
	size_t large; /* smaller copies are a plain loop on the caller's thread */
	size_t turn; /* the bytes that a thread takes at a time */
	size_t stream_from; /* 0 to go by the size of the cache */
	const struct pb_streamer *streamer; /* NULL for the best that the CPU has */
};

extern struct pb_copy_tuning pb_copy_tuning;

/* Gives out the steps of one copy. Calls to it do not overlap. */
struct pb_feed {
	/* The next step, of 1 to @most bytes. The copy has at least @most left. */
	struct pb_step (*next)(struct pb_feed *feed, size_t most);
};

void pb_copy_large(struct pb_feed *feed, size_t bytes);

/* Reports a copy that would go through NULL. */
int pb_fail_null_side(enum pb_side side);

#endif
