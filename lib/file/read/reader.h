/* SPDX-License-Identifier: MIT */
/* Reading ranges of a file that has a size. */
#ifndef PB_FILE_READER_H
#define PB_FILE_READER_H

#include "file/source.h"
#include "file/tally.h"

/*
 * The ranges have been checked; one may pass the end of the file by the padding of its last page.
 * The read is direct if the source's descriptor is. @tally may be NULL.
 */
int pb_read_ranges(struct pb_file *source, const struct pinbuf_file_read *reads, size_t count,
		   struct pb_tally *tally);

static inline int pb_read_range(struct pb_file *source, uint64_t offset, size_t size, void *data)
{
	return pb_read_ranges(source, &(struct pinbuf_file_read){ offset, size, data }, 1, NULL);
}

#endif
