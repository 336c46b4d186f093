/* SPDX-License-Identifier: MIT */
/* The new memory that a piece is read into. */
#ifndef PB_FILE_LANDING_H
#define PB_FILE_LANDING_H

#include "file/read/reader.h"

struct pb_landing {
	struct pb_reader *reader;
	struct pb_schedule *schedule;
	const struct pinbuf_load_opts *opts;
	bool is_list; /* small pieces then do without padding */
};

/* How much memory a thread makes before it reads into it, in whole huge pages if @direct. */
size_t pb_landing_step(const struct pb_reader *reader, bool direct);

/*
 * Makes the buffer for @read, whose data is not set. It is read while fresh memory arrives, or
 * else added to the schedule. After a failure, which is left in the reader, it may be NULL.
 */
struct pinbuf *pb_landing_new(const struct pb_landing *landing, struct pb_read read,
			      size_t alignment);

#endif
