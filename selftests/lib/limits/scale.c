// SPDX-License-Identifier: GPL-2.0
/* The largest counts that the limits allow. They are the same on either back end. */
/* selftest: where=host */
#include <malloc.h>

#include "support/caps.h"

/* Zeroes, which are empty ranges and regions, and cost no memory while they are only read. */
static void *empty_list(size_t count, size_t size)
{
	return map_pages(count * size / PAGE);
}

TEST(the_most_ranges_are_read)
{
	size_t count = PINBUF_MAX_FILE_RANGES;
	struct pinbuf_file_read *reads = empty_list(count, sizeof(*reads));
	const char *path = test_file(100, 0);
	char data[10];

	reads[count - 1] = (struct pinbuf_file_read){ 30, sizeof(data), data };
	cap(count * 96);
	ASSERT_EQ(0, pinbuf_read_into(path, reads, count, NULL));
	EXPECT_TRUE(is_intact(data, sizeof(data), 30));
}

TEST(the_last_byte_within_the_default_unsized_limit_is_read)
{
	cap(0);
	EXPECT_EQ(1, pinbuf_size(pinbuf_load("/dev/zero", PINBUF_UNSIZED_LIMIT - 1, 1, NULL)));
}

TEST(the_most_buffers_of_a_stream_are_all_held)
{
	struct pinbuf_file_range whole = { 0, PINBUF_MAX_STREAM_BUFFERS * PAGE };
	struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };
	const char *path = test_file(whole.size, 0);
	struct pinbuf_stream *stream;

	cap(whole.size);
	stream = pinbuf_stream_open(path, &whole, 1,
				    OPTS(pinbuf_stream_opts, .buffers = PINBUF_MAX_STREAM_BUFFERS,
					 .buffer_size = PAGE));
	for (size_t at = 0; at < whole.size; at += PAGE) {
		ASSERT_EQ(0, pinbuf_stream_next(stream, &chunk, 0));
		ASSERT_TRUE(is_intact(pinbuf_data(chunk.buf), PAGE, at));
	}
}

TEST(the_most_regions_are_copied)
{
	size_t count = PINBUF_MAX_COPY_REGIONS;
	struct iovec *src = empty_list(count, sizeof(*src));
	char from[10], to[10];

	src[count - 1] = (struct iovec){ filled(from, sizeof(from), 0), sizeof(from) };
	cap(count * sizeof(struct pinbuf_step));
	ASSERT_EQ(0, pinbuf_copyv(&(struct iovec){ to, sizeof(to) }, 1, src, count, sizeof(to)));
	EXPECT_TRUE(is_intact(to, sizeof(to), 0));
}

static int check_steps(void *context, const struct pinbuf_step *steps, size_t count,
		       struct pinbuf_fence *done)
{
	CHECK(count == PINBUF_MAX_ENGINE_STEPS && (size_t)steps[count - 1].dst == count - 1);
	return pinbuf_fence_signal(done, 0);
}

TEST(the_most_steps_reach_an_engine)
{
	struct pinbuf_engine *engine = OPTS(pinbuf_engine, .start = check_steps, .max_transfer = 1);
	struct pinbuf_queue *queue = pinbuf_queue_create(OPTS(pinbuf_queue_opts, .engine = engine));
	struct iovec dst = { NULL, PINBUF_MAX_ENGINE_STEPS }, src = { (void *)GiB(1), dst.iov_len };
	struct pinbuf_plan *plan = pinbuf_plan_new(
		&dst, 1, &src, 1, dst.iov_len,
		OPTS(pinbuf_plan_opts, .flags = PINBUF_PLAN_DEVICE_DST | PINBUF_PLAN_DEVICE_SRC));

	cap(dst.iov_len * sizeof(struct pinbuf_step));
	EXPECT_EQ(0, pinbuf_fence_wait(pinbuf_queue_submit(queue, plan, NULL), PINBUF_FOREVER));
}

TEST(the_most_slots_make_a_pool)
{
	struct pinbuf_slots_info info = { .struct_size = sizeof(info) };
	struct pinbuf_slots *pool;

	cap(MiB(16) * (64 + sizeof(uint64_t)));
	pool = pinbuf_slots_new(1, MiB(16), NULL);
	ASSERT_NE(NULL, pool);
	EXPECT_GE(pinbuf_slots_claim(pool, pinbuf_slots_offer(pool, pinbuf_slots_acquire(pool, 0))),
		  0);
	EXPECT_EQ(0, *(char *)pinbuf_slots_data(pool, MiB(16) - 1));
	EXPECT_TRUE(!pinbuf_get_slots_info(pool, &info) && info.free == MiB(16) - 1);
}

static int meet_the_others(void *barrier, const struct pinbuf_step *steps, size_t count,
			   struct pinbuf_fence *done)
{
	pthread_barrier_wait(barrier);
	return pinbuf_fence_signal(done, 0);
}

TEST(the_most_threads_work_at_once)
{
	static pthread_barrier_t barrier;
	struct pinbuf_engine *engine =
		OPTS(pinbuf_engine, .start = meet_the_others, .context = &barrier);
	char from = 1, to;
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, KiB(256));
	pthread_setattr_default_np(&small);
	mallopt(M_ARENA_MAX, 1);
	cap(PINBUF_MAX_THREADS * KiB(256));

	ASSERT_EQ(0, pinbuf_set_threads(PINBUF_MAX_THREADS));
	pthread_barrier_init(&barrier, NULL, PINBUF_MAX_THREADS + 1);
	for (int i = 0; i < PINBUF_MAX_THREADS; i++)
		ASSERT_NE(NULL,
			  pinbuf_queue_copyv(
				  pinbuf_queue_create(OPTS(pinbuf_queue_opts, .engine = engine)),
				  &(struct iovec){ &to, 1 }, 1, &(struct iovec){ &from, 1 }, 1, 1));
	pthread_barrier_wait(&barrier);
}

TEST_HARNESS_MAIN
