// SPDX-License-Identifier: GPL-2.0
/* Holds, which put off the reuse of a block. */
#include "common/library.h"
#include "registry/hold.h"

static struct pb_hold *hold(const void *ptr)
{
	struct pb_hold *taken;
	size_t size;
	void *base;

	CHECK(!pb_hold_take(ptr, &taken, &base, &size));
	CHECK(!taken || (base == block_at(ptr).base && size == block_at(ptr).size));
	return taken;
}

static void check_held_until_the_last_put(void *(*allocate)(size_t, size_t), size_t size)
{
	char *block = filled(allocate(0, size), size, 0);
	struct pb_hold *first = hold(block), *second = hold(block + size - 1);
	void *other;

	CHECK(first && second && !pinbuf_free(block));
	CHECK(pinbuf_free(block) == -EINVAL && pinbuf_lookup(block, NULL) == -ENOENT);
	CHECK(!hold(block));
	pb_hold_put(first);
	other = filled(allocate(0, size), size, 1);
	CHECK(!pinbuf_free(other));
	pinbuf_trim();
	CHECK(is_intact(block, size, 0));
	pb_hold_put(second);
	pinbuf_trim();
	CHECK(!held_bytes());
}

TEST(a_freed_block_keeps_its_bytes_until_the_last_hold_ends)
{
	check_held_until_the_last_put(pinbuf_aligned_alloc, 100);
	check_held_until_the_last_put(pinbuf_aligned_alloc, 100000);
	check_held_until_the_last_put(pinbuf_scratch_alloc, 100);
	/* Now from a pool. */
	pinbuf_free(pinbuf_scratch_alloc(0, 1000));
	check_held_until_the_last_put(pinbuf_scratch_alloc, 100);
	pinbuf_set_allocator(PINBUF_ROLE_DEFAULT,
			     OPTS(pinbuf_allocator, .malloc_fn = malloc, .free_fn = free));
	check_held_until_the_last_put(pinbuf_aligned_alloc, 100);
}

TEST(realloc_leaves_the_held_bytes_where_they_are)
{
	char *block = filled(pinbuf_malloc(100000), 100000, 0);
	struct pb_hold *held = hold(block);
	char *shrunk = pinbuf_realloc(block, 5000);

	EXPECT_TRUE(is_intact(shrunk, 5000, 0));
	filled(pinbuf_malloc(90000), 90000, 1);
	EXPECT_TRUE(is_intact(block, 100000, 0));
	pb_hold_put(held);
	EXPECT_EQ(2, stats_of(NULL).live_blocks);
}

TEST(a_hold_keeps_a_buffer_and_takes_nothing_foreign)
{
	struct pinbuf *buf = pinbuf_new_region(100, NULL);
	struct pb_hold *held = hold(pinbuf_data(buf));

	EXPECT_EQ(NULL, hold(&buf));
	pb_hold_put(NULL);
	pinbuf_unref(buf);
	EXPECT_EQ(PAGE, held_bytes());
	pb_hold_put(held);
	EXPECT_EQ(0, held_bytes());
}

TEST(a_held_block_outlasts_its_heap)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(NULL);
	char *block = filled(pinbuf_heap_alloc(heap, 0, 100), 100, 0);
	struct pb_hold *held = hold(block);

	EXPECT_EQ(1, pinbuf_heap_destroy(heap, NULL, NULL));
	EXPECT_TRUE(is_intact(block, 100, 0));
	pb_hold_put(held);
	EXPECT_EQ(0, held_bytes());
}

TEST(a_fence_keeps_every_block_around_an_address)
{
	char *block = filled(pinbuf_malloc(KiB(64)), KiB(64), 0);
	struct pinbuf *wrapper = pinbuf_wrap(block + 4096, 4096, NULL, NULL);
	struct pinbuf_fence *fence = pinbuf_fence_new();

	ASSERT_EQ(0, pinbuf_fence_keep_block(fence, block + 4096));
	pinbuf_unref(wrapper);
	ASSERT_EQ(0, pinbuf_free(block));
	EXPECT_NE(block, pinbuf_malloc(KiB(64)));
	pinbuf_fence_signal(fence, 0);
	/* Other free blocks of that size may come first. */
	for (int tries = 0; pinbuf_malloc(KiB(64)) != block; tries++)
		CHECK(tries < 64);
	EXPECT_EQ(PINBUF_KIND_HEAP, block_at(block + 4096).kind);
	pinbuf_fence_unref(fence);
}

TEST(a_queued_copy_keeps_each_block_under_a_wrapper)
{
	char *first = pinbuf_malloc(KiB(64)), *second = pinbuf_malloc(KiB(64));
	struct pinbuf *wrapper = pinbuf_wrap(second - 100, 200, NULL, NULL);
	struct pinbuf *source = pinbuf_new(200, NULL);
	struct pinbuf_queue *queue = pinbuf_queue_create(NULL);
	struct pinbuf_plan *nothing = pinbuf_plan_new(NULL, 0, NULL, 0, 0, NULL);
	struct pinbuf_fence *gate = pinbuf_fence_new();

	ASSERT_EQ(first + KiB(64), second);
	pinbuf_fence_unref(
		pinbuf_queue_submit(queue, nothing, OPTS(pinbuf_submit_opts, .after = gate)));
	pinbuf_fence_unref(pinbuf_queue_copy(queue, wrapper, source));
	pinbuf_unref(wrapper);
	ASSERT_EQ(0, pinbuf_free(first) | pinbuf_free(second));
	EXPECT_EQ(3, stats_of(NULL).live_blocks);

	pinbuf_fence_signal(gate, 0);
	pinbuf_queue_destroy(queue);
	EXPECT_EQ(1, stats_of(NULL).live_blocks);
	pinbuf_fence_unref(gate);
	pinbuf_plan_unref(nothing);
}

static _Atomic(char *) newest;
static atomic_bool finished;

static void *hold_the_newest(void *unused)
{
	while (!finished) {
		struct pb_hold *held;
		size_t size;
		void *base;

		CHECK(!pb_hold_take(newest, &held, &base, &size));
		pb_hold_put(held);
	}
	return NULL;
}

TEST(holds_race_with_frees_and_lose_no_block)
{
	pthread_t holder = start_thread(hold_the_newest, NULL);

	for (int i = test_is_slow() ? 5000 : 200000; i; i--) {
		newest = pinbuf_malloc(i % 2 ? 100 : 10000);
		ASSERT_EQ(0, pinbuf_free(newest));
	}
	finished = true;
	join_thread(holder);
	pinbuf_trim();
	EXPECT_EQ(0, stats_of(NULL).live_blocks);
	EXPECT_EQ(0, held_bytes());
}

TEST_HARNESS_MAIN
