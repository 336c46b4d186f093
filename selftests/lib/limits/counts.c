// SPDX-License-Identifier: GPL-2.0
/* The limits on how many there may be of a thing. scale.c reaches those that cost much to reach. */
/* selftest: where=host,limited,asan,arm64,guest */
#include "support/caps.h"

#define STANDARD 3 /* descriptors that stay open */
#define DESCRIPTORS 32

static const struct pinbuf_file_range whole = { 0, PINBUF_TO_END };

TEST(shareable_regions_take_a_descriptor_each)
{
	struct pinbuf_region_opts *opts =
		OPTS(pinbuf_region_opts, .flags = PINBUF_REGION_SHAREABLE);
	struct pinbuf *last = NULL;

	cap(DESCRIPTORS * PAGE);
	closefrom(STANDARD);
	/* The device, or a ring, is open while it makes a region. */
	set_soft_limit(RLIMIT_NOFILE, STANDARD + DESCRIPTORS + (test_guarantee() == PINBUF_PINNED));
	for (int i = 0; i < DESCRIPTORS; i++) {
		last = pinbuf_new_region(1, opts);
		ASSERT_NE(NULL, last);
	}
	/* A ring is opened only once the memory is there. */
	EXPECT_REFUSAL(EMFILE, "ulimit -n",
		       error_of(pinbuf_new_region(test_uses_uring() ? 1 : MiB(64), opts)));
	pinbuf_unref(last);
	EXPECT_EQ(0, error_of(pinbuf_new_region(1, opts)));

	set_soft_limit(RLIMIT_NOFILE, STANDARD);
	EXPECT_REFUSAL(EMFILE, "ulimit -n", error_of(pinbuf_new_region(MiB(64), opts)));
}

static int use_file(const char *path, int way)
{
	enum pinbuf_file_mode mode = way ? PINBUF_FILE_LAZY : PINBUF_FILE_MAP;

	if (way == 2)
		return error_of(pinbuf_stream_open(path, &whole, 1,
						   OPTS(pinbuf_stream_opts, .buffers = 1,
							.flags = PINBUF_FILE_PAGEABLE)));
	return error_of(pinbuf_load(path, 0, 1, OPTS(pinbuf_load_opts, .mode = mode)));
}

TEST(files_take_a_descriptor_each_however_many_buffers)
{
	const char *first = test_file(1, 0), *second = test_file(1, 0), *third = test_file(1, 0);

	cap(3 * DESCRIPTORS * PAGE);
	closefrom(STANDARD);
	/* A file is opened before it is found to be known. */
	set_soft_limit(RLIMIT_NOFILE, STANDARD + 2);
	for (int i = 0; i < 3 * DESCRIPTORS; i++)
		ASSERT_EQ(0, use_file(first, i % 3));
	ASSERT_EQ(0, use_file(second, 0));
	for (int way = 0; way < 3; way++)
		EXPECT_REFUSAL(EMFILE, "ulimit -n", use_file(third, way));
}

TEST(there_are_1000_heaps_at_most)
{
	struct pinbuf_heap *last = NULL;

	cap(1000 * KiB(32));
	for (int i = 0; i < 1000; i++) {
		last = pinbuf_heap_create(NULL);
		ASSERT_NE(NULL, last);
	}
	EXPECT_REFUSAL(ENOSPC, "1000 heaps", error_of(pinbuf_heap_create(NULL)));
	EXPECT_EQ(0, pinbuf_free(pinbuf_heap_alloc(last, 0, 1)));
	pinbuf_heap_destroy(last, NULL, NULL);
	EXPECT_EQ(0, error_of(pinbuf_heap_create(NULL)));
}

TEST(too_many_ranges_are_refused_unread)
{
	const char *limit = "PINBUF_MAX_FILE_RANGES", *path = untouchable();
	size_t count = PINBUF_MAX_FILE_RANGES + 1;
	void *list = untouchable();

	cap(0);
	EXPECT_REFUSAL(E2BIG, limit, -pinbuf_load_ranges(path, list, count, list, NULL));
	EXPECT_REFUSAL(E2BIG, limit, -pinbuf_load_ranges_fd(0, list, count, list, NULL));
	EXPECT_REFUSAL(E2BIG, limit, -pinbuf_read_into(path, list, count, NULL));
	EXPECT_REFUSAL(E2BIG, limit, -pinbuf_read_into_fd(0, list, count, NULL));
	EXPECT_REFUSAL(E2BIG, limit, error_of(pinbuf_stream_open(path, list, count, NULL)));
	EXPECT_REFUSAL(E2BIG, limit, error_of(pinbuf_stream_open_fd(0, list, count, NULL)));
}

TEST(too_many_buffers_in_a_stream_are_refused)
{
	struct pinbuf_stream_opts *opts =
		OPTS(pinbuf_stream_opts, .buffers = PINBUF_MAX_STREAM_BUFFERS + 1);

	cap(0);
	EXPECT_REFUSAL(EINVAL, "PINBUF_MAX_STREAM_BUFFERS",
		       error_of(pinbuf_stream_open(untouchable(), &whole, 1, opts)));
}

TEST(too_many_regions_in_a_copy_are_refused_unread)
{
	const char *limit = "PINBUF_MAX_COPY_REGIONS";
	struct pinbuf_queue *queue = pinbuf_queue_create(NULL);
	size_t count = PINBUF_MAX_COPY_REGIONS + 1;
	struct iovec *list = untouchable(), one = { list, 1 };
	struct pinbuf_side *few = OPTS(pinbuf_side, .count = 1, .regions = &one);
	struct pinbuf_side *many = OPTS(pinbuf_side, .count = count, .buffers = (void *)list);

	cap(0);
	EXPECT_REFUSAL(E2BIG, limit, -pinbuf_copyv(list, count, &one, 1, 1));
	EXPECT_REFUSAL(E2BIG, limit, -pinbuf_copyv(&one, 1, list, count, 1));
	EXPECT_REFUSAL(E2BIG, limit, error_of(pinbuf_plan_new(list, count, &one, 1, 1, NULL)));
	EXPECT_REFUSAL(E2BIG, limit, error_of(pinbuf_plan_sides(many, few, 1, NULL)));
	EXPECT_REFUSAL(E2BIG, limit, error_of(pinbuf_plan_sides(few, many, 1, NULL)));
	EXPECT_REFUSAL(E2BIG, limit, error_of(pinbuf_queue_copyv(queue, &one, 1, list, count, 1)));
}

TEST(a_strided_copy_has_8_dimensions_at_most)
{
	const size_t shape[PINBUF_MAX_DIMS] = { 2, 2, 2, 2, 2, 2, 2, 2 };
	const ptrdiff_t reversed[PINBUF_MAX_DIMS] = { 1, 2, 4, 8, 16, 32, 64, 128 };
	char src[256], dst[256];
	void *any = untouchable();

	cap(0);
	EXPECT_REFUSAL(E2BIG, "PINBUF_MAX_DIMS",
		       -pinbuf_copy_strided(any, any, any, any, any, PINBUF_MAX_DIMS + 1, 1));
	EXPECT_REFUSAL(E2BIG, "PINBUF_MAX_DIMS",
		       error_of(pinbuf_plan_strided(any, any, any, any, any, PINBUF_MAX_DIMS + 1, 1,
						    NULL)));
	test_fill(src, sizeof(src), 0);
	ASSERT_EQ(0, pinbuf_copy_strided(dst, reversed, src, NULL, shape, PINBUF_MAX_DIMS, 1));
	for (int bit = 0; bit < 8; bit++)
		EXPECT_EQ(src[1 << bit], dst[128 >> bit]);
}

TEST(a_queue_holds_exactly_its_depth)
{
	size_t depth = test_is_slow() ? 100 : PINBUF_MAX_QUEUE_DEPTH;
	struct pinbuf_queue *queue = pinbuf_queue_create(OPTS(pinbuf_queue_opts, .depth = depth));
	struct pinbuf_plan *nothing = pinbuf_plan_new(NULL, 0, NULL, 0, 0, NULL);
	struct pinbuf_submit_opts *gated = OPTS(pinbuf_submit_opts, .after = pinbuf_fence_new());

	cap(depth * KiB(1));
	EXPECT_REFUSAL(E2BIG, "PINBUF_MAX_QUEUE_DEPTH",
		       error_of(pinbuf_queue_create(
			       OPTS(pinbuf_queue_opts, .depth = PINBUF_MAX_QUEUE_DEPTH + 1))));
	for (size_t i = 0; i < depth; i++)
		ASSERT_NE(NULL, pinbuf_queue_submit(queue, nothing, gated));
	EXPECT_REFUSAL(EAGAIN, "PINBUF_MAX_QUEUE_DEPTH",
		       error_of(pinbuf_queue_submit(queue, nothing, gated)));
	pinbuf_fence_signal(gated->after, 0);
	EXPECT_EQ(0, pinbuf_queue_wait(queue, PINBUF_FOREVER));
	EXPECT_EQ(0, error_of(pinbuf_queue_submit(queue, nothing, NULL)));
}

static int never_start(void *context, const struct pinbuf_step *steps, size_t count,
		       struct pinbuf_fence *done)
{
	abort();
}

TEST(too_many_steps_for_an_engine_are_refused_unmade)
{
	struct pinbuf_engine *engine = OPTS(pinbuf_engine, .start = never_start, .max_transfer = 2);
	struct pinbuf_queue *queue = pinbuf_queue_create(OPTS(pinbuf_queue_opts, .engine = engine));
	struct pinbuf_plan_opts *opts =
		OPTS(pinbuf_plan_opts, .flags = PINBUF_PLAN_DEVICE_DST | PINBUF_PLAN_DEVICE_SRC);
	size_t rows = PINBUF_MAX_ENGINE_STEPS + 1;
	struct iovec dst = { NULL, 2 * rows - 1 }, src = { (void *)GiB(1), dst.iov_len };
	struct pinbuf_plan *plans[] = {
		pinbuf_plan_new(&dst, 1, &src, 1, dst.iov_len, opts),
		pinbuf_plan_strided(NULL, NULL, src.iov_base, (ptrdiff_t[]){ 2 }, &rows, 1, 1,
				    opts),
	};

	cap(0);
	for (size_t i = 0; i < ARRAY_SIZE(plans); i++)
		EXPECT_REFUSAL(E2BIG, "PINBUF_MAX_ENGINE_STEPS",
			       error_of(pinbuf_queue_submit(queue, plans[i], NULL)));
}

TEST(too_many_slots_are_refused)
{
	cap(0);
	EXPECT_REFUSAL(EINVAL, "16777216", error_of(pinbuf_slots_new(1, MiB(16) + 1, NULL)));
}

TEST(too_many_threads_are_refused)
{
	int count;

	cap(0);
	EXPECT_REFUSAL(EINVAL, "PINBUF_MAX_THREADS", -pinbuf_set_threads(PINBUF_MAX_THREADS + 1));
	EXPECT_TRUE(!pinbuf_get_threads(&count) && !count);
}

TEST_HARNESS_MAIN
