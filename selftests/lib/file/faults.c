// SPDX-License-Identifier: GPL-2.0
/* Files that misbehave. The calls defined here take the place of libc's for the library. */
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "common/library.h"
#include "lib/file/support/files.h"

/* Each test has a process of its own, and sets these before it starts a load. */
static struct {
	bool choppy; /* calls are interrupted or cut short, in turn */
	bool no_direct_flag, no_direct_transfers, no_unnamed_files;
	bool direct_is_ignored, memory_is_a_devices;
	bool no_rename, no_seeking, close_fails;
	bool is_btrfs; /* a file there has 100 extents, of which the last has these flags */
	uint32_t last_extent;
	uint64_t bad_offset; /* if not 0, transfers from here on fail */
	int bad_errno;
} faults;

static atomic_uint calls;

int fcntl(int fd, int cmd, ...)
{
	va_list args;
	long argument;

	va_start(args, cmd);
	argument = va_arg(args, long);
	va_end(args);
	if (faults.no_direct_flag && cmd == F_SETFL && (argument & O_DIRECT)) {
		errno = EINVAL;
		return -1;
	}
	return (int)syscall(SYS_fcntl, fd, cmd, argument);
}

int openat(int fd, const char *file, int oflag, ...)
{
	va_list args;
	mode_t mode;

	va_start(args, oflag);
	mode = va_arg(args, mode_t);
	va_end(args);
	if (faults.no_unnamed_files && (oflag & O_TMPFILE) == O_TMPFILE) {
		errno = EOPNOTSUPP;
		return -1;
	}
	return (int)syscall(SYS_openat, fd, file, oflag, mode);
}

int statx(int dirfd, const char *path, int flags, unsigned int mask, struct statx *buf)
{
	int result = (int)syscall(SYS_statx, dirfd, path, flags, mask, buf);

	if (faults.direct_is_ignored) {
		buf->stx_mask |= STATX_DIOALIGN | STATX_MNT_ID;
		buf->stx_mnt_id = 1;
		buf->stx_dio_offset_align = 0;
	}
	return result;
}

static int refuse(int code)
{
	errno = code;
	return -1;
}

int renameat(int oldfd, const char *old, int newfd, const char *new)
{
	return faults.no_rename ? refuse(ENOSYS) : renameat2(oldfd, old, newfd, new, 0);
}

off_t lseek(int fd, off_t offset, int whence)
{
	return faults.no_seeking ? refuse(ESPIPE) : syscall(SYS_lseek, fd, offset, whence);
}

int fsync(int fd)
{
	/* The filesystem that reports at the close has nothing to say before. */
	return faults.close_fails ? refuse(EOPNOTSUPP) : (int)syscall(SYS_fsync, fd);
}

int close(int fd)
{
	int result = (int)syscall(SYS_close, fd);

	return faults.close_fails ? refuse(EIO) : result;
}

int fstatfs(int fildes, struct statfs *buf)
{
	int result = (int)syscall(SYS_fstatfs, fildes, buf);

	if (faults.is_btrfs)
		buf->f_type = BTRFS_SUPER_MAGIC;
	return result;
}

int ioctl(int fd, unsigned long request, ...)
{
	struct fiemap *map;
	va_list args;

	va_start(args, request);
	map = va_arg(args, struct fiemap *);
	va_end(args);
	if (request != FS_IOC_FIEMAP || !faults.is_btrfs)
		return (int)syscall(SYS_ioctl, fd, request, map);
	map->fm_mapped_extents = 0;
	for (uint64_t at = map->fm_start; at < 100 && map->fm_mapped_extents < map->fm_extent_count;
	     at++)
		map->fm_extents[map->fm_mapped_extents++] = (struct fiemap_extent){
			.fe_logical = at,
			.fe_length = 1,
			.fe_flags = at == 99 ? faults.last_extent : 0,
		};
	return 0;
}

static bool fails(int fd, off_t offset)
{
	if (faults.choppy && atomic_fetch_add(&calls, 1) % 2 == 0)
		errno = EINTR;
	else if (faults.no_direct_transfers && (fcntl(fd, F_GETFL, 0L) & O_DIRECT))
		errno = EINVAL;
	else if (faults.memory_is_a_devices && (fcntl(fd, F_GETFL, 0L) & O_DIRECT))
		errno = EFAULT;
	else if (faults.no_seeking)
		errno = ESPIPE;
	else if (faults.bad_offset && offset >= faults.bad_offset)
		errno = faults.bad_errno;
	else
		return false;
	return true;
}

static size_t shortened(int fd, size_t size)
{
	size_t most = fcntl(fd, F_GETFL, 0L) & O_DIRECT ? 3 * PAGE : 33333;

	return faults.choppy && size > most ? most : size;
}

ssize_t preadv(int fd, const struct iovec *iovec, int count, off_t offset)
{
	if (fails(fd, offset))
		return -1;
	return syscall(SYS_pread64, fd, iovec->iov_base, shortened(fd, iovec->iov_len), offset);
}

ssize_t pwrite(int fd, const void *buf, size_t nbytes, off_t offset)
{
	bool is_region = fcntl(fd, F_GET_SEALS, 0L) == (F_SEAL_SHRINK | F_SEAL_GROW);

	if (!is_region && fails(fd, offset))
		return -1;
	return syscall(SYS_pwrite64, fd, buf, shortened(fd, nbytes), offset);
}

TEST(short_and_interrupted_reads_are_retried)
{
	static const struct pinbuf_file_range ranges[] = {
		{ 1, 100000 }, { 100001, 200000 }, { 400000, 50000 }, { 450001, 50000 }
	};
	const char *path = test_file(MiB(1), 0);
	struct pinbuf *bufs[4];

	faults.choppy = true;
	ASSERT_EQ(0, pinbuf_load_ranges(path, ranges, 4, bufs, NULL));
	for (size_t i = 0; i < 4; i++)
		EXPECT_TRUE(consume_pattern(bufs[i], ranges[i].offset, ranges[i].size));
	EXPECT_LT(20, (unsigned int)calls);

	calls = 0;
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 9, 200000, LOAD(.mode = PINBUF_FILE_DIRECT)),
				    9, 200000));
	EXPECT_LT(2, (unsigned int)calls);
}

TEST(error_on_any_thread_reaches_the_caller)
{
	const char *path = test_file(MiB(9), 0);

	ASSERT_EQ(0, pinbuf_set_threads(3));
	faults.bad_offset = MiB(6);
	faults.bad_errno = ESTALE;
	EXPECT_NULL_WITH(ESTALE, pinbuf_load(path, 0, PINBUF_TO_END, NULL));
	EXPECT_ERROR_SAYS(path);
	EXPECT_EQ(0, live_blocks());
}

TEST(large_load_into_fresh_memory_meets_errors_and_retries_too)
{
	const char *path = test_file(MiB(17), 0);

	faults.bad_offset = MiB(14);
	faults.bad_errno = ESTALE;
	EXPECT_NULL_WITH(ESTALE, pinbuf_load(path, 0, PINBUF_TO_END, NULL));
	EXPECT_ERROR_SAYS(path);
	EXPECT_EQ(0, live_blocks());

	pinbuf_trim();
	faults.bad_offset = 0;
	faults.choppy = true;
	faults.no_direct_flag = true;
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 9, MiB(16), LOAD(.mode = PINBUF_FILE_DIRECT)),
				    9, MiB(16)));
}

TEST(refused_direct_load_goes_on_buffered_unless_the_caller_insists)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_load_opts *opts = LOAD(.mode = PINBUF_FILE_DIRECT, .report = &report);
	const char *path = test_file(MiB(1), 0);

	for (int at_read = 0; at_read < 2; at_read++) {
		faults.no_direct_flag = !at_read;
		faults.no_direct_transfers = at_read;
		opts->flags = 0;
		EXPECT_TRUE(consume_pattern(pinbuf_load(path, 4104, 500000, opts), 4104, 500000));
		EXPECT_EQ(0, report.direct_bytes);
		EXPECT_LE(500000, report.buffered_bytes);

		opts->flags = PINBUF_FILE_MUST_BE_DIRECT;
		EXPECT_NULL_WITH(EOPNOTSUPP, pinbuf_load(path, 4104, 500000, opts));
		EXPECT_ERROR_SAYS("refuses O_DIRECT");
	}
}

TEST(filesystem_that_ignores_the_direct_flag_is_not_called_direct)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_load_opts *opts = LOAD(.mode = PINBUF_FILE_DIRECT, .report = &report);
	const char *path = test_file(PAGE, 0);

	faults.direct_is_ignored = true;
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 0, PAGE, opts), 0, PAGE));
	EXPECT_EQ(0, report.direct_bytes);
	opts->flags = PINBUF_FILE_MUST_BE_DIRECT;
	EXPECT_NULL_WITH(EOPNOTSUPP, pinbuf_load(path, 0, PAGE, opts));
}

TEST(file_that_btrfs_has_compressed_is_not_called_direct)
{
	struct pinbuf_load_opts *opts =
		LOAD(.mode = PINBUF_FILE_DIRECT, .flags = PINBUF_FILE_MUST_BE_DIRECT);
	const char *path = test_file(PAGE, 0);

	NEED_DIRECT();
	faults.is_btrfs = true;
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 0, PAGE, opts), 0, PAGE));
	faults.last_extent = FIEMAP_EXTENT_ENCODED;
	EXPECT_NULL_WITH(EOPNOTSUPP, pinbuf_load(path, 0, PAGE, opts));
	faults.last_extent = FIEMAP_EXTENT_DATA_INLINE;
	EXPECT_NULL_WITH(EOPNOTSUPP, pinbuf_load(path, 0, PAGE, opts));
}

TEST(memory_that_direct_transfers_cannot_reach_is_moved_buffered)
{
	struct pinbuf_load_opts *load = LOAD(.mode = PINBUF_FILE_DIRECT);
	struct pinbuf_save_opts *save = SAVE(.mode = PINBUF_FILE_DIRECT);
	const char *path = test_file(KiB(256), 0);
	struct pinbuf *buf;

	NEED_DIRECT();
	faults.memory_is_a_devices = true;
	buf = pinbuf_load(path, 0, PINBUF_TO_END, load);
	ASSERT_TRUE(holds_pattern(buf, 0, KiB(256)));
	EXPECT_EQ(0, pinbuf_save(test_path("copy"), &buf, 1, save));
	EXPECT_TRUE(file_holds_pattern(test_path("copy"), 0, KiB(256)));

	load->flags = PINBUF_FILE_MUST_BE_DIRECT;
	save->flags = PINBUF_FILE_MUST_BE_DIRECT;
	EXPECT_NULL_WITH(EFAULT, pinbuf_load(path, 0, PINBUF_TO_END, load));
	EXPECT_EQ(-EFAULT, pinbuf_save(test_path("copy"), &buf, 1, save));
	EXPECT_ERROR_SAYS("O_DIRECT");
	pinbuf_unref(buf);
}

TEST(refusal_that_one_lazy_buffer_met_binds_those_that_insist)
{
	struct pinbuf_load_opts *opts =
		LOAD(.mode = PINBUF_FILE_LAZY, .lazy_mode = PINBUF_FILE_DIRECT);
	const char *path = test_file(1000, 0);
	struct pinbuf *relaxed, *strict;

	NEED_DIRECT();
	relaxed = pinbuf_load(path, 0, 1000, opts);
	opts->flags = PINBUF_FILE_MUST_BE_DIRECT;
	strict = pinbuf_load(path, 0, 1000, opts);
	faults.no_direct_transfers = true;
	EXPECT_TRUE(consume_pattern(relaxed, 0, 1000));
	EXPECT_EQ(-EOPNOTSUPP, pinbuf_fetch(strict));
	pinbuf_unref(strict);
}

TEST(refusal_that_a_forked_child_met_is_not_reported_as_direct)
{
	struct pinbuf_load_opts *opts =
		LOAD(.mode = PINBUF_FILE_LAZY, .lazy_mode = PINBUF_FILE_DIRECT);
	const char *path = test_file(1000, 0);
	struct pinbuf *relaxed, *strict;
	pid_t child;

	NEED_DIRECT();
	relaxed = pinbuf_load(path, 0, 1000, opts);
	opts->flags = PINBUF_FILE_MUST_BE_DIRECT;
	strict = pinbuf_load(path, 0, 1000, opts);
	child = fork();
	if (!child) {
		faults.no_direct_transfers = true;
		_exit(!consume_pattern(relaxed, 0, 1000));
	}
	EXPECT_EQ(0, test_wait(child));
	EXPECT_EQ(-EOPNOTSUPP, pinbuf_fetch(strict));
	EXPECT_TRUE(consume_pattern(relaxed, 0, 1000));
	pinbuf_unref(strict);
}

TEST(direct_load_keeps_its_reads_in_flight_without_threads)
{
	const char *path = test_file(MiB(9), 0);

	NEED_DIRECT();
	ASSERT_EQ(0, pinbuf_set_threads(0));
	faults.choppy = true;
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 0, MiB(9), LOAD(.mode = PINBUF_FILE_DIRECT)),
				    0, MiB(9)));
	EXPECT_EQ(0, (unsigned int)calls);
}

TEST(short_and_interrupted_writes_are_retried)
{
	struct pinbuf *buf = pinbuf_load(test_file(300001, 0), 0, PINBUF_TO_END, NULL);

	faults.choppy = true;
	for (int mode = PINBUF_FILE_BUFFERED; mode <= PINBUF_FILE_DIRECT; mode++) {
		unlink(test_path("choppy"));
		ASSERT_EQ(0, pinbuf_save(test_path("choppy"), &buf, 1, SAVE(.mode = mode)));
		EXPECT_TRUE(file_holds_pattern(test_path("choppy"), 0, 300001));
	}
	EXPECT_LT(20, (unsigned int)calls);
	pinbuf_unref(buf);
}

TEST(refused_direct_save_goes_on_buffered_unless_the_caller_insists)
{
	struct pinbuf *buf = pinbuf_load(test_file(300001, 0), 0, PINBUF_TO_END, NULL);
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_save_opts *opts = SAVE(.mode = PINBUF_FILE_DIRECT, .report = &report);

	for (int at_write = 0; at_write < 2; at_write++) {
		const char *path = test_file(10, 5);

		faults.no_direct_flag = !at_write;
		faults.no_direct_transfers = at_write;
		opts->flags = PINBUF_FILE_MUST_BE_DIRECT;
		EXPECT_EQ(-EOPNOTSUPP, pinbuf_save(path, &buf, 1, opts));
		EXPECT_TRUE(file_holds_pattern(path, 5, 10));

		opts->flags = 0;
		EXPECT_EQ(0, pinbuf_save(path, &buf, 1, opts));
		EXPECT_TRUE(file_holds_pattern(path, 0, 300001));
		EXPECT_EQ(300001, report.buffered_bytes);
	}
	pinbuf_unref(buf);
}

TEST(full_disk_leaves_the_old_file_and_no_draft)
{
	struct pinbuf *buf = pinbuf_load(test_file(300001, 0), 0, PINBUF_TO_END, NULL);

	faults.choppy = true;
	faults.bad_errno = ENOSPC;
	for (int named = 0; named < 2; named++) {
		const char *path = test_file(10, 5);
		size_t entries = directory_entries(test_path(""));

		faults.no_unnamed_files = named;
		faults.bad_offset = 100000;
		EXPECT_EQ(-ENOSPC, pinbuf_save(path, &buf, 1, NULL));
		EXPECT_ERROR_SAYS("free some space");
		EXPECT_TRUE(file_holds_pattern(path, 5, 10));

		faults.bad_offset = 0;
		EXPECT_EQ(0, pinbuf_save(path, &buf, 1, NULL));
		EXPECT_TRUE(file_holds_pattern(path, 0, 300001));
		EXPECT_EQ(entries, directory_entries(test_path("")));
	}
	pinbuf_unref(buf);
}

TEST(drafts_that_kills_left_long_ago_are_removed)
{
	static const char *const names[] = { ".pinbuf-1-a", ".pinbuf-2-b", ".pinbuf-1-a.txt" };

	faults.no_unnamed_files = true;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		ASSERT_EQ(0, link(test_file(1, 0), test_path(names[i])));
		ASSERT_EQ(0, utimensat(AT_FDCWD, test_path(names[i]),
				       i == 1 ? NULL : (struct timespec[2]){ 0 }, 0));
	}
	ASSERT_EQ(0, pinbuf_save(test_path("saved"), NULL, 0, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		EXPECT_EQ(i ? 0 : -1, unlink(test_path(names[i])));
}

TEST(without_rename_a_new_file_is_written_and_an_old_one_needs_the_flag)
{
	struct pinbuf *buf = pinbuf_load(test_file(3001, 0), 0, PINBUF_TO_END, NULL);

	faults.no_rename = true;
	for (int plain = 0; plain < 2; plain++) {
		const char *old = test_file(5000, 5), *new = test_path("new");
		size_t entries = directory_entries(test_path(""));

		faults.no_unnamed_files = plain;
		faults.no_seeking = plain;
		EXPECT_EQ(0, pinbuf_save(new, &buf, 1, NULL));
		EXPECT_EQ(-ENOSYS, pinbuf_save(old, &buf, 1, NULL));
		EXPECT_ERROR_SAYS("PINBUF_FILE_OVERWRITE");
		EXPECT_TRUE(file_holds_pattern(old, 5, 5000));
		EXPECT_EQ(0, pinbuf_save(old, &buf, 1, SAVE(.flags = PINBUF_FILE_OVERWRITE)));
		EXPECT_TRUE(file_holds_pattern(old, 0, 3001) && file_holds_pattern(new, 0, 3001));
		EXPECT_EQ(0, unlink(new));
		EXPECT_EQ(entries, directory_entries(test_path("")));
	}
	pinbuf_unref(buf);
}

static int cancel_second_try(uint64_t done, uint64_t total, void *path)
{
	return !access(path, F_OK);
}

TEST(new_file_that_fails_in_place_is_removed)
{
	const char *path = test_path("never");

	faults.no_rename = true;
	EXPECT_EQ(-ECANCELED,
		  pinbuf_save(path, NULL, 0,
			      SAVE(.progress = cancel_second_try, .context = (void *)path)));
	EXPECT_EQ(-1, access(path, F_OK));
}

TEST(failure_that_only_the_close_reports_leaves_the_old_file)
{
	const char *path = test_file(10, 5);

	faults.close_fails = true;
	EXPECT_EQ(-EIO, pinbuf_save(path, NULL, 0, NULL));
	faults.close_fails = false;
	EXPECT_TRUE(file_holds_pattern(path, 5, 10));
}

TEST_HARNESS_MAIN
