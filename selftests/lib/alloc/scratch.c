// SPDX-License-Identifier: GPL-2.0
/* Scratch pools. */
#include "common/library.h"

#define BLOCKS 8

static const size_t sizes[BLOCKS] = { 4096, 1, 70000, 0, 300, 20000, 64, 150000 };

static struct pinbuf_scratch_stats scratch(void)
{
	struct pinbuf_scratch_stats stats = { .struct_size = sizeof(stats) };

	CHECK(!pinbuf_get_scratch_stats(&stats));
	return stats;
}

static void take_round(const void *key, char **blocks)
{
	for (int i = 0; i < BLOCKS; i++) {
		blocks[i] = filled(pinbuf_scratch_alloc_keyed(key, 0, sizes[i]), sizes[i] / 64, i);
		CHECK(is_aligned(blocks[i], sizes[i] == PAGE ? PAGE : 64));
	}
}

/* In an order that is neither that of a stack nor that of a queue. */
static void *free_round(void *round)
{
	char **blocks = round;

	for (int step = 0; step < BLOCKS; step++) {
		int i = step * 3 % BLOCKS;

		CHECK(block_at(blocks[i] + sizes[i] / 2).size == sizes[i]);
		CHECK(is_intact(blocks[i], sizes[i] / 64, i) && !pinbuf_free(blocks[i]));
	}
	return NULL;
}

static void run_rounds(const void *key, int count)
{
	char *blocks[BLOCKS];

	while (count--) {
		take_round(key, blocks);
		free_round(blocks);
	}
}

TEST(a_pool_learns_its_peak_and_then_serves_it_alone)
{
	char *blocks[BLOCKS];
	size_t demand = 0;

	for (int i = 0; i < BLOCKS; i++)
		demand += sizes[i];
	run_rounds(NULL, 20);
	take_round(NULL, blocks);
	for (int i = 1; i < BLOCKS; i++)
		EXPECT_LE((size_t)(blocks[i] - blocks[i - 1]), sizes[i - 1] + 64);
	EXPECT_EQ(PINBUF_KIND_SCRATCH, block_at(blocks[0]).kind);
	EXPECT_EQ(demand, scratch().outside_bytes);
	EXPECT_GE(scratch().pool_bytes, demand);
	EXPECT_LE(scratch().pool_bytes, demand * 5 / 4);
	EXPECT_GT(scratch().overhead_bytes, 0);
	EXPECT_EQ(BLOCKS, scratch().pending_blocks);
	EXPECT_EQ(1, scratch().grows);
	EXPECT_EQ(1, scratch().pools);
	free_round(blocks);
	EXPECT_EQ(0, scratch().pending_blocks);
}

TEST(a_pool_grows_again_for_more_bytes_or_more_blocks)
{
	void *blocks[1000];

	run_rounds(NULL, 2);
	pinbuf_free(pinbuf_scratch_alloc(0, KiB(700)));
	blocks[0] = pinbuf_scratch_alloc(0, KiB(700));
	EXPECT_EQ(PINBUF_KIND_SCRATCH, block_at(blocks[0]).kind);
	pinbuf_free(blocks[0]);
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			blocks[i] = pinbuf_scratch_alloc(0, 1);
		EXPECT_EQ(round ? PINBUF_KIND_SCRATCH : PINBUF_KIND_HEAP,
			  block_at(blocks[999]).kind);
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			ASSERT_EQ(0, pinbuf_free(blocks[i]));
	}
	EXPECT_EQ(1, scratch().pools);
}

TEST(one_lasting_block_does_not_keep_a_pool_from_learning)
{
	char *lasting = filled(pinbuf_scratch_alloc(0, 100), 100, 0);
	uint64_t outside;

	run_rounds(NULL, 100);
	outside = scratch().outside_bytes;
	run_rounds(NULL, 10);
	EXPECT_EQ(outside, scratch().outside_bytes);
	EXPECT_TRUE(is_intact(lasting, 100, 0));
}

TEST(a_sliding_window_does_not_grow_the_pool_without_end)
{
	void *window[8] = { 0 };

	for (int i = test_is_slow() ? 5000 : 100000; i; i--) {
		ASSERT_EQ(0, pinbuf_free(window[i % 8]));
		window[i % 8] = pinbuf_scratch_alloc(0, KiB(16));
	}
	EXPECT_LE(scratch().pool_bytes, MiB(1));
}

TEST(blocks_are_freed_from_other_threads)
{
	char *blocks[BLOCKS];

	for (int round = 0; round < 4; round++) {
		take_round(NULL, blocks);
		join_thread(start_thread(free_round, blocks));
	}
	EXPECT_EQ(1, scratch().grows);
	EXPECT_EQ(0, scratch().pending_blocks);
}

static void *learn_and_leave_blocks(void *blocks)
{
	run_rounds(NULL, 1);
	take_round(NULL, blocks);
	return NULL;
}

TEST(blocks_outlast_their_thread)
{
	char *blocks[BLOCKS];

	join_thread(start_thread(learn_and_leave_blocks, blocks));
	pinbuf_trim();
	free_round(blocks);
	pinbuf_trim();
	EXPECT_EQ(0, held_bytes());
}

static const char keys[2];

static void *run_keyed_rounds(void *number)
{
	run_rounds(&keys[0], 1);
	return NULL;
}

TEST(each_key_has_one_pool_that_threads_share)
{
	uint64_t outside;

	run_rounds(&keys[0], 2);
	run_rounds(&keys[1], 2);
	run_rounds(NULL, 2);
	outside = scratch().outside_bytes;
	on_threads(1, run_keyed_rounds);
	EXPECT_EQ(outside, scratch().outside_bytes);
	EXPECT_EQ(3, scratch().pools);
}

TEST(past_the_limit_blocks_come_from_the_heap)
{
	uint64_t outside;

	setenv("PINBUF_SCRATCH_LIMIT", "128k", 1);
	run_rounds(&keys[0], 3);
	run_rounds(NULL, 3);
	outside = scratch().outside_bytes;
	run_rounds(&keys[0], 1);
	EXPECT_GT(scratch().outside_bytes, outside);
	EXPECT_EQ(KiB(128), scratch().pool_bytes);

	pinbuf_set_scratch_limit(0);
	pinbuf_scratch_release();
	run_rounds(NULL, 3);
	EXPECT_EQ(0, scratch().pools);
}

TEST(scratch_works_when_the_heap_has_no_room_for_a_pool)
{
	pinbuf_set_limit(KiB(512));
	for (int i = 0; i < 10; i++) {
		void *block = pinbuf_scratch_alloc(0, KiB(512));

		ASSERT_NE(NULL, block);
		pinbuf_free(block);
	}
	EXPECT_EQ(0, stats_of(NULL).failures);
}

TEST(a_release_is_safe_while_blocks_are_pending)
{
	char *blocks[BLOCKS];

	learn_and_leave_blocks(blocks);
	pinbuf_scratch_release();
	EXPECT_EQ(BLOCKS, scratch().pending_blocks);
	run_rounds(NULL, 3);
	free_round(blocks);
	pinbuf_scratch_release();
	EXPECT_EQ(0, scratch().pools);
	EXPECT_EQ(0, scratch().pool_bytes);
	EXPECT_EQ(0, stats_of(NULL).live_blocks);
}

TEST(pool_blocks_are_checked_aligned_and_resized_like_any)
{
	char *first, *second;

	run_rounds(NULL, 2);
	first = filled(pinbuf_scratch_alloc(0, 1000), 1000, 0);
	second = pinbuf_scratch_alloc(KiB(32), 10);
	EXPECT_TRUE(is_aligned(second, KiB(32)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_scratch_alloc(3, 1)));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_scratch_alloc(0, SIZE_MAX)));
	EXPECT_EQ(-EINVAL, pinbuf_free(first + 64));
	EXPECT_EQ(first, pinbuf_realloc(first, 500));
	EXPECT_TRUE(is_intact(pinbuf_realloc(first, 5000), 500, 0));
	EXPECT_EQ(-EINVAL, pinbuf_free(first));
	EXPECT_EQ(-ENOENT, pinbuf_lookup(first, NULL));
	EXPECT_TRUE(is_aligned(pinbuf_realloc(second, 100), KiB(32)));
}

static void *run_rounds_or_release(void *number)
{
	for (int i = test_is_slow() ? 30 : 1000; i; i--) {
		run_rounds((size_t)number % 2 ? &keys[0] : NULL, 3);
		if (!number)
			pinbuf_scratch_release();
	}
	return NULL;
}

TEST(releases_race_with_threads_and_keys)
{
	on_threads(4, run_rounds_or_release);
	pinbuf_trim();
	EXPECT_EQ(0, scratch().pending_blocks);
	EXPECT_EQ(0, held_bytes());
}

TEST_HARNESS_MAIN
