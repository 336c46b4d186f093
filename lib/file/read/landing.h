/* SPDX-License-Identifier: MIT */
/* The new memory that a range is read into. */
#ifndef PB_FILE_LANDING_H
#define PB_FILE_LANDING_H

#include "file/source.h"
#include "file/tally.h"

struct pb_landing {
	struct pb_file *source;
	const struct pinbuf_load_opts *opts;
	struct pb_tally *tally; /* may be NULL */
	bool is_list; /* small ranges then do without padding */
};

/*
 * Makes the buffer for @read, and turns @read into what is still to be read into it: nothing, if
 * that was done as fresh memory arrived; for a direct read, perhaps the whole pages around it.
 */
struct pinbuf *pb_landing_new(const struct pb_landing *landing, struct pinbuf_file_read *read);

#endif
