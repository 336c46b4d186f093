// SPDX-License-Identifier: GPL-2.0
/* No road leads from a read-only descriptor to a write. */
#include <sys/uio.h>
#include <sys/vfs.h>

#include "fixture.h"

#define SIZE (HUGE_PAGE + PAGE)

/* Leaves only a read-only descriptor of a stamped region. */
static int make_read_only(int device)
{
	int writable = create(device, SIZE), fd = read_only(writable);
	unsigned char *bytes = map(writable, SIZE);

	stamp(bytes, SIZE, 0);
	munmap(bytes, SIZE);
	close(writable);
	return fd;
}

TEST_F(pinbuf, a_reader_sees_what_the_writer_writes)
{
	int writable = create(self->device, SIZE), fd = read_only(writable);
	unsigned char *view = map_as(fd, 0, SIZE, PROT_READ, MAP_SHARED);

	ASSERT_NE(NULL, view);
	stamp(map(writable, SIZE), SIZE, 9);
	EXPECT_TRUE(stamped(view, SIZE, 9));
	EXPECT_EQ((long long)HUGE_PAGE, smaps_bytes(view, "FilePmdMapped:"));
	EXPECT_EQ(PINBUF_STATE_READ_ONLY, info_of(fd).state);
	EXPECT_EQ(0, info_of(writable).state);
	EXPECT_EQ(info_of(writable).id, info_of(fd).id);
	EXPECT_EQ(SIZE, RISE(total_bytes));
}

TEST_F(pinbuf, each_descriptor_is_recognisable_and_has_locks_of_its_own)
{
	int writable = create(self->device, PAGE), first = read_only(writable);
	int second = read_only(writable);
	struct flock lock = { .l_type = F_WRLCK, .l_len = 1 };
	struct statfs filesystem;

	ASSERT_EQ(0, fstatfs(first, &filesystem));
	EXPECT_EQ(PINBUF_FS_MAGIC, filesystem.f_type);

	ASSERT_EQ(0, fcntl(first, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK, .l_len = 1 }));
	ASSERT_EQ(0, fcntl(second, F_OFD_GETLK, &lock));
	EXPECT_EQ(F_RDLCK, lock.l_type);
	close(first);
	EXPECT_EQ(0, fcntl(writable, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }));
}

TEST_F(pinbuf, the_descriptor_cannot_be_made_to_write)
{
	int fd = make_read_only(self->device);

	EXPECT_EQ(NULL, map(fd, SIZE));
	EXPECT_EQ(EACCES, errno);
	EXPECT_EQ(-EACCES, export_part(fd, 0, PAGE));
	EXPECT_EQ(PINBUF_STATE_READ_ONLY, info_of(read_only(fd)).state);

	fcntl(fd, F_SETFL, O_RDWR);
	EXPECT_EQ(O_RDONLY, fcntl(fd, F_GETFL) & O_ACCMODE);
	fchmod(fd, 0666);
	EXPECT_EQ(-ENXIO, checked(open(proc_path("fd", fd), O_RDWR)));
}

TEST_F(pinbuf, the_mapping_cannot_be_made_to_write)
{
	unsigned char *view = map_as(make_read_only(self->device), 0, SIZE, PROT_READ, MAP_SHARED);
	int memory = open("/proc/self/mem", O_RDWR), zero = open("/dev/zero", O_RDONLY);
	char path[64];

	ASSERT_TRUE(view && stamped(view, SIZE, 0));
	for (unsigned char *page = view; page < view + SIZE; page += HUGE_PAGE) {
		struct iovec local = { path, 4 }, remote = { page, 4 };

		EXPECT_EQ(-EACCES, checked(mprotect(page, PAGE, PROT_READ | PROT_WRITE)));
		EXPECT_EQ(-EIO, checked(pwrite(memory, "oops", 4, (off_t)(uintptr_t)page)));
		EXPECT_EQ(-EFAULT, checked(process_vm_writev(getpid(), &local, 1, &remote, 1, 0)));
		EXPECT_EQ(-EFAULT, checked(read(zero, page, 4)));
		EXPECT_EQ(-EOPNOTSUPP, pin(self->device, page, PAGE));
	}
	EXPECT_EQ(PINBUF_STATE_READ_ONLY, info_of(find(self->device, view)).state);
	snprintf(path, sizeof(path), "/proc/self/map_files/%lx-%lx", (unsigned long)view,
		 (unsigned long)(view + SIZE));
	EXPECT_EQ(-1, open(path, O_RDWR));
	EXPECT_EQ(geteuid() ? EPERM : ENXIO, errno);
	EXPECT_TRUE(stamped(view, SIZE, 0));
}

TEST_F(pinbuf, what_is_written_to_a_private_view_stays_in_it)
{
	int fd = make_read_only(self->device), memory = open("/proc/self/mem", O_RDWR);
	unsigned char *views[4];

	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		views[i] = map_as(fd, 0, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE);
		ASSERT_TRUE(views[i] && (!i || stamped(views[i], SIZE, 0)));
	}
	EXPECT_EQ((long long)HUGE_PAGE, smaps_bytes(views[1], "FilePmdMapped:"));

	stamp(views[0], SIZE, 1);
	stamp(views[1] + PAGE, PAGE, 9);
	EXPECT_EQ(0, mprotect(views[2], SIZE, PROT_READ));
	/* Newer kernels let only a debugger do this. */
	EXPECT_TRUE(pwrite(memory, "oops", 4, (off_t)(uintptr_t)views[2]) == 4 || errno == EIO);
	EXPECT_GE(pin(self->device, views[3], SIZE), 0);
	EXPECT_EQ((long long)SIZE, smaps_bytes(views[3], "Anonymous:"));

	EXPECT_TRUE(stamped(views[0], SIZE, 1));
	EXPECT_TRUE(stamped(views[1] + PAGE, PAGE, 9));
	EXPECT_TRUE(stamped(views[1] + 2 * PAGE, SIZE - 2 * PAGE, 2));
	EXPECT_TRUE(stamped(map_as(fd, 0, SIZE, PROT_READ, MAP_SHARED), SIZE, 0));
	EXPECT_EQ(PINBUF_STATE_READ_ONLY, info_of(find(self->device, views[0])).state);
}

TEST_HARNESS_MAIN
