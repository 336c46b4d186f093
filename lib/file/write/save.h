/* SPDX-License-Identifier: MIT */
/* What saving at once and saving in the background have in common. */
#ifndef PB_FILE_SAVE_H
#define PB_FILE_SAVE_H

#include "file/write/bytes.h"

/* Copies @theirs, which may be NULL, to @ours, and completes @parts. Returns 0 or -errno. */
int pb_check_save(struct pinbuf_save_opts *ours, const struct pinbuf_save_opts *theirs,
		  struct pb_parts *parts);

/* pinbuf_save(), whatever is pending. Messages call the file @name. */
int pb_save(const char *path, const char *name, struct pinbuf *const *bufs, size_t count,
	    const struct pinbuf_save_opts *opts);

#endif
