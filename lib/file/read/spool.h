/* SPDX-License-Identifier: MIT */
/* Pipes and other files of unknown size, read into ordinary memory until that size is known. */
#ifndef PB_FILE_SPOOL_H
#define PB_FILE_SPOOL_H

#include "file/read/read.h"
#include "file/source.h"
#include "file/tally.h"

/*
 * Keeps the bytes from @start to @end, or with @to_end all that follow, and sets the size of
 * @source to how far it came. Fails with -EFBIG if that is past @limit.
 */
int pb_spool_fill(struct pb_file *source, uint64_t start, uint64_t end, bool to_end, uint64_t limit,
		  struct pb_tally *tally);

/* @read has been checked against that size. */
void pb_spool_copy(const struct pb_file *source, const struct pb_read *read);

#endif
