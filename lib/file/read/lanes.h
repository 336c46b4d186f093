/* SPDX-License-Identifier: MIT */
/* What one thread needs to have requests under way: a lane for each, with a stage to read into. */
#ifndef PB_FILE_LANES_H
#define PB_FILE_LANES_H

#include "file/read/aio.h"
#include "file/read/schedule.h"

struct pb_lane {
	struct pb_lane *next_idle;
	struct pb_request request;
	size_t done;
	char *stage;
	struct iovec iov[PB_REQUEST_SEGMENTS]; /* from @first to @count is still to be filled */
	int first, count;
};

struct pb_lanes {
	struct pb_lanes *next; /* for the owner */
	struct pb_aio *aio; /* NULL for a single lane, and where the kernel refuses */
	struct pb_lane *idle; /* the last used comes first, since its stage is in the cache */
	char *stages; /* made on first need */
	size_t stage_size, count;
	struct pb_lane all[];
};

/* @count lanes for requests of up to @size bytes, with their padding. */
struct pb_lanes *pb_lanes_new(size_t count, size_t size);

/* Returns only when no read is in flight. */
void pb_lanes_free(struct pb_lanes *lanes);

/* Points the iovecs of @lane, which has a new request, at its memory. 0 or -ENOMEM. */
int pb_lane_aim(struct pb_lanes *lanes, struct pb_lane *lane);

/* Takes note that @bytes more have been read. */
void pb_lane_advance(struct pb_lane *lane, size_t bytes);

/* Once all are read: copies what was staged. Returns the bytes that the request has delivered. */
size_t pb_lane_deliver(const struct pb_lane *lane);

#endif
