// SPDX-License-Identifier: GPL-2.0
/* Plugged-in engines. */
#include <semaphore.h>
#include <sys/mman.h>

#include "support/copying.h"

#include "common/test.h"

#define ARENA KiB(16)
#define MAX_TRANSFER 1000

/* Notes what it is given, and leaves the rest to the test. */
FIXTURE(engine)
{
	struct pinbuf_queue *queue;
	sem_t started;
	int result;
	bool ends_at_once;
	const struct pinbuf_step *steps;
	size_t count;
	struct pinbuf_fence *done;
};

static int start(void *context, const struct pinbuf_step *steps, size_t count,
		 struct pinbuf_fence *done)
{
	FIXTURE_DATA(engine) *self = context;
	int result = self->result;

	self->steps = steps;
	self->count = count;
	self->done = done;
	if (self->ends_at_once)
		pinbuf_fence_signal(done, 0);
	sem_post(&self->started);
	return result;
}

FIXTURE_SETUP(engine)
{
	struct pinbuf_engine engine = { sizeof(engine), start, self, MAX_TRANSFER };
	struct pinbuf_queue_opts opts = { .struct_size = sizeof(opts), .engine = &engine };

	sem_init(&self->started, 0, 0);
	self->queue = pinbuf_queue_create(&opts);
	ASSERT_TRUE(self->queue);
}

FIXTURE_TEARDOWN(engine)
{
	pinbuf_queue_destroy(self->queue);
}

/* The addresses are not mapped: the library would crash if it used them. */
static struct pinbuf_fence *submit_unmapped(struct pinbuf_queue *queue)
{
	return pinbuf_queue_copyv(queue, REGION(2000, 1500), 1, REGION(0, 1500), 1, 1500);
}

TEST_F(engine, gets_one_copy_at_a_time_and_reports_its_end)
{
	struct pinbuf_fence *first = submit_unmapped(self->queue),
			    *second = submit_unmapped(self->queue);

	sem_wait(&self->started);
	ASSERT_EQ(2, self->count);
	EXPECT_EQ(AT(1000), self->steps[1].src);
	EXPECT_EQ(AT(3000), self->steps[1].dst);
	EXPECT_EQ(500, self->steps[1].size);
	EXPECT_EQ(-ETIMEDOUT, pinbuf_fence_wait(first, 5000000));
	EXPECT_EQ(-1, sem_trywait(&self->started));
	pinbuf_fence_signal(self->done, -EREMOTEIO);
	EXPECT_EQ(-EREMOTEIO, finish(first));

	sem_wait(&self->started);
	pinbuf_fence_signal(self->done, 0);
	EXPECT_EQ(0, finish(second));
}

TEST_F(engine, gets_adjacent_allocations_apart_if_the_queue_asks)
{
	struct pinbuf_engine engine = { sizeof(engine), start, self, 0 };
	struct pinbuf_queue_opts opts = { .struct_size = sizeof(opts), .engine = &engine };
	struct iovec two[] = { { AT(4096), 100 }, { AT(4196), 100 } };

	self->ends_at_once = true;
	for (size_t steps = 1; steps <= 2; steps++) {
		struct pinbuf_queue *queue = pinbuf_queue_create(&opts);

		EXPECT_EQ(0, finish(pinbuf_queue_copyv(queue, two, 2, REGION(0, 200), 1, 200)));
		EXPECT_EQ(steps, self->count);
		pinbuf_queue_destroy(queue);
		opts.plan_flags = PINBUF_PLAN_UNMERGED | PINBUF_PLAN_DEVICE_DST;
	}
	opts.plan_flags = 1 << 20;
	EXPECT_FALSE(pinbuf_queue_create(&opts));
	EXPECT_TRUE(failed_with(EINVAL, "enum pinbuf_plan_flags"));
}

TEST_F(engine, may_refuse_a_copy)
{
	self->result = -ENXIO;
	EXPECT_EQ(-ENXIO, finish(submit_unmapped(self->queue)));
	EXPECT_TRUE(failed_with(ENXIO, "engine did not start a copy of 1500 bytes"));
	self->result = 1;
	EXPECT_EQ(-EIO, finish(submit_unmapped(self->queue)));
	self->result = -EINPROGRESS;
	EXPECT_EQ(-EIO, finish(submit_unmapped(self->queue)));
}

TEST_F(engine, may_end_each_copy_at_once_with_no_workers_and_no_recursion)
{
	struct pinbuf_plan *plan = pinbuf_plan_new(REGION(64, 8), 1, REGION(0, 8), 1, 8, NULL);
	struct pinbuf_fence *gate = pinbuf_fence_new();
	int copies = test_is_slow() ? 1000 : PINBUF_MAX_QUEUE_DEPTH, started;

	ASSERT_EQ(0, pinbuf_set_threads(0));
	self->ends_at_once = true;
	for (int i = 0; i < copies; i++)
		pinbuf_fence_unref(pinbuf_queue_submit(self->queue, plan, SUBMIT(.after = gate)));
	pinbuf_fence_signal(gate, 0);
	sem_getvalue(&self->started, &started);
	EXPECT_EQ(copies, started);
	pinbuf_fence_unref(gate);
	pinbuf_plan_unref(plan);
}

TEST_F(engine, its_steps_add_up_to_the_copy)
{
	static char arena[ARENA], model[ARENA];
	uint64_t seed = test_seed();
	struct random_copy copy;

	for (int round = 0; round < (test_is_slow() ? 30 : 300); round++) {
		struct pinbuf_fence *fence;

		test_fill(arena, ARENA, round);
		memcpy(model, arena, ARENA);
		random_copy(&copy, arena, ARENA, &seed);
		if (!copy.bytes || !model_copy(&copy, arena, model, ARENA))
			continue;
		fence = pinbuf_queue_copyv(self->queue, copy.dst, copy.ndst, copy.src, copy.nsrc,
					   copy.bytes);
		sem_wait(&self->started);
		for (const struct pinbuf_step *step = self->steps; step < self->steps + self->count;
		     step++) {
			EXPECT_LE(step->size, MAX_TRANSFER);
			memcpy(step->dst, step->src, step->size);
		}
		pinbuf_fence_signal(self->done, 0);
		ASSERT_EQ(0, finish(fence));
		ASSERT_EQ(0, memcmp(arena, model, ARENA));
	}
}

TEST_F(engine, a_merged_step_is_cut_where_two_registrations_meet)
{
	size_t page = pb_page_size();
	char *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct iovec across[] = { { pages + page - 100, 100 }, { pages + page, 200 } };

	ASSERT_EQ(0, pinbuf_pin(pages, page));
	ASSERT_EQ(0, pinbuf_pin(pages + page, page));
	for (int upload = 0; upload < 2; upload++) {
		struct pinbuf_plan *plan =
			upload ? pinbuf_plan_new(REGION(0, 300), 1, across, 2, 300,
						 PLAN_FLAGS(PINBUF_PLAN_DEVICE_DST)) :
				 pinbuf_plan_new(across, 2, REGION(0, 300), 1, 300,
						 PLAN_FLAGS(PINBUF_PLAN_DEVICE_SRC));
		struct pinbuf_fence *fence = pinbuf_queue_submit(self->queue, plan, NULL);

		EXPECT_EQ(1, pinbuf_plan_count(plan));
		sem_wait(&self->started);
		EXPECT_EQ(2, self->count);
		EXPECT_EQ(100, self->steps[0].size);
		pinbuf_fence_signal(self->done, 0);
		EXPECT_EQ(0, finish(fence));
		pinbuf_plan_unref(plan);
	}
	EXPECT_EQ(0, pinbuf_unpin(pages, page));
	EXPECT_EQ(0, pinbuf_unpin(pages + page, page));
}

TEST(an_engine_needs_a_start_function)
{
	struct pinbuf_engine engine = { .struct_size = sizeof(engine) };
	struct pinbuf_queue_opts opts = { .struct_size = sizeof(opts), .engine = &engine };

	EXPECT_FALSE(pinbuf_queue_create(&opts));
	EXPECT_TRUE(failed_with(EINVAL, "no start function"));
}

TEST_HARNESS_MAIN
