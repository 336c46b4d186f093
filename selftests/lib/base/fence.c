// SPDX-License-Identifier: GPL-2.0
/* Fences. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include <pinbuf/pinbuf.h>

#include "base/error.h"
#include "base/fence.h"
#include "common/test.h"

#define WAITERS 4

struct note {
	struct pb_fence_callback callback;
	int runs, status;
};

static void take_note(struct pb_fence_callback *callback, int status)
{
	struct note *note = container_of(callback, struct note, callback);

	note->runs++;
	note->status = status;
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

static void *wait_for_enospc(void *fence)
{
	bool good = pinbuf_fence_wait(fence, PINBUF_FOREVER) == -ENOSPC && errno == ENOSPC &&
		    !strcmp(pinbuf_last_error(), "the disk is full; empty it");

	return good ? fence : NULL;
}

TEST(a_fence_is_pending_until_it_is_signalled_once)
{
	struct pinbuf_fence *fence = pinbuf_fence_new();

	EXPECT_EQ(-EINPROGRESS, pinbuf_fence_poll(fence));
	EXPECT_EQ(-ETIMEDOUT, pinbuf_fence_wait(fence, 0));
	EXPECT_EQ(0, pinbuf_fence_signal(fence, 0));
	EXPECT_EQ(-EALREADY, pinbuf_fence_signal(fence, -EIO));
	EXPECT_EQ(0, pinbuf_fence_poll(fence));
	EXPECT_EQ(0, pinbuf_fence_wait(fence, INT64_MAX));
	pinbuf_fence_unref(fence);
}

TEST(a_wait_lasts_until_its_time_out)
{
	struct pinbuf_fence *fence = pinbuf_fence_new();
	struct timespec before, after;

	clock_gettime(CLOCK_MONOTONIC, &before);
	EXPECT_EQ(-ETIMEDOUT, pinbuf_fence_wait(fence, 20000000));
	clock_gettime(CLOCK_MONOTONIC, &after);
	EXPECT_GE((after.tv_sec - before.tv_sec) * 1000000000LL + after.tv_nsec - before.tv_nsec,
		  20000000);
	pinbuf_fence_unref(fence);
}

TEST(every_waiter_gets_the_error_and_its_message)
{
	struct pinbuf_fence *fence = pb_fence_new();
	pthread_t waiters[WAITERS];
	void *result;

	for (int i = 0; i < WAITERS; i++)
		ASSERT_EQ(0, pthread_create(&waiters[i], NULL, wait_for_enospc, fence));
	usleep(10000);
	pb_set_error(ENOSPC, "the disk is full; empty it");
	pb_fence_fail(fence);
	for (int i = 0; i < WAITERS; i++) {
		pthread_join(waiters[i], &result);
		EXPECT_TRUE(result);
	}
	pinbuf_fence_unref(fence);
}

TEST(a_failure_never_looks_pending)
{
	static const int statuses[] = { -ETIMEDOUT, -EINPROGRESS };

	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
		struct pinbuf_fence *fence = pinbuf_fence_new();

		EXPECT_EQ(0, pinbuf_fence_signal(fence, statuses[i]));
		EXPECT_EQ(-EIO, pinbuf_fence_poll(fence));
		EXPECT_TRUE(strstr(pinbuf_last_error(), strerror(-statuses[i])));
		pinbuf_fence_unref(fence);
	}
}

TEST(bad_signals_change_nothing)
{
	struct pinbuf_fence *theirs = pinbuf_fence_new(), *ours = pb_fence_new();

	EXPECT_EQ(-EINVAL, pinbuf_fence_signal(theirs, EIO));
	EXPECT_EQ(-EINVAL, pinbuf_fence_signal(theirs, INT32_MIN));
	EXPECT_EQ(-EPERM, pinbuf_fence_signal(ours, 0));
	EXPECT_EQ(-EINPROGRESS, pinbuf_fence_poll(theirs));
	EXPECT_EQ(-EINPROGRESS, pinbuf_fence_poll(ours));
	EXPECT_EQ(-EINVAL, pinbuf_fence_signal(NULL, 0));
	EXPECT_EQ(-EINVAL, pinbuf_fence_poll(NULL));
	EXPECT_EQ(-EINVAL, pinbuf_fence_wait(NULL, 0));
	EXPECT_EQ(-EINVAL, pinbuf_fence_fd(NULL));
	pinbuf_fence_unref(NULL);
	pinbuf_fence_unref(theirs);
	pinbuf_fence_unref(ours);
}

TEST(epoll_sees_the_signal_and_the_descriptor_goes_with_the_fence)
{
	struct pinbuf_fence *fence = pinbuf_fence_new();
	int fd = pinbuf_fence_fd(fence), watcher = epoll_create1(0);
	struct epoll_event event = { .events = EPOLLIN };
	uint64_t count;

	ASSERT_EQ(0, epoll_ctl(watcher, EPOLL_CTL_ADD, fd, &event));
	EXPECT_EQ(fd, pinbuf_fence_fd(fence));
	EXPECT_EQ(FD_CLOEXEC, fcntl(fd, F_GETFD));
	EXPECT_EQ(0, epoll_wait(watcher, &event, 1, 0));
	pinbuf_fence_signal(fence, 0);
	EXPECT_EQ(1, epoll_wait(watcher, &event, 1, 0));
	EXPECT_EQ(sizeof(count), read(fd, &count, sizeof(count)));
	EXPECT_TRUE(is_readable(fd));
	pinbuf_fence_unref(fence);
	EXPECT_EQ(-1, fcntl(fd, F_GETFD));
	close(watcher);
}

TEST(a_descriptor_can_be_had_late_and_after_a_failure)
{
	struct pinbuf_fence *fence = pinbuf_fence_new();
	struct rlimit usual, none;

	pinbuf_fence_signal(fence, -EIO);
	ASSERT_EQ(0, getrlimit(RLIMIT_NOFILE, &usual));
	none = (struct rlimit){ 0, usual.rlim_max };
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &none));
	EXPECT_EQ(-EMFILE, pinbuf_fence_fd(fence));
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &usual));
	EXPECT_TRUE(is_readable(pinbuf_fence_fd(fence)));
	pinbuf_fence_unref(fence);
}

TEST(callbacks_run_once_unless_taken_back)
{
	struct note early = { .callback.run = take_note }, late = early, removed = early;
	struct pinbuf_fence *fence = pinbuf_fence_new();

	pb_fence_on_signal(fence, &early.callback);
	pb_fence_on_signal(fence, &removed.callback);
	EXPECT_TRUE(pb_fence_remove_callback(fence, &removed.callback));
	EXPECT_EQ(0, early.runs);
	pinbuf_fence_signal(fence, -EPIPE);
	pb_fence_on_signal(fence, &late.callback);
	EXPECT_FALSE(pb_fence_remove_callback(fence, &early.callback));
	pinbuf_fence_unref(fence);
	EXPECT_EQ(1, early.runs);
	EXPECT_EQ(-EPIPE, early.status);
	EXPECT_EQ(1, late.runs);
	EXPECT_EQ(-EPIPE, late.status);
	EXPECT_EQ(0, removed.runs);
}

TEST(dropping_a_pending_fence_cancels_it)
{
	struct note note = { .callback.run = take_note };
	struct pinbuf_fence *fence = pinbuf_fence_new();

	pb_fence_on_signal(fence, &note.callback);
	pinbuf_fence_unref(fence);
	EXPECT_EQ(1, note.runs);
	EXPECT_EQ(-ECANCELED, note.status);
}

TEST(a_child_neither_hangs_on_its_parent_nor_wakes_it)
{
	struct pinbuf_fence *theirs = pinbuf_fence_new(), *ours = pb_fence_new();
	int their_fd = pinbuf_fence_fd(theirs), our_fd = pinbuf_fence_fd(ours);
	pid_t child = fork();

	if (!child)
		_exit(pinbuf_fence_wait(ours, PINBUF_FOREVER) != -ECANCELED ||
		      !is_readable(our_fd) || pinbuf_fence_signal(theirs, 0) ||
		      !is_readable(their_fd));
	EXPECT_EQ(0, test_wait(child));
	EXPECT_FALSE(is_readable(their_fd));
	EXPECT_FALSE(is_readable(our_fd));
	EXPECT_EQ(-EINPROGRESS, pinbuf_fence_poll(ours));
	pinbuf_fence_unref(theirs);
	pinbuf_fence_unref(ours);
}

TEST_HARNESS_MAIN
