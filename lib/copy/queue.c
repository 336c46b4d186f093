// SPDX-License-Identifier: MIT
/*
 * Queues. A queue with transfers is one job for the worker threads. It gives its thread up
 * whenever it has to wait for a fence, and the fence's signal brings it back.
 */
#include <stdlib.h>

#include "base/error.h"
#include "base/fence.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/sized.h"
#include "base/workers.h"
#include "copy/transfer.h"

struct pinbuf_queue {
	const struct pb_engine_ops *ops;
	struct pinbuf_engine engine;
	size_t depth;
	struct pinbuf_plan_opts plan_opts;
	struct pb_work work;
	struct pb_fence_callback wake;
	/* Under queue_lock. */
	struct pb_list link; /* in queues */
	struct pb_list transfers;
	struct pb_list parents_transfers; /* those pending at a fork, in the child */
	size_t pending;
	struct pinbuf_fence *awaited; /* what wake is waiting for */
	struct pinbuf_fence *newest, *first_failed; /* references */
	bool running, destroyed; /* whichever ends last frees the queue */
};

static struct pb_lock queue_lock;
static struct pb_list queues = PB_LIST_INIT(queues);
static pb_thread_local struct pinbuf_queue *running_here;

static struct pb_transfer *first_transfer(struct pb_list *transfers)
{
	return pb_list_empty(transfers) ? NULL :
					  container_of(transfers->next, struct pb_transfer, link);
}

/* Not done by the fork handler, since it runs the user's callbacks. */
static void free_parents_transfers(struct pinbuf_queue *queue)
{
	for (;;) {
		struct pb_transfer *transfer;

		pb_lock(&queue_lock);
		transfer = first_transfer(&queue->parents_transfers);
		if (transfer)
			pb_list_del(&transfer->link);
		pb_unlock(&queue_lock);
		if (!transfer)
			return;
		pb_transfer_free(transfer);
	}
}

static void free_queue(struct pinbuf_queue *queue)
{
	pb_lock(&queue_lock);
	pb_list_del(&queue->link);
	pb_unlock(&queue_lock);
	free_parents_transfers(queue);
	pinbuf_fence_unref(queue->newest);
	pinbuf_fence_unref(queue->first_failed);
	free(queue);
}

/* With no transfer left, the queue stops running, and may be gone on return. */
static struct pb_transfer *next_transfer(struct pinbuf_queue *queue)
{
	struct pb_transfer *transfer;
	bool destroyed;

	pb_lock(&queue_lock);
	transfer = first_transfer(&queue->transfers);
	queue->running = transfer;
	queue->awaited = NULL;
	destroyed = queue->destroyed;
	pb_unlock(&queue_lock);
	if (!transfer && destroyed)
		free_queue(queue);
	return transfer;
}

/* The fence is signalled last: its waiter finds the blocks released, and room in the queue. */
static void complete(struct pinbuf_queue *queue, struct pb_transfer *transfer, int result)
{
	struct pinbuf_fence *fence = pinbuf_fence_ref(transfer->fence);

	pb_lock(&queue_lock);
	pb_list_del(&transfer->link);
	queue->pending--;
	if (result && !queue->first_failed)
		queue->first_failed = pinbuf_fence_ref(fence);
	pb_unlock(&queue_lock);
	if (result) {
		pb_transfer_free_failed(transfer);
		pb_fence_fail(fence);
	} else {
		pb_transfer_free(transfer);
		pb_fence_succeed(fence);
	}
	pinbuf_fence_unref(fence);
}

static void wake(struct pb_fence_callback *callback, int status)
{
	pb_work_submit(&container_of(callback, struct pinbuf_queue, wake)->work);
}

static void await(struct pinbuf_queue *queue, struct pinbuf_fence *fence)
{
	pb_lock(&queue_lock);
	queue->awaited = fence;
	pb_unlock(&queue_lock);
	pb_fence_on_signal(fence, &queue->wake);
}

static void run_queue(struct pb_work *work)
{
	struct pinbuf_queue *queue = container_of(work, struct pinbuf_queue, work);
	struct pinbuf_queue *outer = running_here;

	running_here = queue;
	for (struct pb_transfer *transfer = next_transfer(queue); transfer;
	     transfer = next_transfer(queue)) {
		struct pinbuf_fence *awaited;
		int result = pb_transfer_advance(transfer, queue->ops, &queue->engine, &awaited);

		if (result == -EINPROGRESS) {
			await(queue, awaited);
			break;
		}
		complete(queue, transfer, result);
		if (pb_work_yield(work))
			break;
	}
	running_here = outer;
}

static int read_opts(struct pinbuf_queue *queue, const struct pinbuf_queue_opts *theirs)
{
	struct pinbuf_queue_opts opts;
	int err = pb_sized_in(&opts, theirs, "pinbuf_queue_opts");

	if (!err)
		err = pb_sized_in(&queue->engine, opts.engine, "pinbuf_engine");
	if (!err)
		err = pb_plan_read_opts(&queue->plan_opts,
					&(struct pinbuf_plan_opts){ sizeof(struct pinbuf_plan_opts),
								    .flags = opts.plan_flags });
	if (err)
		return err;
	if (opts.engine && !queue->engine.start)
		return pb_fail(EINVAL,
			       "the engine has no start function; set it, or pass no engine");
	if (opts.depth > PINBUF_MAX_QUEUE_DEPTH)
		return pb_fail(E2BIG,
			       "a depth of %zu is past PINBUF_MAX_QUEUE_DEPTH (%d); ask for less",
			       opts.depth, PINBUF_MAX_QUEUE_DEPTH);
	queue->ops = opts.engine ? &pb_plugged_engine : &pb_cpu_engine;
	queue->depth = opts.depth ? opts.depth : PINBUF_MAX_QUEUE_DEPTH;
	return pb_check_threads();
}

struct pinbuf_queue *pinbuf_queue_create(const struct pinbuf_queue_opts *opts)
{
	struct pinbuf_queue *queue = pb_zalloc(sizeof(*queue));

	if (!queue || read_opts(queue, opts)) {
		free(queue);
		return NULL;
	}
	queue->work.run = run_queue;
	queue->wake.run = wake;
	pb_list_init(&queue->wake.link);
	pb_list_init(&queue->transfers);
	pb_list_init(&queue->parents_transfers);
	pb_lock(&queue_lock);
	pb_list_add(&queue->link, &queues);
	pb_unlock(&queue_lock);
	return queue;
}

/* Copies end in order, so the newest stands for all. False at the time-out. */
static bool wait_for_newest(struct pinbuf_queue *queue, int64_t timeout_ns)
{
	struct pinbuf_fence *newest;
	int err;

	pb_lock(&queue_lock);
	newest = pinbuf_fence_ref(queue->newest);
	pb_unlock(&queue_lock);
	err = newest ? pinbuf_fence_wait(newest, timeout_ns) : 0;
	pinbuf_fence_unref(newest);
	return err != -ETIMEDOUT;
}

void pinbuf_queue_destroy(struct pinbuf_queue *queue)
{
	bool running;

	if (!queue)
		return;
	if (running_here != queue)
		wait_for_newest(queue, PINBUF_FOREVER);
	pb_lock(&queue_lock);
	queue->destroyed = true;
	running = queue->running;
	pb_unlock(&queue_lock);
	if (!running)
		free_queue(queue);
}

static int check_queue(const struct pinbuf_queue *queue)
{
	if (!queue)
		return pb_fail(EINVAL,
			       "the queue is NULL; check the call that should have made it");
	return 0;
}

int pinbuf_queue_wait(struct pinbuf_queue *queue, int64_t timeout_ns)
{
	struct pinbuf_fence *failed;
	int err = check_queue(queue);

	if (err)
		return err;
	if (running_here == queue)
		return pb_fail(EDEADLK,
			       "a queue's own callback cannot wait for it; wait on another thread");
	if (!wait_for_newest(queue, timeout_ns))
		return -ETIMEDOUT;
	pb_lock(&queue_lock);
	failed = queue->first_failed;
	/* One that is still being completed was submitted after this call began. */
	if (failed && pb_fence_is_pending(failed))
		failed = NULL;
	else
		queue->first_failed = NULL;
	pb_unlock(&queue_lock);
	err = failed ? pinbuf_fence_poll(failed) : 0;
	pinbuf_fence_unref(failed);
	return err;
}

/* Returns a reference to the transfer's fence; or NULL, leaving the transfer to the caller. */
static struct pinbuf_fence *enqueue(struct pinbuf_queue *queue, struct pb_transfer *transfer)
{
	struct pinbuf_fence *fence = transfer->fence, *older;
	bool was_running;

	pb_lock(&queue_lock);
	if (queue->pending == queue->depth) {
		pb_unlock(&queue_lock);
		return pb_fail_null(
			EAGAIN,
			"the queue is at its depth of %zu pending copies (PINBUF_MAX_QUEUE_DEPTH is %d); wait for one",
			queue->depth, PINBUF_MAX_QUEUE_DEPTH);
	}
	pb_list_add_tail(&transfer->link, &queue->transfers);
	queue->pending++;
	older = queue->newest;
	queue->newest = pinbuf_fence_ref(fence);
	was_running = queue->running;
	queue->running = true;
	pinbuf_fence_ref(fence);
	pb_unlock(&queue_lock);

	pinbuf_fence_unref(older);
	if (!was_running)
		pb_work_submit(&queue->work);
	return fence;
}

struct pinbuf_fence *pinbuf_queue_submit(struct pinbuf_queue *queue, struct pinbuf_plan *plan,
					 const struct pinbuf_submit_opts *opts)
{
	struct pinbuf_submit_opts options;
	struct pinbuf_fence *fence;
	struct pb_transfer *transfer;

	if (check_queue(queue) || pb_sized_in(&options, opts, "pinbuf_submit_opts"))
		return NULL;
	transfer = pb_transfer_new(plan, &options, queue->ops, &queue->engine);
	if (!transfer)
		return NULL;
	free_parents_transfers(queue);
	fence = enqueue(queue, transfer);
	if (!fence)
		pb_transfer_free_failed(transfer);
	return fence;
}

/* Takes over @plan, which is NULL if planning failed. */
static struct pinbuf_fence *submit_once(struct pinbuf_queue *queue, struct pinbuf_plan *plan)
{
	struct pinbuf_fence *fence = plan ? pinbuf_queue_submit(queue, plan, NULL) : NULL;

	pinbuf_plan_unref(plan);
	return fence;
}

struct pinbuf_fence *pinbuf_queue_copyv(struct pinbuf_queue *queue, const struct iovec *dst,
					size_t ndst, const struct iovec *src, size_t nsrc,
					size_t bytes)
{
	if (check_queue(queue))
		return NULL;
	return submit_once(queue, pinbuf_plan_new(dst, ndst, src, nsrc, bytes, &queue->plan_opts));
}

struct pinbuf_fence *pinbuf_queue_copy(struct pinbuf_queue *queue, struct pinbuf *dst,
				       struct pinbuf *src)
{
	return submit_once(queue, pb_plan_buffers(dst, src));
}

static void lock_for_fork(void)
{
	pb_lock(&queue_lock);
}

static void unlock_in_parent(void)
{
	pb_unlock(&queue_lock);
}

/* The parent will do these copies. Their fences have been cancelled already. */
static void empty_queue(struct pinbuf_queue *queue)
{
	struct pb_transfer *transfer;

	if (queue->awaited)
		pb_fence_remove_callback(queue->awaited, &queue->wake);
	pb_list_for_each_safe(transfer, &queue->transfers, link) {
		pb_list_del(&transfer->link);
		pb_list_add_tail(&transfer->link, &queue->parents_transfers);
	}
	queue->awaited = NULL;
	queue->pending = 0;
	queue->running = false;
}

static void empty_in_child(void)
{
	struct pinbuf_queue *queue;

	pb_list_for_each(queue, &queues, link)
		empty_queue(queue);
	pb_unlock(&queue_lock);
}

PB_ON_FORK(PB_FORK_COPY, lock_for_fork, unlock_in_parent, empty_in_child);
