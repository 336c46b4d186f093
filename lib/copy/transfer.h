/* SPDX-License-Identifier: MIT */
/* One queued copy, and the engines that can run it. */
#ifndef PB_COPY_TRANSFER_H
#define PB_COPY_TRANSFER_H

#include <pinbuf/queue.h>

#include "base/list.h"
#include "copy/flight.h"

struct pb_transfer;

struct pb_engine_ops {
	bool is_cpu;
	/* Optional. Runs on the submitter's thread, so that a refusal is immediate. */
	int (*prepare)(struct pb_transfer *transfer, const struct pinbuf_engine *engine);
	/* Does the copy, or starts one whose end signals transfer->done. */
	int (*start)(struct pb_transfer *transfer, const struct pinbuf_engine *engine);
};

extern const struct pb_engine_ops pb_cpu_engine, pb_plugged_engine;

/* Its pointers are fixed once it is queued, so a forked child can free it whatever its state. */
struct pb_transfer {
	struct pb_list link;
	struct pinbuf_plan *plan;
	struct pb_shift shift;
	struct pb_flight flight;
	struct pinbuf_fence *after; /* may be NULL */
	struct pinbuf_fence *fence; /* the submitter's */
	struct pinbuf_fence *done; /* the plugged-in engine's, like the steps */
	struct pinbuf_step *steps;
	size_t step_count;
	bool made_during_exit;
	bool started;
};

struct pb_transfer *pb_transfer_new(struct pinbuf_plan *plan, const struct pinbuf_submit_opts *opts,
				    const struct pb_engine_ops *ops,
				    const struct pinbuf_engine *engine);

/*
 * Takes @transfer as far as it can go. Returns its result; or -EINPROGRESS, to be called again when
 * *@awaited is signalled.
 */
int pb_transfer_advance(struct pb_transfer *transfer, const struct pb_engine_ops *ops,
			const struct pinbuf_engine *engine, struct pinbuf_fence **awaited);

/* Each may run the user's callbacks: hold no lock. */
void pb_transfer_free(struct pb_transfer *transfer);
/* For a transfer that has just failed: frees it, and leaves errno and the message as they were. */
void pb_transfer_free_failed(struct pb_transfer *transfer);

#endif
