// SPDX-License-Identifier: GPL-2.0
/* The malloc family: sizes, alignments, realloc, and every wrong free. */
#include <sched.h>

#include "common/library.h"

TEST(blocks_of_all_sizes_are_aligned_and_apart)
{
	uint64_t random = test_seed();
	size_t sizes[200];
	char *blocks[200];

	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
		sizes[i] = i % 20 ? test_random_size(&random, 1, KiB(64)) : (i / 20 + 1) * PAGE;
		blocks[i] = filled(pinbuf_malloc(sizes[i]), sizes[i], i);
		ASSERT_TRUE(is_aligned(blocks[i], sizes[i] % PAGE ? 64 : PAGE));
	}
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
		ASSERT_TRUE(is_intact(blocks[i], sizes[i], i));
		ASSERT_EQ(0, pinbuf_free(blocks[i]));
	}
}

TEST(alignments_from_1_byte_to_1_gib_work)
{
	static const size_t sizes[] = { 0, 100, 3000, 5000 };

	for (size_t alignment = 1; alignment <= GiB(1); alignment *= 2) {
		void *blocks[ARRAY_SIZE(sizes)];
		size_t count = alignment < MiB(1) ? ARRAY_SIZE(sizes) : 1;

		for (size_t i = 0; i < count; i++) {
			blocks[i] = filled(pinbuf_aligned_alloc(alignment, sizes[i]), sizes[i], 0);
			ASSERT_TRUE(is_aligned(blocks[i], alignment) && is_aligned(blocks[i], 64));
		}
		for (size_t i = 0; i < count; i++)
			ASSERT_EQ(0, pinbuf_free(blocks[i]));
	}
	/* Alignment costs addresses, not memory. */
	EXPECT_LE(stats_of(NULL).peak_held_bytes, MiB(8));
}

TEST(impossible_requests_fail_at_once)
{
	EXPECT_EQ(EINVAL, error_of(pinbuf_aligned_alloc(3, 1)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_aligned_alloc(SIZE_MAX, 1)));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_aligned_alloc(SIZE_MAX / 2 + 1, 1)));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(SIZE_MAX)));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(SIZE_MAX - PAGE + 1)));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_calloc(SIZE_MAX / 2 + 2, 2)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_heap_alloc(NULL, 0, 1)));
	EXPECT_EQ(0, stats_of(NULL).peak_held_bytes);
}

TEST(a_bad_alignment_is_refused_even_if_a_cached_block_would_fit)
{
	for (size_t size = 128; size <= KiB(128); size *= 32) {
		pinbuf_free(pinbuf_malloc(size));
		EXPECT_EQ(EINVAL, error_of(pinbuf_aligned_alloc(3, size)));
		EXPECT_EQ(EINVAL, error_of(pinbuf_aligned_alloc(96, size)));
	}
}

TEST(empty_blocks_are_distinct_and_can_be_freed)
{
	void *first = pinbuf_malloc(0), *second = pinbuf_calloc(0, 5);

	ASSERT_TRUE(first && second && first != second);
	EXPECT_EQ(0, pinbuf_free(first));
	EXPECT_EQ(0, pinbuf_free(second));
	EXPECT_EQ(0, pinbuf_free(NULL));
}

TEST(calloc_clears_used_memory)
{
	for (size_t size = 100; size <= 100000; size *= 10) {
		char *used = filled(pinbuf_malloc(size), size, 0);

		pinbuf_free(used);
		ASSERT_EQ(used, pinbuf_calloc(size / 4, 4));
		EXPECT_TRUE(is_zero(used, size));
	}
}

TEST(realloc_keeps_contents_and_alignment)
{
	static const size_t sizes[] = { 2507, 5014, 5014, 1253, 300000, 8192, 10, 0, 70 };

	for (size_t alignment = 64; alignment <= KiB(256); alignment *= 8) {
		char *block = pinbuf_aligned_alloc(alignment, 0);
		size_t old = 0;

		for (size_t i = 0; i < ARRAY_SIZE(sizes); old = sizes[i++]) {
			block = pinbuf_realloc(block, sizes[i]);
			ASSERT_TRUE(is_aligned(block, alignment));
			ASSERT_TRUE(is_intact(block, old < sizes[i] ? old : sizes[i], i));
			ASSERT_EQ(sizes[i], block_at(block).size);
			test_fill(block, sizes[i], i + 1);
		}
		pinbuf_free(block);
	}
	EXPECT_EQ(0, stats_of(NULL).live_bytes);
	EXPECT_EQ(7, pinbuf_usable_size(pinbuf_realloc(NULL, 7)));
}

TEST(realloc_stays_in_place_when_it_can_and_gives_the_tail_back)
{
	char *large = pinbuf_malloc(KiB(100));
	char *small;

	EXPECT_EQ(large, pinbuf_realloc(large, MiB(2)));
	EXPECT_EQ(large, block_at(large + MiB(2) - 1).base);
	EXPECT_EQ(large, pinbuf_realloc(large, KiB(8)));
	EXPECT_EQ(-ENOENT, pinbuf_lookup(large + KiB(8), NULL));
	small = pinbuf_malloc(70);
	EXPECT_EQ(small, pinbuf_realloc(small, 120));
	EXPECT_EQ(1, stats_of(NULL).regions);
}

TEST(a_block_that_outgrows_its_place_moves_and_spares_its_neighbours)
{
	for (size_t size = 64; size <= KiB(64); size *= 4) {
		char *before = filled(pinbuf_malloc(size), size, 0), *block = pinbuf_malloc(size);
		char *after = filled(pinbuf_malloc(size), size, 1);

		EXPECT_NE(block, filled(pinbuf_realloc(block, size + 1), size + 1, 2));
		EXPECT_TRUE(is_intact(before, size, 0) && is_intact(after, size, 1));
	}
}

TEST(a_failed_realloc_leaves_the_block_as_it_was)
{
	pinbuf_set_limit(KiB(512));
	for (size_t size = 100; size <= 100000; size *= 1000) {
		char *block = filled(pinbuf_malloc(size), size, 0);

		EXPECT_EQ(ENOMEM, error_of(pinbuf_realloc(block, MiB(1))));
		EXPECT_EQ(ENOMEM, error_of(pinbuf_realloc(block, SIZE_MAX)));
		EXPECT_EQ(size, block_at(block).size);
		EXPECT_TRUE(is_intact(block, size, 0));
		EXPECT_EQ(0, pinbuf_free(block));
	}
}

TEST(a_block_lies_in_one_region_even_after_realloc)
{
	char *first = pinbuf_malloc(MiB(2)), *second = pinbuf_malloc(MiB(2));
	char *lower = first < second ? first : second;
	struct pinbuf_region_info region;

	pinbuf_free(first < second ? second : first);
	lower = pinbuf_realloc(lower, MiB(3));
	region = region_at(lower);
	ASSERT_NE(NULL, region.base);
	EXPECT_EQ(region.base, region_at(lower + MiB(3) - 1).base);
}

static void *check_refused(void *ptr)
{
	CHECK(pinbuf_free(ptr) == -EINVAL && errno == EINVAL);
	CHECK(error_of(pinbuf_realloc(ptr, 10)) == EINVAL);
	CHECK(!pinbuf_usable_size(ptr));
	return NULL;
}

static void check_refused_anywhere(void *ptr)
{
	join_thread(start_thread(check_refused, ptr));
	check_refused(ptr);
}

TEST(wrong_frees_are_refused_and_harm_nothing)
{
	static const size_t sizes[] = { 100, 3000, 20000, MiB(3) };
	char *system = calloc(1, 100);

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		char *block = pinbuf_malloc(sizes[i]);
		char *first, *second;

		check_refused(block + 1);
		check_refused(block + sizes[i] / 2 / PAGE * PAGE + (sizes[i] < 2 * PAGE) * 64);
		check_refused_anywhere(block + 64);
		EXPECT_TRUE(error_says("points into"));
		ASSERT_EQ(0, pinbuf_free(block));
		check_refused_anywhere(block);
		EXPECT_TRUE(error_says("already free"));

		first = pinbuf_malloc(sizes[i]);
		second = pinbuf_malloc(sizes[i]);
		EXPECT_NE(first, second);
		EXPECT_EQ(0, pinbuf_free(first) | pinbuf_free(second));
		pinbuf_trim();
		check_refused(first);
	}
	check_refused_anywhere(system);
	check_refused_anywhere(&system);
	check_refused((void *)UINTPTR_MAX);
	EXPECT_EQ(0, held_bytes());
	free(system);
}

TEST(no_address_but_a_live_blocks_start_can_be_freed)
{
	uint64_t random = test_seed();
	struct pinbuf_region_info region;
	size_t freed = 0;

	pinbuf_set_limit(KiB(256));
	region = region_at(pinbuf_malloc(1));
	for (int i = 0; i < 200; i++)
		pinbuf_malloc(test_random_size(&random, 1, 20000));
	freed = stats_of(NULL).live_blocks;
	for (char *at = region.base; at < (char *)region.base + region.size; at += 64) {
		bool is_start = block_at(at).base == at;

		ASSERT_EQ(is_start ? 0 : -EINVAL, pinbuf_free(at));
		freed -= is_start;
	}
	EXPECT_EQ(0, freed);
}

#define CONTESTED 64

static void *contested[CONTESTED];
static atomic_int arrivals, successes;

/* A barrier that lets two threads go within a few cycles of each other. */
static void meet(int *meetings)
{
	*meetings += 2;
	arrivals++;
	for (int spins = 0; arrivals < *meetings; spins++)
		if (spins > 1000)
			sched_yield();
}

static void *free_each(void *number)
{
	int meetings = 0;

	for (int round = test_is_slow() ? 10 : 100; round; round--) {
		for (int i = 0; !number && i < CONTESTED; i++)
			contested[i] = i % 4 ? pinbuf_malloc(i % 2 ? 100 : 9000) :
					       pinbuf_scratch_alloc(0, 100);
		meet(&meetings);
		/* From opposite ends, so that they cross on some block. */
		for (int i = 0; i < CONTESTED; i++)
			successes += !pinbuf_free(
				contested[number && round % 2 ? CONTESTED - 1 - i : i]);
		meet(&meetings);
		CHECK(number || atomic_exchange(&successes, 0) == CONTESTED);
	}
	return NULL;
}

TEST(of_two_simultaneous_frees_exactly_one_succeeds)
{
	on_threads(2, free_each);
	pinbuf_trim();
	EXPECT_EQ(0, held_bytes());
}

TEST(a_stray_write_over_a_whole_region_harms_no_metadata)
{
	void *blocks[] = { pinbuf_malloc(100), pinbuf_malloc(100), pinbuf_malloc(50000) };
	struct pinbuf_region_info region = region_at(blocks[0]);

	NEED_NO_SANITIZER();
	pinbuf_free(blocks[1]);
	memset(region.base, 0xff, region.size);
	EXPECT_EQ(blocks[1], pinbuf_malloc(100));
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		EXPECT_EQ(0, pinbuf_free(blocks[i]));
	EXPECT_EQ(region.size, pinbuf_trim());
}

TEST_HARNESS_MAIN
