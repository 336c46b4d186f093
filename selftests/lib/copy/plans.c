// SPDX-License-Identifier: GPL-2.0
/* Plans as objects: new bases, and sides of buffers and pointer tables. */
#include "buffer/buffer.h"
#include "support/copying.h"

#include "common/test.h"

#define SIDE(...) (&(struct pinbuf_side){ .struct_size = sizeof(struct pinbuf_side), __VA_ARGS__ })

TEST(a_plan_runs_many_times_and_against_new_bases)
{
	char src[] = "abcdef", other_src[] = "uvwxyz", dst[] = "......", other_dst[] = "......";
	struct iovec scattered[] = { { dst + 4, 2 }, { dst, 2 } };
	struct pinbuf_plan *plan = pinbuf_plan_new(scattered, 2, REGION(src, 6), 1, 4, NULL);

	EXPECT_EQ(4, pinbuf_plan_bytes(plan));
	EXPECT_EQ(0, pinbuf_plan_run(plan));
	EXPECT_STREQ("cd..ab", dst);
	EXPECT_EQ(0, pinbuf_plan_run_at(plan, other_dst, other_src));
	EXPECT_STREQ("wx..uv", other_dst);
	EXPECT_STREQ("cd..ab", dst);
	EXPECT_EQ(0, pinbuf_plan_run_at(plan, NULL, other_src + 2));
	EXPECT_STREQ("yz..wx", dst);
	pinbuf_plan_unref(plan);
}

TEST(a_base_can_be_chosen)
{
	char src[] = "abcd", dst[] = "....", other[] = "....";
	struct pinbuf_plan_opts opts = { .struct_size = sizeof(opts), .dst_base = dst };
	struct pinbuf_plan *plan =
		pinbuf_plan_new(REGION(dst + 2, 2), 1, REGION(src, 2), 1, 2, &opts);

	EXPECT_EQ(0, pinbuf_plan_run_at(plan, other, NULL));
	EXPECT_STREQ("..ab", other);
	pinbuf_plan_unref(plan);
}

TEST(offsets_need_bases_and_are_checked_at_each_run)
{
	struct iovec even[] = { { AT(4), 1 }, { AT(2), 1 } };
	struct pinbuf_plan *plan =
		pinbuf_plan_new(even, 2, even, 2, 2, PLAN_FLAGS(PINBUF_PLAN_OFFSETS));
	char text[] = "0123456789";

	ASSERT_TRUE(plan);
	EXPECT_EQ(-EINVAL, pinbuf_plan_run(plan));
	EXPECT_TRUE(failed_with(EINVAL, "give a base"));
	EXPECT_EQ(-EINVAL, pinbuf_plan_run_at(plan, text, NULL));
	EXPECT_EQ(-EINVAL, pinbuf_plan_run_at(plan, text, text));
	EXPECT_EQ(-EINVAL, pinbuf_plan_run_at(plan, text, text + 2));
	EXPECT_TRUE(failed_with(EINVAL, "overlaps a source"));
	EXPECT_EQ(-EINVAL, pinbuf_plan_run_at(plan, AT(UINTPTR_MAX - 3), text));
	EXPECT_TRUE(failed_with(EINVAL, "address space"));
	EXPECT_STREQ("0123456789", text);
	EXPECT_EQ(0, pinbuf_plan_run_at(plan, text, text + 1));
	EXPECT_STREQ("0133556789", text);
	pinbuf_plan_unref(plan);
}

TEST(the_cpu_refuses_null_and_devices)
{
	struct pinbuf_plan *at_null = pinbuf_plan_new(REGION(64, 8), 1, REGION(0, 8), 1, 8, NULL);
	struct pinbuf_plan *device = pinbuf_plan_new(REGION(64, 8), 1, REGION(64, 8), 1, 8,
						     PLAN_FLAGS(PINBUF_PLAN_DEVICE_DST));

	EXPECT_EQ(-EINVAL, pinbuf_plan_run(at_null));
	EXPECT_TRUE(failed_with(EINVAL, "source has bytes at NULL"));
	EXPECT_EQ(-EINVAL, pinbuf_plan_run(device));
	EXPECT_TRUE(failed_with(EINVAL, "destination is on a device"));
	EXPECT_EQ(-EINVAL, pinbuf_plan_run(NULL));
	pinbuf_plan_unref(at_null);
	pinbuf_plan_unref(device);
}

TEST(slices_go_to_a_pointer_table_and_live_as_long_as_the_plan)
{
	atomic_int releases = 0;
	struct pinbuf *whole = counted_buffer(300, 0, &releases);
	struct pinbuf *slices[] = { pinbuf_slice(whole, 200, 100), pinbuf_slice(whole, 7, 0),
				    pinbuf_slice(whole, 0, 50) };
	char pages[3][50];
	void *table[] = { pages[2], pages[0], pages[1] };
	struct pinbuf_plan *plan =
		pinbuf_plan_sides(SIDE(.count = 3, .pointers = table, .region_size = 50),
				  SIDE(.count = 3, .buffers = slices), 150, NULL);

	for (size_t i = 0; i < ARRAY_SIZE(slices); i++)
		pinbuf_unref(slices[i]);
	pinbuf_unref(whole);
	ASSERT_EQ(0, atomic_load(&releases));
	ASSERT_EQ(0, pinbuf_plan_run(plan));
	EXPECT_EQ(50, test_matching(pages[2], 50, 200));
	EXPECT_EQ(50, test_matching(pages[0], 50, 250));
	EXPECT_EQ(50, test_matching(pages[1], 50, 0));
	pinbuf_plan_unref(plan);
	EXPECT_EQ(1, atomic_load(&releases));
}

TEST(bad_sides_are_refused)
{
	struct pinbuf_side *good = SIDE(.count = 1, .regions = REGION(64, 8));
	struct pinbuf *none = NULL;
	void *pointer = AT(128);

	EXPECT_FALSE(pinbuf_plan_sides(good, SIDE(.count = 1, .buffers = &none), 8, NULL));
	EXPECT_TRUE(failed_with(EINVAL, "source buffer is NULL"));
	EXPECT_FALSE(pinbuf_plan_sides(
		good, SIDE(.count = 1, .buffers = &none, .pointers = &pointer), 8, NULL));
	EXPECT_TRUE(failed_with(EINVAL, "several lists"));
	EXPECT_FALSE(pinbuf_plan_sides(good, SIDE(.count = 1, .pointers = &pointer), 8, NULL));
	EXPECT_TRUE(failed_with(EINVAL, "holds 0 bytes"));
	EXPECT_FALSE(
		pinbuf_plan_sides(good, SIDE(.count = SIZE_MAX, .pointers = &pointer), 8, NULL));
	EXPECT_TRUE(failed_with(E2BIG, "PINBUF_MAX_COPY_REGIONS"));
	EXPECT_FALSE(pinbuf_plan_sides(NULL, good, 8, NULL));
	EXPECT_EQ(EINVAL, errno);
}

TEST(a_buffer_is_copied_only_into_one_that_can_take_it)
{
	atomic_int releases = 0;
	struct pinbuf *small = counted_buffer(100, 0, &releases),
		      *large = counted_buffer(200, 1000, &releases);

	EXPECT_EQ(-EINVAL, pinbuf_copy(small, large));
	EXPECT_EQ(-EINVAL, pinbuf_copy(large, NULL));
	large->read_only = true;
	EXPECT_EQ(-EACCES, pinbuf_copy(large, small));
	EXPECT_FALSE(pinbuf_plan_sides(SIDE(.count = 1, .buffers = &large),
				       SIDE(.count = 1, .buffers = &small), 1, NULL));
	EXPECT_TRUE(failed_with(EACCES, "read-only"));
	EXPECT_EQ(200, test_matching(pinbuf_data(large), 200, 1000));
	large->read_only = false;
	EXPECT_EQ(0, pinbuf_copy(large, small));
	EXPECT_EQ(100, test_matching(pinbuf_data(large), 100, 0));
	EXPECT_EQ(100, test_matching((char *)pinbuf_data(large) + 100, 100, 1100));
	pinbuf_unref(small);
	pinbuf_unref(large);
}

TEST_HARNESS_MAIN
