// SPDX-License-Identifier: GPL-2.0
/* Buffers that are shared read-only stay so. */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <linux/pinbuf.h>

#include "common/test.h"
#include "support/peers.h"

#define SIZE MiB(2)

FIXTURE(read_only)
{
	struct pinbuf *original, *view;
	struct sightings seen;
	struct pinbuf_hook *hook;
	char *bytes;
	int fd; /* what the receiver would send on */
};

FIXTURE_SETUP(read_only)
{
	struct pinbuf_send_opts send = { sizeof(send), .flags = PINBUF_SHARE_READ_ONLY };
	struct pinbuf_receive_opts receive = { sizeof(receive), .flags = PINBUF_REGION_SHAREABLE };
	int ends[2];

	self->original = new_shareable(SIZE);
	self->hook = watch_heap(NULL, &self->seen, 0);
	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	ASSERT_EQ(0, pinbuf_send(ends[0], self->original, &send));
	self->view = pinbuf_receive(ends[1], NULL, &receive);
	ASSERT_NE(NULL, self->view);
	self->bytes = pinbuf_data(self->view);
	self->fd = pinbuf_share_fd(self->view, 0, NULL);
	ASSERT_LE(0, self->fd);
}

FIXTURE_TEARDOWN(read_only)
{
	EXPECT_EQ(SIZE, test_matching(self->bytes, SIZE, 0));
	pinbuf_unref(self->view);
	pinbuf_unref(self->original);
	pinbuf_hook_remove(self->hook);
}

static bool can_write_through(int fd)
{
	void *readable = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, fd, 0);

	return mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) != MAP_FAILED ||
	       (readable != MAP_FAILED && !mprotect(readable, SIZE, PROT_READ | PROT_WRITE)) ||
	       pwrite(fd, "x", 1, 0) == 1 || !ftruncate(fd, 0) ||
	       !fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, SIZE);
}

static void write_to(int socket, void *bytes)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	*(char *)bytes = 'x';
}

TEST_F(read_only, is_reported_to_callers_and_hooks)
{
	struct pinbuf *slice = pinbuf_slice(self->view, 1, 2), *owner = pinbuf_owner(self->bytes);

	EXPECT_TRUE(pinbuf_is_read_only(self->view));
	EXPECT_TRUE(pinbuf_is_read_only(slice));
	EXPECT_TRUE(pinbuf_is_read_only(owner));
	EXPECT_FALSE(pinbuf_is_read_only(self->original));
	EXPECT_EQ(self->bytes, self->seen.last.base);
	EXPECT_TRUE(self->seen.last.flags & PINBUF_REGION_READ_ONLY);
	pinbuf_unref(owner);
	pinbuf_unref(slice);
}

TEST_F(read_only, follows_the_sender_s_writes)
{
	test_fill(pinbuf_data(self->original), SIZE, 5);
	EXPECT_EQ(SIZE, test_matching(self->bytes, SIZE, 5));
	test_fill(pinbuf_data(self->original), SIZE, 0);
}

TEST_F(read_only, copy_on_write_view_keeps_its_writes_and_is_never_registered)
{
	struct pinbuf_receive_opts opts = { sizeof(opts), .flags = PINBUF_RECEIVE_COPY_ON_WRITE };
	int attached = self->seen.attached;
	struct pinbuf *own = pinbuf_from_fd(self->fd, 100, SIZE - 100, &opts);

	ASSERT_NE(NULL, own);
	EXPECT_EQ(0, peer_finish(peer_start(write_to, pinbuf_data(own))));
	EXPECT_EQ(SIZE - 100, test_matching(pinbuf_data(own), SIZE - 100, 100));
	test_fill(pinbuf_data(own), SIZE / 2, 9);
	EXPECT_EQ(SIZE / 2, test_matching(pinbuf_data(own), SIZE / 2, 9));
	EXPECT_FALSE(pinbuf_is_read_only(own));
	EXPECT_EQ(PINBUF_PAGEABLE, pinbuf_guarantee_of(own));
	EXPECT_EQ(attached, self->seen.attached);
	pinbuf_unref(own);
	EXPECT_TRUE(!pinbuf_slots_open(self->fd, &opts) && failed_with(EINVAL, "copy-on-write"));
}

TEST_F(read_only, mapping_cannot_be_written)
{
	int memory = open("/proc/self/mem", O_RDWR);

	EXPECT_EQ(-1, mprotect(self->bytes, SIZE, PROT_READ | PROT_WRITE));
	EXPECT_EQ(EACCES, errno);
	ASSERT_LE(0, memory);
	EXPECT_EQ(-1, pwrite(memory, "x", 1, (off_t)(uintptr_t)self->bytes));
	madvise(self->bytes, SIZE, MADV_REMOVE);
	EXPECT_EQ(128 + SIGSEGV, peer_finish(peer_start(write_to, self->bytes)));
}

TEST_F(read_only, descriptor_cannot_write_even_if_reopened)
{
	struct pinbuf *next = pinbuf_from_fd(self->fd, 0, SIZE, NULL);
	char path[32];

	ASSERT_NE(NULL, next);
	EXPECT_TRUE(pinbuf_is_read_only(next));
	pinbuf_unref(next);
	EXPECT_FALSE(can_write_through(self->fd));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", self->fd);
	EXPECT_FALSE(can_write_through(open(path, O_RDWR)));
}

/* This call pins the other side's pages, as direct I/O and devices do. */
TEST_F(read_only, cannot_be_pinned_for_writing)
{
	char byte;
	struct iovec local = { &byte, 1 }, remote = { self->bytes, 1 };

	EXPECT_EQ(1, process_vm_readv(getpid(), &local, 1, &remote, 1, 0));
	EXPECT_EQ(-1, process_vm_writev(getpid(), &local, 1, &remote, 1, 0));
	EXPECT_EQ(EFAULT, errno);
}

TEST_F(read_only, cannot_be_exported)
{
	struct pinbuf_ioc_export export = { .struct_size = sizeof(export), .size = SIZE };

	EXPECT_GT(0, pinbuf_dmabuf_export(self->view));
	if (!test_uses_device())
		return;
	EXPECT_TRUE(failed_with(EACCES, "read-only"));
	EXPECT_LE(0, pinbuf_dmabuf_export(self->original));
	EXPECT_EQ(-1, ioctl(self->fd, PINBUF_IOC_EXPORT, &export));
	EXPECT_EQ(EACCES, errno);
}

TEST_F(read_only, only_the_fallback_is_sealed_against_later_writers)
{
	int fd = pinbuf_share_fd(self->original, 0, NULL);

	EXPECT_TRUE(test_uses_device() ?
			    mmap(NULL, SIZE, PROT_WRITE, MAP_SHARED, fd, 0) != MAP_FAILED :
			    fd == -EPERM && failed_with(EPERM, "PINBUF_SHARE_READ_ONLY"));
	EXPECT_LE(0, pinbuf_share_fd(self->original, PINBUF_SHARE_READ_ONLY, NULL));
}

TEST_F(read_only, is_no_pool)
{
	EXPECT_EQ(NULL, pinbuf_slots_open(self->fd, NULL));
	EXPECT_TRUE(failed_with(EACCES, "read-only"));
}

TEST(a_memfd_that_takes_no_more_seals_is_not_passed_off_as_read_only)
{
	struct pinbuf_receive_opts opts = { sizeof(opts), .flags = PINBUF_REGION_SHAREABLE };
	int fd = new_memfd(KiB(64), F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
	struct pinbuf *buf = pinbuf_from_fd(fd, 0, 1, &opts);

	ASSERT_NE(NULL, buf);
	EXPECT_EQ(-EPERM, pinbuf_share_fd(buf, PINBUF_SHARE_READ_ONLY, NULL));
	pinbuf_unref(buf);
}

TEST_HARNESS_MAIN
