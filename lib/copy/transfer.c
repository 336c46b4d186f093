// SPDX-License-Identifier: MIT
/* The life of one queued copy, on the CPU unless another engine is given. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fence.h"
#include "base/fork.h"
#include "base/lock.h"
#include "copy/transfer.h"

#define EXIT_PATIENCE_NS 10000000000LL

static atomic_bool exiting;
static struct pb_lock exit_lock; /* guards cpu_copies; a copy sees the exit, or the exit sees it */
static struct pb_cond copy_ended;
static unsigned int cpu_copies;

/* What runs next may unmap a copy's memory. The wait ends, in case a copy's crash brought us here. */
static void stop_at_exit(void)
{
	int64_t deadline = pb_deadline_ns(EXIT_PATIENCE_NS);

	atomic_store(&exiting, true);
	pb_lock(&exit_lock);
	while (cpu_copies && pb_cond_wait(&copy_ended, &exit_lock, deadline))
		;
	pb_unlock(&exit_lock);
}

static void count_copies(int change)
{
	pb_lock(&exit_lock);
	cpu_copies += change;
	pb_cond_wake_all(&copy_ended);
	pb_unlock(&exit_lock);
}

static void watch_exit(void)
{
	atexit(stop_at_exit);
}

static void forget_copies_in_child(void)
{
	cpu_copies = 0;
}

PB_ON_FORK(PB_FORK_COPY, NULL, NULL, forget_copies_in_child);

static int check_exit(const struct pb_transfer *transfer)
{
	if (atomic_load(&exiting) && !transfer->made_during_exit)
		return pb_fail_quickly(
			ECANCELED,
			"the program began to exit before this copy began; wait for it first");
	return 0;
}

static int start_on_cpu(struct pb_transfer *transfer, const struct pinbuf_engine *unused)
{
	int err;

	count_copies(1);
	err = check_exit(transfer);
	if (!err)
		transfer->plan->ops->run(transfer->plan, transfer->shift);
	count_copies(-1);
	return err;
}

const struct pb_engine_ops pb_cpu_engine = {
	.is_cpu = true,
	.start = start_on_cpu,
};

void pb_transfer_free(struct pb_transfer *transfer)
{
	pb_flight_end(&transfer->flight);
	pinbuf_plan_unref(transfer->plan);
	pinbuf_fence_unref(transfer->after);
	pinbuf_fence_unref(transfer->done);
	pinbuf_fence_unref(transfer->fence);
	free(transfer->steps);
	free(transfer);
}

void pb_transfer_free_failed(struct pb_transfer *transfer)
{
	struct pb_error error = { 0 };

	pb_error_save(&error);
	pb_transfer_free(transfer);
	pb_error_restore(&error);
}

struct pb_transfer *pb_transfer_new(struct pinbuf_plan *plan, const struct pinbuf_submit_opts *opts,
				    const struct pb_engine_ops *ops,
				    const struct pinbuf_engine *engine)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct pb_shift shift;
	struct pb_transfer *transfer;

	if (pb_plan_place(plan, opts->dst_base, opts->src_base, ops->is_cpu, &shift))
		return NULL;
	transfer = pb_zalloc(sizeof(*transfer));
	if (!transfer)
		return NULL;
	pthread_once(&once, watch_exit);
	transfer->made_during_exit = atomic_load(&exiting);
	transfer->plan = pinbuf_plan_ref(plan);
	transfer->shift = shift;
	transfer->after = pinbuf_fence_ref(opts->after);
	transfer->fence = pb_fence_new();
	if (!transfer->fence || (ops->prepare && ops->prepare(transfer, engine)) ||
	    pb_flight_begin(&transfer->flight, plan, shift)) {
		pb_transfer_free_failed(transfer);
		return NULL;
	}
	return transfer;
}

int pb_transfer_advance(struct pb_transfer *transfer, const struct pb_engine_ops *ops,
			const struct pinbuf_engine *engine, struct pinbuf_fence **awaited)
{
	if (!transfer->started) {
		int err = check_exit(transfer);

		*awaited = transfer->after;
		if (!err && transfer->after)
			err = pinbuf_fence_poll(transfer->after);
		if (err || !transfer->plan->bytes)
			return err;
		transfer->started = true;
		err = ops->start(transfer, engine);
		if (err)
			return err;
	}
	*awaited = transfer->done;
	return transfer->done ? pinbuf_fence_poll(transfer->done) : 0;
}
