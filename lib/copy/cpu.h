/* SPDX-License-Identifier: MIT */
/* Large copies on the CPU: shared among threads, and streamed if they outgrow the cache. */
#ifndef PB_COPY_CPU_H
#define PB_COPY_CPU_H

#include "copy/vector/vector.h"

/* Tests change these, before any copy runs, to reach every path with few bytes. */
struct pb_copy_tuning {
	size_t large; /* smaller copies are a plain loop on the caller's thread */
	size_t turn; /* the bytes that a thread takes at a time */
	size_t stream_from; /* 0 to go by the size of the cache */
	const struct pb_vectors *vectors; /* NULL for the best that the CPU has */
};

extern struct pb_copy_tuning pb_copy_tuning;

const struct pb_vectors *pb_copy_vectors(void);

/* Whether a copy of @bytes outgrows the cache. */
bool pb_copy_streams(size_t bytes);

/* A point in a copy: for each side, a segment and the bytes of it that are behind. */
struct pb_cursor {
	size_t index[2], offset[2];
};

/* The steps of one copy. Threads walk it side by side, each with a cursor of its own. */
struct pb_feed {
	/* Gives steps, and moves @at past them, until they fill @room or have used up *@left. */
	size_t (*read)(const struct pb_feed *feed, struct pb_cursor *at, size_t *left,
		       struct pb_step *steps, size_t room);
	size_t bytes;
	size_t even_size; /* of every segment on both sides, if all are alike; else 0 */
};

void pb_copy_feed(const struct pb_feed *feed);

/* Reports a copy that would go through NULL. */
int pb_fail_null_side(enum pb_side side);

#endif
