// SPDX-License-Identifier: GPL-2.0
/* Pinned memory follows live memory, in the patterns of ordinary programs. */
/* selftest: where=host,guest */
#include <semaphore.h>

#include "common/library.h"

#define STEP KiB(64)

/* A guest takes a sixteenth of each size. */
static size_t scaled(size_t size)
{
	return test_is_slow() ? size / 16 : size;
}

/* Returns the bytes that were copied. If @crowded, another block is taken after each step. */
static size_t append(char *block, size_t final, bool crowded)
{
	size_t copied = 0;

	filled(block, STEP, 0);
	for (size_t size = STEP; size < final; size += STEP) {
		char *grown = pinbuf_realloc(block, size + STEP);

		CHECK(grown && pinbuf_usable_size(grown) == size + STEP);
		CHECK(!crowded || pinbuf_malloc(KiB(8)));
		copied += grown == block ? 0 : size;
		block = grown;
	}
	CHECK(is_intact(block, STEP, 0) && !pinbuf_free(block));
	return copied;
}

TEST(a_block_that_grows_in_steps_is_copied_only_a_few_times)
{
	size_t final = scaled(MiB(128));

	EXPECT_LE(append(pinbuf_malloc(STEP), final, false), 3 * final);
	EXPECT_LE(stats_of(NULL).peak_held_bytes, 3 * final + MiB(4));

	final /= 4;
	EXPECT_LE(append(pinbuf_malloc(STEP), final, true), 8 * final);
	pinbuf_free(pinbuf_scratch_alloc(0, final));
	EXPECT_LE(append(pinbuf_scratch_alloc(0, STEP), final, false), 8 * final);
	pinbuf_set_allocator(PINBUF_ROLE_DEFAULT,
			     OPTS(pinbuf_allocator, .malloc_fn = malloc, .free_fn = free));
	EXPECT_LE(append(pinbuf_malloc(STEP), final, false), 8 * final);
}

TEST(headroom_is_given_up_before_anything_is_refused)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .limit = MiB(2)));
	char *block = filled(pinbuf_heap_alloc(heap, 0, KiB(512)), KiB(512), 0);

	ASSERT_NE(NULL, pinbuf_heap_alloc(heap, 0, KiB(64)));
	block = pinbuf_realloc(block, KiB(576));
	EXPECT_NE(NULL, pinbuf_heap_alloc(heap, 0, MiB(2) - KiB(2 * 576)));
	EXPECT_TRUE(is_intact(block, KiB(512), 0));
}

TEST(what_is_left_of_large_blocks_does_not_keep_their_regions)
{
	static const size_t sizes[][2] = { { MiB(16), 10000 },
					   { MiB(2), 100 },
					   { MiB(4), KiB(64) } };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct pinbuf_heap *heap = pinbuf_heap_create(NULL);

		for (size_t round = 0; round < scaled(200); round++) {
			char *block = filled(pinbuf_heap_alloc(heap, 0, sizes[i][0]), 100, round);

			ASSERT_TRUE(is_intact(pinbuf_realloc(block, sizes[i][1]), 100, round));
		}
		EXPECT_LE(stats_of(heap).peak_held_bytes,
			  stats_of(heap).live_bytes * 5 / 4 + 2 * sizes[i][0]);
		pinbuf_heap_destroy(heap, NULL, NULL);
	}
}

static atomic_int attached;

/* Given a context it dawdles, so that every thread finds the heap full meanwhile. */
static int attach(void *dawdle, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	attached++;
	return dawdle ? usleep(100000) : 0;
}

static void *take_block(void *size)
{
	return pinbuf_malloc((size_t)size);
}

static void race_for(size_t size)
{
	struct pinbuf_hook *hook =
		pinbuf_hook_add(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE),
				OPTS(pinbuf_hook_ops, .attach = attach, .context = &size));
	pthread_t threads[64];
	size_t count = scaled(ARRAY_SIZE(threads));

	for (size_t i = 0; i < count; i++)
		threads[i] = start_thread(take_block, (void *)size);
	for (size_t i = 0; i < count; i++)
		CHECK(join_thread(threads[i]));
	pinbuf_hook_remove(hook);
}

TEST(threads_that_race_for_large_blocks_take_one_step_between_them)
{
	ASSERT_NE(NULL, pinbuf_malloc(scaled(GiB(1))));
	race_for(MiB(2));
	EXPECT_LE(stats_of(NULL).peak_held_bytes, stats_of(NULL).live_bytes * 21 / 20);
}

TEST(threads_that_race_for_small_blocks_share_one_region)
{
	race_for(KiB(16));
	/* A thread stops waiting after a second, which a busy machine can take. */
	EXPECT_LE(stats_of(NULL).peak_held_bytes, MiB(16));
}

static sem_t worked;

static void *work_and_idle(void *unused)
{
	void *blocks[32];

	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = pinbuf_malloc(64 << i % 11);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		pinbuf_free(blocks[i]);
	CHECK(pinbuf_malloc(KiB(16)) && !sem_post(&worked));
	pause();
	return NULL;
}

TEST(idle_threads_give_their_caches_back)
{
	sem_init(&worked, 0, 0);
	for (size_t i = 0; i < scaled(400); i++) {
		start_thread(work_and_idle, NULL);
		sem_wait(&worked);
	}
	EXPECT_LE(held_bytes(), 2 * stats_of(NULL).live_bytes + MiB(4));
}

/* Churns 20 blocks of a @least size or more, and frees them. Returns how many regions were made. */
static size_t run_round(size_t least, size_t most)
{
	void *blocks[20] = { NULL };
	uint64_t state = 1;

	attached = 0;
	for (size_t i = 0; i < 100 * ARRAY_SIZE(blocks); i++) {
		pinbuf_free(blocks[i % ARRAY_SIZE(blocks)]);
		blocks[i % ARRAY_SIZE(blocks)] =
			pinbuf_malloc(test_random_size(&state, least, most));
	}
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		CHECK(blocks[i] && !pinbuf_free(blocks[i]));
	return attached;
}

TEST(a_heap_within_its_idle_limit_settles_after_one_round)
{
	size_t made[2] = { 0 };

	pinbuf_hook_add(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE),
			OPTS(pinbuf_hook_ops, .attach = attach));
	for (int round = 0; round < 6; round++)
		made[round > 0] += run_round(MiB(1) + 1, MiB(2) + scaled(MiB(14)));
	/* Later rounds lie otherwise in the regions, so a block may still find no fit. */
	EXPECT_LE(made[1], made[0] / 4);
}

TEST(a_heap_past_it_settles_once_it_has_regrown_and_a_trim_makes_it_forget)
{
	pinbuf_hook_add(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE),
			OPTS(pinbuf_hook_ops, .attach = attach));
	for (int round = 0; round < 6; round++) {
		bool settled = !run_round(scaled(MiB(16)), scaled(MiB(16)));

		/* It takes the second round to show that what went for the idle limit is needed. */
		EXPECT_TRUE(round < 2 || round == 5 || settled);
		EXPECT_TRUE(round % 5 || held_bytes() <= MiB(256));
		if (round == 4)
			pinbuf_trim();
	}
}

TEST(growth_replaces_no_more_idle_memory_than_it_adds)
{
	void *blocks[16];

	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = pinbuf_malloc(MiB(2));
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		pinbuf_free(blocks[i]);
	ASSERT_NE(NULL, pinbuf_malloc(MiB(3)));
	EXPECT_EQ(MiB(32), held_bytes());
	EXPECT_EQ(MiB(32), stats_of(NULL).peak_held_bytes);
}

TEST(a_heap_at_its_own_limit_leaves_the_others_alone)
{
	struct pinbuf_heap *full = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .limit = MiB(4)));
	struct pinbuf_heap *other = pinbuf_heap_create(NULL);

	pinbuf_hook_add(other, OPTS(pinbuf_hook_ops, .attach = attach));
	pinbuf_set_limit(GiB(1));
	ASSERT_NE(NULL, pinbuf_heap_alloc(full, 0, MiB(4)));
	for (int i = 0; i < 200; i++) {
		ASSERT_EQ(0, pinbuf_free(pinbuf_heap_alloc(other, 0, scaled(MiB(64)))));
		ASSERT_EQ(ENOMEM, error_of(pinbuf_heap_alloc(full, 0, i % 2 ? 100 : MiB(8))));
		ASSERT_EQ(-ENOMEM, pinbuf_heap_reserve(full, MiB(1)));
		ASSERT_EQ(ENOMEM,
			  error_of(pinbuf_new_region(1, OPTS(pinbuf_region_opts, .heap = full))));
		/* Nor is anything given up for a block that could never fit. */
		ASSERT_EQ(ENOMEM, error_of(pinbuf_malloc(GiB(2))));
	}
	EXPECT_EQ(1, attached + 0);
}

/* As in a model: each layer has some large tensors, each followed by a small one. */
static size_t tensor_size(size_t index, uint64_t *random)
{
	return index % 2 ? test_random_size(random, 100, KiB(64)) :
			   scaled(MiB(16) + test_random_below(random, MiB(16)));
}

TEST(dropping_a_model_leaves_no_more_than_the_idle_limit)
{
	uint64_t random = test_seed();
	struct pinbuf *tensors[84];

	if (test_is_slow())
		pinbuf_set_idle_limit(scaled(MiB(256)));
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
		tensors[i] = pinbuf_new(tensor_size(i, &random), NULL);
		ASSERT_NE(NULL, tensors[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++)
		pinbuf_unref(tensors[i]);
	EXPECT_LE(held_bytes(), scaled(MiB(256)));
}

TEST(nor_does_dropping_one_that_was_loaded_as_ranges)
{
	struct pinbuf_file_range ranges[84];
	struct pinbuf *tensors[ARRAY_SIZE(ranges)];
	uint64_t random = test_seed(), end = 0;
	int fd = memfd_create("model", MFD_CLOEXEC);

	if (test_is_slow())
		pinbuf_set_idle_limit(scaled(MiB(256)));
	for (size_t i = 0; i < ARRAY_SIZE(ranges); end += ranges[i++].size)
		ranges[i] = (struct pinbuf_file_range){ end, tensor_size(i, &random) };
	ASSERT_EQ(0, ftruncate(fd, (off_t)end));
	ASSERT_EQ(0, pinbuf_load_ranges_fd(fd, ranges, ARRAY_SIZE(ranges), tensors, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++)
		pinbuf_unref(tensors[i]);
	EXPECT_LE(held_bytes(), scaled(MiB(256)));
}

TEST(cached_blocks_do_not_keep_the_regions_of_a_heap_that_empties)
{
	static void *blocks[2000];
	uint64_t random = test_seed();
	size_t count = scaled(ARRAY_SIZE(blocks));

	pinbuf_set_idle_limit(MiB(2));
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < count; i++)
			blocks[i] = pinbuf_malloc(test_random_size(&random, 64, KiB(512)));
		for (size_t left = count; left; left--) {
			void **victim = &blocks[test_random_below(&random, left)];

			ASSERT_EQ(0, pinbuf_free(*victim));
			*victim = blocks[left - 1];
		}
		EXPECT_LE(held_bytes(), MiB(4));
	}
}

TEST_HARNESS_MAIN
