/* SPDX-License-Identifier: MIT */
/* Counting a call's transfers, for its progress callback and its report. */
#ifndef PB_FILE_TALLY_H
#define PB_FILE_TALLY_H

#include <pinbuf/file.h>

#include "base/util.h"

/* Zeroes are a tally without a callback. Any thread may add to the counters. */
struct pb_tally {
	pinbuf_progress_fn progress;
	void *context;
	uint64_t total;
	_Atomic(uint64_t) done;
	_Atomic(uint64_t) direct_bytes, buffered_bytes, staged_bytes, transfers;
};

static inline void pb_tally_add(_Atomic(uint64_t) *counter, uint64_t amount)
{
	atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

void pb_tally_transfer(struct pb_tally *tally, size_t bytes, bool direct, bool staged);

/* Calls the callback, so only on the thread that the caller came in on. 0 or -ECANCELED. */
int pb_tally_tell(struct pb_tally *tally, const char *name);

/* Accepts NULL. Callers also report before they start, so that a bad struct costs no work. */
int pb_tally_report(struct pb_tally *tally, struct pinbuf_file_report *report);

#endif
