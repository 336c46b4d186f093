/* SPDX-License-Identifier: MIT */
/* Running schedules of reads. Every byte that the library reads from a sized file comes this way. */
#ifndef PB_FILE_READER_H
#define PB_FILE_READER_H

#include "file/read/schedule.h"
#include "file/tally.h"

/* What the schedules of one load or stream share. Any number of threads may run them at once. */
struct pb_reader {
	struct pb_tally tally;
	size_t depth, read_size; /* of direct reads */
	atomic_bool failed; /* whoever sets it first fills in @error; all reading then stops */
	struct pb_error error;
	struct pb_lock lock; /* guards the lanes that no thread is using */
	struct pb_lanes *single_lanes, *deep_lanes;
};

/* @depth and @read_size are the user's options, checked, or 0. */
void pb_reader_init(struct pb_reader *reader, size_t depth, size_t read_size);
/* Keeps errno. */
void pb_reader_destroy(struct pb_reader *reader);

/* Stops the reader with the error of the call that has just failed on this thread. */
void pb_reader_fail(struct pb_reader *reader);

/* Once no thread is reading: returns the first failure, or 0, and lets the reader start afresh. */
int pb_reader_result(struct pb_reader *reader);

/* Each of the next four does nothing after a failure, and leaves its own in the reader. */
void pb_reader_add(struct pb_reader *reader, struct pb_schedule *schedule,
		   const struct pb_read *read);
/* Both destroy @schedule. The second then checks that all read so far is of one version. */
void pb_reader_run_part(struct pb_reader *reader, struct pb_schedule *schedule);
void pb_reader_run(struct pb_reader *reader, struct pb_schedule *schedule);
void pb_reader_read(struct pb_reader *reader, struct pb_file *source, const struct pb_read *reads,
		    size_t count);

/* One read on a reader of its own. 0 or -errno. */
int pb_read_range(struct pb_file *source, uint64_t offset, size_t size, void *data);

#endif
