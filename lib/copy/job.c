// SPDX-License-Identifier: MIT
/* The life of one queued copy, on the CPU unless another engine is given. */
#include <stdlib.h>
#include <time.h>

#include "base/error.h"
#include "base/fence.h"
#include "base/fork.h"
#include "copy/job.h"

#define EXIT_PATIENCE_MS 10000

/* Sequentially consistent: either a copy sees the exit, or the exit sees the copy. */
static atomic_bool exiting;
static atomic_uint cpu_copies;

/* What runs next may unmap a copy's memory. The wait ends, in case a copy's crash brought us here. */
static void stop_at_exit(void)
{
	static const struct timespec millisecond = { .tv_nsec = 1000000 };

	atomic_store(&exiting, true);
	for (int waited = 0; atomic_load(&cpu_copies) && waited < EXIT_PATIENCE_MS; waited++)
		nanosleep(&millisecond, NULL);
}

static void watch_exit(void)
{
	atexit(stop_at_exit);
}

static void forget_copies_in_child(void)
{
	atomic_store(&cpu_copies, 0);
}

PB_ON_FORK(PB_FORK_COPY, NULL, NULL, forget_copies_in_child);

static int check_exit(const struct pb_job *job)
{
	if (atomic_load(&exiting) && !job->made_during_exit)
		return pb_fail_quickly(
			ECANCELED,
			"the program began to exit before this copy began; wait for it first");
	return 0;
}

static int start_on_cpu(struct pb_job *job, const struct pinbuf_engine *unused)
{
	int err;

	atomic_fetch_add(&cpu_copies, 1);
	err = check_exit(job);
	if (!err)
		job->plan->ops->run(job->plan, job->shift);
	atomic_fetch_sub(&cpu_copies, 1);
	return err;
}

const struct pb_engine_ops pb_cpu_engine = {
	.is_cpu = true,
	.start = start_on_cpu,
};

void pb_job_free(struct pb_job *job)
{
	pb_flight_end(&job->flight);
	pinbuf_plan_unref(job->plan);
	pinbuf_fence_unref(job->after);
	pinbuf_fence_unref(job->done);
	pinbuf_fence_unref(job->fence);
	free(job->steps);
	free(job);
}

void pb_job_free_failed(struct pb_job *job)
{
	struct pb_error error = { 0 };

	pb_error_save(&error);
	pb_job_free(job);
	pb_error_restore(&error);
}

struct pb_job *pb_job_new(struct pinbuf_plan *plan, const struct pinbuf_submit_opts *opts,
			  const struct pb_engine_ops *ops, const struct pinbuf_engine *engine)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct pb_shift shift;
	struct pb_job *job;

	if (pb_plan_place(plan, opts->dst_base, opts->src_base, ops->is_cpu, &shift))
		return NULL;
	job = pb_zalloc(sizeof(*job));
	if (!job)
		return NULL;
	pthread_once(&once, watch_exit);
	job->made_during_exit = atomic_load(&exiting);
	job->plan = pinbuf_plan_ref(plan);
	job->shift = shift;
	job->after = pinbuf_fence_ref(opts->after);
	job->fence = pb_fence_new();
	if (!job->fence || (ops->prepare && ops->prepare(job, engine)) ||
	    pb_flight_begin(&job->flight, plan, shift)) {
		pb_job_free_failed(job);
		return NULL;
	}
	return job;
}

int pb_job_advance(struct pb_job *job, const struct pb_engine_ops *ops,
		   const struct pinbuf_engine *engine, struct pinbuf_fence **awaited)
{
	if (!job->started) {
		int err = check_exit(job);

		*awaited = job->after;
		if (!err && job->after)
			err = pinbuf_fence_poll(job->after);
		if (err || !job->plan->bytes)
			return err;
		job->started = true;
		err = ops->start(job, engine);
		if (err)
			return err;
	}
	*awaited = job->done;
	return job->done ? pinbuf_fence_poll(job->done) : 0;
}
