// SPDX-License-Identifier: MIT
/* Fences: a status that is set once, with sleepers, a descriptor and callbacks. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fence.h"
#include "base/fork.h"
#include "base/futex.h"
#include "base/lock.h"
#include "base/ref.h"

/* So large that no number of reads from the eventfd, a semaphore, makes it unreadable. */
#define READY_COUNT (UINT64_MAX - 1)

/* The states before a status, which is 0 or less. */
enum {
	PENDING = 1,
	PENDING_WITH_SLEEPERS,
};

struct pinbuf_fence {
	struct pb_ref ref;
	atomic_int state; /* a futex; a status publishes the error and the work's results */
	bool is_ours;
	struct pb_error error;
	/* Under fence_lock. */
	struct pb_list link; /* in pending_fences */
	struct pb_list callbacks;
	atomic_int fd; /* also read without it */
};

static struct pb_lock fence_lock;
static struct pb_list pending_fences = PB_LIST_INIT(pending_fences);

bool pb_fence_is_pending(struct pinbuf_fence *fence)
{
	return pb_acquire(&fence->state) > 0;
}

/* Not by write(), which is a cancellation point. */
static void make_readable(int fd)
{
	uint64_t count = READY_COUNT;

	syscall(SYS_write, fd, &count, sizeof(count));
}

static int open_fd(void)
{
	return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
}

/* One at a time, so that those which have not started can still be taken back. */
static void run_callbacks(struct pinbuf_fence *fence)
{
	for (;;) {
		struct pb_fence_callback *callback;

		pb_lock(&fence_lock);
		callback = container_of(fence->callbacks.next, struct pb_fence_callback, link);
		if (pb_list_empty(&fence->callbacks))
			callback = NULL;
		else
			pb_list_del(&callback->link);
		pb_unlock(&fence_lock);
		if (!callback)
			return;
		callback->run(callback, pb_load(&fence->state));
	}
}

/* Takes over @error, which is zeroes for success. False if the fence had a status already. */
static bool finish(struct pinbuf_fence *fence, struct pb_error *error)
{
	int before, fd;

	if (error->code == EINPROGRESS || error->code == ETIMEDOUT)
		error->code = EIO;
	pb_lock(&fence_lock);
	if (!pb_fence_is_pending(fence)) {
		pb_unlock(&fence_lock);
		pb_error_clear(error);
		return false;
	}
	fence->error = *error;
	pb_list_del(&fence->link);
	fd = fence->fd;
	before = atomic_exchange(&fence->state, -error->code);
	pb_unlock(&fence_lock);

	if (fd >= 0)
		make_readable(fd);
	if (before == PENDING_WITH_SLEEPERS)
		pb_futex_wake_all(&fence->state, PB_FUTEX_PRIVATE);
	run_callbacks(fence);
	return true;
}

static void release(struct pb_ref *ref)
{
	struct pinbuf_fence *fence = container_of(ref, struct pinbuf_fence, ref);
	struct pb_error cancelled = { .code = ECANCELED };

	if (pb_fence_is_pending(fence))
		finish(fence, &cancelled);
	else if (!pb_list_empty(&fence->callbacks))
		run_callbacks(fence);
	if (fence->fd >= 0)
		pb_close(fence->fd);
	pb_error_clear(&fence->error);
	free(fence);
}

static struct pinbuf_fence *make_fence(bool is_ours)
{
	struct pinbuf_fence *fence = pb_zalloc(sizeof(*fence));

	if (!fence)
		return NULL;
	pb_ref_init(&fence->ref, release);
	atomic_init(&fence->state, PENDING);
	fence->is_ours = is_ours;
	pb_list_init(&fence->callbacks);
	fence->fd = -1;
	pb_lock(&fence_lock);
	pb_list_add(&fence->link, &pending_fences);
	pb_unlock(&fence_lock);
	return fence;
}

struct pinbuf_fence *pinbuf_fence_new(void)
{
	return make_fence(false);
}

struct pinbuf_fence *pb_fence_new(void)
{
	return make_fence(true);
}

struct pinbuf_fence *pinbuf_fence_ref(struct pinbuf_fence *fence)
{
	if (fence)
		pb_ref_get(&fence->ref);
	return fence;
}

void pinbuf_fence_unref(struct pinbuf_fence *fence)
{
	if (fence)
		pb_ref_put(&fence->ref);
}

void pb_fence_succeed(struct pinbuf_fence *fence)
{
	struct pb_error none = { 0 };

	finish(fence, &none);
}

void pb_fence_fail(struct pinbuf_fence *fence)
{
	struct pb_error error = { 0 };

	pb_error_save(&error);
	finish(fence, &error);
}

static int fail_no_fence(void)
{
	return pb_fail(EINVAL, "the fence is NULL; check the call that should have made it");
}

int pinbuf_fence_signal(struct pinbuf_fence *fence, int status)
{
	struct pb_error error = { 0 };
	bool was_pending;

	if (!fence)
		return fail_no_fence();
	if (status > 0 || status < -PB_MAX_ERRNO)
		return pb_fail(EINVAL, "a fence's status cannot be %d; pass 0 or -errno", status);
	if (fence->is_ours)
		return pb_fail(
			EPERM,
			"pinbuf signals this fence itself; make your own with pinbuf_fence_new()");
	if (status) {
		pb_set_error(-status, "the work behind a fence failed: %m; see what signalled it");
		pb_error_save(&error);
	}
	/* A waiter that wakes may drop the reference that the caller was relying on. */
	pinbuf_fence_ref(fence);
	was_pending = finish(fence, &error);
	pinbuf_fence_unref(fence);
	if (!was_pending)
		return pb_fail(EALREADY, "the fence was signalled before; make one for each event");
	return 0;
}

int pinbuf_fence_poll(struct pinbuf_fence *fence)
{
	if (!fence)
		return fail_no_fence();
	if (pb_fence_is_pending(fence))
		return pb_fail_quickly(EINPROGRESS, "the fence is still pending; wait for it");
	/* The signaller may not have got that far, and the two must agree. A repeat is refused. */
	if (fence->fd >= 0)
		make_readable(fence->fd);
	if (fence->error.code)
		return pb_error_raise(&fence->error);
	if (pb_load(&fence->state))
		return pb_fail_quickly(
			ECANCELED,
			"this work was pending at a fork, and goes on in the parent alone; start it again");
	return 0;
}

/* May return early. */
static void sleep_on(struct pinbuf_fence *fence, int64_t ns)
{
	int state = PENDING;

	atomic_compare_exchange_strong(&fence->state, &state, PENDING_WITH_SLEEPERS);
	pb_futex_wait(&fence->state, PENDING_WITH_SLEEPERS, ns, PB_FUTEX_PRIVATE);
}

int pinbuf_fence_wait(struct pinbuf_fence *fence, int64_t timeout_ns)
{
	int64_t deadline;

	if (!fence)
		return fail_no_fence();
	deadline = pb_deadline_ns(timeout_ns);
	while (pb_fence_is_pending(fence)) {
		int64_t left = deadline - pb_now_ns();

		if (left <= 0)
			return pb_fail_quickly(
				ETIMEDOUT,
				"the fence was still pending at the time-out; wait again");
		sleep_on(fence, left);
	}
	return pinbuf_fence_poll(fence);
}

int pinbuf_fence_fd(struct pinbuf_fence *fence)
{
	int fd, spare = -1;

	if (!fence)
		return fail_no_fence();
	fd = fence->fd;
	if (fd >= 0)
		return fd;
	fd = open_fd();
	if (fd < 0)
		return pb_fail(
			errno,
			"cannot open a descriptor for a fence: %m; raise ulimit -n, or use pinbuf_fence_wait()");
	/* Either finish() sees the descriptor, or this sees the status. */
	pb_lock(&fence_lock);
	if (fence->fd < 0)
		fence->fd = fd;
	else
		spare = fd;
	pb_unlock(&fence_lock);
	if (spare >= 0)
		pb_close(spare);
	if (!pb_fence_is_pending(fence))
		make_readable(fence->fd);
	return fence->fd;
}

void pb_fence_on_signal(struct pinbuf_fence *fence, struct pb_fence_callback *callback)
{
	bool pending;

	pb_list_init(&callback->link);
	pb_lock(&fence_lock);
	pending = pb_fence_is_pending(fence);
	if (pending)
		pb_list_add_tail(&callback->link, &fence->callbacks);
	pb_unlock(&fence_lock);
	if (!pending)
		callback->run(callback, pb_load(&fence->state));
}

bool pb_fence_remove_callback(struct pinbuf_fence *fence, struct pb_fence_callback *callback)
{
	bool listed;

	pb_lock(&fence_lock);
	listed = !pb_list_empty(&callback->link);
	pb_list_del(&callback->link);
	pb_unlock(&fence_lock);
	return listed;
}

static void lock_for_fork(void)
{
	pb_lock(&fence_lock);
}

static void unlock_in_parent(void)
{
	pb_unlock(&fence_lock);
}

/* Keeps the number, but parts it from the parent's eventfd, so that neither wakes the other. */
static void renew_fd(struct pinbuf_fence *fence)
{
	int fresh = open_fd();

	if (fresh < 0 || dup3(fresh, fence->fd, O_CLOEXEC) < 0) {
		pb_close(fence->fd);
		fence->fd = -1;
	}
	if (fresh >= 0)
		pb_close(fresh);
}

static void cancel_in_child(void)
{
	struct pinbuf_fence *fence;

	pb_list_for_each_safe(fence, &pending_fences, link) {
		if (fence->fd >= 0)
			renew_fd(fence);
		if (!fence->is_ours)
			continue;
		pb_list_del(&fence->link);
		pb_store(&fence->state, -ECANCELED);
		if (fence->fd >= 0)
			make_readable(fence->fd);
	}
	pb_unlock(&fence_lock);
}

PB_ON_FORK(PB_FORK_BASE, lock_for_fork, unlock_in_parent, cancel_in_child);
