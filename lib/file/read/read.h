/* SPDX-License-Identifier: MIT */
/* Bytes of a file, and the memory that they go to. */
#ifndef PB_FILE_READ_H
#define PB_FILE_READ_H

#include "base/util.h"

/*
 * Without a @width, the bytes follow each other from @offset on. With one, they are rows of that
 * many bytes, @pitch apart, of which the first @skip bytes are left out. They are packed in memory.
 */
struct pb_read {
	uint64_t offset;
	size_t size;
	char *data;
	size_t width, skip;
	uint64_t pitch;
};

/* Where the byte that goes to data[@at] lies in the file. */
static inline uint64_t pb_read_offset(const struct pb_read *read, size_t at)
{
	at += read->skip;
	return read->offset +
	       (read->width ? at / read->width * read->pitch + at % read->width : at);
}

/* How many bytes, from that one on, are neighbours in the file too. */
static inline size_t pb_read_run(const struct pb_read *read, size_t at)
{
	size_t left = read->size - at;

	return read->width ? pb_min(left, read->width - (read->skip + at) % read->width) : left;
}

/* @size bytes of @read from @at on, which go to @data instead. */
static inline struct pb_read pb_read_part(struct pb_read read, size_t at, size_t size, void *data)
{
	read.skip += at;
	read.size = size;
	read.data = data;
	return read;
}

#endif
