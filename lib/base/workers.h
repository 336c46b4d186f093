/* SPDX-License-Identifier: MIT */
/*
 * The worker threads that large loads, copies and allocations share. Whatever they run takes
 * its pages from where its caller would have.
 */
#ifndef PB_BASE_WORKERS_H
#define PB_BASE_WORKERS_H

#include "base/list.h"
#include "base/policy.h"
#include "base/settings.h"

/* The threads that pb_parallel() can use, the caller's included: 1 or more. */
unsigned int pb_parallelism(void);

/*
 * Runs task(context, index) for each index below @count, handed out in rising order, on the
 * calling thread and on idle workers. It returns when all have run, and cannot fail: with no
 * worker to be had, the caller does everything. Tasks may call it too.
 */
void pb_parallel(size_t count, void (*task)(void *context, size_t index), void *context);

struct pb_work {
	struct pb_list link;
	void (*run)(struct pb_work *work);
	struct pb_policy policy; /* of the thread that submitted it */
};

/* Runs @work on a worker, or here and now if there is none. A forked child drops queued work. */
void pb_work_submit(struct pb_work *work);

/* For a long-running @work: if others are waiting for a worker, queues it behind them. */
bool pb_work_yield(struct pb_work *work);

#endif
