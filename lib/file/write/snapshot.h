/* SPDX-License-Identifier: MIT */
/* Copying buffers into one new buffer, so that they may change while it is saved. */
#ifndef PB_FILE_SNAPSHOT_H
#define PB_FILE_SNAPSHOT_H

#include "file/write/bytes.h"

struct pinbuf *pb_snapshot(const struct pb_parts *parts, const struct pinbuf_opts *memory);

#endif
