/* SPDX-License-Identifier: MIT */
/* Counting a call's transfers, for its progress callback and its report. */
#ifndef PB_FILE_TALLY_H
#define PB_FILE_TALLY_H

#include <pthread.h>

#include <pinbuf/file.h>

#include "base/lock.h"

/* Zeroes are a tally without a callback. Any thread may add to the counters. */
struct pb_tally {
	pinbuf_progress_fn progress;
	void *context;
	struct pinbuf_fence *cancel;
	uint64_t total;
	_Atomic(uint64_t) done;
	_Atomic(uint64_t) direct_bytes, buffered_bytes, staged_bytes, transfers;
	/* The rest is for pb_tally_advance(). */
	pthread_t caller; /* the one thread that may call @progress, unless @in_background */
	bool in_background;
	struct pb_cond moved; /* other threads wake this instead */
	atomic_bool telling; /* guards @told, and keeps the calls apart */
	uint64_t told;
};

static inline void pb_tally_add(_Atomic(uint64_t) *counter, uint64_t amount)
{
	atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

void pb_tally_transfer(struct pb_tally *tally, size_t bytes, bool direct, bool staged);

/* Calls the callback, here and now. 0 or -ECANCELED. */
int pb_tally_tell(struct pb_tally *tally, const char *name);

/* For any thread: adds @bytes to what is done, and tells of it every few MiB. 0 or -ECANCELED. */
int pb_tally_advance(struct pb_tally *tally, size_t bytes, const char *name);

/* Accepts NULL. Callers also report before they start, so that a bad struct costs no work. */
int pb_tally_report(struct pb_tally *tally, struct pinbuf_file_report *report);

#endif
