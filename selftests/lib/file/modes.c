// SPDX-License-Identifier: GPL-2.0
/* What holds in every mode of loading. */
#include <sys/resource.h>

#include "common/library.h"
#include "lib/file/support/files.h"

FIXTURE(mode)
{
	struct pinbuf_load_opts opts;
	bool maps;
};

FIXTURE_VARIANT(mode)
{
	enum pinbuf_file_mode mode, lazy_mode;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(mode, read) { PINBUF_FILE_READ, PINBUF_FILE_READ };
FIXTURE_VARIANT_ADD(mode, direct) { PINBUF_FILE_DIRECT, PINBUF_FILE_READ };
FIXTURE_VARIANT_ADD(mode, automatic) { PINBUF_FILE_AUTO, PINBUF_FILE_READ };
FIXTURE_VARIANT_ADD(mode, map) { PINBUF_FILE_MAP, PINBUF_FILE_READ };
FIXTURE_VARIANT_ADD(mode, lazy) { PINBUF_FILE_LAZY, PINBUF_FILE_READ };
FIXTURE_VARIANT_ADD(mode, lazy_direct) { PINBUF_FILE_LAZY, PINBUF_FILE_DIRECT };
FIXTURE_VARIANT_ADD(mode, lazy_map) { PINBUF_FILE_LAZY, PINBUF_FILE_MAP };
/* clang-format on */

FIXTURE_SETUP(mode)
{
	self->opts = *LOAD(.mode = variant->mode, .lazy_mode = variant->lazy_mode);
	self->maps = variant->mode == PINBUF_FILE_MAP || variant->lazy_mode == PINBUF_FILE_MAP;
}

FIXTURE_TEARDOWN(mode)
{
	EXPECT_EQ(0, live_blocks());
}

TEST_F(mode, offset_30_of_73_bytes_gives_the_last_43)
{
	const char *path = test_file(73, 0);

	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 30, PINBUF_TO_END, &self->opts), 30, 43));
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 30, 43, &self->opts), 30, 43));
}

TEST_F(mode, memory_has_the_guarantee_of_its_kind)
{
	struct pinbuf *buf;

	NEED_LOCKED(MiB(4));
	buf = pinbuf_load(test_file(MiB(1), 0), 5, PINBUF_TO_END, &self->opts);
	ASSERT_TRUE(holds_pattern(buf, 5, MiB(1) - 5));
	EXPECT_EQ(self->maps ? PINBUF_PAGEABLE : test_guarantee(), pinbuf_guarantee_of(buf));
	EXPECT_EQ(self->maps, pinbuf_is_mapped(buf));
	EXPECT_EQ(self->maps, pinbuf_is_read_only(buf));
	EXPECT_EQ(0, pinbuf_lookup(pinbuf_data(buf), NULL));
	pinbuf_unref(buf);

	self->opts.flags = PINBUF_FILE_PAGEABLE;
	buf = pinbuf_load(test_file(MiB(1), 0), 5, PINBUF_TO_END, &self->opts);
	ASSERT_TRUE(holds_pattern(buf, 5, MiB(1) - 5));
	EXPECT_EQ(PINBUF_PAGEABLE, pinbuf_guarantee_of(buf));
	pinbuf_unref(buf);
}

TEST_F(mode, alignment_is_met_or_refused)
{
	const char *path = test_file(KiB(300), 0);
	struct pinbuf *buf;

	self->opts.alignment = 64;
	if (self->maps) {
		EXPECT_NULL_WITH(EINVAL, pinbuf_load(path, 4098, 1000, &self->opts));
		EXPECT_ERROR_SAYS("alignment 64");
	} else {
		buf = pinbuf_load(path, 4098, KiB(290), &self->opts);
		EXPECT_EQ(0, (uintptr_t)pinbuf_data(buf) % 64);
		EXPECT_TRUE(consume_pattern(buf, 4098, KiB(290)));
	}
	buf = pinbuf_load(path, 4160, 1000, &self->opts);
	EXPECT_EQ(0, (uintptr_t)pinbuf_data(buf) % 64);
	EXPECT_TRUE(consume_pattern(buf, 4160, 1000));

	self->opts.alignment = MiB(1);
	buf = pinbuf_load(path, PAGE, 1000, &self->opts);
	EXPECT_EQ(0, (uintptr_t)pinbuf_data(buf) % MiB(1));
	EXPECT_TRUE(consume_pattern(buf, PAGE, 1000));
}

TEST_F(mode, range_past_4_gib_has_the_right_bytes)
{
	const char *path = test_path("sparse");
	uint64_t offset = GiB(4) + 12345;

	unlink(path);
	ASSERT_TRUE(write_pattern(path, offset, 70000));
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, offset, PINBUF_TO_END, &self->opts), offset,
				    70000));
}

TEST_F(mode, empty_file_or_range_gives_an_empty_buffer)
{
	const char *path = test_file(PAGE, 0);

	EXPECT_TRUE(
		consume_pattern(pinbuf_load(test_file(0, 0), 0, PINBUF_TO_END, &self->opts), 0, 0));
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 7, 0, &self->opts), 0, 0));
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, PAGE, PINBUF_TO_END, &self->opts), 0, 0));
	EXPECT_EQ(0, pinbuf_load_ranges(path, NULL, 0, NULL, &self->opts));
}

TEST_F(mode, range_past_the_end_names_the_size)
{
	static const struct pinbuf_file_range ranges[] = {
		{ 0, 7332 },
		{ 7331, 1 },
		{ 7332, 0 },
		{ UINT64_MAX, 2 },
		{ 2, SIZE_MAX - 1 },
		{ 7332, PINBUF_TO_END },
		{ 1ULL << 63, 1ULL << 63 },
	};
	const char *path = test_file(7331, 0);

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		EXPECT_NULL_WITH(ERANGE,
				 pinbuf_load(path, ranges[i].offset, ranges[i].size, &self->opts));
		EXPECT_ERROR_SAYS("has 7331 bytes");
	}
}

TEST_F(mode, missing_file_and_directory_are_named)
{
	EXPECT_NULL_WITH(ENOENT, pinbuf_load(test_path("no\nsuch"), 0, 1, &self->opts));
	EXPECT_ERROR_SAYS(test_path("no\\x0asuch"));
	EXPECT_NULL_WITH(EISDIR, pinbuf_load(test_path(""), 0, PINBUF_TO_END, &self->opts));
	EXPECT_ERROR_SAYS(test_path(""));
	EXPECT_NULL_WITH(EINVAL, pinbuf_load(NULL, 0, 1, &self->opts));
}

TEST_F(mode, three_ranges_come_in_any_order_and_may_overlap)
{
	static const struct pinbuf_file_range ranges[] = { { 200000, PINBUF_TO_END },
							   { 10, 5000 },
							   { 4000, 250000 } };
	struct pinbuf *bufs[3];

	ASSERT_EQ(0, pinbuf_load_ranges(test_file(300000, 0), ranges, 3, bufs, &self->opts));
	EXPECT_TRUE(consume_pattern(bufs[0], 200000, 100000));
	EXPECT_TRUE(consume_pattern(bufs[1], 10, 5000));
	EXPECT_TRUE(consume_pattern(bufs[2], 4000, 250000));
}

TEST_F(mode, one_bad_range_leaves_no_buffer_and_no_descriptor)
{
	static const struct pinbuf_file_range ranges[] = { { 0, 10 }, { 95, 10 } };
	const char *path = test_file(100, 0);
	struct pinbuf *bufs[] = { (void *)ranges, (void *)ranges };
	size_t descriptors = open_descriptors();

	EXPECT_EQ(-ERANGE, pinbuf_load_ranges(path, ranges, 2, bufs, &self->opts));
	EXPECT_EQ(NULL, bufs[0]);
	EXPECT_EQ(NULL, bufs[1]);
	EXPECT_EQ(descriptors, open_descriptors());
}

TEST_F(mode, descriptor_keeps_its_flags_and_position)
{
	const char *path = test_file(MiB(1), 0);
	size_t descriptors = open_descriptors();

	for (int direct = 0; direct <= takes_direct_reads(); direct++) {
		int fd = open(path, O_RDONLY | (direct ? O_DIRECT : 0));
		int flags = fcntl(fd, F_GETFL);
		struct pinbuf *buf;

		ASSERT_EQ(77, lseek(fd, 77, SEEK_SET));
		buf = pinbuf_load_fd(fd, 4104, 500000, &self->opts);
		EXPECT_EQ(flags, fcntl(fd, F_GETFL));
		EXPECT_EQ(77, lseek(fd, 0, SEEK_CUR));
		EXPECT_EQ(0, close(fd));
		EXPECT_TRUE(consume_pattern(buf, 4104, 500000));
	}
	EXPECT_EQ(descriptors, open_descriptors());
}

TEST_F(mode, descriptor_that_cannot_read_is_refused)
{
	const char *path = test_file(100, 0);

	EXPECT_NULL_WITH(EBADF, pinbuf_load_fd(-1, 0, 1, &self->opts));
	EXPECT_NULL_WITH(EBADF, pinbuf_load_fd(open(path, O_WRONLY), 0, 1, &self->opts));
	EXPECT_NULL_WITH(EBADF, pinbuf_load_fd(open(path, O_PATH), 0, 1, &self->opts));
}

TEST_F(mode, memfd_loads)
{
	int fd = memfd_create("weights", 0);
	char bytes[9000];

	test_fill(bytes, sizeof(bytes), 0);
	ASSERT_EQ(sizeof(bytes), write(fd, bytes, sizeof(bytes)));
	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(fd, 1, PINBUF_TO_END, &self->opts), 1, 8999));
}

TEST_F(mode, block_device_has_its_size)
{
	const char *disk = getenv("PINBUF_TEST_DISK");
	uint64_t offset;
	int fd;

	NEED_DISK();
	fd = open(disk, O_RDONLY);
	offset = lseek(fd, 0, SEEK_END) - 300001;
	ASSERT_TRUE(write_pattern(disk, offset, 300001));
	ASSERT_EQ(512, lseek(fd, 512, SEEK_SET));
	EXPECT_TRUE(consume_pattern(pinbuf_load(disk, offset, PINBUF_TO_END, &self->opts), offset,
				    300001));
	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(fd, offset, PINBUF_TO_END, &self->opts), offset,
				    300001));
	EXPECT_EQ(512, lseek(fd, 0, SEEK_CUR));
	EXPECT_NULL_WITH(ERANGE, pinbuf_load(disk, offset, 300002, &self->opts));
}

TEST_F(mode, random_ranges_agree_with_pread)
{
	size_t file_size = MiB(5) + 1234;
	const char *path = test_file(file_size, 99);
	char *expected = malloc(file_size);
	int fd = open(path, O_RDONLY);
	uint64_t state = test_seed();

	for (int round = 0; round < (test_is_slow() ? 2 : 16); round++) {
		size_t count = test_random_size(&state, 1, 24);
		struct pinbuf_file_range ranges[24];
		struct pinbuf *bufs[24];
		uint64_t offset = 0;

		for (size_t i = 0; i < count; i++) {
			size_t size = test_random_size(&state, 1, file_size) - 1;

			/* Otherwise, it follows the one before. */
			if (offset + size > file_size || test_random_below(&state, 2))
				offset = test_random_below(&state, file_size - size + 1);
			if (!test_random_below(&state, 4)) {
				offset -= offset % PAGE;
				size -= size % PAGE;
			}
			ranges[i] = (struct pinbuf_file_range){ offset, size };
			offset += size;
		}
		ASSERT_EQ(0, pinbuf_load_ranges(path, ranges, count, bufs, &self->opts));
		for (size_t i = 0; i < count; i++) {
			size_t size = ranges[i].size;

			ASSERT_EQ(size, pread(fd, expected, size, ranges[i].offset));
			ASSERT_EQ(size, pinbuf_size(bufs[i]));
			ASSERT_EQ(0, pinbuf_fetch(bufs[i]));
			ASSERT_EQ(0, memcmp(expected, pinbuf_data(bufs[i]), size));
			pinbuf_unref(bufs[i]);
		}
	}
	free(expected);
}

TEST_F(mode, a_hundred_thousand_ranges_need_few_descriptors)
{
	size_t count = test_is_slow() ? 2000 : 100000;
	/* Each lazy range is a read of its own, and a direct one waits for the disk. */
	size_t stride = variant->lazy_mode == PINBUF_FILE_DIRECT ? 500 : 1;
	struct pinbuf_file_range *ranges = calloc(count, sizeof(*ranges));
	struct pinbuf **bufs = calloc(count, sizeof(struct pinbuf *));
	const char *path = test_file(count * 50, 0);

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1024, 1024 }));
	for (size_t i = 0; i < count; i++)
		ranges[i] = (struct pinbuf_file_range){ i * 7919 % count * 50, 1 + i % 50 };
	ASSERT_EQ(0, pinbuf_load_ranges(path, ranges, count, bufs, &self->opts));
	for (size_t i = 0; i < count; i += stride)
		ASSERT_TRUE(holds_pattern(bufs[i], ranges[i].offset, ranges[i].size));
	for (size_t i = 0; i < count; i++)
		pinbuf_unref(bufs[i]);
	free(bufs);
	free(ranges);
}

TEST_F(mode, separate_loads_of_a_file_share_a_descriptor)
{
	const char *path = test_file(200, 0);
	size_t descriptors = open_descriptors();
	int fd = open(path, O_RDONLY);
	struct pinbuf *bufs[100];

	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++)
		bufs[i] = i % 2 ? pinbuf_load(path, i, 9, &self->opts) :
				  pinbuf_load_fd(fd, i, 9, &self->opts);
	close(fd);
	EXPECT_GE(descriptors + 1, open_descriptors());
	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++)
		EXPECT_TRUE(consume_pattern(bufs[i], i, 9));
	EXPECT_EQ(descriptors, open_descriptors());
}

TEST_F(mode, bytes_survive_advice)
{
	struct pinbuf *buf = pinbuf_load(test_file(MiB(1), 0), 100, PINBUF_TO_END, &self->opts);

	for (int round = 0; round < 2; round++) {
		EXPECT_EQ(0, pinbuf_prefetch(buf, 3, PINBUF_TO_END));
		EXPECT_EQ(0, pinbuf_evict(buf, 3, KiB(900)));
		EXPECT_TRUE(holds_pattern(buf, 100, MiB(1) - 100));
	}
	EXPECT_EQ(-EINVAL, pinbuf_evict(buf, 3, MiB(1)));
	EXPECT_EQ(-EINVAL, pinbuf_prefetch(buf, MiB(1), PINBUF_TO_END));
	pinbuf_unref(buf);
}

TEST_HARNESS_MAIN
