// SPDX-License-Identifier: GPL-2.0
/* Read-only pins of a file's own pages. */
#include "fixture.h"

#define SIZE (2 * HUGE_PAGE + 4 * PAGE)

/* Leaves a stamped file on the disk and out of the cache, and returns it open for writing. */
static int make_file(void)
{
	int file = open(getenv("PINBUF_TEST_DIR"), O_TMPFILE | O_RDWR | O_DIRECT, 0600);
	unsigned char *bytes = map_anonymous(SIZE, MADV_NOHUGEPAGE);

	stamp(bytes, SIZE, 0);
	if (write(file, bytes, SIZE) != (ssize_t)SIZE || fcntl(file, F_SETFL, 0))
		abort();
	munmap(bytes, SIZE);
	return file;
}

static long long vmstat(const char *key)
{
	write_number("/proc/sys/vm/stat_refresh", 1);
	return number_after(read_text("/proc/vmstat"), key);
}

static long long pins_in_the_kernel(void)
{
	return vmstat("nr_foll_pin_acquired") - vmstat("nr_foll_pin_released");
}

TEST_F(pinbuf, a_pinned_file_is_read_in_and_stays_clean_and_in_place)
{
	unsigned char *bytes, *control, resident;
	long long dirtied;
	uint64_t *frames, *now;
	int fd;

	NEED_SYSTEM();
	NEED_DISK_DIR();
	bytes = map_for_reading(make_file(), SIZE);
	control = map_for_reading(make_file(), SIZE);
	sync();
	dirtied = vmstat("nr_dirtied");
	fd = pin_for_reading(self->device, bytes, SIZE);
	ASSERT_GE(fd, 0);
	EXPECT_EQ(SIZE, RISE(cache_bytes));
	EXPECT_EQ(SIZE, read_number("/sys/class/misc/pinbuf/cache_bytes"));
	frames = frames_of(bytes, SIZE);

	EXPECT_TRUE(stamped(control, SIZE, 0));
	EXPECT_TRUE(EVENTUALLY(!madvise(control, SIZE, MADV_PAGEOUT) &&
			       !mincore(control, PAGE, &resident) && !resident));
	EXPECT_EQ(0, madvise(bytes, SIZE, MADV_PAGEOUT) ?: madvise(bytes, SIZE, MADV_DONTNEED));
	EXPECT_EQ(0, write_number("/proc/sys/vm/drop_caches", 1) ?: compact_memory());
	EXPECT_TRUE(stamped(bytes, SIZE, 0));
	now = frames_of(bytes, SIZE);
	EXPECT_EQ(0, memcmp(frames, now, SIZE / PAGE * sizeof(*now)));

	close(fd);
	/* The filesystem may write a few blocks of its own. */
	EXPECT_LT(vmstat("nr_dirtied") - dirtied, (long long)(HUGE_PAGE / PAGE));
	free(frames);
	free(now);
}

TEST_F(pinbuf, a_pin_outlasts_a_write_a_truncation_and_the_removal_of_its_file)
{
	long long pins = pins_in_the_kernel();
	unsigned char *bytes;
	int file, fd;

	NEED_SYSTEM();
	NEED_DISK_DIR();
	file = make_file();
	bytes = map_for_reading(file, SIZE);
	fd = pin_for_reading(self->device, bytes, SIZE);
	EXPECT_GT(pins_in_the_kernel(), pins);

	EXPECT_EQ(1, pwrite(file, "x", 1, 5));
	EXPECT_EQ(0, fsync(file));
	EXPECT_EQ('x', bytes[5]);
	EXPECT_EQ(0, ftruncate(file, (off_t)(HUGE_PAGE / 2)));
	EXPECT_EQ(-EFAULT, pin_for_reading(self->device, bytes, SIZE));
	close(file);
	munmap(bytes, SIZE);
	/* With the two whole pages of the list. */
	EXPECT_EQ(SIZE + 2 * PAGE, RISE(total_bytes));
	EXPECT_EQ(SIZE, RISE(cache_bytes));

	close(fd);
	EXPECT_EQ(0, RISE(cache_bytes));
	EXPECT_TRUE(EVENTUALLY(pins_in_the_kernel() == pins));
}

TEST_F(pinbuf, only_a_files_mapping_that_can_be_read_and_never_written_is_pinned)
{
	int file = memfd_create("file", 0), reader = open(proc_path("fd", file), O_RDONLY);
	const void *wrong[] = {
		map_as(file, 0, PAGE, PROT_READ, MAP_SHARED),
		map_as(reader, 0, PAGE, PROT_READ, MAP_PRIVATE),
		map_as(-1, 0, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS),
		map_as(read_only(create(self->device, PAGE)), 0, PAGE, PROT_READ, MAP_SHARED),
	};
	unsigned char *bytes = map_for_reading(file, PAGE);
	int fd;

	ASSERT_EQ(0, ftruncate(file, (off_t)PAGE));
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		fd = pin_for_reading(self->device, wrong[i], PAGE);
		EXPECT_EQ(-EOPNOTSUPP, fd) TH_LOG("case %zu", i);
	}
	EXPECT_EQ(-EFAULT, pin_for_reading(self->device,
					   map_as(reader, 0, PAGE, PROT_NONE, MAP_SHARED), PAGE));
	EXPECT_EQ(-EFAULT, pin(self->device, bytes, PAGE));

	fd = pin_for_reading(self->device, bytes, PAGE);
	ASSERT_GE(fd, 0);
	EXPECT_EQ(PINBUF_STATE_PIN | PINBUF_STATE_READ_ONLY, info_of(fd).state);
	EXPECT_EQ(-EOPNOTSUPP, export_part(fd, 0, PAGE));
	EXPECT_EQ(NULL, map_as(fd, 0, PAGE, PROT_READ, MAP_SHARED));
	/* Nobody takes shmem for cache that could be dropped. */
	EXPECT_EQ(0, RISE(cache_bytes));
}

TEST_F(pinbuf, one_page_of_a_large_folio_is_charged_as_all_of_it)
{
	unsigned char *bytes;

	NEED_DISK_DIR();
	bytes = map_for_reading(make_file(), SIZE);
	ASSERT_EQ(0, madvise(bytes, SIZE, MADV_HUGEPAGE));
	ASSERT_GE(pin_for_reading(self->device, bytes + PAGE, PAGE), 0);
	TH_LOG("the folio has %llu bytes", (unsigned long long)RISE(cache_bytes));
	EXPECT_EQ(smaps_bytes(bytes, "FilePmdMapped:") ? HUGE_PAGE : PAGE, RISE(cache_bytes));
	EXPECT_EQ(RISE(cache_bytes), RISE(total_bytes));
}

#define FILE_PAGES 32
#define PINS 6

/* The model: a user pays for the pages that any of their pins has, and the cache is all users'. */
TEST_F(pinbuf, a_page_is_charged_once_to_each_user_and_counted_once_as_cache)
{
	uint64_t seed = test_seed(), pages[PINS] = {};
	int fds[PINS] = {};
	unsigned char *bytes;

	NEED_ROOT();
	NEED_DISK_DIR();
	bytes = map_for_reading(make_file(), SIZE);
	/* No read-ahead, so single pages. */
	ASSERT_EQ(0, madvise(bytes, SIZE, MADV_RANDOM));
	for (int step = 0; step < 300; step++) {
		uint64_t i = test_random_below(&seed, PINS), users[3] = {}, charged = 0;
		uint64_t first = test_random_below(&seed, FILE_PAGES);
		uint64_t count = test_random_below(&seed, FILE_PAGES - first + 1);

		if (pages[i])
			close(fds[i]);
		ASSERT_EQ(0, charge_to(ALICE + i % 3));
		fds[i] = pin_for_reading(self->device, bytes + first * PAGE, count * PAGE);
		pages[i] = ((1ULL << count) - 1) << first;

		for (int k = 0; k < PINS; k++)
			users[k % 3] |= pages[k];
		for (int k = 0; k < 3; k++)
			charged += __builtin_popcountll(users[k]) * PAGE;
		ASSERT_EQ(charged, RISE(total_bytes));
		ASSERT_EQ(__builtin_popcountll(users[i % 3]) * PAGE,
			  counters(self->device).user_bytes);
		ASSERT_EQ(__builtin_popcountll(users[0] | users[1] | users[2]) * PAGE,
			  RISE(cache_bytes));
	}
}

TEST_F(pinbuf, a_cap_stops_new_pages_and_not_those_that_are_paid_for)
{
	unsigned char *bytes;

	NEED_SYSTEM();
	NEED_DISK_DIR();
	bytes = map_for_reading(make_file(), SIZE);
	ASSERT_EQ(0, madvise(bytes, SIZE, MADV_RANDOM));
	ASSERT_EQ(0, charge_to(ALICE) ?: write_number(MAX_USER, 8 * PAGE));
	EXPECT_EQ(-EDQUOT, pin_for_reading(self->device, bytes, 12 * PAGE));
	/* Its list alone is too much, before the range is even looked at. */
	EXPECT_EQ(-EDQUOT, pin_for_reading(self->device, NULL, 64 * GIB));
	EXPECT_TRUE(same_holdings(self->before, counters(self->device)));
	EXPECT_GE(pin_for_reading(self->device, bytes, 8 * PAGE), 0);
	EXPECT_GE(pin_for_reading(self->device, bytes, 8 * PAGE), 0);
}

TEST_F(pinbuf, a_user_cannot_pin_one_page_without_end)
{
	unsigned char *bytes = map_anonymous(64 * PAGE, MADV_NOHUGEPAGE);
	int file = open("/proc/self/exe", O_RDONLY), count = 0, fd;

	for (unsigned char *at = bytes; at < bytes + 64 * PAGE; at += PAGE)
		ASSERT_EQ(at, mmap(at, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0));
	while ((fd = pin_for_reading(self->device, bytes, 64 * PAGE)) >= 0 && count < 100)
		count++;
	EXPECT_EQ(-EMLINK, fd);
	EXPECT_EQ(4096 / 64, count);
}

static long long cache_of(int device, const char *cgroup)
{
	struct pinbuf_ioc_device_info info = ARGS(device_info);
	struct stat status;

	if (stat(cgroup, &status))
		abort();
	info.cgroup = status.st_ino;
	return request(device, PINBUF_IOC_DEVICE_INFO, &info) ?: (long long)info.cgroup_cache_bytes;
}

TEST_F(pinbuf, pinned_cache_counts_for_the_cgroup_that_read_it_and_those_above)
{
	unsigned char *outside;

	NEED_SYSTEM();
	NEED_DISK_DIR();
	outside = map_for_reading(make_file(), SIZE);
	ASSERT_TRUE(stamped(outside, SIZE, 0));
	ASSERT_EQ(0, join_cgroup(GIB));
	ASSERT_GE(pin_for_reading(self->device, outside, SIZE), 0);
	EXPECT_EQ(0, cache_of(self->device, CGROUP));

	ASSERT_GE(pin_for_reading(self->device, map_for_reading(make_file(), SIZE), SIZE), 0);
	EXPECT_EQ((long long)SIZE, cache_of(self->device, CGROUP));
	EXPECT_EQ((long long)(2 * SIZE), cache_of(self->device, CGROUP "/.."));
	ASSERT_EQ(0, write_number(CGROUP "/../cgroup.procs", 0));
	EXPECT_EQ(-ENOENT, cache_of(self->device, CGROUP));
}

TEST_HARNESS_MAIN
