/* SPDX-License-Identifier: MIT */
/* What saving at once and saving in the background have in common. */
#ifndef PB_FILE_SAVE_H
#define PB_FILE_SAVE_H

#include <pinbuf/save.h>

/* Copies @theirs, which may be NULL, to @ours, and sums the buffers. Returns 0 or -errno. */
int pb_check_save(struct pinbuf_save_opts *ours, const struct pinbuf_save_opts *theirs,
		  struct pinbuf *const *bufs, size_t count, uint64_t *total);

/* pinbuf_save(), whatever is waiting in the background. */
int pb_save(const char *path, struct pinbuf *const *bufs, size_t count,
	    const struct pinbuf_save_opts *opts);

#endif
