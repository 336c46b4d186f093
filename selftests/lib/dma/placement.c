// SPDX-License-Identifier: GPL-2.0
/*
 * The placement flags, on regions and heaps of both kinds of memory. What a host has free is a
 * matter of luck, so this needs the guest: node 0 lies below 4 GiB there, and node 1 above.
 * selftest: where=guest
 */
#include <linux/mempolicy.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <pinbuf/pinbuf.h>

#include "common/test.h"
#include "support/witness.h"

#define MIXED_PAGES (MiB(2) + 5 * PAGE)

FIXTURE(placed){};

FIXTURE_VARIANT(placed)
{
	enum pinbuf_memory memory;
	bool from_heap;
};

FIXTURE_VARIANT_ADD(placed, shared_region){ PINBUF_MEMORY_SHARED, false };
FIXTURE_VARIANT_ADD(placed, private_region){ PINBUF_MEMORY_PRIVATE, false };
FIXTURE_VARIANT_ADD(placed, shared_heap){ PINBUF_MEMORY_SHARED, true };
FIXTURE_VARIANT_ADD(placed, private_heap){ PINBUF_MEMORY_PRIVATE, true };

FIXTURE_SETUP(placed)
{
	NEED_SYSTEM();
}

FIXTURE_TEARDOWN(placed)
{
}

/* The memory stays until the test ends. */
static char *get(const FIXTURE_VARIANT(placed) * variant, size_t size, unsigned int flags,
		 uint64_t node)
{
	struct pinbuf_region_opts region = { .struct_size = sizeof(region),
					     .memory = variant->memory,
					     .flags = flags,
					     .node = node };
	struct pinbuf_heap_opts opts = {
		.struct_size = sizeof(opts), .memory = variant->memory, .flags = flags, .node = node
	};
	struct pinbuf_heap *heap;
	struct pinbuf *buf;

	if (variant->from_heap) {
		heap = pinbuf_heap_create(&opts);
		return heap ? pinbuf_heap_alloc(heap, 0, size) : NULL;
	}
	buf = pinbuf_new_region(size, &region);
	return buf ? pinbuf_data(buf) : NULL;
}

/* The errno for a physical placement; 0 where it can be had. */
static int physical_refusal(const FIXTURE_VARIANT(placed) * variant)
{
	if (variant->memory == PINBUF_MEMORY_PRIVATE)
		return EINVAL;
	return test_uses_device() ? 0 : EOPNOTSUPP;
}

static int errno_of(const void *result)
{
	return result ? 0 : errno;
}

static int prefer_node(int node)
{
	unsigned long nodes = 1UL << node;

	return (int)syscall(SYS_set_mempolicy, MPOL_PREFERRED, &nodes, 8L);
}

static bool is_contiguous(const char *data, size_t size)
{
	size_t count;

	return extents_match_pagemap(data, size) && !pinbuf_extents(data, size, NULL, 0, &count) &&
	       count == 1;
}

TEST_F(placed, contiguous_memory_is_one_extent)
{
	const size_t sizes[] = { 1, 3 * PAGE + 1, MiB(1) + PAGE, MiB(2) };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		char *data = get(variant, sizes[i], PINBUF_REGION_CONTIGUOUS, 0);

		ASSERT_EQ(physical_refusal(variant), errno_of(data));
		EXPECT_TRUE(!data || is_contiguous(data, sizes[i]));
	}
	EXPECT_EQ(NULL, get(variant, MiB(2) + 1, PINBUF_REGION_CONTIGUOUS, 0));
	EXPECT_NE(NULL, strstr(pinbuf_last_error(), "contiguous"));
}

TEST_F(placed, below_4g_overrides_any_wish_for_a_higher_node)
{
	const unsigned int low = PINBUF_REGION_BELOW_4G;
	char *data;

	ASSERT_EQ(0, prefer_node(1));
	EXPECT_GE(physical_address(get(variant, PAGE, 0, 0)), GiB(4));
	data = get(variant, MIXED_PAGES, low | PINBUF_REGION_NODE_PREFERRED, 1);
	ASSERT_EQ(physical_refusal(variant), errno_of(data));
	if (!data)
		return;
	EXPECT_TRUE(extents_match_pagemap(data, MIXED_PAGES));
	EXPECT_EQ(MIXED_PAGES, bytes_on_node(data, MIXED_PAGES, 0));
	EXPECT_LT(physical_address(get(variant, PAGE, low, 0)), GiB(4));
	EXPECT_EQ(ENOMEM, errno_of(get(variant, PAGE, low | PINBUF_REGION_NODE_STRICT, 1)));
	EXPECT_NE(NULL, strstr(pinbuf_last_error(), "placement"));
}

TEST_F(placed, pages_are_on_the_node_asked_for)
{
	const unsigned int flags[] = { PINBUF_REGION_NODE_PREFERRED, PINBUF_REGION_NODE_STRICT };

	for (int i = 0; i < 4; i++) {
		int node = i / 2;
		char *data;

		ASSERT_EQ(0, prefer_node(!node));
		data = get(variant, MIXED_PAGES, flags[i % 2], node);
		ASSERT_NE(NULL, data);
		EXPECT_EQ(MIXED_PAGES, bytes_on_node(data, MIXED_PAGES, node));
		EXPECT_TRUE(!test_uses_device() || extents_match_pagemap(data, MIXED_PAGES));
	}
}

TEST_F(placed, a_node_that_does_not_exist_is_named)
{
	const uint64_t nodes[] = { 2, 1023, 1024, UINT64_MAX };

	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		EXPECT_EQ(ENODEV, errno_of(get(variant, 1, PINBUF_REGION_NODE_STRICT, nodes[i])));
		EXPECT_EQ(ENODEV,
			  errno_of(get(variant, 1, PINBUF_REGION_NODE_PREFERRED, nodes[i])));
		EXPECT_NE(NULL, strstr(pinbuf_last_error(), "NUMA node"));
	}
	EXPECT_EQ(EINVAL, errno_of(get(variant, 1, 0, 1)));
}

TEST_F(placed, huge_memory_is_rounded_up_and_all_on_2_mib_pages)
{
	struct pinbuf_region_info info = { .struct_size = sizeof(info) };
	size_t huge;

	ASSERT_EQ(0, prefer_node(0));
	ASSERT_EQ(0, pinbuf_region_of(get(variant, MIXED_PAGES,
					  PINBUF_REGION_HUGE | PINBUF_REGION_NODE_STRICT, 1),
				      &info));
	EXPECT_EQ(MiB(4), info.size);
	EXPECT_EQ(test_guarantee(), info.guarantee);
	EXPECT_EQ(MiB(4), bytes_on_node(info.base, info.size, 1));
	ASSERT_EQ(0, pinbuf_huge_bytes(info.base, info.size, &huge));
	EXPECT_EQ(MiB(4), huge);
	for (char *page = info.base; page < (char *)info.base + info.size; page += MiB(2)) {
		EXPECT_EQ(0, physical_address(page) % MiB(2));
		EXPECT_TRUE(!test_uses_device() || is_contiguous(page, MiB(2)));
	}
}

/* The module's own pages are huge whatever the process has chosen. */
TEST_F(placed, huge_memory_fails_where_the_kernel_gives_none)
{
	bool from_module = test_uses_device() && variant->memory == PINBUF_MEMORY_SHARED;
	char *data;

	ASSERT_EQ(0, prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
	EXPECT_NE(NULL, get(variant, MiB(2), 0, 0));
	data = get(variant, MiB(2), PINBUF_REGION_HUGE, 0);
	ASSERT_EQ(from_module ? 0 : ENOMEM, errno_of(data));
	EXPECT_TRUE(data ? is_contiguous(data, MiB(2)) :
			   !!strstr(pinbuf_last_error(), "PINBUF_REGION_HUGE"));
}

TEST(every_block_of_a_contiguous_heap_is_one_extent)
{
	struct pinbuf_heap_opts opts = { .struct_size = sizeof(opts),
					 .memory = PINBUF_MEMORY_SHARED,
					 .flags = PINBUF_REGION_CONTIGUOUS |
						  PINBUF_REGION_BELOW_4G };
	struct pinbuf_heap *heap = pinbuf_heap_create(&opts);
	uint64_t seed = test_seed();
	char *blocks[16] = {};

	NEED_DEVICE_BACKEND();
	NEED_SYSTEM();
	ASSERT_EQ(0, prefer_node(1));
	ASSERT_EQ(0, pinbuf_heap_reserve(heap, MiB(5)));
	for (int round = 0; round < 100; round++) {
		char **block = &blocks[test_random_below(&seed, ARRAY_SIZE(blocks))];
		size_t size = test_random_size(&seed, KiB(1), MiB(2));

		*block = *block ? pinbuf_realloc(*block, size) : pinbuf_heap_alloc(heap, 0, size);
		ASSERT_NE(NULL, *block);
		ASSERT_TRUE(is_contiguous(*block, size));
		ASSERT_LT(physical_address(*block), GiB(4));
	}
}

TEST_HARNESS_MAIN
