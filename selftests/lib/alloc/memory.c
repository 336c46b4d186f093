// SPDX-License-Identifier: GPL-2.0
/* How much a heap holds: rounding, limits, trimming and the bound on idle memory. */
#include "common/library.h"

TEST(one_byte_more_costs_a_page_and_never_a_doubling)
{
	size_t size = test_is_slow() ? MiB(8) : MiB(64);
	char *exact = pinbuf_malloc(size);
	uint64_t held = held_bytes();
	char *longer;

	EXPECT_EQ(size, held);
	pinbuf_free(exact);
	pinbuf_trim();
	longer = pinbuf_malloc(size + 1);
	EXPECT_LE(held_bytes(), held + MiB(2));
	/* All that follows its last page is still to be had. */
	EXPECT_EQ(longer + size + 4096, pinbuf_aligned_alloc(64, held_bytes() - size - 4096));
}

TEST(with_changing_sizes_the_total_levels_off_and_returns_to_its_start)
{
	size_t total = test_is_slow() ? MiB(4) : MiB(32);
	uint64_t random = test_seed();
	static void *blocks[MiB(32) / KiB(1)];

	for (int round = 0; round < 24; round++) {
		size_t typical = test_random_size(&random, KiB(1), total / 8);
		size_t count = 0;

		for (size_t live = 0; live < total; count++) {
			blocks[count] =
				pinbuf_malloc(typical + test_random_below(&random, typical));
			ASSERT_NE(NULL, blocks[count]);
			live += pinbuf_usable_size(blocks[count]);
		}
		while (count)
			pinbuf_free(blocks[--count]);
		ASSERT_LE(held_bytes(), 2 * total + MiB(2));
	}
	pinbuf_trim();
	EXPECT_EQ(0, held_bytes());
}

TEST(trim_gives_the_kernel_what_it_says_and_spares_live_blocks)
{
	uint64_t before = kernel_bytes();
	char *kept = filled(pinbuf_malloc(100), 100, 0);

	pinbuf_free(pinbuf_malloc(MiB(2)));
	pinbuf_unref(pinbuf_new(100, NULL));
	EXPECT_EQ(before + MiB(6), kernel_bytes());
	EXPECT_EQ(MiB(4), pinbuf_trim());
	EXPECT_EQ(0, pinbuf_trim());
	EXPECT_TRUE(is_intact(kept, 100, 0));
	pinbuf_free(kept);
	EXPECT_EQ(MiB(2), pinbuf_trim());
	EXPECT_EQ(before, kernel_bytes());
}

static pthread_barrier_t barrier;

static void *fill_cache_and_wait(void *unused)
{
	pinbuf_free(pinbuf_malloc(100));
	pinbuf_free(pinbuf_malloc(50000));
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	return NULL;
}

TEST(one_block_of_the_whole_limit_follows_many_small_ones)
{
	static void *blocks[MiB(3) / 1000];
	size_t count = 0;
	pthread_t sleeper;

	setenv("PINBUF_LIMIT", "3m", 1);
	pthread_barrier_init(&barrier, NULL, 2);
	sleeper = start_thread(fill_cache_and_wait, NULL);
	pthread_barrier_wait(&barrier);
	for (blocks[0] = pinbuf_malloc(1000); blocks[count];)
		blocks[++count] = pinbuf_malloc(1000);
	EXPECT_EQ(ENOMEM, errno);
	EXPECT_TRUE(error_says("PINBUF_LIMIT") && error_says("3145728"));
	EXPECT_GE(count, MiB(3) / 1024 * 95 / 100);
	while (count)
		pinbuf_free(blocks[--count]);
	EXPECT_EQ(0, error_of(pinbuf_malloc(MiB(3))));
	EXPECT_EQ(MiB(3), stats_of(NULL).peak_held_bytes);
	pthread_barrier_wait(&barrier);
	join_thread(sleeper);
}

TEST(one_heaps_idle_memory_makes_way_for_another)
{
	pinbuf_set_limit(MiB(1));
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, pinbuf_free(pinbuf_scratch_alloc(0, KiB(600))));
	for (int i = 0; i < 2; i++) {
		struct pinbuf *buf = i ? pinbuf_new_region(MiB(1), NULL) : pinbuf_new(MiB(1), NULL);

		ASSERT_NE(NULL, buf);
		EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(1)));
		pinbuf_unref(buf);
	}
}

static void *allocate_until_refused(void *number)
{
	while (pinbuf_malloc(KiB(200)))
		;
	CHECK(errno == ENOMEM);
	return NULL;
}

TEST(threads_that_grow_together_stay_under_the_limit)
{
	pinbuf_set_limit(MiB(5));
	on_threads(4, allocate_until_refused);
	EXPECT_EQ(MiB(5), stats_of(NULL).peak_held_bytes);
	EXPECT_GE(stats_of(NULL).live_bytes, MiB(5) * 9 / 10);
}

static void *fill_cache(void *number)
{
	pinbuf_free(pinbuf_malloc(100));
	pinbuf_free(pinbuf_malloc(50000));
	pinbuf_free(pinbuf_scratch_alloc(0, 100));
	pinbuf_free(pinbuf_scratch_alloc(0, 100));
	return NULL;
}

TEST(a_thread_returns_its_cache_and_pool_when_it_ends)
{
	on_threads(4, fill_cache);
	EXPECT_GT(held_bytes(), 0);
	EXPECT_EQ(held_bytes(), stats_of(NULL).idle_bytes);
}

static void use_in_destructor(void *block)
{
	CHECK(!pinbuf_free(block));
	fill_cache(NULL);
}

static void *leave_block_to_destructor(void *number)
{
	void *block = pinbuf_malloc(100);
	pthread_key_t key;

	/* Made after the library's own key, so its destructor runs later. */
	pthread_key_create(&key, use_in_destructor);
	pthread_setspecific(key, block);
	return NULL;
}

TEST(a_thread_may_allocate_after_its_cache_has_gone)
{
	on_threads(1, leave_block_to_destructor);
	EXPECT_EQ(0, stats_of(NULL).live_blocks);
	EXPECT_EQ(held_bytes(), stats_of(NULL).idle_bytes);
}

static uint64_t held_after_freeing_three(struct pinbuf_heap *heap)
{
	void *blocks[3];

	for (int i = 0; i < 3; i++)
		blocks[i] = pinbuf_heap_alloc(heap, 0, MiB(2));
	for (int i = 0; i < 3; i++)
		CHECK(blocks[i] && !pinbuf_free(blocks[i]));
	return stats_of(heap).held_bytes;
}

TEST(idle_memory_is_bounded_by_the_setting_or_the_heap)
{
	struct pinbuf_heap *heap = pinbuf_default_heap(PINBUF_MEMORY_PRIVATE);

	EXPECT_EQ(MiB(6), held_after_freeing_three(heap));
	pinbuf_set_idle_limit(MiB(3));
	EXPECT_EQ(MiB(2), held_after_freeing_three(heap));
	pinbuf_set_idle_limit(0);
	EXPECT_EQ(0, held_after_freeing_three(heap));
	heap = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .idle_limit = MiB(4)));
	EXPECT_EQ(MiB(4), held_after_freeing_three(heap));
}

TEST(a_limit_of_0_is_the_default_in_options_and_no_bytes_in_a_call)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .limit = 0));

	pinbuf_set_limit(0);
	EXPECT_TRUE(!pinbuf_heap_alloc(heap, 0, 1) && errno == ENOMEM);
	pinbuf_set_limit(PINBUF_UNLIMITED);
	EXPECT_NE(NULL, pinbuf_heap_alloc(heap, 0, 1));
}

TEST_HARNESS_MAIN
