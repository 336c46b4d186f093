// SPDX-License-Identifier: GPL-2.0
/* Physical extents of regions, buffers and pins, against /proc/self/pagemap. */
#include <sys/mman.h>

#include <pinbuf/pinbuf.h>

#include "common/test.h"
#include "support/witness.h"

#define NEED_EXTENTS()                 \
	do {                           \
		NEED_DEVICE_BACKEND(); \
		NEED_ROOT();           \
	} while (0)

static char *map_small_pages(size_t size)
{
	char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(start, size, MADV_NOHUGEPAGE);
	return start;
}

/* One page, mapped again and again: each is certain to be an extent of its own. */
static char *map_repeated_page(size_t count)
{
	char *start = map_small_pages(count * PAGE);
	int fd = memfd_create("page", MFD_CLOEXEC);

	if (ftruncate(fd, (off_t)PAGE))
		return NULL;
	for (size_t i = 0; i < count; i++)
		if (mmap(start + i * PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
			 0) == MAP_FAILED)
			return NULL;
	close(fd);
	return start;
}

static int count_extents(const void *ptr, size_t size)
{
	size_t count;

	return pinbuf_extents(ptr, size, NULL, 0, &count) ?: (int)count;
}

TEST(random_ranges_of_each_kind_of_memory_agree_with_pagemap)
{
	struct pinbuf_region_opts private = { .struct_size = sizeof(private),
					      .memory = PINBUF_MEMORY_PRIVATE };
	size_t size = MiB(2) + 40 * PAGE + 100;
	uint64_t seed = test_seed();
	char *kinds[6];
	int descriptors;

	NEED_EXTENTS();
	kinds[0] = pinbuf_data(pinbuf_new_region(size, NULL));
	kinds[1] = pinbuf_data(pinbuf_new_region(size, &private));
	kinds[2] = pinbuf_data(pinbuf_new(size, NULL));
	kinds[3] = pinbuf_malloc(size);
	kinds[4] = pinbuf_scratch_alloc(0, size);
	kinds[5] = map_small_pages(size + 77) + 77;
	ASSERT_EQ(0, pinbuf_pin(kinds[5], size));
	descriptors = count_descriptors();

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		EXPECT_TRUE(extents_match_pagemap(kinds[i], size));
		EXPECT_TRUE(extents_match_pagemap(kinds[i] + size - 1, 1));
		for (int round = 0; round < 20; round++) {
			size_t offset = test_random_below(&seed, size);

			EXPECT_TRUE(extents_match_pagemap(
				kinds[i] + offset, test_random_size(&seed, 1, size - offset)));
		}
	}
	EXPECT_EQ(descriptors, count_descriptors());
}

TEST(a_slice_has_the_extents_of_its_own_bytes)
{
	struct pinbuf_region_opts opts = { .struct_size = sizeof(opts),
					   .flags = PINBUF_REGION_CONTIGUOUS };
	struct pinbuf_extent extent;
	struct pinbuf *whole, *slice;
	size_t count;

	NEED_EXTENTS();
	whole = pinbuf_new_region(5 * PAGE, &opts);
	slice = pinbuf_slice(whole, PAGE + 3, 2 * PAGE);
	ASSERT_EQ(0, pinbuf_extents_of(slice, &extent, 1, &count));
	EXPECT_EQ(1, count);
	EXPECT_EQ(physical_address(pinbuf_data(whole)) + PAGE + 3, extent.address);
	EXPECT_EQ(2 * PAGE, extent.size);
}

TEST(extents_merge_across_pins_and_end_at_a_gap_between_them)
{
	char *start = map_small_pages(MiB(4));
	char *huge = start + (-(uintptr_t)start & (MiB(2) - 1));

	NEED_EXTENTS();
	madvise(huge, MiB(2), MADV_HUGEPAGE);
	ASSERT_EQ(0, pinbuf_pin(huge, 3 * PAGE));
	ASSERT_EQ(0, pinbuf_pin(huge + 2 * PAGE, 3 * PAGE));
	ASSERT_EQ(0, pinbuf_pin(huge + 5 * PAGE, PAGE));
	ASSERT_EQ(0, pinbuf_pin(huge + 7 * PAGE, PAGE));
	EXPECT_TRUE(extents_match_pagemap(huge + 1, 6 * PAGE - 1));
	EXPECT_EQ(-EFAULT, count_extents(huge, 6 * PAGE + 1));
	EXPECT_EQ(-EFAULT, count_extents(huge, 8 * PAGE));

	ASSERT_EQ(0, pinbuf_unpin(huge, 3 * PAGE));
	EXPECT_TRUE(extents_match_pagemap(huge + 2 * PAGE, 4 * PAGE));
	EXPECT_EQ(-EFAULT, count_extents(huge + 2 * PAGE - 1, 2));
}

TEST(a_pin_inside_a_region_does_not_hide_it)
{
	char *data;

	NEED_EXTENTS();
	data = pinbuf_data(pinbuf_new_region(4 * PAGE, NULL));
	ASSERT_EQ(0, pinbuf_pin(data, 2 * PAGE));
	EXPECT_TRUE(extents_match_pagemap(data, 4 * PAGE));
}

TEST(a_short_list_is_filled_and_no_more)
{
	const size_t pages = 600;
	struct pinbuf_extent list[3] = {};
	size_t count;
	char *start;

	NEED_EXTENTS();
	start = map_repeated_page(pages);
	ASSERT_EQ(0, pinbuf_pin(start, pages * PAGE));
	EXPECT_EQ(pages, count_extents(start + 1, pages * PAGE - 2));
	EXPECT_TRUE(extents_match_pagemap(start + PAGE - 1, (pages - 1) * PAGE));

	EXPECT_EQ(-ENOSPC, pinbuf_extents(start + 1, 3 * PAGE, list, 2, &count));
	EXPECT_EQ(4, count);
	EXPECT_EQ(PAGE - 1, list[0].size);
	EXPECT_EQ(physical_address(start), list[1].address);
	EXPECT_EQ(0, list[2].size);
	EXPECT_EQ(-ENOSPC, pinbuf_extents(start, 1, list, 0, &count));
}

TEST(after_a_fork_the_child_has_only_the_shared_extents)
{
	struct pinbuf_region_opts mine = { .struct_size = sizeof(mine),
					   .flags = PINBUF_REGION_NO_INHERIT };
	char *shared, *absent, *private;
	uint64_t before;
	pid_t child;

	NEED_EXTENTS();
	shared = pinbuf_data(pinbuf_new_region(PAGE, NULL));
	absent = pinbuf_data(pinbuf_new_region(PAGE, &mine));
	private = pinbuf_malloc(PAGE);
	before = physical_address(private);

	child = fork();
	if (!child) {
		*shared = 1;
		_exit(!extents_match_pagemap(shared, PAGE) || count_extents(absent, 1) != -EFAULT ||
		      count_extents(private, 1) != -EFAULT);
	}
	*private = 1;
	EXPECT_EQ(0, test_wait(child));
	EXPECT_EQ(before, physical_address(private));
	EXPECT_TRUE(extents_match_pagemap(private, PAGE));
}

TEST(extents_need_cap_sys_admin)
{
	void *block;

	NEED_EXTENTS();
	block = pinbuf_malloc(1);
	/* The group stays root's, which can open the device. */
	ASSERT_EQ(0, seteuid(TEST_NOBODY));
	EXPECT_EQ(-EPERM, count_extents(block, 1));
	EXPECT_NE(NULL, strstr(pinbuf_last_error(), "CAP_SYS_ADMIN"));
}

static int claim_to_pin(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	return 0;
}

TEST(memory_that_the_module_does_not_pin_is_refused)
{
	struct pinbuf_hook_ops ops = { .struct_size = sizeof(ops),
				       .attach = claim_to_pin,
				       .flags = PINBUF_HOOK_PINS };
	struct pinbuf_heap *heap = pinbuf_heap_create(NULL);
	struct pinbuf *region;
	char own = 0;
	void *gone;

	EXPECT_EQ(-EFAULT, count_extents(&own, 1));
	EXPECT_NE(NULL, strstr(pinbuf_last_error(), "pinbuf_pin()"));
	EXPECT_EQ(-EFAULT, count_extents(NULL, 1));
	region = pinbuf_new_region(PAGE, NULL);
	gone = pinbuf_data(region);
	ASSERT_NE(NULL, gone);
	pinbuf_unref(region);
	EXPECT_EQ(-EFAULT, count_extents(gone, 1));

	ASSERT_EQ(0, pinbuf_set_backend(PINBUF_BACKEND_FALLBACK));
	ASSERT_EQ(0, pinbuf_pin(&own, 1));
	EXPECT_EQ(-EFAULT, count_extents(&own, 1));
	EXPECT_EQ(0, pinbuf_unpin(&own, 1));
	region = pinbuf_new_region(PAGE, NULL);
	EXPECT_EQ(-EFAULT, pinbuf_extents_of(region, NULL, 0, &(size_t){ 0 }));
	pinbuf_unref(region);
	ASSERT_NE(NULL, pinbuf_hook_add(heap, &ops));
	EXPECT_EQ(-EFAULT, count_extents(pinbuf_heap_alloc(heap, 0, 1) ?: gone, 1));
	EXPECT_EQ(1, pinbuf_heap_destroy(heap, NULL, NULL));
}

TEST(bad_arguments_are_refused_and_an_empty_range_has_no_extents)
{
	struct pinbuf_extent extent;
	size_t count = 1;

	EXPECT_EQ(0, count_extents(&extent, 0));
	EXPECT_EQ(-EINVAL, count_extents(&extent, SIZE_MAX));
	EXPECT_EQ(-EINVAL, pinbuf_extents(&extent, 1, &extent, 1, NULL));
	EXPECT_EQ(-EINVAL, pinbuf_extents(&extent, 1, NULL, 1, &count));
	EXPECT_EQ(-EINVAL, pinbuf_extents_of(NULL, &extent, 1, &count));
	EXPECT_EQ(0, count);
}

TEST_HARNESS_MAIN
