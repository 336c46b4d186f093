// SPDX-License-Identifier: GPL-2.0
/*
 * Workers take their pages from where their caller would. The guest has two NUMA nodes.
 * selftest: where=6.1,6.12
 */
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/library.h"

static void set_policy(int mode, unsigned long nodes)
{
	CHECK(!syscall(SYS_set_mempolicy, mode, &nodes, 8L));
}

static bool is_on_node(const char *block, size_t size, int wanted)
{
	CHECK(block);
	for (size_t at = 0; at < size; at += MiB(1)) {
		int node;

		CHECK(!syscall(SYS_get_mempolicy, &node, NULL, 0L, block + at,
			       (long)(MPOL_F_NODE | MPOL_F_ADDR)));
		if (node != wanted)
			return false;
	}
	return true;
}

static void *allocate(size_t size, bool in_background)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(NULL);

	if (in_background)
		CHECK(!pinbuf_fence_wait(pinbuf_heap_reserve_async(heap, size), PINBUF_FOREVER));
	return pinbuf_heap_alloc(heap, 0, size);
}

TEST(workers_follow_each_change_of_the_callers_policy)
{
	ASSERT_EQ(0, pinbuf_set_threads(1));
	for (int i = 0; i < 4; i++) {
		set_policy(MPOL_BIND, 1UL << i % 2);
		EXPECT_TRUE(is_on_node(allocate(MiB(32), i / 2), MiB(32), i % 2));
	}
}

TEST(without_a_policy_pages_are_on_the_callers_node)
{
	ASSERT_EQ(0, pinbuf_set_threads(1));
	for (int cpu = 0; cpu < 2; cpu++) {
		unsigned int node;
		cpu_set_t one;

		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		ASSERT_EQ(0, sched_setaffinity(0, sizeof(one), &one));
		ASSERT_EQ(0, syscall(SYS_getcpu, NULL, &node, NULL));
		ASSERT_EQ(cpu, node);
		ASSERT_EQ(0, pinbuf_set_thread_cpus(cpu ? "0" : "1"));
		EXPECT_TRUE(is_on_node(allocate(MiB(32), true), MiB(32), cpu));
	}
}

static long faults_on_touching(volatile char *block, size_t size)
{
	struct rusage before, after;

	getrusage(RUSAGE_THREAD, &before);
	for (size_t at = 0; at < size; at += MiB(1))
		block[at] = 1;
	getrusage(RUSAGE_THREAD, &after);
	return after.ru_minflt - before.ru_minflt;
}

/* A scan revokes all 16 entries of a range. The stack and the code cause a few faults too. */
TEST(numa_balancing_revokes_no_entry_of_a_region)
{
	const size_t size = MiB(32);
	void *blocks[] = { allocate(size, true), pinbuf_data(pinbuf_new(size, NULL)),
			   map_pages(size / PAGE) };
	long faults[ARRAY_SIZE(blocks)] = { 0 };

	ASSERT_TRUE(blocks[0] && blocks[1] && !madvise(blocks[2], size, MADV_HUGEPAGE));
	/* A scan may have come while they were being filled. */
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		memset(blocks[i], 1, size);
	while (faults[2] < 15 && clock() < 30 * CLOCKS_PER_SEC)
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			faults[i] += faults_on_touching(blocks[i], size);
	TH_LOG("faults: %ld private, %ld shared, %ld control", faults[0], faults[1], faults[2]);
	EXPECT_GE(faults[2], 15);
	EXPECT_LT(faults[0], 8);
	EXPECT_LT(faults[1], 8);
}

TEST_HARNESS_MAIN
