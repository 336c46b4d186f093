// SPDX-License-Identifier: GPL-2.0
/* Lazy buffers: when they read, how much, and from which file. */
#include <pthread.h>

#include "common/library.h"
#include "lib/file/support/files.h"

#define LAZY(...) LOAD(.mode = PINBUF_FILE_LAZY, __VA_ARGS__)
#define CHANGING(mode) LAZY(.lazy_mode = (mode), .flags = PINBUF_FILE_MAY_CHANGE)

static size_t live_bytes(void)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };

	pinbuf_get_stats(NULL, &stats);
	return stats.live_bytes;
}

TEST(nothing_is_read_or_mapped_before_the_first_use)
{
	for (int mode = PINBUF_FILE_READ; mode <= PINBUF_FILE_MAP; mode++) {
		const char *path = test_file(1000, 5000);
		struct pinbuf *buf = pinbuf_load(path, 0, PINBUF_TO_END, CHANGING(mode));

		EXPECT_EQ(PINBUF_KIND_LAZY, pinbuf_kind_of(buf));
		EXPECT_EQ(1000, pinbuf_size(buf));
		EXPECT_EQ(PINBUF_PAGEABLE, pinbuf_guarantee_of(buf));
		EXPECT_FALSE(pinbuf_is_loaded(buf));
		EXPECT_FALSE(pinbuf_is_mapped(buf));
		EXPECT_EQ(0, live_blocks());
		ASSERT_TRUE(write_pattern(path, 0, 1000));
		EXPECT_EQ(0, pinbuf_fetch(buf));
		EXPECT_TRUE(pinbuf_is_loaded(buf));
		EXPECT_TRUE(consume_pattern(buf, 0, 1000));
	}
}

TEST(slice_of_a_slice_adds_up_three_offsets_and_loads_only_itself)
{
	for (int mode = PINBUF_FILE_READ; mode <= PINBUF_FILE_MAP; mode++) {
		struct pinbuf *buf = pinbuf_load(test_file(MiB(1), 0), 1000, PINBUF_TO_END,
						 LAZY(.lazy_mode = mode));
		struct pinbuf *outer = pinbuf_slice(buf, 20000, 500000);
		struct pinbuf *inner = pinbuf_slice(outer, 300000, 44);
		uint64_t offset;

		EXPECT_EQ(PINBUF_KIND_LAZY, pinbuf_kind_of(inner));
		EXPECT_EQ(outer, pinbuf_parent(inner));
		ASSERT_EQ(0, pinbuf_file_offset(inner, &offset));
		EXPECT_EQ(321000, offset);
		EXPECT_FALSE(pinbuf_is_loaded(inner));
		EXPECT_TRUE(holds_pattern(inner, 321000, 44));
		EXPECT_GE(PAGE, live_bytes());
		EXPECT_FALSE(pinbuf_is_loaded(outer));
		EXPECT_FALSE(pinbuf_is_loaded(buf));
		pinbuf_unref(buf);
		pinbuf_unref(outer);
		EXPECT_TRUE(consume_pattern(inner, 321000, 44));
	}
}

TEST(slices_share_the_bytes_of_a_parent_that_is_loaded)
{
	struct pinbuf *buf = pinbuf_load(test_file(1000, 0), 1, PINBUF_TO_END, LAZY());
	struct pinbuf *outer = pinbuf_slice(buf, 10, 100), *early = pinbuf_slice(outer, 5, 5),
		      *late;
	char *data = pinbuf_data(buf);

	late = pinbuf_slice(buf, 20, 5);
	EXPECT_TRUE(pinbuf_is_loaded(late));
	EXPECT_EQ(data + 20, pinbuf_data(late));
	EXPECT_EQ(data + 15, pinbuf_data(early));
	pinbuf_unref(buf);
	pinbuf_unref(outer);
	EXPECT_TRUE(consume_pattern(early, 16, 5));
	EXPECT_TRUE(consume_pattern(late, 21, 5));
	EXPECT_EQ(0, live_blocks());
}

TEST(long_chain_of_slices_loads_and_frees)
{
	size_t depth = test_is_slow() ? 100000 : 1000000;
	struct pinbuf *buf = pinbuf_load(test_file(depth + 9, 0), 0, PINBUF_TO_END, LAZY());

	for (size_t i = 0; i < depth; i++) {
		struct pinbuf *slice = pinbuf_slice(buf, 1, pinbuf_size(buf) - 1);

		pinbuf_unref(buf);
		buf = slice;
	}
	EXPECT_TRUE(consume_pattern(buf, depth, 9));
}

TEST(buffer_keeps_the_file_that_it_opened)
{
	const char *path = test_file(100, 0);
	struct pinbuf *old = pinbuf_load(path, 0, 100, LAZY()), *new;

	ASSERT_EQ(0, rename(test_file(100, 5000), path));
	new = pinbuf_load(path, 0, 100, LAZY());
	ASSERT_EQ(0, unlink(path));
	EXPECT_TRUE(consume_pattern(old, 0, 100));
	EXPECT_TRUE(consume_pattern(new, 5000, 100));
}

TEST(descriptor_that_the_program_closed_is_not_shared_again)
{
	const char *path = test_file(100, 0);
	int other = open(test_file(100, 5000), O_RDONLY), next = dup(other);
	struct pinbuf *stale;

	close(next);
	stale = pinbuf_load(path, 0, 100, LAZY());
	EXPECT_EQ(FD_CLOEXEC, fcntl(next, F_GETFD));
	ASSERT_EQ(next, dup2(other, next));
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 0, 100, LAZY()), 0, 100));
	pinbuf_unref(stale);
}

TEST(load_of_a_file_that_shrank_can_be_retried)
{
	for (int mode = PINBUF_FILE_READ; mode <= PINBUF_FILE_MAP; mode++) {
		const char *path = test_file(50000, 0);
		struct pinbuf *buf = pinbuf_load(path, 7, PINBUF_TO_END, CHANGING(mode));

		ASSERT_EQ(0, truncate(path, 49999));
		EXPECT_EQ(-EIO, pinbuf_fetch(buf));
		EXPECT_NULL_WITH(EIO, pinbuf_data(buf));
		EXPECT_ERROR_SAYS("50000");
		EXPECT_FALSE(pinbuf_is_loaded(buf));
		ASSERT_TRUE(write_pattern(path, 0, 50000));
		EXPECT_TRUE(consume_pattern(buf, 7, 49993));
	}
}

TEST(load_that_found_no_memory_can_be_retried)
{
	struct pinbuf *buf = pinbuf_load(test_file(MiB(1), 0), 0, PINBUF_TO_END, LAZY());

	pinbuf_set_limit(KiB(64));
	EXPECT_EQ(-ENOMEM, pinbuf_fetch(buf));
	pinbuf_set_limit(PINBUF_UNLIMITED);
	EXPECT_TRUE(consume_pattern(buf, 0, MiB(1)));
}

static void *data_of(void *buf)
{
	return pinbuf_data(buf);
}

TEST(threads_that_ask_at_once_share_one_load)
{
	const char *path = test_file(MiB(3), 0);

	for (int round = 0; round < 6; round++) {
		struct pinbuf *buf = pinbuf_load(path, 0, MiB(3), LAZY(.lazy_mode = round % 3));
		pthread_t threads[4];

		for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
			ASSERT_EQ(0, pthread_create(&threads[i], NULL, data_of, buf));
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
			void *data;

			pthread_join(threads[i], &data);
			EXPECT_EQ(pinbuf_data(buf), data);
		}
		EXPECT_EQ(1, live_blocks());
		EXPECT_TRUE(consume_pattern(buf, 0, MiB(3)));
	}
}

TEST(lazy_map_can_be_locked)
{
	struct pinbuf *buf =
		pinbuf_load(test_file(PAGE, 0), 1, 10, LAZY(.lazy_mode = PINBUF_FILE_MAP));

	NEED(test_can_lock(PAGE), "needs a higher ulimit -l");
	ASSERT_EQ(0, pinbuf_map_lock(buf));
	EXPECT_EQ(PINBUF_LOCKED, pinbuf_guarantee_of(buf));
	EXPECT_TRUE(consume_pattern(buf, 1, 10));
	EXPECT_EQ(0, status_bytes("VmLck:"));
}

TEST_HARNESS_MAIN
