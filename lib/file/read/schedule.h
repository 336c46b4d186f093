/* SPDX-License-Identifier: MIT */
/* Turning reads into requests of one system call each: large ones are cut, neighbours joined. */
#ifndef PB_FILE_SCHEDULE_H
#define PB_FILE_SCHEDULE_H

#include "base/lock.h"
#include "file/read/read.h"
#include "file/source.h"

/* Below this, a copy costs less than a system call. */
#define PB_SMALL_TRANSFER (64 * PB_KIB)
/* The largest requests to the page cache. A staged one should stay in the CPU's cache. */
#define PB_CACHED_REQUEST (2 * PB_MIB)
#define PB_STAGED_REQUEST (256 * PB_KIB)
/* So many that a lane still comes from the quick path of malloc(). */
#define PB_REQUEST_SEGMENTS 56

/* A part of a read that one request serves. Only a staged one has more than one row. */
struct pb_segment {
	uint64_t offset;
	char *data;
	uint32_t width, rows, pitch;
	bool staged; /* it is copied from a stage, since the kernel cannot or should not write it */
	bool direct;
};

static inline uint64_t pb_segment_end(const struct pb_segment *segment)
{
	return segment->offset + (uint64_t)(segment->rows - 1) * segment->pitch + segment->width;
}

/*
 * A span of the file, in whole pages if it is direct. It goes to a stage, from which the segments
 * are copied, or else straight to them: they are adjacent then, and PB_REQUEST_SEGMENTS at most.
 */
struct pb_request {
	uint64_t offset;
	size_t size;
	uint64_t needed_end; /* what follows is padding */
	const struct pb_segment *segments;
	size_t count;
	bool staged, direct;
};

struct pb_schedule {
	struct pb_file *source;
	size_t direct_request; /* the largest, in whole pages */
	struct pb_segment *segments;
	size_t count, room;
	uint64_t bytes, direct_bytes;
	bool unsorted;
	uint64_t probed_window; /* the last answer of the page cache */
	bool probed_direct;
	struct pb_lock lock; /* guards @next */
	size_t next;
};

void pb_schedule_init(struct pb_schedule *schedule, struct pb_file *source, size_t direct_request);
void pb_schedule_destroy(struct pb_schedule *schedule);

/* @read has been checked, but may pass the end of the file by the rest of a page. 0 or -ENOMEM. */
int pb_schedule_add(struct pb_schedule *schedule, const struct pb_read *read);

/* Comes between the last pb_schedule_add() and the first pb_schedule_take(). */
void pb_schedule_sort(struct pb_schedule *schedule);

/* For any thread. False when none is left. Padding adds less than two pages to a request. */
bool pb_schedule_take(struct pb_schedule *schedule, struct pb_request *request);

#endif
