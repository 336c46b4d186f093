// SPDX-License-Identifier: GPL-2.0
/* The kernel's own I/O takes regions as it takes any memory. */
#include <sys/uio.h>

#include "fixture.h"

#define SIZE (2 * HUGE_PAGE + 16 * PAGE)

TEST_F(pinbuf, direct_io_moves_bytes_between_a_disk_and_a_region)
{
	const char *path = getenv("PINBUF_TEST_DISK");
	unsigned char *source = map(self->device, SIZE), *target = map(self->device, SIZE);
	unsigned char *plain = map_anonymous(SIZE, MADV_NOHUGEPAGE);
	int disk;

	NEED_DISK();
	disk = open(path, O_RDWR | O_DIRECT);
	ASSERT_GE(disk, 0);
	for (uint64_t i = 0; i < SIZE / 4; i++)
		((uint32_t *)source)[i] = (uint32_t)i * 2654435761U;

	ASSERT_EQ((long)SIZE, pwrite(disk, source, SIZE, 0));
	ASSERT_EQ((long)SIZE, pread(disk, plain, SIZE, 0));
	EXPECT_EQ(0, memcmp(source, plain, SIZE));
	/* Into pages that were never touched, and across both kinds of page. */
	ASSERT_EQ((long)(SIZE - PAGE), pread(disk, target + PAGE, SIZE - PAGE, 0));
	EXPECT_EQ(0, memcmp(source, target + PAGE, SIZE - PAGE));
	EXPECT_TRUE(all_bytes_are(target, PAGE, 0));
}

TEST_F(pinbuf, process_vm_readv_reaches_a_region)
{
	struct iovec from = { map(self->device, SIZE), SIZE },
		     to = { map(self->device, SIZE), SIZE };

	stamp(from.iov_base, SIZE, 3);
	ASSERT_EQ((long)SIZE, process_vm_readv(getpid(), &to, 1, &from, 1, 0));
	EXPECT_TRUE(stamped(to.iov_base, SIZE, 3));
}

TEST_HARNESS_MAIN
