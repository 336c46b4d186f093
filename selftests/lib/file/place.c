// SPDX-License-Identifier: GPL-2.0
/* Placing a buffer's bytes in the caller's memory, by copying and by mapping. */
#include <sys/syscall.h>

#include "common/library.h"
#include "lib/file/support/files.h"

#define TARGET_SIZE (8 * PAGE)
#define FILLER 900000

static char *new_target(void)
{
	char *target =
		mmap(NULL, TARGET_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	test_fill(target, TARGET_SIZE, FILLER);
	return target;
}

static bool is_untouched(const char *target, size_t from, size_t to)
{
	return test_matching(target + from, to - from, FILLER + from) == to - from;
}

static struct pinbuf *load_lazily(const char *path, uint64_t offset, size_t size)
{
	return pinbuf_load(path, offset, size, LOAD(.mode = PINBUF_FILE_LAZY));
}

TEST(random_placings_change_their_range_and_nothing_else)
{
	const char *path = test_file(TARGET_SIZE, 0);
	uint64_t state = test_seed();

	for (int round = 0; round < (test_is_slow() ? 40 : 200); round++) {
		size_t size = test_random_size(&state, 1, 5 * PAGE) - 1;
		uint64_t start = test_random_below(&state, 3) * (round % 5 ? PAGE - 9 : PAGE);
		struct pinbuf *buf = pinbuf_load(path, start, size, LOAD(.mode = round % 4));
		enum pinbuf_placing how = test_random_below(&state, 2);
		size_t offset = pinbuf_place_next(buf, test_random_below(&state, 2 * PAGE), how);
		char *target = new_target();

		ASSERT_EQ(0, pinbuf_place(buf, target, TARGET_SIZE, offset, how));
		EXPECT_EQ(round % 4 != PINBUF_FILE_LAZY, pinbuf_is_loaded(buf));
		pinbuf_unref(buf);
		ASSERT_TRUE(is_untouched(target, 0, offset));
		ASSERT_EQ(size, test_matching(target + offset, size, start));
		ASSERT_TRUE(is_untouched(target, offset + size, TARGET_SIZE));
		munmap(target, TARGET_SIZE);
	}
}

TEST(mapping_copies_nothing_and_never_writes_to_the_file)
{
	const char *path = test_file(TARGET_SIZE, 0);
	struct pinbuf *buf = load_lazily(path, 100, 4 * PAGE);
	char *target = new_target();

	ASSERT_EQ(0, pinbuf_place(buf, target, TARGET_SIZE, PAGE + 100, PINBUF_PLACE_MAP));
	EXPECT_EQ(0, present_pages(target + 2 * PAGE, 3 * PAGE));
	EXPECT_EQ(4 * PAGE, test_matching(target + PAGE + 100, 4 * PAGE, 100));
	memset(target, 0, TARGET_SIZE);
	EXPECT_TRUE(file_holds_pattern(path, 0, TARGET_SIZE));
	pinbuf_unref(buf);
}

TEST(offsets_are_known_beforehand)
{
	struct pinbuf *lazy = load_lazily(test_file(TARGET_SIZE, 0), PAGE + 100, PAGE);
	struct pinbuf *heap = pinbuf_new(10, NULL);

	EXPECT_TRUE(pinbuf_place_accepts(lazy, 3 * PAGE + 100, PINBUF_PLACE_MAP));
	EXPECT_FALSE(pinbuf_place_accepts(lazy, 0, PINBUF_PLACE_MAP));
	EXPECT_TRUE(pinbuf_place_accepts(lazy, 7, PINBUF_PLACE_COPY));
	EXPECT_TRUE(pinbuf_place_accepts(heap, 7, PINBUF_PLACE_MAP));
	EXPECT_EQ(100, pinbuf_place_next(lazy, 0, PINBUF_PLACE_MAP));
	EXPECT_EQ(100, pinbuf_place_next(lazy, 100, PINBUF_PLACE_MAP));
	EXPECT_EQ(PAGE + 100, pinbuf_place_next(lazy, 101, PINBUF_PLACE_MAP));
	EXPECT_EQ(SIZE_MAX, pinbuf_place_next(lazy, SIZE_MAX - 5, PINBUF_PLACE_MAP));
	EXPECT_EQ(7, pinbuf_place_next(heap, 7, PINBUF_PLACE_MAP));
	pinbuf_unref(heap);
	pinbuf_unref(lazy);
}

TEST(bad_target_is_refused_and_untouched)
{
	const char *path = test_file(TARGET_SIZE, 0);
	struct pinbuf *buf = load_lazily(path, 0, 2 * PAGE + 1);
	char *target = new_target();

	EXPECT_EQ(-EFAULT, pinbuf_place(buf, target + 1, 4 * PAGE, 0, PINBUF_PLACE_MAP));
	EXPECT_EQ(-EFAULT, pinbuf_place(buf, target, TARGET_SIZE, 1, PINBUF_PLACE_MAP));
	EXPECT_EQ(-EINVAL, pinbuf_place(buf, target, 3 * PAGE, PAGE, PINBUF_PLACE_MAP));
	EXPECT_EQ(-EINVAL, pinbuf_place(buf, target, TARGET_SIZE, SIZE_MAX, PINBUF_PLACE_COPY));
	EXPECT_EQ(-EINVAL, pinbuf_place(buf, target, TARGET_SIZE, 0, 2));
	EXPECT_EQ(-EINVAL, pinbuf_place(NULL, target, TARGET_SIZE, 0, PINBUF_PLACE_COPY));
	ASSERT_EQ(0, munmap(target, PAGE));
	EXPECT_EQ(-EFAULT, pinbuf_place(buf, target, TARGET_SIZE, 0, PINBUF_PLACE_MAP));
	ASSERT_EQ(0, truncate(path, PAGE));
	EXPECT_EQ(-EIO, pinbuf_place(buf, target, TARGET_SIZE, PAGE, PINBUF_PLACE_MAP));
	EXPECT_TRUE(is_untouched(target, PAGE, TARGET_SIZE));
	pinbuf_unref(buf);
}

TEST(pinned_and_locked_pages_are_never_replaced)
{
	const char *path = test_file(TARGET_SIZE, 0);
	struct pinbuf *buf = load_lazily(path, 0, 4 * PAGE + 1);
	struct pinbuf *map = pinbuf_load(path, 0, PINBUF_TO_END, LOAD(.mode = PINBUF_FILE_MAP));
	char *targets[3] = { pinbuf_aligned_alloc(PAGE, TARGET_SIZE), new_target(), new_target() };

	NEED(test_can_lock(MiB(4)), "needs a higher ulimit -l");
	test_fill(targets[0], TARGET_SIZE, FILLER);
	ASSERT_EQ(0, pinbuf_pin(targets[1] + 2 * PAGE, 1));
	ASSERT_EQ(0, syscall(SYS_mlock2, targets[2] + 2 * PAGE, 1, 0));
	for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
		EXPECT_EQ(-EBUSY, pinbuf_place(buf, targets[i], TARGET_SIZE, 0, PINBUF_PLACE_MAP));
		EXPECT_TRUE(is_untouched(targets[i], 0, TARGET_SIZE));
		EXPECT_EQ(0, pinbuf_place(buf, targets[i], TARGET_SIZE, 0, PINBUF_PLACE_COPY));
		EXPECT_EQ(4 * PAGE, test_matching(targets[i], 4 * PAGE, 0));
	}
	EXPECT_EQ(-EBUSY, pinbuf_place(buf, pinbuf_data(map), TARGET_SIZE, 0, PINBUF_PLACE_MAP));
	pinbuf_unref(map);
	pinbuf_unref(buf);
}

TEST(changes_to_a_loaded_parent_are_what_is_placed)
{
	struct pinbuf *buf = load_lazily(test_file(TARGET_SIZE, 0), 0, TARGET_SIZE);
	struct pinbuf *slice = pinbuf_slice(buf, PAGE, PAGE);
	char *target = new_target();

	test_fill(pinbuf_data(buf), TARGET_SIZE, 5000);
	ASSERT_EQ(0, pinbuf_place(slice, target, TARGET_SIZE, 0, PINBUF_PLACE_MAP));
	EXPECT_EQ(PAGE, test_matching(target, PAGE, 5000 + PAGE));
	pinbuf_unref(slice);
	pinbuf_unref(buf);
}

TEST_HARNESS_MAIN
