// SPDX-License-Identifier: GPL-2.0
/* Direct loads: that they really pass the page cache by, and where their bytes land. */
#include <sys/stat.h>

#include "common/library.h"
#include "lib/file/support/files.h"

#define DIRECT(...) \
	LOAD(.mode = PINBUF_FILE_DIRECT, .flags = PINBUF_FILE_MUST_BE_DIRECT, __VA_ARGS__)

TEST(load_from_offset_4104_is_direct_and_placed)
{
	static const size_t sizes[] = { 1, 100000, MiB(6) - 4104 + 11 };
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	const char *path = test_file(MiB(6) + 11, 0);

	NEED_DIRECT();
	NEED_PAGE_CACHE();
	drop_from_cache(path, 0);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct pinbuf *buf = pinbuf_load(path, 4104, sizes[i], DIRECT(.report = &report));

		EXPECT_EQ(4104 % PAGE, (uintptr_t)pinbuf_data(buf) % PAGE);
		EXPECT_TRUE(consume_pattern(buf, 4104, sizes[i]));
		EXPECT_LE(sizes[i], report.direct_bytes);
		EXPECT_EQ(0, report.buffered_bytes);
		EXPECT_EQ(0, report.staged_bytes);
	}
	EXPECT_EQ(0, cached_pages(path));
}

TEST(alignment_wins_over_placing_and_stays_direct)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	const char *path = test_file(MiB(3), 0);
	struct pinbuf *buf;

	NEED_DIRECT();
	NEED_PAGE_CACHE();
	drop_from_cache(path, 0);
	buf = pinbuf_load(path, 4104, MiB(2), DIRECT(.alignment = 4096, .report = &report));
	EXPECT_EQ(0, (uintptr_t)pinbuf_data(buf) % 4096);
	EXPECT_TRUE(consume_pattern(buf, 4104, MiB(2)));
	EXPECT_LE(MiB(2), report.staged_bytes);
	EXPECT_EQ(0, report.buffered_bytes);
	EXPECT_EQ(0, cached_pages(path));
}

TEST(descriptor_without_the_flag_is_read_directly)
{
	const char *path = test_file(MiB(1), 0);
	int fd = open(path, O_RDONLY);

	NEED_DIRECT();
	NEED_PAGE_CACHE();
	drop_from_cache(path, 0);
	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(fd, 1, 900000, DIRECT()), 1, 900000));
	EXPECT_EQ(0, cached_pages(path));
}

TEST(lazy_buffer_and_stream_can_be_direct)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };
	struct pinbuf_file_range range = { 4104, 500000 };
	const char *path = test_file(MiB(1), 0);
	struct pinbuf_stream *stream;

	NEED_DIRECT();
	NEED_PAGE_CACHE();
	drop_from_cache(path, 0);
	EXPECT_TRUE(consume_pattern(
		pinbuf_load(path, 1, 900000,
			    LOAD(.mode = PINBUF_FILE_LAZY, .lazy_mode = PINBUF_FILE_DIRECT)),
		1, 900000));
	stream = pinbuf_stream_open(path, &range, 1, STREAM(.mode = PINBUF_FILE_DIRECT));
	ASSERT_EQ(0, pinbuf_stream_next(stream, &chunk, 0));
	EXPECT_TRUE(consume_pattern(chunk.buf, 4104, 500000));
	ASSERT_EQ(0, pinbuf_stream_report(stream, &report));
	EXPECT_LE(500000, report.direct_bytes);
	EXPECT_GE(2 * PAGE, report.staged_bytes);
	pinbuf_stream_close(stream);
	EXPECT_EQ(0, cached_pages(path));
}

TEST(auto_mode_reads_the_disk_once_if_the_file_fits_in_the_cache)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_load_opts *opts =
		LOAD(.mode = PINBUF_FILE_AUTO, .flags = PINBUF_FILE_PAGEABLE, .report = &report);
	const char *path = test_file(MiB(33), 0);

	NEED_PAGE_CACHE();
	ASSERT_TRUE(drop_from_cache(path, 0));
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 8, MiB(33) - 8, opts), 8, MiB(33) - 8));
	EXPECT_EQ(0, report.direct_bytes);
	EXPECT_EQ(MiB(33) / PAGE, cached_pages(path));
}

TEST(auto_mode_reads_directly_what_is_not_cached_of_a_larger_file)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_load_opts *opts = LOAD(.mode = PINBUF_FILE_AUTO, .report = &report);
	const char *path = file_too_large_to_cache(MiB(8));
	struct pinbuf *buf;

	NEED_DIRECT();
	NEED_PAGE_CACHE();
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 8, MiB(7), opts), 8, MiB(7)));
	EXPECT_EQ(0, report.direct_bytes + report.staged_bytes);

	ASSERT_TRUE(drop_from_cache(path, MiB(4)));
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 0, MiB(8), opts), 0, MiB(8)));
	EXPECT_EQ(MiB(4), report.buffered_bytes);
	EXPECT_EQ(MiB(4), report.direct_bytes);

	drop_from_cache(path, 0);
	for (size_t offset = 8; offset <= 64; offset *= 8) {
		buf = pinbuf_load(path, offset, MiB(7), opts);
		EXPECT_EQ(0, (uintptr_t)pinbuf_data(buf) % 64);
		EXPECT_TRUE(consume_pattern(buf, offset, MiB(7)));
		EXPECT_EQ(0, report.buffered_bytes);
		EXPECT_EQ(offset == 8 ? report.direct_bytes : 0, report.staged_bytes);
	}
	EXPECT_EQ(0, cached_pages(path));
}

/* The kernel hides from mincore() what is cached of a file that the caller may not write. */
TEST(auto_mode_tells_cold_from_cached_in_the_file_of_another_user)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_load_opts *opts =
		LOAD(.mode = PINBUF_FILE_AUTO, .flags = PINBUF_FILE_PAGEABLE, .report = &report);
	const char *path = file_too_large_to_cache(MiB(16));
	int fd = open(path, O_RDONLY);

	NEED_ROOT();
	NEED_DIRECT();
	NEED_PAGE_CACHE();
	NEED(!access("/proc/self/io", F_OK), "needs a kernel that counts each thread's reads");
	ASSERT_EQ(0, fchmod(fd, 0644) || fsync(fd));
	ASSERT_EQ(0, seteuid(TEST_NOBODY));
	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(fd, 0, MiB(16), opts), 0, MiB(16)));
	EXPECT_EQ(0, report.direct_bytes);
	ASSERT_EQ(0, posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(fd, 0, MiB(16), opts), 0, MiB(16)));
	EXPECT_LT(0, report.direct_bytes);
	ASSERT_EQ(0, seteuid(0));
}

TEST(read_size_sets_the_size_of_direct_reads)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_load_opts *opts = DIRECT(.depth = 3, .read_size = KiB(64), .report = &report);

	NEED_DIRECT();
	EXPECT_TRUE(consume_pattern(pinbuf_load(test_file(MiB(1), 0), 0, MiB(1), opts), 0, MiB(1)));
	EXPECT_EQ(16, report.transfers);
}

TEST(forked_child_loads_directly_too)
{
	const char *path = test_file(MiB(5), 0);
	pid_t child;

	NEED_DIRECT();
	ASSERT_EQ(0, pinbuf_set_threads(0));
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 0, MiB(5), DIRECT()), 0, MiB(5)));
	child = fork();
	if (!child)
		_exit(!consume_pattern(pinbuf_load(path, 0, MiB(5), DIRECT()), 0, MiB(5)));
	EXPECT_EQ(0, test_wait(child));
}

TEST_HARNESS_MAIN
