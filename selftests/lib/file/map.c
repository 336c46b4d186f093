// SPDX-License-Identifier: GPL-2.0
/* Maps: their three kinds, resizing, locking and advice. */
#include "common/library.h"
#include "lib/file/support/files.h"

#define MAP(...) LOAD(.mode = PINBUF_FILE_MAP, __VA_ARGS__)

static bool is_free(char *page)
{
	return msync(page, PAGE, MS_ASYNC) && errno == ENOMEM;
}

TEST(sparse_file_of_over_2_gib_maps)
{
	const char *path = test_path("sparse");
	size_t size = 2254857830;
	struct pinbuf *buf;

	ASSERT_TRUE(write_pattern(path, size - 100, 100));
	for (uint64_t flags = 0; flags <= PINBUF_FILE_MAP_SHARED;
	     flags += PINBUF_FILE_MAP_PRIVATE) {
		buf = pinbuf_load(path, 0, PINBUF_TO_END, MAP(.flags = flags));
		ASSERT_EQ(size, pinbuf_size(buf));
		EXPECT_EQ(0, ((char *)pinbuf_data(buf))[GiB(2)]);
		EXPECT_TRUE(consume_pattern(pinbuf_slice(buf, size - 100, 100), size - 100, 100));
		pinbuf_unref(buf);
	}
}

TEST(map_tells_its_offset_and_pages)
{
	struct pinbuf *map = pinbuf_load(test_file(5 * PAGE, 0), PAGE + 8, 2 * PAGE, MAP());
	struct pinbuf *slice = pinbuf_slice(map, PAGE, 16), *heap = pinbuf_new(1, NULL);
	struct pinbuf_map_info info = { .struct_size = sizeof(info) };
	uint64_t offset;

	EXPECT_EQ(PINBUF_KIND_MAP, pinbuf_kind_of(map));
	ASSERT_EQ(0, pinbuf_get_map_info(map, &info));
	EXPECT_EQ((char *)pinbuf_data(map) - 8, info.base);
	EXPECT_EQ(3 * PAGE, info.size);
	EXPECT_EQ(PAGE, info.file_offset);
	EXPECT_EQ(map, pinbuf_owner(pinbuf_data(slice)));
	pinbuf_unref(map);
	pinbuf_unref(map);

	EXPECT_EQ(PINBUF_KIND_SLICE, pinbuf_kind_of(slice));
	EXPECT_TRUE(pinbuf_is_mapped(slice));
	ASSERT_EQ(0, pinbuf_file_offset(slice, &offset));
	EXPECT_EQ(2 * PAGE + 8, offset);
	ASSERT_EQ(0, pinbuf_get_map_info(slice, &info));
	EXPECT_EQ(PAGE, info.size);
	EXPECT_TRUE(consume_pattern(slice, offset, 16));
	EXPECT_TRUE(is_free(info.base));

	EXPECT_FALSE(pinbuf_is_mapped(heap));
	EXPECT_EQ(-EINVAL, pinbuf_get_map_info(heap, &info));
	EXPECT_EQ(-EINVAL, pinbuf_file_offset(heap, &offset));
	EXPECT_EQ(-EINVAL, pinbuf_map_lock(heap));
	EXPECT_EQ(-EINVAL, pinbuf_map_resize(heap, 1));
	EXPECT_EQ(-EINVAL, pinbuf_map_unlock(NULL));
	pinbuf_unref(heap);
}

TEST(writes_are_refused_kept_private_or_shared)
{
	const char *path = test_file(100, 0);
	struct pinbuf *plain = pinbuf_load(path, 0, 100, MAP());
	struct pinbuf *private = pinbuf_load(path, 0, 100, MAP(.flags = PINBUF_FILE_MAP_PRIVATE));
	struct pinbuf *shared = pinbuf_load(path, 0, 100, MAP(.flags = PINBUF_FILE_MAP_SHARED));
	int fd = open(path, O_RDONLY);

	EXPECT_EQ(-1, read(fd, pinbuf_data(plain), 1));
	EXPECT_FALSE(pinbuf_is_read_only(private));
	test_fill(pinbuf_data(private), 100, 1000);
	EXPECT_TRUE(file_holds_pattern(path, 0, 100));
	test_fill(pinbuf_data(shared), 100, 2000);
	EXPECT_EQ(0, pinbuf_map_sync(shared));
	EXPECT_TRUE(file_holds_pattern(path, 2000, 100));
	EXPECT_TRUE(consume_pattern(private, 1000, 100));
	/* Not even while the library has the file open for writing. */
	EXPECT_NULL_WITH(EACCES, pinbuf_load_fd(fd, 0, 1, MAP(.flags = PINBUF_FILE_MAP_SHARED)));
	pinbuf_unref(shared);
	pinbuf_unref(plain);
}

TEST(map_grows_into_its_room_as_the_file_does)
{
	const char *path = test_file(100, 0);
	struct pinbuf *buf = pinbuf_load(path, 100, PINBUF_TO_END, MAP(.map_room = MiB(1)));
	struct pinbuf_info info = { .struct_size = sizeof(info) };
	char *data = pinbuf_data(buf);

	EXPECT_EQ(-ERANGE, pinbuf_map_resize(buf, 1));
	EXPECT_ERROR_SAYS("has 100 bytes");
	ASSERT_TRUE(write_pattern(path, 100, MiB(1)));
	ASSERT_EQ(0, pinbuf_map_resize(buf, PINBUF_TO_END));
	EXPECT_TRUE(holds_pattern(buf, 100, MiB(1)));
	ASSERT_EQ(0, pinbuf_lookup(data + MiB(1) - 1, &info));
	EXPECT_EQ(MiB(1), info.size);

	ASSERT_EQ(0, pinbuf_map_resize(buf, 10));
	EXPECT_EQ(-ENOENT, pinbuf_lookup(data + 10, NULL));
	EXPECT_FALSE(is_free(data - 100 + MiB(1)));
	ASSERT_EQ(0, pinbuf_map_resize(buf, KiB(500)));
	EXPECT_EQ(data, pinbuf_data(buf));
	EXPECT_TRUE(consume_pattern(buf, 100, KiB(500)));
	EXPECT_TRUE(is_free(data - 100 + MiB(1)));
}

TEST(growth_keeps_the_address_or_fails_and_leaves_the_map_whole)
{
	struct pinbuf *buf = pinbuf_load(test_file(8 * PAGE, 0), 0, PINBUF_TO_END, MAP());
	char *data = pinbuf_data(buf), *neighbour;

	ASSERT_EQ(0, pinbuf_map_resize(buf, PAGE + 1));
	neighbour = mmap(data + 5 * PAGE, PAGE, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	ASSERT_EQ(data + 5 * PAGE, neighbour);
	*neighbour = 'n';

	EXPECT_EQ(-ENOMEM, pinbuf_map_resize(buf, 5 * PAGE + 1));
	EXPECT_ERROR_SAYS("map_room");
	EXPECT_TRUE(holds_pattern(buf, 0, PAGE + 1));
	EXPECT_EQ(0, pinbuf_map_resize(buf, 5 * PAGE));
	EXPECT_EQ(data, pinbuf_data(buf));
	EXPECT_TRUE(consume_pattern(buf, 0, 5 * PAGE));
	EXPECT_EQ('n', *neighbour);
}

TEST(map_does_not_shrink_under_a_slice)
{
	struct pinbuf *buf = pinbuf_load(test_file(4 * PAGE, 0), 0, PINBUF_TO_END, MAP());
	struct pinbuf *slice = pinbuf_slice(buf, 3 * PAGE, 10);

	EXPECT_EQ(-EBUSY, pinbuf_map_resize(buf, 1));
	EXPECT_EQ(-EINVAL, pinbuf_map_resize(slice, 1));
	EXPECT_TRUE(consume_pattern(slice, 3 * PAGE, 10));
	EXPECT_EQ(0, pinbuf_map_resize(buf, 0));
	EXPECT_TRUE(consume_pattern(buf, 0, 0));
}

TEST(locks_nest_follow_the_size_and_end_with_their_buffer)
{
	struct pinbuf *buf =
		pinbuf_load(test_file(8 * PAGE, 0), 0, 4 * PAGE, MAP(.map_room = MiB(1)));
	struct pinbuf *slice = pinbuf_slice(buf, PAGE + 1, PAGE);
	size_t before = status_bytes("VmLck:");

	NEED(test_can_lock(8 * PAGE), "needs a higher ulimit -l");
	ASSERT_EQ(0, pinbuf_map_lock(buf));
	ASSERT_EQ(0, pinbuf_map_lock(buf));
	ASSERT_EQ(0, pinbuf_map_lock(slice));
	EXPECT_EQ(PINBUF_LOCKED, pinbuf_guarantee_of(buf));
	ASSERT_EQ(0, pinbuf_map_resize(buf, 7 * PAGE));
	EXPECT_EQ(PINBUF_LOCKED, pinbuf_guarantee_of(buf));
	EXPECT_EQ(before + 7 * PAGE, status_bytes("VmLck:"));

	ASSERT_EQ(0, pinbuf_map_unlock(buf));
	EXPECT_EQ(PINBUF_PAGEABLE, pinbuf_guarantee_of(buf));
	EXPECT_EQ(PINBUF_LOCKED, pinbuf_guarantee_of(slice));
	EXPECT_EQ(before + 2 * PAGE, status_bytes("VmLck:"));
	pinbuf_unref(slice);
	EXPECT_EQ(before, status_bytes("VmLck:"));
	pinbuf_unref(buf);
}

TEST(lock_past_the_limit_names_it_and_changes_nothing)
{
	struct pinbuf *buf = pinbuf_load(test_file(MiB(1), 0), 0, PAGE, MAP(.map_room = MiB(1)));

	ASSERT_EQ(0, test_become_user(KiB(64)));
	ASSERT_EQ(0, pinbuf_map_lock(buf));
	EXPECT_EQ(-ENOMEM, pinbuf_map_resize(buf, MiB(1)));
	EXPECT_ERROR_SAYS("ulimit -l");
	EXPECT_EQ(PINBUF_LOCKED, pinbuf_guarantee_of(buf));
	EXPECT_TRUE(consume_pattern(buf, 0, PAGE));
}

TEST(forked_child_can_lock_what_its_parent_had_locked)
{
	struct pinbuf *buf = pinbuf_load(test_file(PAGE, 0), 0, PAGE, MAP());
	pid_t child;

	NEED(test_can_lock(PAGE), "needs a higher ulimit -l");
	ASSERT_EQ(0, pinbuf_map_lock(buf));
	child = fork();
	if (!child)
		_exit(pinbuf_guarantee_of(buf) != PINBUF_PAGEABLE || pinbuf_map_lock(buf) ||
		      status_bytes("VmLck:") != PAGE);
	EXPECT_EQ(0, test_wait(child));
	pinbuf_unref(buf);
}

TEST(eviction_takes_only_the_whole_pages_inside)
{
	const char *path = test_file(8 * PAGE, 0);

	for (uint64_t flags = 0; flags <= PINBUF_FILE_MAP_SHARED; flags += PINBUF_FILE_MAP_SHARED) {
		struct pinbuf *buf = pinbuf_load(path, 10, PINBUF_TO_END, MAP(.flags = flags));
		char *base = (char *)pinbuf_data(buf) - 10;

		ASSERT_TRUE(holds_pattern(buf, 10, 8 * PAGE - 10));
		EXPECT_EQ(0, pinbuf_evict(buf, 0, PAGE));
		EXPECT_EQ(8, present_pages(base, 8 * PAGE));
		EXPECT_EQ(0, pinbuf_evict(buf, PAGE, 4 * PAGE));
		EXPECT_EQ(0, present_pages(base + 2 * PAGE, 3 * PAGE));
		EXPECT_EQ(5, present_pages(base, 8 * PAGE));
		EXPECT_TRUE(consume_pattern(buf, 10, 8 * PAGE - 10));
	}
}

TEST(eviction_keeps_changes_and_locked_pages)
{
	NEED(test_can_lock(PAGE), "needs a higher ulimit -l");
	for (uint64_t flags = PINBUF_FILE_MAP_PRIVATE; flags <= PINBUF_FILE_MAP_SHARED;
	     flags *= 2) {
		struct pinbuf *buf =
			pinbuf_load(test_file(9 * PAGE, 0), 0, PINBUF_TO_END, MAP(.flags = flags));
		struct pinbuf *locked = pinbuf_slice(buf, 3 * PAGE, PAGE);

		test_fill(pinbuf_data(buf), 9 * PAGE, 777);
		ASSERT_EQ(0, pinbuf_map_lock(locked));
		EXPECT_EQ(0, pinbuf_evict(buf, 0, PINBUF_TO_END));
		EXPECT_EQ(1, present_pages(pinbuf_data(locked), PAGE));
		if (flags == PINBUF_FILE_MAP_SHARED)
			EXPECT_EQ(1, present_pages(pinbuf_data(buf), 9 * PAGE));
		pinbuf_unref(locked);
		EXPECT_TRUE(consume_pattern(buf, 777, 9 * PAGE));
	}
}

TEST(prefetch_fills_the_cache_and_eviction_empties_it)
{
	const char *path = test_file(MiB(12), 0);
	struct pinbuf *buf = pinbuf_load(path, 0, PINBUF_TO_END, MAP());

	NEED_PAGE_CACHE();
	drop_from_cache(path, 0);
	EXPECT_EQ(0, pinbuf_prefetch(buf, MiB(2), PINBUF_TO_END));
	for (int waits = 0; waits < 6000 && cached_pages(path) < MiB(10) / PAGE; waits++)
		usleep(10000);
	EXPECT_EQ(MiB(10) / PAGE, cached_pages(path));

	ASSERT_TRUE(holds_pattern(buf, 0, MiB(12)));
	EXPECT_EQ(0, pinbuf_evict(buf, 0, MiB(8)));
	/* The kernel may be holding a few. */
	EXPECT_GT(MiB(6) / PAGE, cached_pages(path));
	EXPECT_TRUE(consume_pattern(buf, 0, MiB(12)));
}

TEST_HARNESS_MAIN
