// SPDX-License-Identifier: GPL-2.0
/* Saving: the bytes, and what becomes of the old file. */
#include <pthread.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/library.h"
#include "lib/file/support/files.h"

static struct pinbuf *pattern(uint64_t start, size_t size)
{
	struct pinbuf *buf = pinbuf_new(size, NULL);

	test_fill(pinbuf_data(buf), size, start);
	return buf;
}

static int save_pattern(const char *path, size_t size, const struct pinbuf_save_opts *opts)
{
	struct pinbuf *buf = pattern(0, size);
	int err = pinbuf_save(path, &buf, 1, opts);

	pinbuf_unref(buf);
	return err;
}

static struct stat status_of(const char *path)
{
	struct stat status = { 0 };

	lstat(path, &status);
	return status;
}

TEST(random_buffers_of_every_kind_follow_each_other)
{
	const char *source = test_file(MiB(12), 0), *path = test_path("joined");
	uint64_t state = test_seed();

	for (int round = 0; round < (test_is_slow() ? 4 : 12); round++) {
		struct pinbuf_save_opts *opts =
			SAVE(.mode = round % 2 ? PINBUF_FILE_DIRECT : PINBUF_FILE_BUFFERED);
		size_t count = 0, total = 0;
		struct pinbuf *bufs[20];

		for (; count < 20 && total <= MiB(6); count++) {
			size_t size = test_random_size(&state, 1, MiB(6)) - 1;

			bufs[count] = pinbuf_load(source, total, size,
						  LOAD(.mode = test_random_below(&state, 4)));
			total += size;
		}
		ASSERT_EQ(0, pinbuf_save(path, bufs, count, opts));
		ASSERT_TRUE(file_holds_pattern(path, 0, total));
		while (count--) {
			EXPECT_EQ(pinbuf_kind_of(bufs[count]) != PINBUF_KIND_LAZY,
				  pinbuf_is_loaded(bufs[count]));
			pinbuf_unref(bufs[count]);
		}
	}
	ASSERT_EQ(0, pinbuf_save(path, NULL, 0, NULL));
	EXPECT_TRUE(file_holds_pattern(path, 0, 0));
}

TEST(direct_save_passes_the_cache_by_and_copies_nothing)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	const char *path = test_path("direct");

	NEED_DIRECT();
	NEED_PAGE_CACHE();
	ASSERT_EQ(0, save_pattern(path, MiB(1),
				  SAVE(.mode = PINBUF_FILE_DIRECT,
				       .flags = PINBUF_FILE_MUST_BE_DIRECT, .report = &report)));
	EXPECT_EQ(MiB(1), report.direct_bytes);
	EXPECT_EQ(0, report.staged_bytes);
	EXPECT_EQ(0, cached_pages(path));
	EXPECT_TRUE(file_holds_pattern(path, 0, MiB(1)));
}

TEST(file_can_be_replaced_by_parts_of_itself)
{
	const char *path = test_file(300000, 0);
	struct pinbuf *bufs[] = { pinbuf_load(path, 5, 100000, LOAD(.mode = PINBUF_FILE_MAP)),
				  pinbuf_load(path, 100005, 100000,
					      LOAD(.mode = PINBUF_FILE_LAZY)) };

	ASSERT_EQ(0, pinbuf_save(path, bufs, 2, NULL));
	EXPECT_TRUE(file_holds_pattern(path, 5, 200000));
	EXPECT_TRUE(consume_pattern(bufs[0], 5, 100000));
	EXPECT_TRUE(consume_pattern(bufs[1], 100005, 100000));
}

static int die_after_writing(uint64_t done, uint64_t total, void *context)
{
	return done ? raise(SIGKILL) : 0;
}

TEST(kill_or_cancel_leaves_the_old_file_and_no_draft)
{
	const char *path = test_file(100, 7);
	size_t entries = directory_entries(test_path("")), descriptors;
	struct progress_log log = { .cancel_at = 1 };
	pid_t child = fork();

	if (!child)
		_exit(save_pattern(path, MiB(1), SAVE(.progress = die_after_writing)));
	EXPECT_EQ(128 + SIGKILL, test_wait(child));
	descriptors = open_descriptors();
	EXPECT_EQ(-ECANCELED,
		  save_pattern(path, MiB(1), SAVE(.progress = record_progress, .context = &log)));
	EXPECT_EQ(MiB(1), log.total);
	EXPECT_TRUE(file_holds_pattern(path, 7, 100));
	EXPECT_EQ(entries, directory_entries(test_path("")));
	EXPECT_EQ(descriptors, open_descriptors());
}

TEST(real_full_disk_leaves_the_old_file)
{
	const char *disk = test_path("small"), *path = test_path("small/old");

	NEED_SYSTEM();
	ASSERT_EQ(0, mkdir(disk, 0755));
	ASSERT_EQ(0, mount("small", disk, "tmpfs", 0, "size=512k"));
	EXPECT_TRUE(write_pattern(path, 0, 100));
	EXPECT_EQ(-ENOSPC, save_pattern(path, MiB(1), NULL));
	EXPECT_TRUE(file_holds_pattern(path, 0, 100));
	EXPECT_EQ(1, directory_entries(disk));
	EXPECT_EQ(0, save_pattern(path, KiB(400), NULL));

	EXPECT_EQ(-ENOSPC, save_pattern(path, KiB(448), NULL));
	EXPECT_ERROR_SAYS("PINBUF_FILE_OVERWRITE");
	EXPECT_EQ(-ENOSPC, save_pattern(path, MiB(1), SAVE(.flags = PINBUF_FILE_OVERWRITE)));
	EXPECT_TRUE(file_holds_pattern(path, 0, KiB(400)));
	EXPECT_EQ(0, save_pattern(path, KiB(448), SAVE(.flags = PINBUF_FILE_OVERWRITE)));
	EXPECT_TRUE(file_holds_pattern(path, 0, KiB(448)));
	EXPECT_EQ(0, umount(disk));
}

TEST(new_file_follows_the_umask_and_a_replaced_one_keeps_its_access)
{
	const char *path = test_path("access");
	uid_t owner = geteuid() ?: TEST_NOBODY;
	char value[4] = "";
	bool has_attributes;

	umask(022);
	ASSERT_EQ(0, save_pattern(path, 10, NULL));
	EXPECT_EQ(S_IFREG | 0644, status_of(path).st_mode);
	ASSERT_EQ(0, save_pattern(test_path("secret"), 10, SAVE(.permissions = 0600)));
	EXPECT_EQ(S_IFREG | 0600, status_of(test_path("secret")).st_mode);

	ASSERT_EQ(0, chmod(path, 0760));
	ASSERT_EQ(0, chown(path, owner, -1));
	has_attributes = !setxattr(path, "user.origin", "lab", 3, 0);
	ASSERT_EQ(0, save_pattern(path, 20, NULL));
	EXPECT_EQ(S_IFREG | 0760, status_of(path).st_mode);
	EXPECT_EQ(owner, status_of(path).st_uid);
	EXPECT_EQ(has_attributes ? 3 : -1, getxattr(path, "user.origin", value, 3));
}

TEST(read_only_file_is_not_replaced)
{
	const char *path;

	ASSERT_EQ(0, test_become_user(KiB(64)));
	ASSERT_EQ(0, pinbuf_set_backend(PINBUF_BACKEND_FALLBACK));
	ASSERT_EQ(0, pinbuf_set_require(PINBUF_PAGEABLE));
	path = test_file(10, 7);
	ASSERT_EQ(0, chmod(path, 0444));
	EXPECT_EQ(-EACCES, save_pattern(path, 20, NULL));
	EXPECT_TRUE(file_holds_pattern(path, 7, 10));
}

/* @path holds 10 bytes from 7 on, and can be written but not replaced. */
static void expect_only_overwriting(struct __test_metadata *_metadata, const char *path, int code)
{
	struct pinbuf_save_opts *overwrite = SAVE(.flags = PINBUF_FILE_OVERWRITE);

	EXPECT_EQ(-code, save_pattern(path, 5, NULL));
	EXPECT_ERROR_SAYS("PINBUF_FILE_OVERWRITE");
	for (int mode = PINBUF_FILE_MAP; mode <= PINBUF_FILE_LAZY; mode++) {
		struct pinbuf *itself = pinbuf_load(path, 0, 5, LOAD(.mode = mode));

		EXPECT_EQ(-EINVAL, pinbuf_save(path, &itself, 1, overwrite));
		pinbuf_unref(itself);
	}
	EXPECT_TRUE(file_holds_pattern(path, 7, 10));
	EXPECT_EQ(0, save_pattern(path, 5, overwrite));
	EXPECT_TRUE(file_holds_pattern(path, 0, 5));
}

TEST(file_in_a_closed_directory_is_overwritten_on_request)
{
	const char *path;

	ASSERT_EQ(0, test_become_user(KiB(64)));
	ASSERT_EQ(0, pinbuf_set_backend(PINBUF_BACKEND_FALLBACK));
	ASSERT_EQ(0, pinbuf_set_require(PINBUF_PAGEABLE));
	path = test_path("closed/old");
	ASSERT_EQ(0, mkdir(test_path("closed"), 0755) || rename(test_file(10, 7), path));
	ASSERT_EQ(0, chmod(test_path("closed"), 0555));
	expect_only_overwriting(_metadata, path, EACCES);
	EXPECT_EQ(-EACCES,
		  save_pattern(test_path("closed/new"), 5, SAVE(.flags = PINBUF_FILE_OVERWRITE)));
	chmod(test_path("closed"), 0755);
}

TEST(mounted_file_is_overwritten_on_request)
{
	const char *path = test_file(1, 0);

	NEED_SYSTEM();
	ASSERT_EQ(0, mount(test_file(10, 7), path, NULL, MS_BIND, NULL));
	expect_only_overwriting(_metadata, path, EBUSY);
	EXPECT_EQ(0, umount(path));
}

TEST(file_that_can_be_replaced_is_never_overwritten)
{
	const char *path = test_file(10, 7);

	ASSERT_EQ(0, link(path, test_path("old")));
	EXPECT_EQ(0, save_pattern(path, 5, SAVE(.flags = PINBUF_FILE_OVERWRITE)));
	EXPECT_TRUE(file_holds_pattern(test_path("old"), 7, 10));
}

static int fill_from_offset(size_t index, struct pinbuf *buf, void *offsets)
{
	test_fill(pinbuf_data(buf), pinbuf_size(buf), ((size_t *)offsets)[index]);
	return 0;
}

TEST(random_parts_are_saved_as_they_were_or_as_they_are_made)
{
	const char *source = test_file(MiB(6), 0), *path = test_path("snapshot");
	uint64_t state = test_seed();

	for (int round = 0; round < (test_is_slow() ? 3 : 12); round++) {
		size_t count = 0, total = 0, sizes[20], offsets[20];
		struct pinbuf_save_opts *opts = SAVE(.mode = round % 2, .fill = fill_from_offset,
						     .sizes = sizes, .context = offsets);
		struct pinbuf_fence *fence = NULL;
		struct pinbuf *bufs[20];

		for (; count < 20 && total <= MiB(3); total += sizes[count++]) {
			int mode = test_random_below(&state, 6);

			offsets[count] = total;
			sizes[count] = count % 7 == 1 ? 0 : test_random_size(&state, 1, MiB(3));
			bufs[count] = mode > 3 ? NULL :
						 pinbuf_load(source, total, sizes[count],
							     LOAD(.mode = mode));
		}
		if (round % 3)
			fence = pinbuf_save_async(path, bufs, count, opts);
		else
			ASSERT_EQ(0, pinbuf_save(path, bufs, count, opts));
		while (count--) {
			if (bufs[count] && pinbuf_kind_of(bufs[count]) == PINBUF_KIND_HEAP)
				memset(pinbuf_data(bufs[count]), 0, pinbuf_size(bufs[count]));
			pinbuf_unref(bufs[count]);
		}
		ASSERT_EQ(0, round % 3 ? pinbuf_fence_wait(fence, PINBUF_FOREVER) : 0);
		ASSERT_EQ(0, live_blocks());
		ASSERT_TRUE(file_holds_pattern(path, 0, total));
		pinbuf_fence_unref(fence);
		pinbuf_trim();
	}
}

static int refuse_to_fill(size_t index, struct pinbuf *buf, void *context)
{
	return 1;
}

TEST(part_that_cannot_be_made_leaves_the_old_file)
{
	struct pinbuf_save_opts *opts = SAVE(.fill = refuse_to_fill, .sizes = &(size_t){ 5 });
	const char *path = test_file(100, 7);
	struct pinbuf *none = NULL;

	EXPECT_EQ(-ECANCELED, pinbuf_save(path, &none, 1, opts));
	for (int i = 0; i < 3; i++)
		EXPECT_NULL_WITH(ECANCELED, pinbuf_save_async(path, &none, 1, opts));
	EXPECT_TRUE(file_holds_pattern(path, 7, 100));
}

static int cancel_own_thread(uint64_t done, uint64_t total, void *context)
{
	return pthread_cancel(pthread_self());
}

static void *save_and_be_cancelled(void *path)
{
	pinbuf_fence_unref(pinbuf_save_async(path, NULL, 0, SAVE(.progress = cancel_own_thread)));
	return NULL;
}

TEST(cancelled_thread_strands_no_later_save)
{
	const char *path = test_path("model");
	struct pinbuf_fence *fence;
	pthread_t thread;

	ASSERT_EQ(0, pinbuf_set_threads(0));
	ASSERT_EQ(0, pthread_create(&thread, NULL, save_and_be_cancelled, (void *)path));
	ASSERT_EQ(0, pthread_join(thread, NULL));
	fence = pinbuf_save_async(path, NULL, 0, NULL);
	EXPECT_EQ(0, pinbuf_fence_poll(fence));
	pinbuf_fence_unref(fence);
}

TEST(background_save_that_cannot_take_its_snapshot_fails_at_once)
{
	const char *path = test_file(MiB(5), 0);
	struct pinbuf *lazy = pinbuf_load(path, 0, MiB(5), LOAD(.mode = PINBUF_FILE_LAZY));

	EXPECT_NULL_WITH(EINVAL, pinbuf_save_async(NULL, &lazy, 1, NULL));
	EXPECT_NULL_WITH(EINVAL, pinbuf_save_async(path, NULL, 1, NULL));
	ASSERT_EQ(0, truncate(path, MiB(3)));
	EXPECT_NULL_WITH(EIO, pinbuf_save_async(path, &lazy, 1, NULL));
	pinbuf_trim();
	pinbuf_set_limit(MiB(4));
	EXPECT_NULL_WITH(ENOMEM, pinbuf_save_async(path, &lazy, 1, NULL));
	pinbuf_unref(lazy);
	EXPECT_EQ(0, live_blocks());
	EXPECT_TRUE(file_holds_pattern(path, 0, MiB(3)));
}

TEST(symbolic_links_stay_and_their_target_is_written)
{
	ASSERT_EQ(0, chdir(test_path("")));
	ASSERT_EQ(0, mkdir("blobs", 0755));
	ASSERT_EQ(0, symlink("blobs/hop", "link"));
	ASSERT_EQ(0, symlink("../blobs/target", "blobs/hop"));
	for (size_t size = 10; size <= 20; size += 10) {
		ASSERT_EQ(0, save_pattern("link", size, NULL));
		EXPECT_TRUE(S_ISLNK(status_of("link").st_mode));
		EXPECT_TRUE(file_holds_pattern("blobs/target", 0, size));
	}
}

TEST(symbolic_link_is_replaced_on_request_and_its_target_stays)
{
	struct pinbuf_save_opts *opts = SAVE(.flags = PINBUF_FILE_REPLACE_LINK);
	const char *blob = test_file(100, 7), *link = test_path("link");

	ASSERT_EQ(0, chmod(blob, 0400));
	for (int dangles = 1; dangles >= 0; dangles--) {
		unlink(link);
		ASSERT_EQ(0, symlink(dangles ? "gone/blob" : blob, link));
		ASSERT_EQ(0, save_pattern(link, 10, opts));
		EXPECT_TRUE(file_holds_pattern(link, 0, 10));
	}
	EXPECT_EQ(S_IFREG | 0600, status_of(link).st_mode);
	EXPECT_TRUE(file_holds_pattern(blob, 7, 100));
}

TEST(what_cannot_be_replaced_is_written_in_place)
{
	const char *fifo = test_path("fifo"), *file = test_file(100, 7);
	ino_t inode = status_of(file).st_ino;
	char name[40];
	int fd;

	ASSERT_EQ(0, mkfifo(fifo, 0600));
	fd = open(fifo, O_RDONLY | O_NONBLOCK);
	ASSERT_EQ(0, save_pattern(fifo, 3000, SAVE(.mode = PINBUF_FILE_DIRECT)));
	EXPECT_TRUE(S_ISFIFO(status_of(fifo).st_mode));
	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(fd, 0, PINBUF_TO_END, NULL), 0, 3000));

	snprintf(name, sizeof(name), "/proc/self/fd/%d", open(file, O_WRONLY));
	ASSERT_EQ(0, save_pattern(name, 50, SAVE(.flags = PINBUF_FILE_REPLACE_LINK)));
	EXPECT_EQ(inode, status_of(file).st_ino);
	EXPECT_TRUE(file_holds_pattern(file, 0, 50));
}

TEST(block_device_is_written_in_place)
{
	const char *disk = getenv("PINBUF_TEST_DISK");

	NEED_DISK();
	ASSERT_EQ(0, save_pattern(disk, 300001, SAVE(.mode = PINBUF_FILE_DIRECT)));
	EXPECT_TRUE(consume_pattern(pinbuf_load(disk, 0, 300001, NULL), 0, 300001));
}

TEST(descriptor_keeps_its_flags_position_and_other_bytes)
{
	struct pinbuf *buf = pattern(4104, 200000);

	for (int way = 0; way < (takes_direct_reads() ? 4 : 2); way++) {
		const char *path = test_file(4104, 0);
		int fd = open(path, O_WRONLY | (way & 2 ? O_DIRECT : 0)),
		    flags = fcntl(fd, F_GETFL);

		ASSERT_TRUE(write_pattern(path, 204104, 99));
		ASSERT_EQ(0, pinbuf_save_fd(fd, 4104, &buf, 1, SAVE(.mode = way & 1)));
		EXPECT_EQ(flags, fcntl(fd, F_GETFL));
		EXPECT_EQ(0, lseek(fd, 0, SEEK_CUR));
		EXPECT_TRUE(file_holds_pattern(path, 0, 204203));
	}
	pinbuf_unref(buf);
}

TEST(descriptor_is_written_at_its_position_on_request)
{
	const char *path = test_file(10, 0);
	struct pinbuf *buf = pattern(10, 300000);
	int fd = open(path, O_WRONLY | O_APPEND), ends[2];
	pid_t child;

	EXPECT_EQ(-EINVAL, pinbuf_save_fd(fd, 0, &buf, 1, NULL));
	ASSERT_EQ(0, pinbuf_save_fd(fd, PINBUF_AT_POSITION, &buf, 1, NULL));
	EXPECT_TRUE(file_holds_pattern(path, 0, 300010));

	ASSERT_EQ(0, pipe2(ends, O_NONBLOCK));
	EXPECT_EQ(-ESPIPE, pinbuf_save_fd(ends[1], 0, &buf, 1, NULL));
	child = fork();
	if (!child)
		_exit(-pinbuf_save_fd(ends[1], PINBUF_AT_POSITION, &buf, 1, NULL));
	close(ends[1]);
	EXPECT_TRUE(consume_pattern(pinbuf_load_fd(ends[0], 0, PINBUF_TO_END, NULL), 10, 300000));
	EXPECT_EQ(0, test_wait(child));
	pinbuf_unref(buf);
}

TEST(bad_saves_are_refused)
{
	const char *path = test_file(10, 7);
	struct pinbuf *none = NULL;

	EXPECT_EQ(-ENOENT, save_pattern(test_path("none/file"), 1, NULL));
	EXPECT_ERROR_SAYS(test_path("none/file"));
	EXPECT_EQ(-ENOENT, save_pattern("", 1, NULL));
	EXPECT_EQ(-EISDIR, save_pattern(test_path(""), 1, NULL));
	EXPECT_EQ(-EINVAL, save_pattern(NULL, 1, NULL));
	EXPECT_EQ(-EINVAL, save_pattern(path, 1, SAVE(.mode = PINBUF_FILE_MAP)));
	EXPECT_EQ(-EINVAL, save_pattern(path, 1, SAVE(.permissions = 04755)));
	EXPECT_EQ(-EINVAL, pinbuf_save(path, &none, 1, NULL));
	EXPECT_EQ(-EBADF, pinbuf_save_fd(open(path, O_RDONLY), 0, NULL, 0, NULL));
	EXPECT_EQ(-EFBIG, pinbuf_save_fd(open(path, O_WRONLY), 1ULL << 63, NULL, 0, NULL));
	EXPECT_TRUE(file_holds_pattern(path, 7, 10));
}

TEST_HARNESS_MAIN
