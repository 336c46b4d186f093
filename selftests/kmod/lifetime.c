// SPDX-License-Identifier: GPL-2.0
/* A region lives, and stays charged, for as long as anything uses it. */
#include <linux/io_uring.h>
#include <sys/uio.h>

#include "fixture.h"

TEST_F(pinbuf, the_last_of_descriptor_and_mapping_frees_the_region)
{
	int fd = create(self->device, PAGE), copy = dup(fd);
	unsigned char *bytes = map(fd, PAGE);

	stamp(bytes, PAGE, 0);
	munmap(bytes, PAGE);
	close(fd);
	bytes = map(copy, PAGE);
	close(copy);
	EXPECT_TRUE(stamped(bytes, PAGE, 0));
	EXPECT_EQ(1, RISE(regions));
	munmap(bytes, PAGE);
	EXPECT_EQ(0, RISE(regions));
}

TEST_F(pinbuf, a_child_shares_a_region_and_keeps_it_alive)
{
	unsigned char *bytes = map(self->device, HUGE_PAGE);
	int gate[2];
	pid_t child;

	ASSERT_EQ(0, pipe(gate));
	child = fork();
	if (!child) {
		close(gate[1]);
		_exit(read(gate[0], gate, 1) != 0 || !stamped(bytes, HUGE_PAGE, 0));
	}
	stamp(bytes, HUGE_PAGE, 0);
	munmap(bytes, HUGE_PAGE);
	EXPECT_EQ(HUGE_PAGE, RISE(total_bytes));
	close(gate[1]);
	EXPECT_EQ(0, test_wait(child));
	EXPECT_TRUE(EVENTUALLY(RISE(total_bytes) == 0));
}

TEST_F(pinbuf, pages_in_a_pipe_stay_charged_and_keep_their_bytes)
{
	uint64_t size = 2 * HUGE_PAGE + 4 * PAGE;
	unsigned char *bytes = map(self->device, size);
	struct iovec held[] = { { bytes + PAGE, 4 }, { bytes + size - PAGE, 4 } };
	uint32_t word;
	int pipes[2];

	stamp(bytes, size, 0);
	ASSERT_EQ(0, pipe(pipes));
	ASSERT_EQ(8, vmsplice(pipes[1], held, 2, 0));
	munmap(bytes, size);
	EXPECT_EQ(0, RISE(regions));
	EXPECT_EQ(HUGE_PAGE + PAGE, RISE(total_bytes));
	EXPECT_EQ(HUGE_PAGE + PAGE, RISE(lingering_bytes));

	ASSERT_EQ(4, read(pipes[0], &word, 4));
	EXPECT_EQ(~1U, word);
	EXPECT_TRUE(EVENTUALLY(RISE(lingering_bytes) == PAGE));
	EXPECT_EQ(PAGE, read_number("/sys/class/misc/pinbuf/lingering_bytes") -
				self->before.lingering_bytes);
	ASSERT_EQ(4, read(pipes[0], &word, 4));
	EXPECT_EQ(~(uint32_t)(size / PAGE - 1), word);
	EXPECT_TRUE(EVENTUALLY(RISE(total_bytes) == 0));
}

/* A cached folio has one reference a page, and the core would split one that had no others. */
TEST_F(pinbuf, no_number_of_references_lets_a_huge_page_be_split)
{
	unsigned char *bytes = map(self->device, HUGE_PAGE);
	struct iovec held = { bytes, 1 };
	uint64_t pages = HUGE_PAGE / PAGE;
	int pipes[2];

	NEED_ROOT();
	ASSERT_EQ(0, pipe(pipes));
	ASSERT_GT(fcntl(pipes[1], F_SETPIPE_SZ, 2 * HUGE_PAGE), 0);
	stamp(bytes, HUGE_PAGE, 0);
	for (uint64_t references = 1; references < pages + 4; references++) {
		ASSERT_EQ(1, vmsplice(pipes[1], &held, 1, 0));
		ASSERT_TRUE(references < pages - 4 || !madvise(bytes, PAGE, MADV_COLD));
	}
	EXPECT_TRUE(stamped(bytes, HUGE_PAGE, 0));
	EXPECT_EQ(HUGE_PAGE, smaps_bytes(bytes, "FilePmdMapped:"));
}

TEST_F(pinbuf, pages_that_io_uring_holds_stay_charged)
{
	const uint64_t sizes[] = { 3 * PAGE, 2 * HUGE_PAGE };
	long ring = syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){});

	NEED(ring >= 0, "needs io_uring");
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct iovec buffer = { map(self->device, sizes[i]), sizes[i] };
		long result = checked(
			syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1));

		munmap(buffer.iov_base, sizes[i]);
		/* Older kernels refuse all file mappings but of shmem and hugetlbfs. */
		if (result == -EOPNOTSUPP && !test_kernel_at_least(6, 5))
			continue;
		ASSERT_EQ(0, result);
		/* Long enough for the reaper to look twice. */
		usleep(600000);
		EXPECT_EQ(sizes[i], RISE(total_bytes));
		EXPECT_EQ(sizes[i], RISE(lingering_bytes));

		ASSERT_EQ(0, syscall(SYS_io_uring_register, ring, IORING_UNREGISTER_BUFFERS, 0, 0));
		EXPECT_TRUE(EVENTUALLY(same_holdings(self->before, counters(self->device))));
	}
}

TEST_HARNESS_MAIN
