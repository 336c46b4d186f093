/* SPDX-License-Identifier: MIT */
/* Writing buffers one after another, in large and, for O_DIRECT, aligned pieces. */
#ifndef PB_FILE_WRITER_H
#define PB_FILE_WRITER_H

#include <pinbuf/save.h>

#include "file/descriptor.h"
#include "file/tally.h"

struct pb_sink {
	struct pb_descriptor *descriptor; /* the writes are direct if it is */
	const char *name;
	uint64_t offset; /* or PINBUF_AT_POSITION */
	bool must_be_direct;
};

int pb_write_buffers(const struct pb_sink *sink, struct pinbuf *const *bufs, size_t count,
		     struct pb_tally *tally);

#endif
