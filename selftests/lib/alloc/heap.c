// SPDX-License-Identifier: GPL-2.0
/* Heaps as objects, and memory that is reserved ahead. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "common/library.h"

#define NEW_HEAP(...) pinbuf_heap_create(OPTS(pinbuf_heap_opts, __VA_ARGS__))

TEST(a_heap_has_its_own_kind_and_keeps_its_blocks)
{
	struct pinbuf_heap *heap = NEW_HEAP(.memory = PINBUF_MEMORY_SHARED);
	char *block;

	EXPECT_EQ(0, held_bytes());
	block = pinbuf_realloc(pinbuf_heap_alloc(heap, 0, 100), 100000);
	EXPECT_EQ(heap, block_at(block).heap);
	EXPECT_EQ(PINBUF_MEMORY_SHARED, region_at(block).memory);
	pinbuf_free(block);
	block = pinbuf_heap_alloc(pinbuf_heap_create(NULL), 0, 100000);
	EXPECT_EQ(PINBUF_MEMORY_PRIVATE, region_at(block).memory);
}

TEST(a_heap_stops_at_its_limit_and_names_it)
{
	struct pinbuf_heap *heap = NEW_HEAP(.limit = KiB(512));

	EXPECT_EQ(0, error_of(pinbuf_heap_alloc(heap, 0, KiB(256))));
	EXPECT_EQ(0, error_of(pinbuf_heap_alloc(heap, 0, KiB(256))));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_heap_alloc(heap, 0, 1)));
	EXPECT_TRUE(error_says("the heap's limit") && error_says("524288"));
	EXPECT_EQ(0, error_of(pinbuf_malloc(1)));
}

TEST(no_region_exceeds_the_largest)
{
	struct pinbuf_heap *heap = NEW_HEAP(.max_region = KiB(256));
	void *block = NULL;

	for (int i = 0; i < 4; i++) {
		block = pinbuf_heap_alloc(heap, 0, KiB(256) >> i);
		EXPECT_EQ(KiB(256), region_at(block).size);
	}
	EXPECT_EQ(ENOMEM, error_of(pinbuf_heap_alloc(heap, 0, KiB(256) + 1)));
	EXPECT_TRUE(error_says("max_region"));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_realloc(block, KiB(256) + 1)));
}

TEST(a_heap_of_one_page_serves_any_block_that_fits)
{
	struct pinbuf_heap *heaps[] = { NEW_HEAP(.limit = PAGE), NEW_HEAP(.max_region = PAGE) };

	for (size_t i = 0; i < ARRAY_SIZE(heaps); i++) {
		for (size_t size = 1; size <= 4096; size *= 8) {
			char *block = pinbuf_heap_alloc(heaps[i], 0, size);

			ASSERT_EQ(size, block_at(block).size);
			ASSERT_EQ(0, pinbuf_free(block));
		}
		EXPECT_EQ(0, stats_of(heaps[i]).failures);
	}
}

TEST(bad_options_are_refused)
{
	EXPECT_EQ(EINVAL, error_of(NEW_HEAP(.memory = 7)));
	EXPECT_EQ(EINVAL, error_of(NEW_HEAP(.flags = 1U << 31)));
	EXPECT_EQ(EINVAL, error_of(NEW_HEAP(.max_region = 1)));
	EXPECT_EQ(EINVAL, error_of(NEW_HEAP(.memory = PINBUF_MEMORY_SHARED,
					    .flags = PINBUF_REGION_SHAREABLE)));
}

static int add_size(const struct pinbuf_info *info, void *sum)
{
	*(size_t *)sum += info->size;
	return 0;
}

TEST(destroying_a_heap_reports_and_frees_its_blocks_alone)
{
	struct pinbuf_heap *heap = NEW_HEAP(.limit = MiB(1));
	void *other = pinbuf_malloc(5), *block = pinbuf_heap_alloc(heap, 0, 1);
	size_t sum = 0;

	pinbuf_heap_alloc(heap, 0, 20);
	pinbuf_heap_alloc(heap, 0, 30000);
	pinbuf_free(pinbuf_heap_alloc(heap, 0, 400));
	EXPECT_EQ(3, pinbuf_heap_destroy(heap, add_size, &sum));
	EXPECT_EQ(30021, sum);
	EXPECT_EQ(-EINVAL, pinbuf_free(block));
	EXPECT_EQ(MiB(2), held_bytes());

	EXPECT_EQ(0, pinbuf_heap_destroy(NULL, NULL, NULL));
	EXPECT_EQ(0, pinbuf_heap_destroy(block_at(other).heap, NULL, NULL));
	EXPECT_EQ(0, pinbuf_free(other));
}

TEST(buffers_outlast_their_heap)
{
	struct pinbuf_heap *heap = NEW_HEAP(.max_region = KiB(64));
	struct pinbuf *bufs[] = { pinbuf_new(100, OPTS(pinbuf_opts, .heap = heap)),
				  pinbuf_new_region(100, OPTS(pinbuf_region_opts, .heap = heap)) };

	for (int i = 0; i < 2; i++)
		filled(pinbuf_data(bufs[i]), 100, i);
	EXPECT_EQ(2, pinbuf_heap_destroy(heap, NULL, NULL));
	EXPECT_NE(heap, pinbuf_heap_create(NULL));
	for (int i = 0; i < 2; i++) {
		EXPECT_TRUE(is_intact(pinbuf_data(bufs[i]), 100, i));
		pinbuf_unref(bufs[i]);
	}
	EXPECT_EQ(0, held_bytes());
}

static void *use_heaps_of_its_own(void *number)
{
	for (int i = test_is_slow() ? 10 : 200; i; i--) {
		struct pinbuf_heap *heap = NEW_HEAP(.limit = KiB(64));

		CHECK(!stats_of(heap).allocations && !stats_of(heap).peak_held_bytes);
		CHECK(block_at(pinbuf_heap_alloc(heap, 0, 100)).heap == heap);
		CHECK(pinbuf_heap_destroy(heap, NULL, NULL) == 1);
	}
	return NULL;
}

TEST(heaps_come_and_go_and_a_new_one_starts_afresh)
{
	on_threads(3, use_heaps_of_its_own);
	EXPECT_EQ(0, held_bytes());
}

static int die_at_any_system_call(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ ARRAY_SIZE(steps), steps });
}

static void churn_without_the_kernel(uint64_t random)
{
	struct pinbuf_heap *heap = NEW_HEAP(.idle_limit = 1);
	void *blocks[32] = { 0 };

	CHECK(!pinbuf_heap_reserve(heap, MiB(6)) && !die_at_any_system_call());
	for (int i = 0; i < 20000; i++) {
		void **block = &blocks[test_random_below(&random, ARRAY_SIZE(blocks))];
		size_t size = test_random_size(&random, 1, KiB(64));

		CHECK(!pinbuf_free(*block));
		*block = pinbuf_realloc(pinbuf_heap_alloc(heap, 0, size / 2), size);
		CHECK(block_at(*block).heap == heap);
	}
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		CHECK(!pinbuf_free(blocks[i]));
	CHECK(pinbuf_heap_alloc(heap, 0, MiB(6)));
}

TEST(after_a_reserve_no_call_enters_the_kernel)
{
	uint64_t random = test_seed();
	pid_t child;

	NEED_NO_SANITIZER();
	child = fork();
	if (!child) {
		churn_without_the_kernel(random);
		_exit(0);
	}
	EXPECT_EQ(0, test_wait(child));
}

TEST(a_reserve_stays_until_its_own_heap_is_trimmed)
{
	struct pinbuf_heap *heap = NEW_HEAP(.max_region = KiB(512), .idle_limit = 1);

	ASSERT_EQ(0, pinbuf_heap_reserve(heap, KiB(1280)));
	EXPECT_EQ(3, stats_of(heap).regions);
	pinbuf_free(pinbuf_heap_alloc(heap, 0, 100));
	EXPECT_EQ(0, pinbuf_trim());
	EXPECT_EQ(KiB(1280), pinbuf_heap_trim(heap));
}

TEST(a_reserve_makes_way_only_for_a_block_that_can_succeed)
{
	struct pinbuf_heap *heap = NEW_HEAP(.limit = MiB(1));

	ASSERT_EQ(0, pinbuf_heap_reserve(heap, KiB(512)));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_heap_alloc(heap, 0, MiB(2))));
	EXPECT_EQ(KiB(512), held_bytes());
	EXPECT_EQ(0, error_of(pinbuf_heap_alloc(heap, 0, MiB(1))));
}

TEST(a_failed_reserve_adds_nothing)
{
	struct pinbuf_heap *heap = NEW_HEAP(.max_region = KiB(256));

	pinbuf_set_limit(KiB(512));
	EXPECT_EQ(-ENOMEM, pinbuf_heap_reserve(heap, MiB(1)));
	EXPECT_TRUE(error_says("PINBUF_LIMIT"));
	EXPECT_EQ(-ENOMEM, pinbuf_heap_reserve(heap, SIZE_MAX));
	EXPECT_EQ(-EINVAL, pinbuf_heap_reserve(NULL, 1));
	EXPECT_EQ(0, pinbuf_heap_reserve(heap, 0));
	EXPECT_EQ(0, held_bytes());
}

TEST(a_background_reserve_reports_through_its_fence)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(NULL);
	size_t size = test_is_slow() ? MiB(4) : MiB(32);
	struct pinbuf_fence *fence = pinbuf_heap_reserve_async(heap, size);

	EXPECT_EQ(0, pinbuf_free(pinbuf_heap_alloc(heap, 0, 100)));
	ASSERT_EQ(0, pinbuf_fence_wait(fence, PINBUF_FOREVER));
	pinbuf_fence_unref(fence);
	pinbuf_trim();
	EXPECT_EQ(size, held_bytes());

	pinbuf_set_limit(size);
	fence = pinbuf_heap_reserve_async(heap, size);
	EXPECT_EQ(-ENOMEM, pinbuf_fence_wait(fence, PINBUF_FOREVER));
	EXPECT_TRUE(error_says("PINBUF_LIMIT"));
	pinbuf_fence_unref(fence);
}

TEST(destroying_a_heap_waits_for_its_background_reserve)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(NULL);

	pinbuf_fence_unref(pinbuf_heap_reserve_async(heap, MiB(2)));
	pinbuf_heap_destroy(heap, NULL, NULL);
	EXPECT_EQ(MiB(2), stats_of(NULL).peak_held_bytes);
	EXPECT_EQ(0, held_bytes());
}

TEST_HARNESS_MAIN
