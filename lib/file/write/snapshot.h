/* SPDX-License-Identifier: MIT */
/* Copying buffers into one new buffer, so that they may change while it is saved. */
#ifndef PB_FILE_SNAPSHOT_H
#define PB_FILE_SNAPSHOT_H

#include <pinbuf/buffer.h>

/* None of @bufs is NULL, and the sum of their sizes does not overflow. */
struct pinbuf *pb_snapshot(struct pinbuf *const *bufs, size_t count,
			   const struct pinbuf_opts *memory);

#endif
