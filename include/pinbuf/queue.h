/* SPDX-License-Identifier: MIT */
/* Queues, which run copies in order in the background, on the CPU or on the caller's engine. */
#ifndef PINBUF_QUEUE_H
#define PINBUF_QUEUE_H

#include <pinbuf/fence.h>
#include <pinbuf/plan.h>

PINBUF_BEGIN_DECLS

/* The most copies that can be pending in one queue. */
#define PINBUF_MAX_QUEUE_DEPTH 65536
/* The most steps that an engine is given for one copy. */
#define PINBUF_MAX_ENGINE_STEPS (1 << 25)

struct pinbuf_queue;

/**
 * struct pinbuf_engine - something other than the CPU that copies, such as a DMA engine or a GPU
 * @struct_size: sizeof(struct pinbuf_engine)
 * @start: starts one whole copy. Either it returns -errno, or it returns 0 and calls
 *         pinbuf_fence_signal() on done, at once or later from any thread. The steps and done
 *         are valid until then.
 * @context: for @start
 * @max_transfer: the largest step that it takes; the default is no limit
 *
 * There is at least one step, none crosses the edge of a region or pin, and they may run in any
 * order. A queue has one copy with its engine at a time. @start runs on a worker thread, with no
 * lock held, and must not wait for other work of the library. The library never reads or writes
 * through the addresses of an engine's copies.
 */
struct pinbuf_engine {
	size_t struct_size;
	int (*start)(void *context, const struct pinbuf_step *steps, size_t count,
		     struct pinbuf_fence *done);
	void *context;
	size_t max_transfer;
};

/**
 * struct pinbuf_queue_opts - how to make a queue
 * @struct_size: sizeof(struct pinbuf_queue_opts)
 * @engine: copied; the default is the CPU
 * @depth: the most pending copies; the default is PINBUF_MAX_QUEUE_DEPTH
 * @plan_flags: of enum pinbuf_plan_flags, for pinbuf_queue_copyv(). PINBUF_PLAN_UNMERGED keeps two
 *              of a driver's allocations in separate steps, even where they happen to be adjacent.
 */
struct pinbuf_queue_opts {
	size_t struct_size;
	const struct pinbuf_engine *engine;
	size_t depth;
	uint64_t plan_flags;
};

/**
 * pinbuf_queue_create() - make a queue
 * @opts: may be NULL
 *
 * Each copy starts when the one before it has ended, well or badly. A forked child finds the
 * queue empty and usable. At exit, a copy that the CPU has begun is finished, and those that have
 * not begun fail with -ECANCELED.
 *
 * Return: the queue, or NULL with EINVAL, ENOMEM, or E2BIG past PINBUF_MAX_QUEUE_DEPTH.
 */
struct pinbuf_queue *pinbuf_queue_create(const struct pinbuf_queue_opts *opts);

/**
 * pinbuf_queue_destroy() - wait for a queue's copies, and free it
 * @queue: may be NULL
 *
 * Its fences stay valid. Called from one of the queue's own callbacks, it does not wait: the queue
 * goes after its last copy.
 */
void pinbuf_queue_destroy(struct pinbuf_queue *queue);

/**
 * struct pinbuf_submit_opts - how to queue a plan
 * @struct_size: sizeof(struct pinbuf_submit_opts)
 * @dst_base: as for pinbuf_plan_run_at()
 * @src_base: as for pinbuf_plan_run_at()
 * @after: a fence to wait for first, such as another queue's; if it fails, so does the copy,
 *         with its error and with nothing written
 */
struct pinbuf_submit_opts {
	size_t struct_size;
	void *dst_base;
	const void *src_base;
	struct pinbuf_fence *after;
};

/**
 * pinbuf_queue_submit() - queue a plan
 * @queue: the queue
 * @plan: the plan, which may be dropped or queued again at once
 * @opts: may be NULL
 *
 * Until the copy ends, the buffers that it touches stay alive, and a block of the library's that
 * is freed is not reused. Other memory is the caller's to keep. Each side of a strided plan, or of
 * one of rows, is taken to lie in one block.
 *
 * Return: a fence for the caller to drop, or NULL with an error of pinbuf_plan_run_at(); EAGAIN if
 * the queue is full; E2BIG past PINBUF_MAX_ENGINE_STEPS.
 */
struct pinbuf_fence *pinbuf_queue_submit(struct pinbuf_queue *queue, struct pinbuf_plan *plan,
					 const struct pinbuf_submit_opts *opts);

/**
 * pinbuf_queue_copyv() - queue a pinbuf_copyv()
 * @queue: the queue
 * @dst: as for pinbuf_copyv(); the lists are not needed after this call
 * @ndst: as for pinbuf_copyv()
 * @src: as for pinbuf_copyv()
 * @nsrc: as for pinbuf_copyv()
 * @bytes: as for pinbuf_copyv()
 *
 * Return: as pinbuf_queue_submit(), or NULL with an error of pinbuf_copyv().
 */
struct pinbuf_fence *pinbuf_queue_copyv(struct pinbuf_queue *queue, const struct iovec *dst,
					size_t ndst, const struct iovec *src, size_t nsrc,
					size_t bytes);

/**
 * pinbuf_queue_copy() - queue a pinbuf_copy()
 * @queue: the queue
 * @dst: as for pinbuf_copy()
 * @src: as for pinbuf_copy()
 *
 * Return: as pinbuf_queue_submit(), or NULL with an error of pinbuf_copy().
 */
struct pinbuf_fence *pinbuf_queue_copy(struct pinbuf_queue *queue, struct pinbuf *dst,
				       struct pinbuf *src);

/**
 * pinbuf_queue_wait() - wait for all the copies that are in a queue now
 * @queue: the queue
 * @timeout_ns: the most nanoseconds to wait, or PINBUF_FOREVER
 *
 * Return: 0; -ETIMEDOUT; the error of the first copy that failed since this call last reported
 * one; -EDEADLK from one of the queue's own callbacks; -EINVAL.
 */
int pinbuf_queue_wait(struct pinbuf_queue *queue, int64_t timeout_ns);

PINBUF_END_DECLS

#endif
