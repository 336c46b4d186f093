/* SPDX-License-Identifier: MIT */
/* Pipes and other files of unknown size, read into ordinary memory until that size is known. */
#ifndef PB_FILE_SPOOL_H
#define PB_FILE_SPOOL_H

#include "file/source.h"
#include "file/tally.h"

/* Starts as zeroes. */
struct pb_spool {
	char *data; /* for free() */
	size_t room;
	uint64_t start; /* the offset of @data in the file; what comes before is dropped */
	uint64_t end; /* how far the file has been read */
};

/* Reads as far as @reads need or the file goes, and fails with -EFBIG if that is past @limit. */
int pb_spool_fill(struct pb_spool *spool, const struct pb_file *source,
		  const struct pinbuf_file_read *reads, size_t count, uint64_t limit,
		  struct pb_tally *tally);

/* Hands out ranges that have been checked against spool->end. */
void pb_spool_copy(const struct pb_spool *spool, const struct pinbuf_file_read *reads,
		   size_t count);

#endif
