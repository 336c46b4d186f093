// SPDX-License-Identifier: GPL-2.0
/* Queues on the CPU: order, limits, and their ends by destruction, fork and exit. */
#include <pthread.h>
#include <sys/mman.h>

#include "support/copying.h"

#include "common/test.h"

#define LINKS 500
#define SUBMITTERS 3

FIXTURE(queue)
{
	struct pinbuf_queue *queue;
	struct pinbuf_fence *gate;
	struct pinbuf_plan *word; /* copies one int between two bases */
};

FIXTURE_VARIANT(queue)
{
	int threads;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(queue, no_workers) { 0 };
FIXTURE_VARIANT_ADD(queue, one_worker) { 1 };
FIXTURE_VARIANT_ADD(queue, three_workers) { 3 };
/* clang-format on */

FIXTURE_SETUP(queue)
{
	ASSERT_EQ(0, pinbuf_set_threads(variant->threads));
	self->queue = pinbuf_queue_create(NULL);
	self->gate = pinbuf_fence_new();
	self->word = pinbuf_plan_strided(NULL, NULL, NULL, NULL, NULL, 0, sizeof(int),
					 PLAN_FLAGS(PINBUF_PLAN_OFFSETS));
	ASSERT_TRUE(self->queue && self->gate && self->word);
}

FIXTURE_TEARDOWN(queue)
{
	pinbuf_fence_signal(self->gate, 0);
	pinbuf_queue_destroy(self->queue);
	pinbuf_fence_unref(self->gate);
	pinbuf_plan_unref(self->word);
}

static struct pinbuf_fence *move(FIXTURE_DATA(queue) * self, int *to, const int *from,
				 struct pinbuf_fence *after)
{
	return pinbuf_queue_submit(self->queue, self->word,
				   SUBMIT(.dst_base = to, .src_base = from, .after = after));
}

static void *open_soon(void *gate)
{
	usleep(20000);
	pinbuf_fence_signal(gate, 0);
	return NULL;
}

TEST_F(queue, copies_run_in_order_once_their_fence_allows)
{
	int chain[LINKS + 1] = { 42 };

	for (int i = 0; i < LINKS; i++)
		pinbuf_fence_unref(move(self, &chain[i + 1], &chain[i], i ? NULL : self->gate));
	EXPECT_EQ(-ETIMEDOUT, pinbuf_queue_wait(self->queue, 5000000));
	EXPECT_EQ(0, chain[1]);
	pinbuf_fence_signal(self->gate, 0);
	EXPECT_EQ(0, pinbuf_queue_wait(self->queue, PINBUF_FOREVER));
	EXPECT_EQ(42, chain[LINKS]);
}

TEST_F(queue, a_failed_fence_fails_its_copy_alone)
{
	int from = 7, skipped = 0, copied = 0;
	struct pinbuf_fence *first = move(self, &skipped, &from, self->gate);
	struct pinbuf_fence *second = move(self, &copied, &from, NULL);

	pinbuf_fence_signal(self->gate, -ENODEV);
	EXPECT_EQ(-ENODEV, finish(first));
	EXPECT_EQ(0, finish(second));
	EXPECT_EQ(0, skipped);
	EXPECT_EQ(7, copied);
	EXPECT_EQ(-ENODEV, pinbuf_queue_wait(self->queue, 0));
	EXPECT_EQ(0, pinbuf_queue_wait(self->queue, 0));
}

TEST_F(queue, a_waiting_queue_holds_up_no_other)
{
	struct pinbuf_queue *other = pinbuf_queue_create(NULL);
	int from = 7, late = 0, early = 0;
	struct pinbuf_fence *blocked = move(self, &late, &from, self->gate);

	EXPECT_EQ(0,
		  finish(pinbuf_queue_copyv(other, REGION(&early, 4), 1, REGION(&from, 4), 1, 4)));
	EXPECT_EQ(7, early);
	EXPECT_EQ(-EINPROGRESS, pinbuf_fence_poll(blocked));
	pinbuf_fence_signal(self->gate, 0);
	EXPECT_EQ(0, finish(blocked));
	pinbuf_queue_destroy(other);
}

static void *submit_chain(void *self)
{
	int chain[LINKS + 1] = { 42 };

	for (int i = 0; i < LINKS - 1; i++)
		pinbuf_fence_unref(move(self, &chain[i + 1], &chain[i], NULL));
	if (finish(move(self, &chain[LINKS], &chain[LINKS - 1], NULL)))
		return NULL;
	return chain[LINKS] == 42 ? self : NULL;
}

TEST_F(queue, threads_can_share_it)
{
	pthread_t threads[SUBMITTERS];
	void *result;

	for (int i = 0; i < SUBMITTERS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, submit_chain, self));
	for (int i = 0; i < SUBMITTERS; i++) {
		pthread_join(threads[i], &result);
		EXPECT_TRUE(result);
	}
}

TEST_F(queue, destruction_waits_for_pending_copies_and_spares_their_fences)
{
	int from = 7, to = 0;
	struct pinbuf_fence *fence = move(self, &to, &from, self->gate);
	pthread_t opener;

	ASSERT_EQ(0, pthread_create(&opener, NULL, open_soon, self->gate));
	pinbuf_queue_destroy(self->queue);
	self->queue = NULL;
	EXPECT_EQ(7, to);
	EXPECT_EQ(0, pinbuf_fence_poll(fence));
	pinbuf_fence_unref(fence);
	pthread_join(opener, NULL);
}

static void destroy_own_queue(void *data, size_t size, void *queue)
{
	*(int *)data = pinbuf_queue_wait(queue, PINBUF_FOREVER);
	pinbuf_queue_destroy(queue);
}

TEST_F(queue, its_own_callback_can_destroy_it_but_not_wait_for_it)
{
	int from = 7, middle = 0, to = 0;
	struct pinbuf *wrapped =
		pinbuf_wrap(&middle, sizeof(middle), destroy_own_queue, self->queue);
	struct pinbuf_fence *last;

	pinbuf_fence_unref(move(self, &middle, &from, self->gate));
	last = move(self, &to, &from, NULL);
	pinbuf_unref(wrapped);
	self->queue = NULL;
	pinbuf_fence_signal(self->gate, 0);
	EXPECT_EQ(0, finish(last));
	EXPECT_EQ(-EDEADLK, middle);
	EXPECT_EQ(7, to);
}

TEST_F(queue, a_child_finds_it_empty_and_usable_while_the_parent_goes_on)
{
	int from = 7, parents = 0, childs = 0;
	struct pinbuf_fence *fence;
	pid_t child;

	fence = move(self, &parents, &from, self->gate);
	EXPECT_EQ(-ETIMEDOUT, pinbuf_fence_wait(fence, 5000000));
	child = fork();
	if (!child) {
		bool good = finish(fence) == -ECANCELED && !pinbuf_fence_signal(self->gate, 0) &&
			    !finish(move(self, &childs, &from, NULL));

		pinbuf_queue_destroy(self->queue);
		_exit(!good || parents || childs != 7);
	}
	EXPECT_EQ(0, test_wait(child));
	pinbuf_fence_signal(self->gate, 0);
	EXPECT_EQ(0, finish(fence));
	EXPECT_EQ(7, parents);
}

static struct pinbuf_queue *exiting_queue;
static char *exiting_memory;

static void unmap_and_use_queue(void)
{
	int from = 7, to = 0;

	munmap(exiting_memory, MiB(8));
	if (finish(pinbuf_queue_copyv(exiting_queue, REGION(&to, 4), 1, REGION(&from, 4), 1, 4)))
		_exit(2);
	pinbuf_queue_destroy(exiting_queue);
	_exit(to != 7);
}

TEST(exit_stops_pending_copies_before_their_memory_goes)
{
	pid_t child = fork();

	if (!child) {
		exiting_memory = mmap(NULL, MiB(8), PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		pinbuf_set_threads(2);
		exiting_queue = pinbuf_queue_create(NULL);
		atexit(unmap_and_use_queue);
		for (int i = 0; i < 1000; i++)
			pinbuf_fence_unref(pinbuf_queue_copyv(
				exiting_queue, REGION(exiting_memory, MiB(4)), 1,
				REGION(exiting_memory + MiB(4), MiB(4)), 1, MiB(4)));
		exit(3);
	}
	EXPECT_EQ(0, test_wait(child));
}

TEST(a_bad_copy_is_refused_by_the_call_that_queues_it)
{
	struct pinbuf_queue *queue = pinbuf_queue_create(NULL);
	char text[8];

	EXPECT_FALSE(pinbuf_queue_copyv(queue, REGION(text, 4), 1, REGION(text + 3, 4), 1, 4));
	EXPECT_TRUE(failed_with(EINVAL, "overlaps"));
	EXPECT_FALSE(pinbuf_queue_copyv(queue, REGION(text, 4), 1, REGION(NULL, 4), 1, 4));
	EXPECT_TRUE(failed_with(EINVAL, "at NULL"));
	EXPECT_FALSE(pinbuf_queue_copyv(NULL, REGION(text, 4), 1, REGION(text + 4, 4), 1, 4));
	EXPECT_TRUE(failed_with(EINVAL, "queue is NULL"));
	EXPECT_FALSE(pinbuf_queue_submit(queue, NULL, NULL));
	EXPECT_FALSE(pinbuf_queue_copy(queue, NULL, NULL));
	EXPECT_EQ(0, pinbuf_queue_wait(queue, 0));
	pinbuf_queue_destroy(queue);
	pinbuf_queue_destroy(NULL);
}

TEST_HARNESS_MAIN
