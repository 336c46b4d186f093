/* SPDX-License-Identifier: MIT */
/* Writing buffers one after another, in large and, for O_DIRECT, aligned pieces. */
#ifndef PB_FILE_WRITER_H
#define PB_FILE_WRITER_H

#include "file/descriptor.h"
#include "file/tally.h"
#include "file/write/bytes.h"

struct pb_sink {
	struct pb_descriptor *descriptor; /* the writes are direct if it is */
	const char *name;
	uint64_t offset; /* or PINBUF_AT_POSITION */
	bool must_be_direct;
};

int pb_write_parts(const struct pb_sink *sink, const struct pb_parts *parts,
		   struct pb_tally *tally);

#endif
