// SPDX-License-Identifier: GPL-2.0
/* PINBUF_FILE_PIN, and pieces that are mapped. */
#include "common/library.h"
#include "lib/file/support/files.h"

#define MAP(...) LOAD(.mode = PINBUF_FILE_MAP, __VA_ARGS__)
#define VIEW (PINBUF_FILE_PIN | PINBUF_FILE_MAP_PRIVATE)
#define SIZE (MiB(5) + 77)
#define HUGE_PAGE (PAGE / 8 * PAGE)

static struct {
	int attached, error;
	struct pinbuf_region_info last;
} heard;

static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	heard.attached += !heard.error;
	heard.last = *region;
	return heard.error;
}

static void detach(void *context, const struct pinbuf_region_info *region, uint64_t cookie)
{
	heard.attached--;
}

static struct pinbuf_hook *add_hook(uint64_t flags)
{
	return pinbuf_hook_add(pinbuf_default_heap(PINBUF_MEMORY_SHARED),
			       OPTS(pinbuf_hook_ops, .attach = attach, .detach = detach,
				    .flags = flags));
}

static struct pinbuf *load(const char *path, uint64_t flags)
{
	return pinbuf_load(path, 8, PINBUF_TO_END, MAP(.flags = flags));
}

TEST(pinned_map_is_a_read_only_region_until_its_last_slice_goes)
{
	size_t descriptors = directory_entries("/proc/self/fd");
	struct pinbuf *buf, *slice;
	struct pinbuf_hook *hook;
	pid_t child;

	NEED_LOCKED(MiB(6));
	buf = load(test_file(SIZE, 0), PINBUF_FILE_PIN);
	ASSERT_NE(NULL, buf);
	EXPECT_EQ(test_uses_device() ? PINBUF_PINNED : PINBUF_LOCKED, pinbuf_guarantee_of(buf));
	EXPECT_TRUE(pinbuf_is_mapped(buf) && pinbuf_is_read_only(buf));
	EXPECT_EQ(0, pinbuf_evict(buf, 0, PINBUF_TO_END));
	EXPECT_EQ(SIZE / PAGE + 1, present_pages((char *)pinbuf_data(buf) - 8, SIZE));
	EXPECT_LE(SIZE, kernel_bytes());
	EXPECT_EQ(descriptors, directory_entries("/proc/self/fd"));
	EXPECT_EQ(-EINVAL, pinbuf_map_resize(buf, 1));

	hook = add_hook(0);
	EXPECT_EQ(1, heard.attached);
	EXPECT_EQ(PINBUF_REGION_READ_ONLY, heard.last.flags);
	EXPECT_EQ((char *)pinbuf_data(buf) - 8, heard.last.base);
	child = fork();
	if (!child)
		_exit(pinbuf_guarantee_of(buf) != PINBUF_PAGEABLE ||
		      !consume_pattern(buf, 8, SIZE - 8));
	EXPECT_EQ(0, test_wait(child));

	slice = pinbuf_slice(buf, 2, 100);
	EXPECT_EQ(0, pinbuf_map_lock(slice) ?: pinbuf_map_unlock(slice));
	EXPECT_TRUE(consume_pattern(buf, 8, SIZE - 8));
	EXPECT_LE(SIZE, kernel_bytes());
	EXPECT_EQ(0, pinbuf_hook_cookie(hook, pinbuf_data(slice), NULL, NULL));
	EXPECT_TRUE(consume_pattern(slice, 10, 100));
	EXPECT_EQ(0, heard.attached + kernel_bytes() + held_bytes() + live_blocks());
}

TEST(private_view_is_locked_without_a_copy_and_never_registered)
{
	const char *path = test_file(SIZE, 0);
	struct pinbuf *views[2];
	size_t before;

	NEED(test_can_lock(MiB(11)), "needs a higher ulimit -l");
	ASSERT_NE(NULL, add_hook(PINBUF_HOOK_PINS));
	before = status_bytes("RssAnon:");
	views[0] = load(path, VIEW);
	views[1] = load(path, PINBUF_FILE_MAP_PRIVATE);
	ASSERT_EQ(0, pinbuf_map_lock(views[1]));
	if (!TEST_SANITIZED)
		EXPECT_GT(before + SIZE / 2, status_bytes("RssAnon:"));
	for (size_t i = 0; i < 2; i++) {
		EXPECT_EQ(PINBUF_LOCKED, pinbuf_guarantee_of(views[i]));
		ASSERT_TRUE(holds_pattern(views[i], 8, SIZE - 8));
		test_fill(pinbuf_data(views[i]), SIZE - 8, 999);
		EXPECT_TRUE(consume_pattern(views[i], 999, SIZE - 8));
	}
	EXPECT_EQ(NULL, heard.last.base);
	EXPECT_TRUE(file_holds_pattern(path, 0, SIZE));
}

TEST(far_ranges_leave_the_gap_alone_and_odd_pieces_are_copied)
{
	const char *path = test_file(3 * PAGE, 0);
	const uint64_t far = 8 * HUGE_PAGE;
	const struct pinbuf_piece pieces[] = {
		{ .path = path, .offset = far + 16, .size = 100, .alignment = 16 },
		{ .path = path, .offset = 2, .size = 100, .alignment = 4 },
		{ .path = path, .offset = 2 * PAGE, .size = 100, .alignment = 2 * PAGE },
		{ .path = path, .offset = 7, .size = 100 },
	};
	struct pinbuf *bufs[4];

	NEED_LOCKED(MiB(4));
	ASSERT_TRUE(write_pattern(path, far, PAGE));
	ASSERT_NE(NULL, add_hook(0));
	ASSERT_EQ(0, pinbuf_load_pieces(pieces, 4, bufs, MAP(.flags = PINBUF_FILE_PIN)));
	EXPECT_EQ(3 * PAGE, region_at(pinbuf_data(bufs[3])).size);
	EXPECT_EQ(PAGE, region_at(pinbuf_data(bufs[0])).size);
	EXPECT_EQ(3, heard.attached);
	for (size_t i = 0; i < 4; i++) {
		EXPECT_EQ(i != 1, pinbuf_is_mapped(bufs[i]));
		EXPECT_TRUE(is_aligned(pinbuf_data(bufs[i]), pieces[i].alignment ?: 1));
		EXPECT_TRUE(consume_pattern(bufs[i], pieces[i].offset, 100));
	}
}

TEST(pin_tells_its_progress_and_can_be_cancelled)
{
	const size_t size = 9 * HUGE_PAGE;
	struct progress_log log = { 0 };
	struct pinbuf_load_opts *opts = MAP(.flags = PINBUF_FILE_PIN | PINBUF_FILE_PAGEABLE,
					    .progress = record_progress, .context = &log);
	const char *path = test_file(0, 0);

	ASSERT_EQ(0, truncate(path, size));
	pinbuf_unref(pinbuf_load(path, 3, PINBUF_TO_END, opts));
	EXPECT_TRUE(!log.first && !log.fell && log.calls > 3);
	EXPECT_TRUE(log.done == size - 3 && log.total == size - 3);
	log = (struct progress_log){ .cancel_at = 1 };
	EXPECT_NULL_WITH(ECANCELED, pinbuf_load(path, 3, PINBUF_TO_END, opts));
	EXPECT_GT(size - 3, log.done);
	EXPECT_EQ(0, kernel_bytes() + held_bytes() + live_blocks());
}

static size_t huge_bytes_after(const char *path, size_t header, bool copied)
{
	struct pinbuf *buf;
	size_t huge;

	CHECK(drop_from_cache(path, 0));
	pinbuf_unref(pinbuf_load(path, 0, header, LOAD(.flags = PINBUF_FILE_PAGEABLE)));
	if (copied)
		pinbuf_unref(pinbuf_load(path, header, PINBUF_TO_END,
					 LOAD(.flags = PINBUF_FILE_PAGEABLE)));
	buf = load(path, PINBUF_FILE_PIN | PINBUF_FILE_PAGEABLE);
	CHECK(buf && !pinbuf_huge_bytes(pinbuf_data(buf), pinbuf_size(buf), &huge));
	pinbuf_unref(buf);
	return huge;
}

/* Where the filesystem has no huge pages, there are none to lose. */
TEST(reading_a_header_or_a_copy_first_loses_no_huge_pages)
{
	const char *path = test_file(0, 0);
	size_t best;

	NEED_PAGE_CACHE();
	/* Threads that race lose a few. */
	ASSERT_EQ(0, pinbuf_set_threads(0));
	ASSERT_EQ(0, truncate(path, MiB(40)));
	best = huge_bytes_after(path, 0, false);
	EXPECT_LE(best / 2, huge_bytes_after(path, 100, false));
	EXPECT_LE(best / 2, huge_bytes_after(path, 100, true));
}

TEST(disk_works_ahead_of_a_cold_copy_or_pin_only_within_its_range)
{
	const size_t start = MiB(3) + 1, size = MiB(33), most = MiB(84) + 2 * HUGE_PAGE;
	const char *path = test_file(most + MiB(8), 0);
	struct pinbuf_load_opts *ways[] = { LOAD(.flags = PINBUF_FILE_PAGEABLE),
					    MAP(.flags = PINBUF_FILE_PAGEABLE | PINBUF_FILE_PIN) };

	NEED_PAGE_CACHE();
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		ASSERT_TRUE(drop_from_cache(path, 0));
		EXPECT_TRUE(consume_pattern(pinbuf_load(path, start, size, ways[i]), start, size));
		EXPECT_LE(size, cached_pages(path) * PAGE);
		EXPECT_GT(most, cached_pages(path) * PAGE);
	}
}

static int truncate_file(uint64_t done, uint64_t total, void *path)
{
	return truncate(path, PAGE);
}

TEST(refusal_leaves_nothing_pinned)
{
	const char *path = test_file(MiB(1), 0);
	struct pinbuf_heap *small = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .limit = KiB(512)));

	NEED_LOCKED(MiB(2));
	EXPECT_NULL_WITH(EINVAL, pinbuf_load(path, 0, 1, LOAD(.flags = PINBUF_FILE_PIN)));
	EXPECT_NULL_WITH(EINVAL, load(path, PINBUF_FILE_PIN | PINBUF_FILE_MAP_SHARED));
	EXPECT_NULL_WITH(ENOMEM, pinbuf_load(path, 0, MiB(1),
					     MAP(.flags = PINBUF_FILE_PIN, .heap = small)));
	EXPECT_ERROR_SAYS("the heap's limit");
	ASSERT_NE(NULL, add_hook(0));
	heard.error = -EXDEV;
	EXPECT_NULL_WITH(EXDEV, load(path, PINBUF_FILE_PIN));
	heard.error = -EFAULT;
	EXPECT_NULL_WITH(EFAULT, load(path, PINBUF_FILE_PIN));
	EXPECT_ERROR_SAYS("register it read-only");
	EXPECT_NULL_WITH(EIO, pinbuf_load(path, 0, MiB(1),
					  MAP(.flags = PINBUF_FILE_PIN, .progress = truncate_file,
					      .context = (void *)path)));
	EXPECT_ERROR_SAYS(path);
	EXPECT_EQ(0, kernel_bytes() + held_bytes() + live_blocks());
	pinbuf_heap_destroy(small, NULL, NULL);
}

TEST(pin_meets_the_requirement_or_is_refused)
{
	int fd = open(test_file(MiB(1), 0), O_RDWR);
	struct pinbuf_load_opts *opts = MAP(.flags = PINBUF_FILE_PIN);
	struct pinbuf *buf;

	NEED_FALLBACK_BACKEND();
	ASSERT_EQ(0, test_become_user(KiB(64)));
	ASSERT_EQ(0, pinbuf_set_require(PINBUF_LOCKED));
	EXPECT_NULL_WITH(ENOMEM, pinbuf_load_fd(fd, 0, MiB(1), opts));
	EXPECT_ERROR_SAYS("ulimit -l");
	ASSERT_EQ(0, pinbuf_set_require(PINBUF_PINNED));
	EXPECT_EQ(NULL, pinbuf_load_fd(fd, 0, PAGE, opts));
	EXPECT_ERROR_SAYS("PINBUF_REQUIRE");

	buf = pinbuf_load_fd(fd, 0, MiB(1), MAP(.flags = PINBUF_FILE_PIN | PINBUF_FILE_PAGEABLE));
	EXPECT_EQ(PINBUF_PAGEABLE, pinbuf_guarantee_of(buf));
	EXPECT_TRUE(consume_pattern(buf, 0, MiB(1)));
	ASSERT_NE(NULL, add_hook(PINBUF_HOOK_PINS));
	buf = pinbuf_load_fd(fd, 0, MiB(1), opts);
	EXPECT_EQ(PINBUF_PINNED, pinbuf_guarantee_of(buf));
	EXPECT_TRUE(consume_pattern(buf, 0, MiB(1)));
}

TEST(file_larger_than_the_machine_is_refused_unread_or_left_pageable)
{
	const char *path = file_too_large_to_cache(0);
	struct pinbuf *buf;

	NEED_LOCKED(MiB(1));
	EXPECT_NULL_WITH(ENOMEM, load(path, PINBUF_FILE_PIN));
	EXPECT_ERROR_SAYS("exceed");
	buf = load(path, VIEW | PINBUF_FILE_PAGEABLE);
	ASSERT_TRUE(pinbuf_is_mapped(buf));
	EXPECT_EQ(PINBUF_PAGEABLE, pinbuf_guarantee_of(buf));
	EXPECT_EQ(0, cached_pages(path));
	pinbuf_unref(buf);
}

TEST_HARNESS_MAIN
