/* SPDX-License-Identifier: MIT */
/* The new memory that a range is read into. */
#ifndef PB_FILE_LANDING_H
#define PB_FILE_LANDING_H

#include <pinbuf/file.h>

/*
 * Makes the buffer for @read, and points @read at it. For a direct read, @read may grow to whole
 * pages, which lie around the buffer. @in_list allows a small range to do without that padding.
 */
struct pinbuf *pb_landing_new(struct pinbuf_file_read *read, const struct pinbuf_load_opts *opts,
			      bool in_list);

#endif
