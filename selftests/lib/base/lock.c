// SPDX-License-Identifier: GPL-2.0
/* The lock and the condition variable. */
#include <sys/wait.h>

#include "base/clock.h"
#include "base/lock.h"
#include "common/library.h"

#define THREADS 8
#define ROUNDS 200

static struct pb_lock lock;
static struct pb_cond changed;
static size_t turn;

static void *take_turns(void *number)
{
	for (int round = 0; round < ROUNDS; round++) {
		pb_lock(&lock);
		while (turn % THREADS != (size_t)number)
			pb_cond_wait(&changed, &lock, PB_FOREVER);
		turn++;
		pb_unlock(&lock);
		pb_cond_wake_all(&changed);
	}
	return NULL;
}

TEST(no_wake_up_is_lost)
{
	on_threads(THREADS, take_turns);
	EXPECT_EQ(THREADS * ROUNDS, turn);
}

static void *count_slowly(void *number)
{
	for (int round = 0; round < ROUNDS; round++) {
		size_t before;

		pb_lock(&lock);
		before = turn;
		if (round % 50 == 0)
			usleep(100);
		turn = before + 1;
		pb_unlock(&lock);
	}
	return NULL;
}

TEST(holders_exclude_each_other)
{
	on_threads(THREADS, count_slowly);
	EXPECT_EQ(THREADS * ROUNDS, turn);
}

TEST(a_wait_ends_at_its_deadline_and_keeps_errno)
{
	int64_t deadline = pb_deadline_ns(1000000);

	errno = EDOM;
	pb_lock(&lock);
	while (pb_cond_wait(&changed, &lock, deadline))
		;
	pb_unlock(&lock);
	EXPECT_EQ(EDOM, errno);
	EXPECT_LE(deadline, pb_now_ns());
}

TEST(a_child_finds_a_held_lock_free)
{
	int status;

	pb_lock(&lock);
	if (!fork()) {
		pb_lock(&lock);
		pb_unlock(&lock);
		_exit(0);
	}
	pb_unlock(&lock);
	ASSERT_LT(0, wait(&status));
	EXPECT_EQ(0, status);
}

TEST_HARNESS_MAIN
