// SPDX-License-Identifier: GPL-2.0
/* Pipes, and files whose size says nothing about their contents. */
#include <sys/stat.h>

#include "common/library.h"
#include "lib/file/support/files.h"

static void write_and_exit(int fd, size_t size)
{
	char chunk[10000];

	for (size_t done = 0; done < size; done += sizeof(chunk)) {
		size_t length = size - done < sizeof(chunk) ? size - done : sizeof(chunk);

		test_fill(chunk, length, done);
		if (write(fd, chunk, length) != length)
			_exit(1);
	}
	_exit(0);
}

/* The reading end of a pipe that a child fills with the pattern. */
static int pipe_of(size_t size)
{
	int ends[2];

	if (pipe(ends))
		return -1;
	if (!fork()) {
		close(ends[0]);
		write_and_exit(ends[1], size);
	}
	close(ends[1]);
	return ends[0];
}

TEST(pipe_is_read_to_its_end_into_pinned_memory)
{
	struct progress_log log = { 0 };
	struct pinbuf *buf;

	NEED_LOCKED(MiB(4));
	buf = pinbuf_load_fd(pipe_of(MiB(1) + 1), 30, PINBUF_TO_END,
			     LOAD(.progress = record_progress, .context = &log));
	EXPECT_EQ(test_guarantee(), pinbuf_guarantee_of(buf));
	EXPECT_TRUE(consume_pattern(buf, 30, MiB(1) - 29));
	EXPECT_EQ(MiB(1) + 1, log.done);
	EXPECT_EQ(log.done, log.total);
	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(pipe_of(0), 0, PINBUF_TO_END, NULL), 0, 0));
}

TEST(pipe_gives_ranges_and_keeps_what_follows_them)
{
	static const struct pinbuf_file_range ranges[] = { { 150000, 50 }, { 70000, 80010 } };
	int fd = pipe_of(200000);
	struct pinbuf *bufs[2];
	char bytes[10];

	ASSERT_EQ(0, fcntl(fd, F_SETFL, O_NONBLOCK));
	ASSERT_EQ(0, pinbuf_load_ranges_fd(fd, ranges, 2, bufs, NULL));
	EXPECT_TRUE(consume_pattern(bufs[0], 150000, 50));
	EXPECT_TRUE(consume_pattern(bufs[1], 70000, 80010));
	ASSERT_EQ(0, pinbuf_read_into_fd(fd, &(struct pinbuf_file_read){ 0, 10, bytes }, 1, NULL));
	EXPECT_EQ(10, test_matching(bytes, 10, 150050));
	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(fd, 0, PINBUF_TO_END, NULL), 150060, 49940));
}

TEST(pipe_that_ends_early_is_an_error_that_names_its_size)
{
	EXPECT_NULL_WITH(ERANGE, pinbuf_load_fd(pipe_of(7331), 7000, 400, NULL));
	EXPECT_ERROR_SAYS("has 7331 bytes");
	EXPECT_NULL_WITH(ERANGE, pinbuf_load_fd(pipe_of(7331), 8000, PINBUF_TO_END, NULL));
	EXPECT_ERROR_SAYS("has 7331 bytes");
}

TEST(direct_mode_reads_a_pipe_buffered_unless_the_caller_insists)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_load_opts *opts = LOAD(.mode = PINBUF_FILE_DIRECT, .report = &report);

	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(pipe_of(73), 30, PINBUF_TO_END, opts), 30, 43));
	EXPECT_EQ(73, report.buffered_bytes);
	opts->flags = PINBUF_FILE_MUST_BE_DIRECT;
	EXPECT_NULL_WITH(EOPNOTSUPP, pinbuf_load_fd(pipe_of(73), 0, 1, opts));
}

TEST(fifo_is_read_by_its_path_but_not_mapped_or_streamed)
{
	const char *path = test_path("fifo");

	ASSERT_EQ(0, mkfifo(path, 0600));
	/* There is no writer yet, and these do not wait for one. */
	EXPECT_NULL_WITH(ESPIPE, pinbuf_load(path, 0, 1, LOAD(.mode = PINBUF_FILE_MAP)));
	EXPECT_NULL_WITH(ESPIPE, pinbuf_load(path, 0, 1, LOAD(.mode = PINBUF_FILE_LAZY)));
	EXPECT_NULL_WITH(ESPIPE, pinbuf_stream_open(path, NULL, 0, NULL));
	EXPECT_ERROR_SAYS("read mode");
	if (!fork())
		write_and_exit(open(path, O_WRONLY), 100000);
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 0, PINBUF_TO_END, NULL), 0, 100000));
}

TEST(limit_is_exact_and_named)
{
	struct pinbuf_load_opts *opts = LOAD(.unsized_limit = 100000);

	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(pipe_of(100000), 0, PINBUF_TO_END, opts), 0,
				    100000));
	EXPECT_NULL_WITH(EFBIG, pinbuf_load_fd(pipe_of(100001), 0, PINBUF_TO_END, opts));
	EXPECT_ERROR_SAYS("limit of 100000 bytes; raise unsized_limit");
	EXPECT_NULL_WITH(EFBIG, pinbuf_load("/dev/zero", 0, PINBUF_TO_END, opts));
	EXPECT_EQ(0, live_blocks());
}

TEST(range_past_the_limit_is_refused_before_a_byte_is_read)
{
	int fd = pipe_of(10);

	EXPECT_NULL_WITH(EFBIG, pinbuf_load_fd(fd, 1, PINBUF_UNSIZED_LIMIT, NULL));
	EXPECT_ERROR_SAYS("PINBUF_UNSIZED_LIMIT");
	EXPECT_NULL_WITH(EFBIG, pinbuf_load_fd(fd, UINT64_MAX, 2, NULL));
	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(fd, 0, PINBUF_TO_END,
						   LOAD(.unsized_limit = PINBUF_UNLIMITED)),
				    0, 10));
}

TEST(endless_file_can_be_cancelled)
{
	struct progress_log log = { .cancel_at = MiB(1) };

	EXPECT_NULL_WITH(ECANCELED,
			 pinbuf_load("/dev/zero", 0, PINBUF_TO_END,
				     LOAD(.progress = record_progress, .context = &log)));
	EXPECT_EQ(PINBUF_UNLIMITED, log.total);
}

TEST(files_of_proc_and_sys_give_what_read_gives)
{
	static const char *const paths[] = { "/proc/version", "/sys/devices/system/cpu/possible" };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		int fd = open(paths[i], O_RDONLY);
		struct pinbuf *buf = pinbuf_load_fd(fd, 1, PINBUF_TO_END, NULL);
		char text[4096];
		ssize_t length = read(fd, text, sizeof(text));

		ASSERT_LT(1, length);
		ASSERT_EQ(length - 1, pinbuf_size(buf));
		EXPECT_EQ(0, memcmp(text + 1, pinbuf_data(buf), length - 1));
		pinbuf_unref(buf);
		EXPECT_NULL_WITH(ESPIPE, pinbuf_load(paths[i], 0, PINBUF_TO_END,
						     LOAD(.mode = PINBUF_FILE_MAP)));
	}
}

TEST_HARNESS_MAIN
