// SPDX-License-Identifier: GPL-2.0
/* Buffers: new ones, copies, wrappers, regions of their own, and slices of them. */
#include "common/library.h"

TEST(a_new_buffer_is_aligned_shared_and_guaranteed)
{
	static const size_t sizes[] = { 0, 1, 4096, 100001 };

	NEED_LOCKED(MiB(8));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		for (size_t alignment = 1; alignment <= MiB(1); alignment *= 32) {
			struct pinbuf *buf =
				pinbuf_new(sizes[i], OPTS(pinbuf_opts, .alignment = alignment));
			char *data = filled(pinbuf_data(buf), sizes[i], 0);

			EXPECT_TRUE(is_aligned(data, alignment) && is_aligned(data, 64));
			EXPECT_EQ(sizes[i], pinbuf_size(buf));
			EXPECT_EQ(PINBUF_KIND_HEAP, pinbuf_kind_of(buf));
			EXPECT_EQ(test_guarantee(), pinbuf_guarantee_of(buf));
			EXPECT_EQ(PINBUF_MEMORY_SHARED, region_at(data).memory);
			EXPECT_FALSE(pinbuf_is_read_only(buf));
			pinbuf_unref(buf);
		}
	}
	EXPECT_EQ(0, stats_of(NULL).live_blocks);
}

TEST(zeroed_buffers_are_zero_on_used_memory_and_copies_are_copies)
{
	char bytes[1000];
	struct pinbuf *buf = pinbuf_new_copy(filled(bytes, sizeof(bytes), 0), sizeof(bytes), NULL);
	char *data = pinbuf_data(buf);

	memset(bytes, 0, sizeof(bytes));
	EXPECT_TRUE(is_intact(data, sizeof(bytes), 0));
	pinbuf_unref(buf);
	buf = pinbuf_new(sizeof(bytes), OPTS(pinbuf_opts, .flags = PINBUF_NEW_ZEROED));
	ASSERT_EQ(data, pinbuf_data(buf));
	EXPECT_TRUE(is_zero(data, sizeof(bytes)));
	EXPECT_EQ(0, error_of(pinbuf_new_copy(NULL, 0, NULL)));
}

TEST(a_pageable_buffer_ignores_the_requirement_and_says_what_it_is)
{
	struct pinbuf *buf;

	pinbuf_set_require(PINBUF_PINNED);
	buf = pinbuf_new(100,
			 OPTS(pinbuf_opts, .alignment = KiB(64), .flags = PINBUF_NEW_PAGEABLE));
	ASSERT_TRUE(is_aligned(pinbuf_data(buf), KiB(64)));
	EXPECT_EQ(PINBUF_KIND_PAGEABLE, pinbuf_kind_of(buf));
	EXPECT_EQ(PINBUF_PAGEABLE, pinbuf_guarantee_of(buf));
	EXPECT_EQ(0, held_bytes());
	pinbuf_unref(buf);
}

TEST(bad_requests_are_refused_and_leave_nothing)
{
	struct pinbuf_heap *heap = pinbuf_default_heap(PINBUF_MEMORY_PRIVATE);

	EXPECT_EQ(ENOMEM, error_of(pinbuf_new(SIZE_MAX, NULL)));
	EXPECT_EQ(ENOMEM,
		  error_of(pinbuf_new(SIZE_MAX, OPTS(pinbuf_opts, .flags = PINBUF_NEW_PAGEABLE))));
	EXPECT_EQ(EINVAL, error_of(pinbuf_new(1, OPTS(pinbuf_opts, .alignment = 3))));
	EXPECT_EQ(EINVAL, error_of(pinbuf_new(1, OPTS(pinbuf_opts, .flags = 1ULL << 63))));
	EXPECT_EQ(EINVAL, error_of(pinbuf_new(1, OPTS(pinbuf_opts, .heap = heap,
						      .flags = PINBUF_NEW_PAGEABLE))));
	EXPECT_EQ(EINVAL, error_of(pinbuf_new_copy(NULL, 1, NULL)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_wrap(NULL, 1, NULL, NULL)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_wrap(&heap, SIZE_MAX, NULL, NULL)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_new_region(0, NULL)));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_new_region(SIZE_MAX, NULL)));
	EXPECT_EQ(0, held_bytes());
}

TEST(bad_region_options_are_refused)
{
	struct pinbuf_region_opts bad[] = {
		{ .alignment = 3 },
		{ .memory = 3 },
		{ .flags = 1U << 31 },
		{ .node = 1 },
		{ .flags = PINBUF_REGION_NODE_PREFERRED | PINBUF_REGION_NODE_STRICT },
		{ .memory = PINBUF_MEMORY_PRIVATE, .flags = PINBUF_REGION_SHAREABLE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		bad[i].struct_size = sizeof(bad[i]);
		EXPECT_EQ(EINVAL, error_of(pinbuf_new_region(1, &bad[i])));
	}
	EXPECT_EQ(ENODEV, error_of(pinbuf_new_region(1, OPTS(pinbuf_region_opts,
							     .flags = PINBUF_REGION_NODE_STRICT,
							     .node = 100000))));
}

TEST(a_region_of_its_own_is_aligned_and_counts_against_its_heap)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .limit = PAGE));
	struct pinbuf_region_opts *opts =
		OPTS(pinbuf_region_opts, .alignment = GiB(1), .heap = heap);
	struct pinbuf *buf = pinbuf_new_region(10, opts);

	ASSERT_TRUE(is_aligned(pinbuf_data(buf), GiB(1)));
	EXPECT_EQ(PINBUF_KIND_REGION, pinbuf_kind_of(buf));
	EXPECT_EQ(heap, block_at(pinbuf_data(buf)).heap);
	EXPECT_EQ(10, stats_of(heap).live_bytes);
	EXPECT_EQ(ENOMEM, error_of(pinbuf_new_region(10, opts)));
	pinbuf_unref(buf);
	EXPECT_EQ(0, held_bytes());
}

TEST(null_is_accepted_where_the_header_says_so)
{
	pinbuf_unref(NULL);
	EXPECT_EQ(NULL, pinbuf_ref(NULL));
	EXPECT_EQ(NULL, pinbuf_parent(NULL));
	EXPECT_EQ(0, pinbuf_size(NULL));
	EXPECT_EQ(0, pinbuf_offset(NULL));
	EXPECT_EQ(PINBUF_PAGEABLE, pinbuf_guarantee_of(NULL));
	EXPECT_EQ(EINVAL, error_of(pinbuf_data(NULL)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_slice(NULL, 0, 0)));
}

TEST(the_bytes_of_a_buffer_cannot_be_freed_under_it)
{
	struct pinbuf *bufs[] = { pinbuf_new(100, NULL), pinbuf_new(10000, NULL),
				  pinbuf_new_region(100, NULL) };

	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++) {
		char *data = pinbuf_data(bufs[i]);

		EXPECT_EQ(-EINVAL, pinbuf_free(data));
		EXPECT_TRUE(error_says("pinbuf_unref()"));
		EXPECT_EQ(EINVAL, error_of(pinbuf_realloc(data, 50)));
		EXPECT_EQ(pinbuf_size(bufs[i]), block_at(data).size);
	}
}

static char wrapped[256];

static void count_release(void *data, size_t size, void *count)
{
	CHECK(data == wrapped && size == sizeof(wrapped));
	CHECK(pinbuf_lookup(data, NULL) == -ENOENT);
	++*(int *)count;
}

TEST(a_wrapper_is_released_once_after_its_last_slice)
{
	int releases = 0;
	struct pinbuf *buf = pinbuf_wrap(wrapped, sizeof(wrapped), count_release, &releases);
	struct pinbuf *slice = pinbuf_slice(buf, 6, 10);

	EXPECT_EQ(&wrapped[0], pinbuf_data(buf));
	EXPECT_EQ(PINBUF_PAGEABLE, pinbuf_guarantee_of(buf));
	pinbuf_unref(buf);
	EXPECT_EQ(0, releases);
	errno = EXDEV;
	pinbuf_unref(slice);
	EXPECT_EQ(EXDEV, errno);
	EXPECT_EQ(1, releases);
	EXPECT_NE(NULL, pinbuf_data(pinbuf_wrap(NULL, 0, NULL, NULL)));
}

TEST(slice_outlives_parent)
{
	struct pinbuf *buf = pinbuf_new_region(PAGE, NULL);
	char *data = filled(pinbuf_data(buf), PAGE, 0);
	struct pinbuf *slice = pinbuf_slice(buf, 100, 500);
	struct pinbuf *inner = pinbuf_slice(slice, 20, 30);

	EXPECT_EQ(PINBUF_KIND_SLICE, pinbuf_kind_of(inner));
	EXPECT_EQ(slice, pinbuf_parent(inner));
	EXPECT_EQ(20, pinbuf_offset(inner));
	EXPECT_EQ(30, pinbuf_size(inner));
	pinbuf_unref(buf);
	pinbuf_unref(slice);
	EXPECT_EQ(data + 120, pinbuf_data(inner));
	EXPECT_TRUE(is_intact(data + 120, 30, 120));
	pinbuf_unref(inner);
	EXPECT_EQ(0, held_bytes());
}

TEST(slices_lie_within_their_parent)
{
	struct pinbuf *buf = pinbuf_new_region(PAGE, NULL);
	struct pinbuf *empty = pinbuf_slice(buf, PAGE, 0);

	EXPECT_EQ(EINVAL, error_of(pinbuf_slice(buf, PAGE + 1, 0)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_slice(buf, 1, PAGE)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_slice(buf, 2, SIZE_MAX)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_slice(buf, SIZE_MAX, 2)));
	EXPECT_EQ(pinbuf_guarantee_of(buf), pinbuf_guarantee_of(empty));
	EXPECT_EQ(pinbuf_guarantee_of(buf), pinbuf_guarantee_of(pinbuf_slice(empty, 0, 0)));
}

static void *unref(void *buf)
{
	pinbuf_unref(buf);
	return NULL;
}

TEST(a_chain_of_a_million_slices_frees_on_a_small_stack)
{
	size_t count = test_is_slow() ? 50000 : 1000000;
	int releases = 0;
	struct pinbuf *buf = pinbuf_wrap(wrapped, sizeof(wrapped), count_release, &releases);
	pthread_attr_t small;

	for (size_t i = 0; i < count; i++) {
		struct pinbuf *slice = pinbuf_slice(buf, 0, 1);

		pinbuf_unref(buf);
		buf = slice;
	}
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, TEST_SANITIZED ? MiB(2) : KiB(256));
	ASSERT_EQ(0, pthread_setattr_default_np(&small));
	ASSERT_EQ(0, releases);
	join_thread(start_thread(unref, buf));
	EXPECT_EQ(1, releases);
}

static struct pinbuf *common;

static void *slice_and_drop(void *number)
{
	for (int i = 0; i < 5000; i++)
		pinbuf_unref(pinbuf_slice(common, 1, 1));
	wrapped[(size_t)number] = 1;
	return unref(common);
}

static void check_all_wrote(void *data, size_t size, void *count)
{
	CHECK(!memcmp(data, "\1\1\1", 3));
	count_release(data, size, count);
}

TEST(the_last_of_several_threads_releases_and_sees_their_writes)
{
	int releases = 0;

	common = pinbuf_wrap(wrapped, sizeof(wrapped), check_all_wrote, &releases);
	pinbuf_ref(pinbuf_ref(common));
	on_threads(3, slice_and_drop);
	EXPECT_EQ(1, releases);
}

TEST_HARNESS_MAIN
