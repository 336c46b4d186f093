// SPDX-License-Identifier: GPL-2.0
/*
 * Interception, seen from a program that links libpinbuf-preload and uses libpinbuf too.
 *
 * selftest: where=host,limited,guest
 */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

#include <pinbuf/pinbuf.h>
#include <pinbuf/preload.h>

#include "common/test.h"
#include "tools/preload/neighbour/neighbour.h"

#define LOW KiB(64)
#define HIGH KiB(256)

static bool is_ours(const void *ptr)
{
	return !pinbuf_lookup(ptr, NULL);
}

FIXTURE(preload){};

FIXTURE_SETUP(preload)
{
	ASSERT_EQ(0, pinbuf_preload_set_range(LOW, HIGH));
}

FIXTURE_TEARDOWN(preload)
{
}

TEST(starts_on_from_2_mib_up)
{
	uint64_t low, high;

	pinbuf_preload_get_range(&low, &high);
	EXPECT_EQ(MiB(2), low);
	EXPECT_EQ(PINBUF_UNLIMITED, high);
	EXPECT_TRUE(pinbuf_preload_get_enabled());
}

TEST_F(preload, range_includes_both_ends)
{
	EXPECT_FALSE(is_ours(malloc(LOW - 1)));
	EXPECT_TRUE(is_ours(malloc(LOW)));
	EXPECT_TRUE(is_ours(malloc(HIGH)));
	EXPECT_FALSE(is_ours(malloc(HIGH + 1)));
}

TEST_F(preload, backward_range_is_refused)
{
	uint64_t low;

	EXPECT_EQ(-EINVAL, pinbuf_preload_set_range(2, 1));
	pinbuf_preload_get_range(&low, NULL);
	EXPECT_EQ(LOW, low);
}

TEST_F(preload, blocks_have_the_guarantee)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };

	ASSERT_EQ(0, pinbuf_lookup(malloc(LOW + 1), &info));
	EXPECT_EQ(test_guarantee(), info.guarantee);
	EXPECT_EQ(LOW + 1, info.size);
}

TEST_F(preload, blocks_outlive_the_switch)
{
	void *pinned = malloc(LOW), *plain;

	EXPECT_TRUE(pinbuf_preload_set_enabled(false));
	EXPECT_FALSE(pinbuf_preload_get_enabled());
	plain = malloc(LOW);
	EXPECT_FALSE(is_ours(plain));
	free(pinned);
	EXPECT_FALSE(is_ours(pinned));
	EXPECT_FALSE(pinbuf_preload_set_enabled(true));
	free(plain);
}

TEST_F(preload, whole_family_is_covered)
{
	const size_t page = getpagesize();
	struct {
		void *ptr;
		size_t alignment;
	} blocks[] = {
		{ NULL, KiB(128) },
		{ calloc(LOW, 1), 16 },
		{ realloc(NULL, LOW), 16 },
		{ reallocarray(NULL, LOW / 8, 8), 16 },
		{ memalign(KiB(32), LOW), KiB(32) },
		{ aligned_alloc(KiB(16), LOW), KiB(16) },
		{ valloc(LOW + 1), page },
		{ pvalloc(LOW - 1), page },
	};

	ASSERT_EQ(0, posix_memalign(&blocks[0].ptr, KiB(128), LOW));
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
		EXPECT_TRUE(is_ours(blocks[i].ptr));
		EXPECT_EQ(0, (uintptr_t)blocks[i].ptr % blocks[i].alignment);
		EXPECT_LE(LOW, malloc_usable_size(blocks[i].ptr));
		free(blocks[i].ptr);
	}
}

TEST_F(preload, cxx_new_is_covered)
{
	char *plain = neighbour_new(LOW);
	void *aligned = neighbour_new_aligned(LOW, KiB(32));

	EXPECT_TRUE(is_ours(plain));
	EXPECT_TRUE(is_ours(aligned));
	EXPECT_EQ(0, (uintptr_t)aligned % KiB(32));
	neighbour_delete(plain);
	EXPECT_FALSE(is_ours(plain));
	pinbuf_preload_set_range(1, PINBUF_UNLIMITED);
	EXPECT_TRUE(neighbour_new_throws(SIZE_MAX / 4));
}

TEST_F(preload, calloc_clears_a_reused_block)
{
	static const char zeroes[LOW];

	free(memset(malloc(LOW), 0xff, LOW));
	EXPECT_EQ(0, memcmp(zeroes, calloc(1, LOW), LOW));
}

TEST_F(preload, bad_requests_fail_as_in_libc)
{
	volatile size_t huge = SIZE_MAX - 1;
	void *block = malloc(LOW), *untouched = &block;

	pinbuf_preload_set_range(1, PINBUF_UNLIMITED);
	test_fill(block, LOW, 0);
	EXPECT_EQ(NULL, malloc(huge));
	EXPECT_EQ(ENOMEM, errno);
	EXPECT_EQ(NULL, calloc(huge, 2));
	EXPECT_EQ(NULL, pvalloc(huge));
	EXPECT_EQ(NULL, reallocarray(block, huge, 2));
	EXPECT_EQ(NULL, realloc(block, huge));
	EXPECT_EQ(LOW, test_matching(block, LOW, 0));
	EXPECT_EQ(EINVAL, posix_memalign(&untouched, 24, LOW));
	EXPECT_EQ(&block, untouched);
	EXPECT_EQ(NULL, realloc(block, 0));
	EXPECT_FALSE(is_ours(block));
}

TEST_F(preload, success_leaves_errno_alone)
{
	errno = EDOM;
	free(realloc(malloc(LOW), HIGH));
	EXPECT_EQ(EDOM, errno);
}

TEST_F(preload, double_free_aborts)
{
	pid_t child = fork();

	if (!child) {
		void *block = malloc(LOW);

		free(block);
		free(block);
		_exit(0);
	}
	EXPECT_EQ(128 + SIGABRT, test_wait(child));
}

TEST_F(preload, realloc_keeps_the_bytes_across_both_edges)
{
	uint64_t state = test_seed();
	size_t size = 0;
	void *block = NULL;

	for (int round = 0; round < 300; round++) {
		size_t next = test_random_size(&state, LOW / 4, HIGH * 4);
		size_t kept = next < size ? next : size;

		block = realloc(block, next);
		ASSERT_NE(NULL, block);
		ASSERT_EQ(next >= LOW && next <= HIGH, is_ours(block));
		ASSERT_EQ(kept, test_matching(block, kept, round));
		size = next;
		test_fill(block, size, round + 1);
	}
}

TEST_F(preload, system_takes_over_at_the_limit_until_there_is_room)
{
	void *first, *second;

	pinbuf_preload_set_range(MiB(1), PINBUF_UNLIMITED);
	pinbuf_set_limit(MiB(4));
	first = malloc(MiB(3));
	second = malloc(MiB(3));
	EXPECT_TRUE(is_ours(first));
	ASSERT_NE(NULL, second);
	EXPECT_FALSE(is_ours(second));

	test_fill(first, MiB(3), 0);
	first = realloc(first, MiB(5));
	EXPECT_FALSE(is_ours(first));
	EXPECT_EQ(MiB(3), test_matching(first, MiB(3), 0));
	EXPECT_TRUE(is_ours(malloc(MiB(3))));
}

TEST_F(preload, full_heap_is_not_asked_for_every_block)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };

	pinbuf_set_limit(1);
	for (int i = 0; i < 2000; i++)
		free(malloc(LOW));
	ASSERT_EQ(0, pinbuf_get_stats(NULL, &stats));
	EXPECT_LE(1, stats.failures);
	EXPECT_GT(500, stats.failures);
}

TEST_F(preload, a_block_that_fits_does_not_bring_back_one_that_does_not)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };

	pinbuf_preload_set_range(MiB(2), PINBUF_UNLIMITED);
	pinbuf_set_limit(MiB(8));
	for (int i = 0; i < 2000; i++) {
		void *fits = malloc(MiB(4));

		ASSERT_TRUE(is_ours(fits));
		/* In turn at first, and then while the other is live. */
		if (i < 1000)
			free(fits);
		free(malloc(MiB(16)));
		if (i >= 1000)
			free(fits);
	}
	ASSERT_EQ(0, pinbuf_get_stats(NULL, &stats));
	EXPECT_LE(1, stats.failures);
	EXPECT_GT(200, stats.failures);
}

TEST_F(preload, malloc_can_be_plugged_in_behind_the_library)
{
	const struct pinbuf_allocator system = {
		.struct_size = sizeof(system),
		.malloc_fn = malloc,
		.free_fn = free,
	};
	void *block;

	ASSERT_EQ(0, pinbuf_set_allocator(PINBUF_ROLE_DEFAULT, &system));
	block = pinbuf_malloc(LOW);
	EXPECT_TRUE(pinbuf_in_heap(block));
	EXPECT_EQ(0, pinbuf_free(block));
}

static int count_region(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	free(malloc(LOW));
	*cookie = ++*(int *)context;
	return 0;
}

TEST_F(preload, hooks_see_intercepted_memory_and_may_allocate)
{
	int regions = 0;
	const struct pinbuf_hook_ops ops = {
		.struct_size = sizeof(ops),
		.attach = count_region,
		.context = &regions,
	};
	struct pinbuf_hook *hook =
		pinbuf_hook_add(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), &ops);
	uint64_t cookie = 0;

	ASSERT_NE(NULL, hook);
	EXPECT_EQ(0, pinbuf_hook_cookie(hook, malloc(LOW), &cookie, NULL));
	EXPECT_EQ(regions, cookie);
}

TEST_F(preload, library_works_while_every_size_is_intercepted)
{
	const char *path = test_file(MiB(20), 0);
	struct pinbuf_heap *heap;
	struct pinbuf *buf;

	pinbuf_set_require(PINBUF_PAGEABLE);
	pinbuf_preload_set_range(0, PINBUF_UNLIMITED);
	buf = pinbuf_load(path, 0, PINBUF_TO_END, NULL);
	ASSERT_NE(NULL, buf);
	EXPECT_EQ(MiB(20), test_matching(pinbuf_data(buf), MiB(20), 0));
	heap = pinbuf_heap_create(NULL);
	EXPECT_EQ(0, pinbuf_heap_reserve(heap, MiB(1)));
	EXPECT_NE(NULL, pinbuf_heap_alloc(heap, 0, 100));
	EXPECT_EQ(NULL, pinbuf_heap_alloc(heap, 0, SIZE_MAX));
	EXPECT_EQ(0, pinbuf_free(pinbuf_scratch_alloc(0, 100)));
	free(pinbuf_stats_json(NULL));
	EXPECT_EQ(1, pinbuf_heap_destroy(heap, NULL, NULL));
	pinbuf_unref(buf);
	EXPECT_LE(MiB(20), pinbuf_trim());
}

static void *allocate_once(void *unused)
{
	/* libc frees this text after the thread's destructors have run. */
	return strdup(strerror(-1));
}

static void *churn(void *stop)
{
	uint64_t state = 1;

	while (!atomic_load((atomic_bool *)stop)) {
		pthread_t thread;
		void *text;

		neighbour_allocate_under_lock(test_random_size(&state, 1, HIGH));
		if (!pthread_create(&thread, NULL, allocate_once, NULL) &&
		    !pthread_join(thread, &text))
			free(text);
	}
	return NULL;
}

TEST_F(preload, fork_is_safe_beside_threads_and_handlers_that_allocate)
{
	atomic_bool stop = false;
	pthread_t thread;
	char *block;

	pinbuf_preload_set_range(1, PINBUF_UNLIMITED);
	block = malloc(LOW);
	test_fill(block, LOW, 0);
	ASSERT_EQ(0, pthread_create(&thread, NULL, churn, &stop));
	for (int round = 0; round < (test_is_slow() ? 10 : 100); round++) {
		pid_t child = fork();

		if (!child) {
			bool inherited = test_matching(block, LOW, 0) == LOW;

			free(memset(block, 0, LOW));
			_exit(!inherited || !is_ours(malloc(LOW)));
		}
		ASSERT_EQ(0, test_wait(child));
	}
	stop = true;
	pthread_join(thread, NULL);
	EXPECT_EQ(LOW, test_matching(block, LOW, 0));
	EXPECT_LE(10, neighbour_forks());
}

TEST_HARNESS_MAIN
